"""Totals of a feed that has no readings at night."""

import numpy as np
import pandas as pd
import pytest

from citycast import Forecaster

TIMES = pd.date_range("2024-02-05", "2024-03-03 23:00", freq="h", name="time")


def metro(level, noise):
    table = pd.DataFrame(np.random.default_rng(0).normal(level, noise, (len(TIMES), 2)).round(), TIMES, ["a", "b"])
    return table[TIMES.hour >= 6]


@pytest.fixture(scope="module")
def counts():
    return Forecaster(fine_tune=False, kind="count").fit(metro(500, 5))


def test_the_night_adds_nothing_to_a_days_band(counts):
    found = counts.predict(metro(500, 5), per="1d")
    assert (found["q0.9"] - found["q0.1"] < 0.1 * 18 * 500).all()


def test_a_baseline_has_no_traffic_at_night_either(counts):
    scores = counts.evaluate(metro(500, 5), "2024-03-01 23:00", per="1d", stride="1d")
    assert scores["mae"].max() < 0.1 * 18 * 500


def test_a_night_service_counts_once_it_is_read(counts):
    table = metro(500, 5)
    table = table.reindex(TIMES[(TIMES.hour >= 6) | (TIMES >= "2024-02-28")], fill_value=300)
    hours = counts.predict(table, horizon=24).groupby("id")["forecast"].sum()
    assert counts.predict(table, per="1d")["forecast"].tolist() == pytest.approx(hours.tolist(), rel=1e-4)


def test_a_days_mean_speed_is_of_the_hours_that_are_read():
    table = metro(60, 2)
    model = Forecaster(fine_tune=False, kind="speed").fit(table)
    for cutoff in ("2024-03-01 23:00", "2024-03-02 11:00"):
        found = model.backtest(table, cutoff, to_time=cutoff, per="1d")
        assert found["actual"].tolist() == pytest.approx(table.loc["2024-03-02"].mean().tolist())
        assert (found[["q0.1", "forecast", "q0.9"]] - 60).abs().max().max() < 4
