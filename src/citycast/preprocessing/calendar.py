"""The calendar that traffic follows: the local clock, the country's own weekend, and its public holidays.

Profiles and networks see a standard week, with five working days from Monday and the day of rest on Sunday.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache, lru_cache
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import local_times
from citycast.core.data import Array, Readings
from citycast.preprocessing.almanac import HOLIDAY, WEEKDAY, almanac
from citycast.preprocessing.days_off import DaysOff
from citycast.preprocessing.public_holidays import holidays_of

_WEDNESDAY, _FRIDAY, _SATURDAY, _SUNDAY = 2, 4, 5, 6
_YEARS_LOOKED_BACK = 3


@dataclass(frozen=True)
class Calendar:
    """Places times in the standard week. A holiday is a day of rest, so none need have been seen in training."""

    zone: str | None = None
    """The local clock, where the stamps are on another."""
    holidays: str | None = None
    week: tuple[int, ...] = tuple(range(7))
    """For each day from Monday, its place in the standard week."""
    days_off: DaysOff | None = None
    """Holidays that no one named, but that the readings showed. Only the almanac has them."""

    @classmethod
    def of(cls, training: Readings, holidays: str | None, days_off: DaysOff | None = None) -> Self:
        """The calendar of these readings, with the weekend that the country had at their end."""
        if not holidays:
            return cls(training.zone, days_off=days_off)
        return cls(training.zone, holidays, _standard_week(holidays, training.times[-1].date()))

    def local(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The times as the local clock shows them."""
        return local_times(times, self.zone)

    def has_clock_change(self, times: pd.DatetimeIndex) -> bool:
        """Whether the local clock goes forward or back between these times."""
        return times.tz is not None and bool(np.ptp((self.local(times) - times.tz_convert(None)).to_numpy()))

    def days(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """Sorted times on the local clock, each moved to the day of the standard week that it is like."""
        local = self.local(times)
        if not self.holidays:
            return local
        weekday = local.day_of_week.to_numpy()
        like = np.where(_among(local, self.holidays, "working"), _WEDNESDAY, np.array(self.week)[weekday])
        return local + pd.to_timedelta(np.where(self.is_holiday(times), _SUNDAY, like) - weekday, unit="D")

    def almanac(self, first_year: int, last_year: int) -> tuple[Array, int]:
        """The almanac of these years and of those that they look back to, and its first day, counted from 1970."""
        return _almanac(self, max(first_year - _YEARS_LOOKED_BACK, 1), last_year)

    def are_holidays(self, days: Array) -> Array:
        """Which days, counted from 1970, are named or recognised holidays."""
        return self._almanac_of(days)[:, HOLIDAY] > 0

    def standard_days(self, days: Array) -> Array:
        """Each day's place in the standard week, with any holiday as a Sunday."""
        return np.where(self.are_holidays(days), _SUNDAY, self._almanac_of(days)[:, WEEKDAY])

    def _almanac_of(self, days: Array) -> Array:
        table, first = self.almanac(
            *(1970 + int(np.datetime64(int(one), "D").astype("M8[Y]").astype(int)) for one in (days.min(), days.max()))
        )
        return np.asarray(table[days - first])

    def is_holiday(self, times: pd.DatetimeIndex) -> Array:
        """Which of these sorted times fall on a public holiday."""
        return _among(self.local(times), self.holidays, "off") if self.holidays else np.zeros(len(times), bool)


class WithoutHolidays(Calendar):
    """The calendar with each holiday as an ordinary day, to show what holidays do to a forecast."""

    def almanac(self, first_year: int, last_year: int) -> tuple[Array, int]:
        return Calendar(self.zone, week=self.week).almanac(first_year, last_year)

    def is_holiday(self, times: pd.DatetimeIndex) -> Array:
        return np.zeros(len(times), bool)


@lru_cache(16)
def _almanac(calendar: Calendar, first_year: int, last_year: int) -> tuple[Array, int]:
    first, end = (int(np.datetime64(f"{year:04}", "D").astype(int)) for year in (first_year, last_year + 1))
    years = (
        [holidays_of(calendar.holidays, year) for year in range(first_year, last_year + 2)] if calendar.holidays else []
    )
    named = {day: name for year in years for day, name in year.items()}
    for year in range(first_year, last_year + 2):
        named |= calendar.days_off.of_year(year) if calendar.days_off else {}
    worked = {day for year in years for day in year.weekend_workdays}
    return almanac(range(first, end), named, worked, calendar.week), first


def _among(local: pd.DatetimeIndex, place: str, days: str) -> Array:
    dates = [_special_days(place, year)[days] for year in range(local[0].year, local[-1].year + 1)]
    return np.isin(local.to_numpy().astype("datetime64[D]"), np.concatenate(dates))


@cache
def _special_days(place: str, year: int) -> dict[str, Array]:
    """A year's holidays (``off``), and the weekend days that are worked to make up for some (``working``)."""
    found = holidays_of(place, year)
    days = {"off": found, "working": found.weekend_workdays}
    return {name: np.array(sorted(dates), "datetime64[D]") for name, dates in days.items()}


def _standard_week(place: str, day: date) -> tuple[int, ...]:
    """The working days come first, in their order after the weekend, and the day of rest last."""
    country = holidays_of(place, day.year)
    week = [day + timedelta(ahead - day.weekday()) for ahead in range(7)]
    weekend = [one.weekday() for one in week if country.is_weekend(one)] or [_SUNDAY]
    # Of a Friday and a Saturday off, the Friday is the quieter, but for Israel's Sabbath.
    order = (_SUNDAY, _SATURDAY, _FRIDAY) if country.country == "IL" else (_SUNDAY, _FRIDAY, _SATURDAY)
    rest = next(one for one in (*order, *weekend) if one in weekend)
    days = sorted(range(7), key=lambda one: (one == rest, one in weekend, (one - weekend[-1] - 1) % 7))
    return tuple(days.index(one) for one in range(7))
