"""Sample paths, totals and chances."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import citycast
import samples
from citycast import CitycastError, Forecaster
from citycast.core.periods import Periods
from citycast.decisions.distributions import LEVELS, Distributions
from samples import IDS, STORED

GROUPS = {"west": ["007", "12", "a"], "all": IDS}
NOON, STEP = 30 * 48 + 23, pd.Timedelta("30min")


def test_a_groups_forecast_is_the_sum_of_its_sensors(daily_model, moody):
    each = daily_model.predict(moody).pivot(index="time", columns="id", values="forecast")
    totals = daily_model.predict(moody, groups=GROUPS).pivot(index="time", columns="id", values="forecast")
    assert_allclose(totals["west"], each[GROUPS["west"]].sum(axis=1), rtol=1e-5)


def test_a_groups_speed_is_the_mean_of_its_sensors(road, table):
    assert_allclose(
        road.predict(table, groups={"all": IDS})["forecast"],
        road.predict(table).groupby("step")["forecast"].mean(),
        rtol=1e-5,
    )


def test_a_day_under_way_has_what_was_read(daily_model, moody):
    recent = moody[: NOON + 1]
    (total,) = daily_model.predict(recent, groups={"all": IDS}, per="1d").itertuples()
    ahead = daily_model.predict(recent).query("step <= 24")["forecast"].sum()
    assert total.time == pd.Timestamp("2024-01-31") and total.status == "ok"
    assert total.forecast == pytest.approx(recent[IDS].tail(24).sum().sum() + ahead, rel=1e-5)


def test_a_gap_in_the_day_so_far_is_not_counted_as_no_traffic(daily_model, moody):
    whole = daily_model.predict(recent := moody[: NOON + 1], per="1d").set_index("id").loc["a"]
    gappy = daily_model.predict(samples.changed(recent, NOON - 8, [np.nan] * 6), per="1d").set_index("id").loc["a"]
    assert gappy["status"] == "dark" and gappy["forecast"] == pytest.approx(whole["forecast"], rel=0.05)


def test_peaks_are_the_hours_that_are_named(daily_model, moody):
    found = daily_model.backtest(moody, "2024-02-05 23:30", to_time="2024-02-05 23:30", per="07:00-10:00,22-01").query(
        "id == 'a'"
    )
    assert found["time"].astype(str).tolist() == ["2024-02-05 22:00:00", "2024-02-06 07:00:00"]
    assert found["actual"].iloc[1] == moody.set_index("time").loc["2024-02-06 07:00":"2024-02-06 09:30", "a"].sum()


def test_the_band_of_a_daily_total_holds_where_independent_errors_would_not(daily_model, moody):
    found = daily_model.backtest(moody, groups={"all": IDS}, per="1d", stride=17)
    cells = daily_model.backtest(moody, stride=17)
    cells = cells[cells["time"].dt.date == (cells["cutoff"] + STEP).dt.date]
    independent = ((cells["q0.9"] - cells["q0.1"]) ** 2).groupby(cells["cutoff"]).sum() ** 0.5
    assert 0.6 <= found["actual"].between(found["q0.1"], found["q0.9"]).mean() <= 0.97
    assert (found["q0.9"] - found["q0.1"]).mean() > 3 * independent.mean()


def test_a_backtest_gives_the_totals_that_predict_gave(daily_model, moody):
    asked = {"groups": GROUPS, "per": "6h", "above": 5000}
    now = daily_model.predict(moody[: NOON + 1], **asked)
    then = daily_model.backtest(moody, "2024-01-31 11:30", stride="5d", **asked)
    pd.testing.assert_frame_equal(then.loc[: len(now) - 1, now.columns], now, rtol=2e-3)


def test_paths_have_each_cells_quantiles_and_go_together(daily_model, moody):
    paths, bands = daily_model.predict(moody, samples=400), daily_model.predict(moody).set_index(["id", "step"])
    assert list(paths.columns) == ["id", "cutoff", "time", "step", "forecast", "sample", "status"]
    assert (paths.groupby(["id", "step"])["forecast"].quantile(0.9) - bands["q0.9"]).abs().max() <= 2
    wide = paths.pivot(index="sample", columns=["id", "step"], values="forecast")
    assert wide["a", 26].corr(wide["s10", 28]) > 0.3


def test_a_model_with_one_row_to_go_by_still_gives_a_band(digestnet, table):
    found = digestnet.predict(table.tail(1), groups=GROUPS)
    assert ((found["q0.1"] < found["forecast"]) & (found["forecast"] < found["q0.9"])).all()


def test_a_day_on_which_the_clocks_change_has_its_own_length():
    table = samples.commuters("2024-10-01", "2024-11-05", samples.LA)
    found = (
        samples.fit(table[:"2024-10-25"]).backtest(table, "2024-11-02 23:00", stride="9d", per="1d").query("id == 'a'")
    )
    assert found["actual"].tolist() == [table.loc["2024-11-03", "a"].sum()] and len(table.loc["2024-11-03"]) == 25


def test_a_night_with_no_rows_counts_as_no_traffic(moody):
    table = moody[moody["time"].dt.hour >= 5]
    found = samples.fit(table[:800]).backtest(table, per="1d", stride="1d").query("id == 'a'")
    assert found["actual"].iloc[-1] == table["a"].tail(38).sum()


def test_chances_agree_with_the_quantiles_and_are_scored(road, table):
    low = float(road.predict(table)["q0.1"].iloc[0])
    assert road.predict(table, below=low).filter(like="p_below").iloc[0, 0] == pytest.approx(0.1, abs=0.002)
    scores = road.evaluate(table, below=[50], above=61.5).attrs["chances"]
    assert (
        list(scores) == ["p_below_50", "p_above_61.5"]
        and scores["p_below_50"]["brier"] < 0.3 * scores["p_below_50"]["brier_of_share"]
    )


@given(st.floats(-2.5, 2.5), st.floats(0.1, 50))
def test_a_normal_distribution_has_its_own_chances(score, deviation):
    normal = Distributions(norm.ppf(LEVELS, 7, deviation)[:, None], False)
    assert normal.below(7 + score * deviation)[0] == pytest.approx(norm.cdf(score), abs=1e-4)
    assert normal.above(7 + score * deviation)[0] == pytest.approx(norm.sf(score), abs=1e-4)


def test_a_whole_number_is_neither_above_nor_below_itself():
    certain = Distributions(np.full((len(LEVELS), 1), 3.0), True)
    assert [round(one[0], 3) for one in (certain.below(3), certain.above(3), certain.below(3.5), certain.above(2))] == [
        0,
        0,
        1,
        1,
    ]


@given(st.sampled_from(["1h", "6h", "1d", "1w", "1mo", "1y", "22:00-02:00"]), st.integers(0, 20_000))
def test_periods_hold_each_time_once_and_share_their_start(text, offset):
    times = pd.date_range(pd.Timestamp("2023-01-01") + pd.Timedelta(hours=offset), periods=900, freq="h")
    periods = Periods.of(text, pd.Timedelta(hours=1))
    starts, (firsts, ends) = periods.starts(times), periods.rows(times, times)
    assert (ends - firsts).sum() == starts.notna().sum() and (starts[firsts] == starts[ends - 1]).all()
    assert (times[firsts[1:]] == starts[firsts[1:]]).all()


def test_forecast_looks_as_far_as_a_period_needs_and_names_each_target():
    found = citycast.forecast(samples.speeds_and_flows(), value_col=["speed", "flow"], per="1d", groups=GROUPS)
    assert found[["target", "id"]].agg("/".join, axis=1).tolist() == [
        "speed/west",
        "speed/all",
        "flow/west",
        "flow/all",
    ]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"groups": {"x": ["a", "nowhere"]}}, "not known: 'nowhere'"),
        ({"per": "45min"}, "whole steps of 30 min"),
        ({"per": "daily"}, "is no period"),
        ({"per": "7-10,9-11"}, "overlap"),
        ({"per": "1d", "horizon": 2}, "No period ends within 1 h"),
        ({"samples": 0}, "samples"),
        ({"samples": 5, "below": 3}, "cannot go with"),
        ({"samples": 10_000, "horizon": 9000}, "past the limit"),
        ({"below": "slow"}, "below"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(road, table, asked, message):
    with pytest.raises(CitycastError, match=message):
        road.predict(table, **asked)


def test_a_model_without_intervals_gives_totals_but_no_chances():
    model, recent = Forecaster.load(STORED / "format1-speeds.citycast"), STORED / "format1-speeds-recent.csv"
    assert "q0.1" not in model.predict(recent, groups={"g": model.fitted.preprocessor.ids})
    with pytest.raises(CitycastError, match="no intervals"):
        model.predict(recent, below=3)
