import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import samples
from citycast import CitycastError, Forecaster
from citycast.core.data import Covariate
from citycast.io.covariates import read_covariates
from citycast.io.options import ReadOptions
from citycast.preprocessing.covariates import at_steps
from samples import IDS

STEPS = 20 * 48
TIMES = pd.date_range("2024-01-01", periods=STEPS + 3, freq="30min")
RAIN = (np.random.default_rng(1).random(STEPS + 3) < 0.3).astype(float)
WEATHER = pd.DataFrame({"time": TIMES, "rain": RAIN})


def slowed(by):
    table = samples.speeds(steps=STEPS)
    table[IDS] -= by[:STEPS]
    return table


def fit(table, covariates, **settings):
    return samples.fit(table, files={"covariates": covariates}, **{"model": "digestnet", "epochs": 6} | settings)


def error(model):
    return model.test_result.overall[model.fitted.label].mae


@pytest.fixture(scope="module")
def wet():
    return slowed(15 * RAIN[:, None])


@pytest.fixture(scope="module")
def informed(wet):
    return fit(wet, WEATHER, known_ahead="rain")


def test_a_covariate_tells_the_future_only_if_it_is_known_ahead(wet, informed):
    assert error(informed) < 2.5 and error(fit(wet, WEATHER)) > 4.5


@pytest.mark.parametrize(
    "settings", [{"model": "stgcn"}, {"model": "stgcn", "mode": "rollout"}, {"model": "lstm"}], ids=str
)
def test_the_other_models_take_covariates_too(wet, settings):
    model = fit(wet, WEATHER, known_ahead=["rain"], epochs=10, learning_rate=0.01, **settings)
    dry, soaked = (model.predict(wet, covariates=WEATHER.assign(rain=np.r_[RAIN[:-3], [rain] * 3])) for rain in (0, 1))
    assert (dry["forecast"] - soaked["forecast"]).mean() > 5


def test_a_covariate_by_sensor_may_cover_only_some(tmp_path):
    events = pd.DataFrame({"time": TIMES, "id": "007", "match": RAIN > 0})
    events.to_csv(tmp_path / "events.csv", index=False)
    table = slowed(15 * RAIN[:, None] * (np.array(IDS) == "007"))
    fit(table, tmp_path / "events.csv", known_ahead="match").save(tmp_path / "m")
    model = Forecaster.load(tmp_path / "m")
    backtest = model.backtest(table, covariates=events).query("id == '007'")
    assert (backtest["forecast"] - backtest["actual"]).abs().mean() < 3
    with pytest.raises(CitycastError, match="by sensor, with an id column"):
        model.predict(table, covariates=events.drop(columns="id"))


def test_a_missing_future_covariate_is_an_error_that_says_how_far_it_must_reach(wet, informed):
    with pytest.raises(CitycastError, match=r"also reads the covariate 'rain'.*--covariates"):
        informed.predict(wet)
    for lacking in (WEATHER.iloc[:-1], WEATHER.assign(rain=np.r_[RAIN[:-1], -9999])):
        with pytest.raises(CitycastError, match=r"no value at 2024-01-21 01:00.*up to 2024-01-21 01:00"):
            informed.predict(wet, covariates=lacking)
    with pytest.raises(CitycastError, match=r"'rain' lacks 100\.0%"):
        informed.evaluate(wet, covariates=WEATHER.iloc[:500])


def test_the_past_and_the_forecast_may_come_in_separate_tables(wet, informed, capsys):
    parts = [WEATHER.iloc[:STEPS], WEATHER.iloc[STEPS:]]
    assert_frame_equal(informed.predict(wet, covariates=parts), informed.predict(wet, covariates=WEATHER))
    assert capsys.readouterr().err == ""


def test_unsuitable_covariates_are_explained_before_training(wet, capsys):
    for covariates, settings, message in [
        (WEATHER.query("rain > 0"), {}, "or list events with"),
        (WEATHER.iloc[:700], {}, "'rain' lacks"),
        (WEATHER, {"known_ahead": "rian"}, "Did you mean 'rain'"),
        (pd.concat([WEATHER.assign(id="x"), WEATHER.assign(id="y")]), {}, "none of 'x', 'y' is a sensor"),
        (WEATHER.assign(time=TIMES.tz_localize("UTC")), {}, "readings' zone with --timezone"),
        (WEATHER.assign(rain="heavy"), {}, "no column of numbers"),
        ([WEATHER, WEATHER.assign(wind=1)], {}, "'rain' is in several tables"),
        (WEATHER, {"model": "stgcn", "mode": "rollout"}, "rollout cannot use 'rain'"),
    ]:
        with pytest.raises(CitycastError, match=message):
            fit(wet, covariates, **settings)
    assert "Training" not in capsys.readouterr().err
    model = fit(wet, WEATHER.assign(snow=0, sky="grey"), epochs=1)
    warnings = capsys.readouterr().err
    assert [rule.name for rule in model.fitted.preprocessor.covariates] == ["rain"]
    assert "'snow' is left out" in warnings and "as text: 'sky'" in warnings


def test_a_table_as_people_save_it(tmp_path):
    text = "Date;Temp;Holiday;Wind speed\n30/01/2024;-1,5;no;3\n31/01/2024;;Yes;4\n01/02/2024;2;no;5\n"
    found = {one.name: one for one in read_covariates(samples.write(tmp_path / "w.csv", text), ReadOptions())}
    assert_array_equal(found["Temp"].values.ravel(), [-1.5, np.nan, 2])
    assert found["Holiday"].values.ravel().tolist() == [0, 1, 0]
    assert (found["Wind speed"].step, found["Wind speed"].ids) == (pd.Timedelta("1D"), None)


@pytest.mark.parametrize(
    ("freq", "ahead", "expected"),
    [
        ("1h", True, [None, 0, 0, 1, 1, 2, 2, None, None]),
        ("1h", False, [None, None, 0, 0, 1, 1, 2, 2, None]),
        ("30min", False, [None, 0, 1, 2, None, None, None, None, None]),
        ("15min", True, [None, 0.5, 2, None, None, None, None, None, None]),
    ],
)
def test_a_covariate_at_another_step(freq, ahead, expected):
    times = pd.date_range("2024-01-01 00:30", periods=3, freq=freq)
    found = at_steps(
        Covariate("c", np.arange(3.0)[:, None], times, pd.Timedelta(freq)),
        TIMES[:9],
        pd.Timedelta("30min"),
        None,
        ahead,
    )
    assert_array_equal(found.ravel(), np.array(expected, float))


@given(minutes=st.sampled_from([5, 20, 30, 45, 60, 1440]), start=st.integers(0, 90), row=st.integers(0, 99))
def test_a_past_covariate_never_tells_of_a_time_after_the_step(minutes, start, row):
    step, own = pd.Timedelta("30min"), pd.Timedelta(minutes=minutes)
    starts = pd.date_range(TIMES[0] + pd.Timedelta(minutes=start), periods=700, freq=own)
    later = np.asarray(starts + own > TIMES[row] + step, float)[:, None]
    assert not at_steps(Covariate("c", later, starts, own), TIMES[:100], step, None, False)[row, 0] > 0


def test_a_holiday_that_training_never_saw_is_forecast_as_a_sunday():
    times = pd.date_range("2024-06-05", "2024-07-06", freq="1h")
    quiet = np.asarray((times.day_of_week >= 5) | (times.normalize() == "2024-07-04"))
    rate = 5 + np.where(quiet, 20, 200) * np.exp(-(((np.asarray(times.hour) - 9) / 2) ** 2))
    table = samples.wide(
        np.random.default_rng(0).poisson(rate[:, None], (len(times), 6)), freq="1h", start="2024-06-05"
    )
    table = table[table["time"] >= "2024-06-20"]

    def peak(**settings):
        model = samples.fit(
            table, model="digestnet", horizon=6, val_from="2024-07-01", test_from="2024-07-03", **settings
        )
        return model.predict(table[table["time"] <= "2024-07-04 03:00"])["forecast"].max()

    assert peak(holidays="us-ny") < 50 < 150 < peak()


def test_one_stations_hourly_file_is_for_the_whole_city_and_draws_no_warning(wet, capsys):
    hourly = WEATHER.iloc[::2].assign(station="LAX")
    model = fit(wet, hourly, epochs=1)
    assert_frame_equal(
        model.predict(wet, covariates=hourly), model.predict(wet, covariates=hourly.drop(columns="station"))
    )
    assert "lacks" not in capsys.readouterr().err


def test_covariates_that_come_and_go_stop_neither_a_refit_nor_a_warm_start(wet):
    weather = WEATHER.assign(snow=np.arange(len(TIMES)) > 900)
    model = fit(wet, weather, epochs=1, refit=True)
    later = Forecaster(epochs=1).fit(wet, covariates=weather.assign(rain=2.0), start_from=model)
    assert [(rule.name, rule.high) for rule in later.fitted.preprocessor.covariates] == [("rain", 2)]
    with pytest.raises(CitycastError, match="known_ahead"):
        Forecaster(known_ahead="rain").fit(wet, covariates=weather, start_from=model)
