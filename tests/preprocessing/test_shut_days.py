"""Zeros on the days when a place is shut each week are readings."""

import numpy as np
import pandas as pd
import pytest

import citycast


def opening_on(weekdays, freq, days=35):
    times = pd.date_range("2024-04-01", periods=pd.Timedelta(days=days) // pd.Timedelta(freq), freq=freq, name="time")
    counts = np.random.default_rng(0).poisson(300 * times.day_of_week.isin(weekdays))
    return pd.DataFrame({"market": counts.astype(float)}, index=times)


@pytest.mark.parametrize(("weekdays", "freq"), [([5], "1h"), ([5, 6], "1h"), ([5], "5min")])
def test_a_place_that_opens_on_few_days_keeps_its_zeros(weekdays, freq, capsys):
    table = opening_on(weekdays, freq).loc[:"2024-05-03"]
    forecast = citycast.forecast(table, horizon=3, kind="count")
    assert "Taken as missing" not in capsys.readouterr().err
    assert "zeros" not in set(forecast["status"])


def test_days_of_zeros_that_come_once_are_still_an_outage(capsys):
    table = opening_on(range(7), "1h", days=14)
    table.loc["2024-04-03":"2024-04-08"] = 0
    citycast.forecast(table, horizon=3, kind="count")
    assert "Taken as missing (zeros): 144 readings" in capsys.readouterr().err
