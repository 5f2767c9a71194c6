"""Holidays that the readings show, where the user names no place."""

from datetime import date

import holidays
import numpy as np
import pytest

import citycast
import samples
from citycast import Forecaster
from citycast.preprocessing.days_off import recognised

FRENCH = holidays.country_holidays("FR", years=[2022, 2023])


def town(off, last="2023-04-09 23:00"):
    return samples.commuters(
        "2022-01-01", last, quiet=lambda times: (times.day_of_week >= 5) | np.isin(times.date, off)
    )


def peak(table):
    return table.query("time.dt.hour == 8")["forecast"].mean()


def test_a_moving_feast_is_expected_on_its_next_date():
    table = town(list(FRENCH))
    assert peak(citycast.forecast(table, horizon="1d")) < 80
    assert peak(citycast.forecast(table, horizon="1d", holidays="off")) > 150


def test_a_model_file_keeps_them(tmp_path):
    samples.fit(table := town(list(FRENCH)), horizon=24).save(tmp_path / "model")
    assert peak(Forecaster.load(tmp_path / "model").predict(table[-24:])) < 80


def test_a_holiday_on_which_people_work_is_not_expected():
    worked = date(2022, 6, 6)
    found = recognised(samples.read(town([day for day in FRENCH if day != worked])))
    assert date(2023, 5, 18) in found.of_year(2023) and date(2023, 5, 29) not in found.of_year(2023)


@pytest.mark.parametrize("seed", range(4))
def test_quiet_days_at_random_are_no_calendar(seed):
    days = np.datetime64("2022-01-01") + np.random.default_rng(seed).choice(450, 10 * seed).astype("m8[D]")
    assert recognised(samples.read(town(days.tolist()))) is None


def test_a_few_months_show_none():
    assert recognised(samples.read(town(list(FRENCH), "2022-08-31"))) is None
