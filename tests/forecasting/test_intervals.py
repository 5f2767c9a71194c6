import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import samples
from citycast import CitycastError, Forecaster
from citycast.forecasting.evaluation.scorer import Scorer
from samples import STORED

IDS = [f"s{index}" for index in range(24)]


@pytest.fixture(scope="module")
def drifting():
    """Slow departures from 60, four times as large in the day as at night."""
    random, values = np.random.default_rng(0), np.zeros((40 * 48, len(IDS)))
    for row in range(1, len(values)):
        values[row] = 0.9 * values[row - 1] + random.normal(0, 2 if 16 <= row % 48 < 40 else 0.5, len(IDS))
    return samples.wide(60 + values, IDS)


@pytest.fixture(scope="module", params=["digestnet", "stgcn"])
def model(request, drifting):
    return samples.fit(drifting, model=request.param, epochs=3, learning_rate=5e-3)


def covered(table):
    return table["actual"].between(table["q0.1"], table["q0.9"]).mean()


def width(table):
    return (table["q0.9"] - table["q0.1"]).mean()


def test_the_band_holds_at_every_step_and_at_other_levels(model, drifting):
    backtest = model.backtest(drifting)
    assert all(0.77 < covered(step) < 0.83 for _, step in backtest.groupby("step"))
    assert (backtest["q0.5"] == backtest["forecast"]).all()
    wide = model.backtest(drifting, quantiles=[0.975, 0.025, 0.3])
    assert_allclose(
        [(wide["actual"] < wide[f"q{level}"]).mean() for level in (0.025, 0.3, 0.975)], [0.025, 0.3, 0.975], atol=0.02
    )


def test_the_band_is_wider_when_the_situation_is_less_certain(model, drifting):
    backtest = model.backtest(drifting)
    day, night = (backtest[backtest["time"].dt.hour.between(*hours)] for hours in ((11, 18), (0, 6)))
    assert width(day) > 2 * width(night) and 0.74 < covered(night) < 0.86
    assert backtest.groupby("step").apply(width, include_groups=False).is_monotonic_increasing


def test_the_band_of_a_dark_sensor_widens_and_holds(model, drifting):
    truth, seen = samples.long(drifting, "actual"), model.backtest(drifting)
    dark = model.backtest(drifting.assign(**dict.fromkeys(IDS[:5], np.nan))).drop(columns="actual").merge(truth)
    dark, others = (dark[dark["id"].isin(IDS[:5]) == side] for side in (True, False))
    assert width(dark) > 1.4 * width(seen) and 0.7 < covered(dark) < 0.88
    assert 0.77 < covered(others) < 0.83


def test_the_band_holds_with_a_short_history(drifting):
    model, truth = (
        samples.fit(drifting, model="digestnet", epochs=3, learning_rate=5e-3),
        samples.long(drifting, "actual"),
    )
    for rows in (1, 12):
        forecasts = pd.concat(model.predict(drifting.iloc[end - rows : end]) for end in range(1640, 1915, 5))
        assert 0.75 < covered(forecasts.merge(truth)) < 0.85


@given(levels=st.lists(st.floats(0.001, 0.999), min_size=1, max_size=6), scale=st.floats(0.01, 3))
def test_quantiles_are_in_order_and_in_range_for_any_readings(citynet, table, levels, scale):
    forecast = citynet.predict(table.set_index("time") * scale, quantiles=levels, unit_check=False)
    quantiles = forecast.filter(regex="^q")
    assert [float(name[1:]) for name in quantiles] == pytest.approx(sorted({round(level, 6) for level in levels}))
    assert (np.diff(quantiles, prepend=0, append=np.float32(citynet.fitted.preprocessor.rules.ceiling)) >= 0).all()


def test_levels_are_stored_with_the_model_and_can_be_changed_or_left_out(table, tmp_path):
    samples.fit(table, quantiles="0.05,0.95").save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    for asked, columns in [(None, ["q0.05", "q0.95"]), (0.5, ["q0.5"]), ("none", []), ([], [])]:
        assert list(model.predict(table, quantiles=asked).columns[5:-1]) == columns
    assert model.evaluation(table).band == 90 and "coverage" not in str(model.evaluation(table, quantiles=[]))


def test_evaluate_gives_the_coverage_width_and_pinball_loss_of_the_backtest(fitted, table):
    backtest, scores = fitted.backtest(table), fitted.evaluate(table).query("step == 'all'").set_index("model")
    misses = {level: backtest["actual"] - backtest[f"q{level}"] for level in (0.1, 0.5, 0.9)}
    pinball = np.mean([np.where(miss > 0, level * miss, (level - 1) * miss) for level, miss in misses.items()])
    own = scores.loc["citynet", ["coverage", "width", "pinball"]].tolist()
    assert own == pytest.approx([100 * covered(backtest), width(backtest), pinball], rel=1e-5)
    assert scores.loc["last value", ["coverage", "width", "pinball"]].isna().all()


def test_a_missing_target_counts_in_no_interval_score():
    scorer, ones = Scorer(), np.ones((1, 1, 3))
    scorer.add(ones, np.array([[[1, np.nan, 5]]]), {0.1: 0 * ones, 0.9: 2 * ones})
    scores = scorer.overall()
    assert (scores.coverage, scores.width, scores.pinball) == pytest.approx((50, 2, (0.1 + 0.1 + 0.5 + 2.7) / 4))


def test_a_band_that_no_longer_holds_is_called_too_narrow(model, drifting):
    wilder = drifting.set_index("time") + np.random.default_rng(1).laplace(0, 4, (len(drifting), len(IDS)))
    assert "about what it promises" in str(model.evaluation(drifting))
    assert "too narrow" in str(model.evaluation(wilder))


def test_a_model_file_from_before_intervals_says_that_it_has_none(capsys):
    model, recent = Forecaster.load(STORED / "format1-speeds.citycast"), STORED / "format1-speeds-recent.csv"
    assert list(model.predict(recent).columns)[-2] == "forecast" and "no intervals" in capsys.readouterr().err
    with pytest.raises(CitycastError, match="Fit again"):
        model.predict(recent, quantiles=[0.9])


def test_bands_of_demand_are_calibrated_and_judged_where_the_traffic_is():
    """A few busy places vary far more than chance would have them, among many that are nearly empty."""
    random, ids = np.random.default_rng(0), [f"c{index}" for index in range(60)]
    rates = np.r_[[0.03] * 57, 60, 80, 100] * random.gamma(8, 1 / 8, (40 * 48, 60))
    table = samples.wide(random.poisson(rates), ids)
    model = samples.fit(table, samples.chain(ids), model="digestnet", horizon=1)
    busy = covered(model.backtest(table).query("id in @ids[-3:]"))
    result = model.evaluation(table)
    scores = result.overall["digestnet"]
    assert 0.75 < busy < 0.85 and scores.coverage > 93 and scores.weighted_coverage == pytest.approx(100 * busy, abs=2)
    assert f"held {scores.weighted_coverage:.1f}% of the actual values, weighted by traffic" in str(result)

    table.loc[34 * 48 :, ids[-3:]] = random.poisson(rates[34 * 48 :, -3:] * random.gamma(5, 1 / 5, (6 * 48, 3)))
    wilder = model.evaluation(table)
    assert wilder.overall["digestnet"].coverage > 93 and "too narrow" in wilder.intervals_verdict
