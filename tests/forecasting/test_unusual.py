"""Readings that can be true are followed and scored, and a forecast says what limits it."""

import numpy as np
import pandas as pd
import pytest

import samples
from citycast import Forecaster
from samples import IDS, NOON, SPLIT, car_park, changed, daily, forecast, occupancy, steady_counts, travel_times
from windowing import unusable, windows_of

MODELS = ["citynet", "digestnet", "stgcn"]


def trained(table, model="citynet"):
    length = {"fine_tune": False} if model == "citynet" else {"epochs": 4}
    return samples.fit(table, samples.chain(), model=model, **length, **SPLIT)


@pytest.fixture(scope="module", params=MODELS)
def counter(request):
    return trained(steady_counts(), request.param)


@pytest.mark.parametrize("name", MODELS)
def test_a_surge_at_a_quiet_counter_is_followed_and_scored(name, tmp_path):
    table = changed(samples.counts(peak=10), NOON, [290, 310, 305, 296, 301, 299])
    trained(table, name).save(tmp_path / "model")
    model = Forecaster.load(tmp_path / "model")
    assert model.fitted.preprocessor.rules.ceiling < 200
    found = forecast(model, table, NOON + 5)
    assert found["forecast"].between(250, 320).all() and set(found["status"]) == {"unusual"}
    assert (found["q0.1"] < (150 if name == "citynet" else 30)).all() and (found["q0.9"] > 310).all()
    assert set(forecast(model, table, NOON + 5, "b")["status"]) == {"ok"}
    assert model.backtest(table)["actual"].notna().all()
    lone, over = forecast(model, table, NOON), forecast(model, table, NOON + 8)
    assert (lone["forecast"] < 30).all() and (lone["q0.9"] > 290).all() and (over["q0.9"] < 40).all()


def test_a_surge_at_night_is_followed_although_the_day_is_busier(counter):
    found = forecast(counter, changed(steady_counts(), NOON - 22, [205, 190, 210, 198, 203, 201]), NOON - 17)
    assert found["forecast"].between(165, 215).all() and set(found["status"]) == {"unusual"}


@pytest.mark.parametrize("usual", [travel_times(), daily(lambda hour: 5 + 0 * hour, 0.1)])
def test_travel_times_in_an_incident_are_followed_and_scored(usual):
    table = changed(usual, NOON, [38.1, 41.3, 40.2, 39.7, 40.4, 40.9])
    model = trained(table)
    assert forecast(model, table, NOON + 5)["forecast"].between(38, 42).all()
    assert model.backtest(table)["actual"].notna().all()


def test_speeds_at_their_cap_all_weekend_are_not_stuck():
    table = samples.speeds(steps=21 * 48)
    table[IDS] = table[IDS].clip(upper=59)
    table.loc[table["time"].dt.day_of_week >= 5, IDS] = 59
    assert unusable(table) == []
    sunday = forecast(trained(table), table, 20 * 48 + 14)
    assert sunday["forecast"].between(55, 62).all() and set(sunday["status"]) == {"ok"}
    assert len(unusable(changed(table, 15 * 48, [51.5] * 96))) == 96


def test_a_first_weekend_at_the_cap_is_followed_although_a_stray_reading_was_higher():
    table = samples.speeds(steps=14 * 48)
    table[IDS] = table[IDS].clip(upper=60)
    table.loc[12 * 48 :, IDS], table.loc[5, "a"] = 60, 61
    assert unusable(table) == []
    assert forecast(trained(table), table, 13 * 48 + 15)["forecast"].between(50, 60.1).all()


def test_a_sentinel_is_missing_although_a_busier_sensor_could_read_it():
    table = samples.counts().assign(b=lambda table: table["b"] * 6)
    table.loc[[30, 500], "a"] = table.loc[500, "b"] = 999
    assert unusable(table) == [(30, 2), (500, 2)]


def test_a_level_may_stay_full_but_not_jam():
    filling = changed(occupancy(), 490, [*range(40, 100, 10), *[100] * 60])
    assert unusable(filling) == []
    assert forecast(trained(filling), filling, 540)["forecast"].between(98, 102).all()
    assert len(unusable(changed(occupancy(), 490, [100] * 60))) == 60


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("usual", "descent"),
    [
        (samples.speeds(), [45, 30, 15]),
        (samples.speeds(), [30, 12, 6, 7]),
        (samples.speeds(), [30, 22, 16, 12]),
        (car_park(), [150, 100, 60, 25]),
    ],
)
def test_a_standstill_that_is_reached_by_slowing_is_real(usual, descent, name):
    table = changed(usual, 500 + 10 - len(descent), [*descent, *[0] * 24])
    model = trained(table, name)
    for cutoff in (514, 530):
        found = forecast(model, table, cutoff)
        assert (found["forecast"] < 1).all() and (found["q0.1"] == 0).all() and set(found["status"]) == {"unusual"}
    assert model.backtest(table)["actual"].notna().all()


def test_sudden_zero_speeds_stay_missing_and_so_does_a_jam_when_the_whole_feed_fails(citynet):
    table = changed(samples.speeds(), NOON, [0] * 6)
    found = forecast(citynet, table, NOON + 5)
    assert (found["q0.1"] > 50).all() and set(found["status"]) == {"dark"}
    onset_out_of_view = forecast(citynet, table.loc[NOON:], NOON + 5)
    assert (onset_out_of_view["q0.1"] == 0).all() and set(onset_out_of_view["status"]) == {"zeros"}
    table = changed(samples.speeds(), NOON - 3, [30, 12, 6])
    table.loc[NOON : NOON + 5, IDS] = 0
    assert len(unusable(table)) == 36


def test_a_counter_that_drops_to_zero_has_a_band_for_both_and_is_followed_in_two_days(counter):
    table = changed(steady_counts(), NOON, [0] * (20 * 48 - NOON))
    for cutoff in (NOON, NOON + 48):
        found = forecast(counter, table, cutoff)
        assert (found["forecast"] > 180).all() and (found["q0.1"] == 0).all() and set(found["status"]) == {"zeros"}
    for cutoff in (NOON + 96, NOON + 8 * 48):
        found = forecast(counter, table, cutoff)
        assert (found[["forecast", "q0.1", "q0.5"]] == 0).all(axis=None) and (found["q0.9"] > 180).all()
        assert set(found["status"]) == {"zeros"}
    table.loc[NOON + 140 :, "a"] = steady_counts()["a"]
    assert (forecast(counter, table, NOON + 144)["q0.1"] > 150).all()


def test_a_night_closure_that_began_after_training_is_forecast_and_scored(counter):
    table = steady_counts()
    shut = table["time"].between("2024-01-12 12:00", "2024-01-17 12:00") & ~table["time"].dt.hour.between(5, 21)
    table.loc[shut, "a"] = 0
    fifth_night = 15 * 48 + 44
    found = forecast(counter, table, fifth_night - 2)
    assert found["forecast"].iloc[0] > 25 and found["forecast"].iloc[1:].tolist() == [0, 0]
    assert found["status"].tolist() == ["ok", "closure", "closure"]
    reopening = forecast(counter, table, fifth_night + 12)["forecast"]
    assert reopening.iloc[0] == 0 and reopening.iloc[1:].between(25, 60).all()
    assert counter.backtest(table, "2024-01-14")["actual"].notna().all()
    assert (forecast(counter, table, fifth_night + 48)["forecast"] > 25).all()  # it has ended


def test_a_closure_on_weeknights_with_a_few_works_vehicles_is_forecast(counter):
    table = steady_counts(35)
    evening = table["time"] - pd.Timedelta("12h")
    shut = (evening >= "2024-01-15") & (evening.dt.day_of_week < 5) & ~table["time"].dt.hour.between(5, 21)
    table.loc[shut, "a"] = np.random.default_rng(0).poisson(0.3, shut.sum())
    for day in range(21, 34):
        found = forecast(counter, table, day * 48 + 43)["forecast"]
        shut = 14 if counter.fitted.label == "citynet" else 4  # its own forecast stands where it is near the habit's
        assert (found < shut).all() if day % 7 < 5 else (found > 25).all()
    backtest = counter.backtest(table, "2024-01-29 21:30").query("id == 'a'").head(3)
    assert backtest["forecast"].tolist() == pytest.approx(
        forecast(counter, table, 28 * 48 + 43)["forecast"].tolist(), abs=1e-3
    )


def test_a_closure_that_was_learnt_ends():
    table = steady_counts()
    table.loc[(table["time"] < "2024-01-14 12:00") & ~table["time"].dt.hour.between(5, 21), "a"] = 0
    assert forecast(trained(table), table, 17 * 48 + 44)["forecast"].between(20, 65).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_time_of_day_that_was_never_seen_gets_no_confident_figure(name):
    table = steady_counts(12)
    table = table[table["time"].dt.hour.between(5, 22)]
    found = forecast(trained(table, name), table, 11 * 48 + 44)
    assert found["status"].tolist() == ["ok", "unseen time", "unseen time"]
    assert found["forecast"].iloc[0] > 25 and (found[["forecast", "q0.1"]].iloc[1:] == 0).all(axis=None)
    assert (found["q0.9"].iloc[1:] > 200).all()


@pytest.mark.parametrize("share", [0.05, 0.5, 0.8])
def test_gaps_by_chance_are_not_unseen_times(share):
    table = samples.counts()
    table[IDS] = table[IDS].mask(np.random.default_rng(0).random((len(table), len(IDS))) < share)
    assert windows_of(table).preprocessor.unseen is None


def test_the_status_tells_of_a_short_history_and_of_a_weekend_that_training_lacked(table, citynet, digestnet):
    assert set(citynet.predict(table)["status"]) == {"ok"}
    assert set(citynet.predict(table.tail(6))["status"]) == {"ok"}
    assert (
        set(citynet.predict(table.head(6))["status"])
        == set(digestnet.predict(table.tail(6))["status"])
        == {"short history"}
    )
    weekdays = samples.fit(table[table["time"].dt.day_of_week < 5], model="digestnet", **SPLIT)
    saturday = forecast(weekdays, table, 5 * 48 - 2)
    assert saturday["status"].tolist() == ["ok", "unseen time", "unseen time"]
    assert (saturday["q0.1"] < 50).tolist() == [False, True, True]


def test_a_backtest_has_what_each_forecast_had_at_its_time(counter):
    table = changed(changed(steady_counts(), NOON, [0] * 80), NOON + 3, [900, 950, 2900, 990], "b")
    table.loc[(table.index > NOON - 48) & (table.index % 48 < 8), "s2"] = 0
    backtest = counter.backtest(table).drop(columns="actual")
    assert {"ok", "zeros", "unusual", "closure"} <= set(backtest["status"])
    for cutoff in range(NOON - 2, NOON + 90, 7):
        own = backtest[backtest["cutoff"] == table["time"][cutoff]].reset_index(drop=True)
        pd.testing.assert_frame_equal(own, counter.predict(table.loc[:cutoff]), check_dtype=False, atol=1.01)


def test_a_car_park_that_has_begun_to_shut_from_sunday_to_monday_is_taken_at_its_word():
    table = samples.daily(lambda hour: 300 + 80 * np.cos(hour * np.pi / 12), 5, steps=14 * 7 * 48)
    shifted = table["time"] - np.timedelta64(7, "h")
    table.loc[(shifted.dt.day_of_week == 6) & (table.index > 9 * 7 * 48), "a"] = 0
    model = samples.fit(table[: 8 * 7 * 48], horizon=24, kind="level")
    shut = model.backtest(table, "2024-03-24 06:30", horizon=1).query("id == 'a' and time < '2024-03-25 07:00'")
    assert (shut["actual"] == 0).all() and shut["forecast"].median() < 30
