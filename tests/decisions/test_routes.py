"""Travel times, and the reasons for a forecast."""

import holidays
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import citycast
import samples
from citycast import CitycastError
from citycast.decisions.reasons import REASONS

CUTOFF = "2024-01-11 12:00"


def route(**lengths):
    return pd.DataFrame({"route": "r", "id": ["a", "b"]} | lengths)


def driven(model, table, routes):
    return model.backtest(table, CUTOFF, to_time=CUTOFF, routes=routes)


def test_a_trip_meets_each_speed_when_it_gets_there(road, table):
    """20 km at 60 take 20 minutes. Then 10 minutes at 30 cover 5 km, and the other 15 at 45 take 20 more."""
    table = samples.changed(samples.changed(table, 505, [60.0]), 505, [30.0, 45.0], "b")
    assert driven(road, table, route(length=[20, 20]))["actual"].iloc[0] == pytest.approx(50)


def test_lengths_in_any_unit_or_from_coordinates_agree(road, table):
    places = samples.places().set_index("id").loc[["a", "b"]].diff().iloc[1]
    half = np.hypot(places["lat"], places["lon"] * np.cos(np.radians(34.025))) * 111.195 / 2
    forms = route(length=half), route(length_m=1000 * half), route(miles=half / 1.609344), route()
    first, *others = (road.predict(table, routes=one)["forecast"] for one in forms)
    assert first.iloc[0] == pytest.approx(2 * half, rel=0.1) and len(first) == 3
    for other in others:
        assert_allclose(other, first, rtol=1e-3)


def test_travel_times_are_scored_in_minutes_beside_the_present_speeds(road, table):
    result = road.evaluation(table, routes=route(length=[5, 5]), above=12)
    assert result.target.unit == "minutes" and result.overall["citynet"].mae < result.overall["last value"].mae
    assert result.chances[0].sums[0].sum() == result.overall["citynet"].count


def test_readings_that_are_travel_times_are_chained():
    found = citycast.forecast(samples.travel_times(), routes={"r": ["a", "b"]}, unit="minutes", kind="travel_time")
    assert found["forecast"].iloc[0] == pytest.approx(10, abs=0.3)


def test_a_unit_that_is_in_doubt_is_a_question(fitted, daily_model, road, table, moody):
    with pytest.raises(CitycastError, match="may be in mph or in km/h"):
        fitted.predict(table, routes=route(length_km=[1, 2]))
    with pytest.raises(CitycastError, match="length_m"):
        road.predict(table, routes=route(length=[800, 650]))
    with pytest.raises(CitycastError, match="without coordinates"):
        fitted.predict(table, routes=route())
    with pytest.raises(CitycastError, match="needs a model of speeds"):
        daily_model.predict(moody, routes=route(length=[1, 2]))


@pytest.mark.parametrize("asked", [{}, {"groups": {"g": ["a", "b"]}, "per": "1h"}, {"routes": route(length=[5, 5])}])
@pytest.mark.parametrize("name", ["road", "digestnet"])
def test_the_reasons_add_up_to_the_forecast(name, asked, table, request):
    found = request.getfixturevalue(name).predict(table, why=True, **asked)
    assert_allclose(found[list(REASONS)].sum(axis=1), found["forecast"], rtol=1e-5)
    assert_allclose(found["usual"], found["forecast"], rtol=0.1)


def test_a_slow_sensor_is_put_down_to_its_own_level(road, table):
    first = road.predict(samples.changed(table, len(table) - 3, [48, 42, 40]), why=True).query("id == 'a'").iloc[0]
    assert first["from_level"] < -8 and abs(first["from_neighbours"]) < 4 and first["from_event"] == 0


def test_a_holiday_is_named_as_the_reason_on_its_day_alone():
    off = list(holidays.country_holidays("FR", years=2023))
    table = samples.commuters(
        "2023-03-20", "2023-05-17 23:00", quiet=lambda times: (times.day_of_week >= 5) | np.isin(times.date, off)
    )
    peaks = citycast.forecast(table, horizon="6d", holidays="FR", why=True).query("id == 'a' and time.dt.hour == 8")
    assert peaks["usual"].iloc[0] > 150 and peaks["from_holiday"].iloc[0] < -100
    assert (citycast.forecast(table[:"2023-04-20"], holidays="FR", why=True)["from_holiday"] == 0).all()


def test_the_actual_trip_does_not_depend_on_the_model(road, digestnet, table):
    one, other = (
        model.backtest(table, "2024-01-12 05:00", stride="9d", routes=route(length=[40, 40]))
        for model in (road, digestnet)
    )
    assert_allclose(one["actual"], other["actual"])
    assert one["actual"].iloc[-1] > 90
