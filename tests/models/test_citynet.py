"""CityNet with the weights that it ships with: on generated cities that it has never seen."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from pandas.testing import assert_frame_equal

import citycast
import samples
from citycast import CitycastError, Forecaster
from citycast.forecasting.new_readings import covariates_for
from citycast.preprocessing.covariates import at_steps
from samples import IDS, LA, SPLIT

BAND = ["q0.1", "q0.5", "q0.9"]


def untrained(table, **more):
    return Forecaster(**{"fine_tune": False, "horizon": 3} | more).fit(table)


def held(table):
    return table["actual"].between(table["q0.1"], table["q0.9"]).mean()


def error(table):
    return (table["forecast"] - table["actual"]).abs().mean()


def busy(days, scale=1.0, seed=0):
    """Hourly counts in the hundreds."""
    hours = np.arange(24 * days)[:, None]
    rate = (60 + 400 * np.exp(-(((hours % 24 - 13) / 5) ** 2))) * np.linspace(1, 2, len(IDS)) * scale
    random = np.random.default_rng(seed)
    return samples.wide(random.poisson(rate * random.lognormal(0, 0.05, rate.shape)) * 1.0, freq="1h")


def test_a_forecast_needs_no_fit_and_a_day_of_readings(cli, tmp_path):
    table = busy(2)
    table.head(24).to_csv(tmp_path / "day.csv", index=False)
    assert cli("forecast", tmp_path / "day.csv", "--horizon", "1d", "--out", tmp_path / "f.csv")[0] == 0
    found = pd.read_csv(tmp_path / "f.csv", dtype={"id": str}, parse_dates=["time"]).merge(
        samples.long(table, "actual")
    )
    assert len(found) == 24 * len(IDS) and error(found) < 0.2 * found["actual"].mean() and held(found) > 0.5
    assert np.allclose(citycast.forecast(table, horizon="1d", cutoff="2024-01-01 23:00")["forecast"], found["forecast"])


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"horizon": "45min"}, "not a whole number"),
        ({"horizon": "soon"}, "not a step"),
        ({"horizon": 0}, "greater than or equal to 1"),
        ({"horizon": "300d"}, "the most is 10,000"),
        ({"epochs": 3}, "need a fit"),
        ({"cutoff": "2030-01-01"}, "outside the readings"),
        ({"weights": "nowhere"}, "no pretrained weights"),
    ],
)
def test_a_forecast_that_cannot_be_made_is_explained(table, more, message):
    with pytest.raises(CitycastError, match=message):
        citycast.forecast(table, **more)


def test_one_model_gives_any_horizon(fitted, stgcn, table, tmp_path):
    week, hour = fitted.predict(table, horizon="7d"), fitted.predict(table, horizon=2)
    assert week["step"].max() == 336 and np.allclose(week.query("step <= 2")["forecast"], hour["forecast"], atol=1e-3)
    assert week[week["time"].dt.hour == 8]["forecast"].mean() < week[week["time"].dt.hour == 14]["forecast"].mean() - 8
    assert_frame_equal(
        stgcn.predict(table, horizon="1h"), stgcn.predict(table).query("step <= 2").reset_index(drop=True)
    )
    assert (
        stgcn.evaluation(table, horizon=2).steps == stgcn.report(table, tmp_path / "r.html", horizon=2).steps == (1, 2)
    )
    with pytest.raises(CitycastError, match="Fit again with that --horizon"):
        stgcn.predict(table, horizon=4)


@pytest.mark.parametrize(("freq", "period"), [("1D", 7), ("MS", 12), ("ME", 12)])
def test_daily_and_monthly_steps_follow_their_cycle(freq, period, tmp_path):
    cycle = 5000 * (1 + 0.4 * np.sin(2 * np.pi * np.arange(7 * period) / period))
    table = samples.wide(
        np.random.default_rng(0).normal(cycle[:, None], 100, (len(cycle), 6)).round(), freq=freq, start="2015-01-01"
    )
    untrained(table.iloc[:-period], horizon=period).save(tmp_path / "m")
    for found in (
        citycast.forecast(table.iloc[:-period], horizon=period),
        Forecaster.load(tmp_path / "m").predict(table.iloc[-period - 2 : -period]),
    ):
        own, times = found.query("id == 'a'"), table["time"].tail(period)
        assert own["time"].tolist() == (times if period == 7 else times.dt.to_period("M").dt.start_time).tolist()
        assert np.abs(own["forecast"] - cycle[-period:]).mean() < 500


def test_the_last_hour_is_enough_and_newer_readings_supersede_the_history(tmp_path, capsys):
    table = busy(60)
    untrained(table.iloc[:500]).save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    assert_frame_equal(model.predict(table.iloc[498:510]), model.predict(table.iloc[:510]))
    halved = busy(60, 0.5).iloc[:510]
    assert_frame_equal(model.predict(halved), model.predict(halved.iloc[:510]))
    assert model.predict(halved)["forecast"].sum() < 0.6 * model.predict(table.iloc[:510])["forecast"].sum()
    weeks_later = model.predict(table.iloc[1400:1402]).merge(samples.long(table, "actual"))
    assert error(weeks_later) < 0.12 * weeks_later["actual"].mean() and "own history ends" in capsys.readouterr().err


def test_an_old_history_keeps_to_the_local_clock_after_the_clocks_change():
    table = samples.commuters("2024-02-01", "2024-04-10 05:00", LA)
    found = untrained(table[:"2024-03-01"], horizon=5).predict(table.tail(2))
    assert found.groupby("time")["forecast"].mean().idxmax().hour == 8


def test_a_sensor_that_began_late_or_is_new_is_forecast_with_a_band_that_holds():
    table = busy(30)
    late = table.assign(a=table["a"].mask(table.index < 26 * 24))
    for model in (untrained(late), untrained(table.drop(columns="a"))):
        own = model.backtest(late, "2024-01-29").query("id == 'a'")
        assert 0.65 < held(own) < 0.95 and error(own) < 0.1 * own["actual"].mean()
    first = model.predict(late.iloc[: 26 * 24 + 3]).groupby("id")["status"].first()
    assert first["a"] == "short history" and first["b"] == "ok"


def test_it_follows_counts_that_double_and_its_band_holds():
    table = pd.concat([busy(35).iloc[: 28 * 24], busy(35, 2, seed=1).iloc[28 * 24 :]])
    found = untrained(table.iloc[: 28 * 24]).backtest(table, "2024-01-29 06:00")
    assert 0.7 < held(found) < 0.93 and found["forecast"].sum() == pytest.approx(found["actual"].sum(), rel=0.05)


def test_the_band_is_calibrated_on_the_latest_errors(monkeypatch):
    """Noise of two sharp peaks is like nothing in pretraining."""
    table = samples.wide(
        60
        + np.random.default_rng(0).choice([-5.0, 5.0], (800, 6), p=[0.2, 0.8])
        + np.random.default_rng(1).normal(0, 0.3, (800, 6))
    )
    model = untrained(table, kind="level")
    calibrated = held(model.backtest(table))
    monkeypatch.setattr("citycast.forecasting.model.recalibrated", lambda network, question, found: found)
    assert abs(calibrated - 0.8) < min(0.07, abs(held(model.backtest(table)) - 0.8) + 0.01)


def test_it_learns_a_holiday_from_its_earlier_occurrences():
    times = pd.date_range("2021-01-01", "2023-12-31", freq="1D", name="time")
    effect = np.select([times.strftime("%m-%d") == day for day in ("12-25", "12-26")], [0.25, 0.8], 1)
    rate = 5000 * np.where(effect < 1, effect, np.where(times.day_of_week >= 5, 0.6, 1))
    table = pd.DataFrame(np.random.default_rng(0).normal(rate[:, None], 100, (len(times), 6)).round(), times, IDS)
    christmas, boxing_day = (
        citycast.forecast(table[:"2023-12-24"], horizon=2, holidays="DE").groupby("step")["forecast"].mean()
    )
    assert christmas < 5000 / 2 and boxing_day > christmas + 1000  # an unknown holiday would be a Sunday, at 3000


def test_by_default_it_learns_from_all_the_readings_and_is_scored_on_unseen_ones(table, tmp_path):
    (model := Forecaster(horizon=3, epochs=1).fit(table)).save(tmp_path / "m")
    loaded = Forecaster.load(tmp_path / "m")
    assert loaded.fitted.trained.split.val_from > table["time"].max() and loaded.held_out_score
    assert loaded.evaluation(table).part == "test" and str(loaded.evaluation(table)) == str(model.test_result)
    assert loaded.report(table, tmp_path / "r.html").part == "test"


def test_a_test_part_that_is_given_is_never_trained_on(citynet, table):
    other = samples.fit(
        table.assign(a=table["a"] + 5 * (table.index >= 480)), locations=samples.places(), epochs=1, **SPLIT
    )
    assert other.held_out_score is None
    for name, weight in citynet.network.state_dict().items():
        assert (weight == other.network.state_dict()[name]).all()


def test_the_shipped_weights_are_kept_where_training_does_not_help(fitted, table, capsys):
    model = samples.fit(table, samples.chain(), epochs=1, learning_rate=0.05, **SPLIT)
    assert "did not clearly help" in capsys.readouterr().err
    assert_frame_equal(model.predict(table), fitted.predict(table))


def test_training_learns_a_covariate():
    table, random = busy(20), np.random.default_rng(0)
    match = pd.Series(random.random(len(table)) < 0.15, pd.DatetimeIndex(table["time"]), name="match").astype(float)
    table[IDS] = (table[IDS] * (1 + match.to_numpy()[:, None])).round()
    model = Forecaster(horizon=1, epochs=6, known_ahead="match", refit=False).fit(table, covariates=match)
    assert (
        model.test_result.overall["citynet"].mae < 0.6 * untrained(table, horizon=1).test_result.overall["citynet"].mae
    )


def test_too_few_readings_to_score_give_a_model_all_the_same(cli, tmp_path):
    busy(3).to_csv(tmp_path / "r.csv", index=False)
    status, _, err = cli("fit", tmp_path / "r.csv", "--horizon", "1d", "--out", tmp_path / "m")
    assert status == 0 and "no score" in err and len(Forecaster.load(tmp_path / "m").predict(busy(3))) == 24 * len(IDS)


def test_a_warm_start_keeps_the_earlier_history(table):
    later = samples.speeds(steps=26 * 48)
    model = Forecaster().fit(later.tail(14 * 48), start_from=untrained(later.head(12 * 48)))
    assert np.allclose(model.fitted.history.values[..., 0], later[IDS])


def test_a_long_backtest_is_scored_on_a_sample_of_its_cutoffs(fitted, table, monkeypatch, capsys):
    monkeypatch.setattr("citycast.forecasting.backtests._MOST_WORK", 3000)
    assert len(fitted.evaluation(table).cutoffs) == 22 and "22 of the 94 cutoffs" in capsys.readouterr().err


@settings(max_examples=10)
@given(rows=st.integers(2, 300), gaps=st.floats(0, 0.6), scale=st.sampled_from([1e-3, 1, 1e4]), seed=st.integers(0, 9))
def test_any_readings_give_finite_quantiles_in_order(rows, gaps, scale, seed):
    random = np.random.default_rng(seed)
    values = random.gamma(2, scale, (rows, 6))
    values[1:-1][random.random((rows - 2, 6)) < gaps] = np.nan
    found = citycast.forecast(samples.wide(values), horizon=2, wide=True)
    assert np.isfinite(found[["forecast", *BAND]]).all(axis=None) and (np.diff(found[BAND], prepend=0) >= 0).all()


def test_a_cutoff_leaves_out_later_readings_before_they_are_resampled():
    table, noon = busy(10), "2024-01-09 12:00"
    model, known = untrained(table.head(150), resample="2h"), table[table["time"] <= noon]
    assert_frame_equal(model.predict(table, cutoff=noon), model.predict(known))
    assert_frame_equal(citycast.forecast(table, resample="2h", cutoff=noon), citycast.forecast(known, resample="2h"))


def test_a_column_that_describes_a_place_changes_no_forecast(table):
    rows = samples.long(table, "speed")
    assert_frame_equal(citycast.forecast(rows.assign(lanes=3.0), value_col="speed"), citycast.forecast(rows))


def test_a_monthly_model_is_scored_on_its_own_readings_with_its_covariates_by_month():
    table = samples.wide(np.random.default_rng(0).poisson(900, (62, 6)), freq="MS", start="2015-01-01")
    rain = pd.Series(np.arange(62.0), pd.DatetimeIndex(table["time"]), name="rain")
    model = Forecaster(horizon=1, fine_tune=False).fit(table, covariates=rain)
    assert model.evaluation(table, covariates=rain).part == "test"
    covariate = covariates_for(model.fitted, rain)[0]
    for ahead in (False, True):
        assert at_steps(covariate, rain.index, model.fitted.step, None, ahead)[:, 0].tolist() == rain.tolist()
