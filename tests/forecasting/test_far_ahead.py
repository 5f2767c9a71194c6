"""Forecasts that reach far from their readings."""

import citycast
import samples


def test_one_surge_widens_the_band_for_a_day_and_no_longer():
    table = samples.counts(["a"]).set_index("time")
    table.iloc[-1] = 9000
    forecast = citycast.forecast(table, horizon="3d")
    first_day, later = forecast[:48], forecast[48:]
    assert set(first_day["status"]) == {"unusual"} and first_day["q0.9"].min() >= 9000
    assert later["q0.9"].min() < 9000
