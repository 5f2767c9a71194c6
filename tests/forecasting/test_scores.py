import numpy as np
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose

import samples
from citycast.core.data import Forecast
from citycast.features.windows import Windows
from citycast.forecasting.baselines import baselines
from citycast.forecasting.evaluation.judge import Judge, results
from citycast.forecasting.evaluation.scorer import Scorer
from citycast.forecasting.views import View
from citycast.io.readings import read_readings
from citycast.models.frames import FrameEncoder
from citycast.preprocessing.kind import infer_kind
from windowing import fit_preprocessor


def judged(model, windows, cutoffs):
    judge = Judge({"model": [model]}, View(windows, (1,)), cutoffs)
    judge.add(cutoffs)
    return results([judge])


def by_loops(forecast, actual, threshold):
    pairs = [(abs(f - a), a) for f, a in zip(forecast.ravel(), actual.ravel(), strict=True) if not np.isnan(a)]
    shares = [error / a for error, a in pairs if a >= threshold and a != 0]
    return (
        sum(error for error, _ in pairs) / len(pairs),
        (sum(error**2 for error, _ in pairs) / len(pairs)) ** 0.5,
        100 * sum(shares) / len(shares),
        100 * sum(error for error, _ in pairs) / sum(a for _, a in pairs),
        len(pairs),
    )


@given(seed=st.integers(0, 999), batch=st.integers(1, 20), threshold=st.sampled_from([0, 10]))
def test_scores_equal_plain_loops_at_any_batch_size(seed, batch, threshold):
    random = np.random.default_rng(seed)
    forecast = random.uniform(0, 30, (17, 3, 4))
    actual = np.where(random.random(forecast.shape) < 0.3, np.nan, random.integers(0, 30, forecast.shape))
    scorer = Scorer(threshold)
    for start in range(0, 17, batch):
        scorer.add(forecast[start : start + batch], actual[start : start + batch])
    assert_allclose(list(vars(scorer.overall()).values())[:5], by_loops(forecast, actual, threshold))
    for step, scores in enumerate(scorer.by_step()):
        assert_allclose(list(vars(scores).values())[:5], by_loops(forecast[:, step], actual[:, step], threshold))


def test_a_nan_forecast_cannot_score_well():
    scorer = Scorer()
    scorer.add(np.array([[[np.nan, 1.0]]]), np.ones((1, 1, 2)))
    assert np.isnan(scorer.overall().mae)


def windows_of(table, steps):
    readings = read_readings(table).readings
    return Windows(
        fit_preprocessor(readings, 7 * 48, infer_kind(readings)[0])[0],
        FrameEncoder(readings.step, (0,), steps),
        readings,
    )


def test_baselines_on_counting_numbers():
    table, steps, cutoffs = samples.wide(1000.0 + np.arange(600)[:, None], "a"), (1, 48, 49), np.array([400])
    table.loc[400, "a"] = np.nan
    forecasts = {
        name: method(cutoffs).point.ravel().tolist()
        for name, method in baselines(windows_of(table, steps), cutoffs, steps).items()
    }
    weekdays = 1000 + 2 * 48
    assert forecasts == {
        "last value": [1399, 1399, 1399],
        "same time yesterday": [1353, weekdays + 16, 1353],
        "same time last week": [1065, 1112, 1113],
        "seasonal average": [weekdays + 17, weekdays + 16, weekdays + 17],
    }


def test_a_baseline_that_the_readings_do_not_reach_is_left_out():
    assert "same time last week" not in baselines(windows_of(samples.speeds(), (1,)), np.arange(100, 200), (1,))


@pytest.mark.parametrize(
    ("share_of_error", "won", "words"),
    [(0.5, True, "by 50.0%"), (0.995, False, "a tie"), (1.2, False, "it lost")],
)
def test_the_verdict(share_of_error, won, words):
    windows, cutoffs = windows_of(samples.speeds(), (1,)), np.arange(400, 570)
    seasonal = baselines(windows, cutoffs, (1,))["seasonal average"]

    def model(batch):
        actual = windows.actual(batch, (1,))
        return Forecast(actual + share_of_error * (seasonal(batch).point - actual), {})

    result = judged(model, windows, cutoffs)
    assert result.beat_baselines is won
    assert words in result.verdict and "seasonal average" in result.verdict


@pytest.mark.parametrize(
    ("usual_share", "share_on_a_hard_day", "cutoffs", "words"),
    [
        (0.95, 0.75, 170, "beat the best baseline"),
        (1.02, 0.6, 170, "It was ahead in"),
        (1.2, 0.2, 170, "but unsteadily"),
        (1.02, 0.9, 170, "but unsteadily"),
        (0.8, 0.8, 2, "led by 20.0%"),
    ],
)
def test_a_large_lead_is_never_called_a_tie(usual_share, share_on_a_hard_day, cutoffs, words):
    table = samples.speeds()
    table.loc[500:512, samples.IDS] += np.resize([-40, 40], (13, 1))
    windows = windows_of(table, (1,))
    seasonal = baselines(windows, np.arange(400, 570), (1,))["seasonal average"]

    def model(batch):
        actual, hard = windows.actual(batch, (1,)), (batch >= 499) & (batch < 512)
        share = np.where(hard, share_on_a_hard_day, usual_share)[:, None, None]
        return Forecast(actual + share * (seasonal(batch).point - actual), {})

    result = judged(model, windows, np.arange(400, 400 + cutoffs))
    assert words in result.verdict and "tie" not in result.verdict
    assert result.beat_baselines == result.verdict.startswith("model beat")


@pytest.mark.parametrize("seed", range(3))
def test_on_a_random_walk_the_last_value_is_not_beaten(seed, capsys):
    walk = samples.wide(80 + np.random.default_rng(seed).normal(0, 0.4, (900, 6)).cumsum(axis=0))
    result = samples.fit(walk).test_result
    assert "did not beat the last value" in str(result)
    assert "Warning: citynet did not beat the last value" in capsys.readouterr().err
