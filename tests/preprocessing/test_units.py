"""Another unit is refused, and weather or a crowd is not."""

import numpy as np
import pytest

import samples
from citycast import CitycastError
from samples import occupancy, travel_times


@pytest.fixture(scope="module", params=[1, 1.609], ids=["mph", "km/h"])
def city(request):
    table = samples.speeds(steps=5 * 288, freq="5min").set_index("time") * request.param
    return samples.fit(table), table


def scaled(table, factors):
    """With the last rows multiplied by these."""
    return table.mul(np.r_[np.ones(len(table) - len(factors)), factors], axis=0)


@pytest.mark.parametrize("steps", [3, 12, 60, 400])
@pytest.mark.parametrize("floor", [0.6, 0.45, 0.1])
def test_speeds_that_sink_in_half_an_hour_are_forecast(city, floor, steps):
    model, table = city
    snow = scaled(table, np.r_[np.linspace(1, floor, 7), [floor] * steps])
    forecast = model.predict(snow)
    assert forecast["forecast"].mean() == pytest.approx(snow.iloc[-1].mean(), rel=0.06)
    assert set(forecast["status"]) == {"unusual" if steps < 288 else "unseen time"}  # after a day it is usual
    assert model.evaluation(snow).overall["citynet"].count


def test_a_slower_unit_is_refused_if_it_comes_at_once_or_lasts_for_days(city):
    model, table = city
    in_kmh = table.mean(axis=None) > 80
    factor = 0.621 if in_kmh else 0.447
    for other in (scaled(table, [factor] * 12), table.tail(12) * factor, table * 0.621, scaled(table, [1.609] * 12)):
        with pytest.raises(CitycastError, match="another unit"):
            model.predict(other)
    if not in_kmh:  # no unit is 0.6 of a mile an hour
        assert len(model.predict(table.tail(12) * 0.6)) == 18


def test_snow_at_the_only_sensor_is_followed():
    table = samples.speeds(["a"]).set_index("time")
    assert samples.fit(table).predict(scaled(table, [0.6] * 4))["forecast"].between(33, 39).all()


def test_a_crowd_at_the_only_counter_is_forecast():
    table = samples.counts(["a"]).set_index("time")
    crowd = scaled(table.iloc[:-16], 7 + np.random.default_rng(0).random(12)).round()
    assert samples.fit(table).predict(crowd)["forecast"].min() > 900


@pytest.mark.parametrize(("table", "factor"), [(travel_times(), 60), (occupancy(), 100)])
def test_travel_times_and_levels_have_their_units_checked(table, factor):
    model = samples.fit(table := table.set_index("time"))
    for other in (table * factor, table / factor):
        with pytest.raises(CitycastError, match="another unit"):
            model.predict(other)
