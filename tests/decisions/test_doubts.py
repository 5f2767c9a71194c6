"""Totals and routes of sensors whose bands reach down to 0."""

import numpy as np
import pandas as pd
import pytest

import citycast

TIMES = pd.date_range("2024-02-05", "2024-02-18 23:00", freq="h", name="time")


def steady(level):
    return pd.DataFrame(np.random.default_rng(0).normal(level, level / 50, (len(TIMES), 3)).round(), TIMES, list("abc"))


def test_sudden_zeros_do_not_lift_the_top_of_a_totals_band():
    table = steady(600)
    table.iloc[-2:, 0] = 0
    found = citycast.forecast(table, groups={"g": ["a"]}, kind="count", horizon=2)
    assert (found["status"] == "zeros").all() and (found["q0.1"] == 0).all() and (found["q0.9"] < 800).all()


def test_a_trip_at_an_hour_that_is_never_read_goes_at_the_forecast_speeds():
    table, routes = steady(60)[TIMES.hour >= 5], pd.DataFrame({"route": "x", "id": list("abc"), "length": 2})
    speeds = citycast.forecast(table, kind="speed", horizon=2).query("step == 1")["forecast"]
    found = citycast.forecast(table, routes=routes, kind="speed", horizon=2)
    assert found["forecast"].iloc[0] == pytest.approx((120 / speeds).sum(), rel=0.02)
