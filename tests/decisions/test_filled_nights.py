"""Filled totals where some hours, or some sensors, are never read."""

import numpy as np
import pandas as pd
import pytest

import citycast

TIMES = pd.date_range("2024-02-01", "2024-02-29 23:00", freq="h", name="time")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(60, 3, (len(TIMES), 2)).round(), TIMES, ["a", "b"])
BY_DAY = TABLE.between_time("06:00", "21:00")


def test_a_month_is_whole_without_its_first_and_last_night():
    found = citycast.fill(BY_DAY, per="1mo", kind="count")
    assert (found["time"] == TIMES[0]).all() and found["value"].tolist() == BY_DAY.sum().tolist()
    assert citycast.fill(BY_DAY, aadt=True, kind="count")["days"].tolist() == [29, 29]


def test_a_day_that_lacks_hours_which_are_read_is_not_whole():
    assert citycast.fill(BY_DAY[1:-1], aadt=True, kind="count")["days"].tolist() == [27, 27]


@pytest.mark.parametrize("table", [BY_DAY, TABLE.assign(b=BY_DAY["b"])])
def test_a_mean_speed_is_of_the_hours_that_are_read(table):
    assert citycast.fill(table, per="1mo", kind="speed")["value"].tolist() == pytest.approx(table.mean().tolist())


def test_a_group_with_a_dead_sensor_is_named(caplog):
    found = citycast.fill(TABLE.assign(c=np.nan), groups={"x": ["a", "c"], "y": ["b"]}, per="1d", kind="count")
    assert set(found["id"]) == {"y"} and "No totals of 'x'" in caplog.text
