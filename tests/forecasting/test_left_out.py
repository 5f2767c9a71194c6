"""A score says what it left out."""

import json

import numpy as np
import pytest

import samples
from samples import NOON, SPLIT, changed, forecast, steady_counts

SCORED = 2 * 48 * 6


def test_a_score_counts_what_it_left_out_and_past_one_percent_gives_the_error_against_it(fitted, table):
    assert f"None of the {SCORED} values in this span was left out." in str(fitted.evaluation(table))
    few = fitted.evaluate(changed(table, 500, [0, np.nan, -1, 9999])).attrs["left_out"]
    assert few == {"values": 3, "of": SCORED - 1, "share": 3 / (SCORED - 1), "without_forecast": 0, "errors": {}}

    outage = changed(table, 500, [0] * 20)
    result, backtest = fitted.evaluation(outage), fitted.backtest(outage)
    error = backtest.loc[backtest["actual"].isna(), "forecast"].mean()
    assert json.loads(json.dumps(result.to_json()))["left_out"]["errors"]["citynet"]["mae"] == pytest.approx(error)
    assert f"3.47% of the {SCORED} values in this span, 20 as faults. Against those faults, citynet" in str(result)


def test_sensors_without_a_forecast_are_counted_too(table, tmp_path):
    late = table.assign(a=table["a"].mask(table.index < 480))
    model = samples.fit(late, model="digestnet", **SPLIT)
    for result in (model.test_result, model.report(late, tmp_path / "r.html")):
        assert result.to_json()["left_out"] | {"share": 0} == {
            "values": 96,
            "of": SCORED,
            "share": 0,
            "without_forecast": 96,
            "errors": {},
        }
    assert "96 that have no forecast" in (tmp_path / "r.html").read_text()


def test_resampling_hides_no_fault_from_the_score_and_no_closure_from_the_forecast():
    table = changed(steady_counts(), NOON, [0] * (20 * 48 - NOON))
    model = samples.fit(table, resample="2h", **SPLIT)
    assert model.test_result.left_out.faults == (20 * 48 - NOON) // 4
    found = forecast(model, table, NOON + 3 * 48 - 1)
    assert (found["forecast"] == 0).all() and set(found["status"]) == {"zeros"}


def test_a_resampled_jam_at_zero_is_scored(table):
    jam = changed(table, 497, [45, 30, 15, *[0] * 24])
    model = samples.fit(jam, resample="2h", **SPLIT)
    assert model.test_result.left_out.faults == 0 and forecast(model, jam, 523)["forecast"].iloc[0] < 1
