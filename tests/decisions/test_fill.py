import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import citycast
import samples
from citycast import CitycastError
from samples import IDS


def wide(table, column="value"):
    return table.pivot(index="time", columns="id", values=column)[IDS].to_numpy()


@pytest.fixture(scope="module")
def gappy(moody):
    hidden = (np.random.default_rng(0).random((40, 6)) < 0.12).repeat(48, axis=0)
    return moody.assign(**moody[IDS].mask(hidden)), hidden


def test_whole_days_are_filled_from_the_other_sensors_and_readings_are_kept(moody, gappy):
    (table, hidden), actual = gappy, moody[IDS].to_numpy()
    found = citycast.fill(table)
    assert list(found.columns) == ["id", "time", "value", "filled", "q0.1", "q0.9"]
    assert_array_equal(wide(found, "filled"), hidden)
    assert_array_equal(wide(found)[~hidden], actual[~hidden])
    assert np.abs(wide(found) - actual)[hidden].mean() < 1.15 * (
        0.8 * np.sqrt(actual[hidden]).mean()
    )  # near Poisson noise
    assert 0.72 < ((wide(found, "q0.1") <= actual) & (actual <= wide(found, "q0.9")))[hidden].mean() < 0.88


def test_daily_totals_and_their_average_are_near_the_true_ones(moody, gappy, capsys):
    actual = moody.set_index("time").resample("D").sum()[IDS].to_numpy()
    days, year = citycast.fill(gappy[0], per="1d"), citycast.fill(gappy[0], aadt=True, groups={"all": IDS})
    assert np.abs(wide(days) / actual - 1)[gappy[1][::48]].mean() < 0.035  # days differ by 15%
    assert_array_equal(wide(days, "filled"), gappy[1][::48])
    assert year["value"].item() == pytest.approx(actual.sum(axis=1).mean(), rel=0.003) and year["days"].item() == 40
    assert (
        year["q0.1"].item() < year["value"].item() < year["q0.9"].item()
        and "lack days of '2024'" in capsys.readouterr().err
    )


def test_both_sides_of_a_gap_are_used():
    table = samples.speeds()
    table["a"] += 12 * np.sin(np.arange(len(table)) / 11)
    found = citycast.fill(table.assign(a=table["a"].mask(table.index % 20 == 7)))
    assert np.abs(wide(found)[7::20, 2] - table["a"][7::20]).mean() < 2.2


def test_faults_and_absent_rows_are_filled_and_a_declared_closure_is_not(moody):
    table = samples.changed(samples.changed(moody, 1000, [0.0] * 30), 1200, [0.0] * 48, "b").drop(index=range(500, 505))
    declared = pd.DataFrame([{"start": "2024-01-26", "end": "2024-01-26", "event": "closure", "id": "b"}])
    found = citycast.fill(table, events=declared)
    assert wide(found, "filled").sum() == 30 + 5 * 6 and wide(found)[1000:1030, 2].min() > 10
    assert wide(found)[1200:1248, 3].max() == 0


def test_a_night_that_is_never_read_is_no_gap(moody):
    table = moody[moody["time"].dt.hour >= 5]
    assert len(citycast.fill(table)) == 6 * len(table)
    assert_allclose(wide(citycast.fill(table, per="1d"))[-1], table[IDS].tail(38).sum())


@pytest.mark.parametrize("shape", [(5, 1), (30, 2), (200, 1), (3, 6)])
@pytest.mark.parametrize("freq", ["5min", "1D", "MS"])
def test_a_small_table_gets_finite_values_within_their_bands(shape, freq):
    values = np.random.default_rng(0).poisson(50, shape) * 1.0
    values[1, 0] = np.nan
    (found,) = (
        citycast.fill(samples.wide(values, IDS[: shape[1]], freq), kind="count").query("filled").to_dict("records")
    )
    assert 0 <= found["q0.1"] <= found["value"] <= found["q0.9"] and 30 < found["value"] < 70


def test_the_same_table_gives_the_same_values_and_leaves_the_random_state(table):
    table, state = samples.changed(table, 300, [np.nan] * 9), torch.get_rng_state()
    pd.testing.assert_frame_equal(citycast.fill(table), citycast.fill(samples.long(table)))
    assert torch.equal(state, torch.get_rng_state())


def test_a_period_that_is_not_covered_is_refused(table):
    with pytest.raises(CitycastError, match="one whole period"):
        citycast.fill(table, per="1mo")
