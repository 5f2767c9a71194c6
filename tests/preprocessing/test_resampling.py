import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import citycast
import samples
from citycast import Forecaster


def resampled(table, step, **settings):
    return citycast.inspect(table, resample=step, **settings).readings


@given(seed=st.integers(0, 99), step=st.sampled_from(["1h", "3h", "1D"]), skipped=st.integers(0, 5))
def test_counts_are_summed_and_speeds_averaged_over_whole_intervals(seed, step, skipped):
    for make, how in ((samples.counts, "sum"), (samples.speeds, "mean")):
        table = make(seed=seed, steps=200).iloc[skipped:]
        groups = table.set_index("time").resample(step)
        expected = groups.agg(how)[groups.size() == pd.Timedelta(step) / pd.Timedelta("30min")]
        readings = resampled(table, step)
        assert readings.times.tolist() == expected.index.tolist()
        assert_allclose(readings.values[..., 0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "quarter", "expected"),
    [
        ("count", [10, np.nan, 20], 45),
        ("count", [10, -1, 20], 45),
        ("count", [10, 65535, 20], 45),
        ("count", [10, 0, 20], 30),
        ("count", [10, np.nan, np.nan], np.nan),
        ("speed", [10, 0, 20], 15),
        ("speed", [0, 0, 20], np.nan),
    ],
)
def test_a_partly_missing_interval(kind, quarter, expected):
    table = samples.wide([*range(10, 22), *quarter], "a", "5min")
    assert_allclose(resampled(table, "15min", kind=kind).values[-1, 0, 0], expected)


def test_a_day_of_counts_may_lack_an_hour_and_no_more():
    table = samples.counts(["a"], 96).assign(a=lambda t: 1.0 + np.arange(96) % 2)
    table.loc[[2, 3, 50, 51, 52], "a"] = np.nan
    assert_allclose(resampled(table, "1d", kind="count").values.ravel(), [72, np.nan])


def test_days_follow_the_local_clock_and_hours_do_not_merge():
    table = samples.wide(1.0 + np.arange(2 * 73) % 2, "a", "30min", pd.Timestamp("2024-10-26", tz="Europe/Paris"))
    assert resampled(table, "1d", kind="count").values.ravel().tolist() == [72, 75, 72]
    assert resampled(table, "1h", kind="count").values.ravel().tolist() == [3] * 73


@pytest.mark.parametrize("make", [samples.speeds, samples.counts])
def test_a_model_resamples_later_readings_as_it_did_its_own(make, tmp_path):
    table = make()
    table.loc[550:560, "a"] = 0
    rows = samples.long(table).assign(lanes=2, occupancy=lambda rows: rows["value"] / 500)
    samples.fit(rows, resample="1h", **samples.SPLIT).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    expected = (
        model.backtest(rows)
        .query("'2024-01-12 18:59' < cutoff < '2024-01-12 19:01'")
        .drop(columns="actual")
        .reset_index(drop=True)
    )
    for last in ("19:30", "20:00"):  # the hour from 20:00 is still under way
        assert_frame_equal(model.predict(rows[rows["time"] <= f"2024-01-12 {last}"]), expected, atol=1e-3)

    changed = rows.assign(value=rows["value"].mask(rows["time"] >= "2024-01-11", 1))
    one, other = (samples.fit(own, model="lstm", resample="1h", **samples.SPLIT) for own in (rows, changed))
    assert samples.model_bytes(one, tmp_path) == samples.model_bytes(other, tmp_path)
    with pytest.raises(citycast.CitycastError, match="--start needs --freq"):
        model.predict(rows.drop(columns="time"), start="2024-01-01")
    assert citycast.inspect(table, resample="1h").summary["readings"]["outages"] == {"a": 11}
