"""Recognising public holidays in a year or so of readings, for a user who names no place.

A working day that looks like a day of rest may be a holiday, or a storm. So those days are matched against every
place's calendar, and of the best only the holidays that the readings bear out are kept.
"""

import warnings
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from citycast.core import spill
from citycast.core.clock import DAY, steps_per_day
from citycast.core.data import Array, Readings
from citycast.preprocessing.public_holidays import holidays_of

_FEWEST_DAYS, _MOST_DAYS, _MOST_SENSORS, _PARTS_OF_A_DAY = 270, 1100, 64, 12
_WEEKS_EITHER_SIDE, _COUNTRIES_LOOKED_INTO = 4, 8
_LEAST_GAIN, _LEAST_SCORE = 2.0, 6.0
"""A calendar must explain about four days off, and stand this many deviations above days drawn by chance."""


@dataclass(frozen=True)
class DaysOff:
    """The holidays of a place that were seen to be days of rest."""

    place: str
    dates: tuple[str, ...]
    """When they were seen. Their names would not do, as those go by the language."""

    def names(self) -> set[str]:
        """What the place's calendar calls them."""
        days = map(date.fromisoformat, self.dates)
        return {name for day in days for name in holidays_of(self.place, day.year).get_list(day)}

    def of_year(self, year: int) -> dict[date, str]:
        """Their dates and names in any year."""
        names, found = self.names(), holidays_of(self.place, year)
        return {day: name for day in found for name in found.get_list(day) if name in names}


def recognised(readings: Readings) -> DaysOff | None:
    """The holidays that the first target's readings show, if any place's calendar plainly fits."""
    if DAY % readings.step or len(readings.times) * readings.step.total_seconds() < _FEWEST_DAYS * 86_400:
        return None
    rest = _likeness_to_rest(readings[-_MOST_DAYS * steps_per_day(readings.step) :])
    if len(rest) < _FEWEST_DAYS / 2:
        return None
    years = range(min(rest).year, max(rest).year + 1)

    def seen(place: str) -> dict[date, float]:
        return {day: rest[day] for year in years for day in holidays_of(place, year) if day in rest}

    def gain(place: str) -> float:
        return sum(one - 0.5 for one in seen(place).values())

    with warnings.catch_warnings(action="ignore"):  # some calendars remark on years that they know little of
        countries = sorted(_places(), key=gain, reverse=True)[:_COUNTRIES_LOOKED_INTO]
        place = max([*countries, *(f"{one}-{part}" for one in countries for part in _places()[one])], key=gain)
    own, every = pd.Series(seen(place)), np.array(list(rest.values()))
    if gain(place) < _LEAST_GAIN or (own - every.mean()).sum() < _LEAST_SCORE * every.std() * len(own) ** 0.5:
        return None
    by_name = own.groupby([holidays_of(place, day.year)[day] for day in own.index])
    borne_out = by_name.transform("mean") >= 0.5 + 0.2 / by_name.transform("size")  # a single day may have been wet
    return DaysOff(place, tuple(map(str, sorted(own.index[borne_out]))))


@cache
def _places() -> dict[str, list[str]]:
    import holidays

    return holidays.list_supported_countries(include_aliases=False)


def _likeness_to_rest(readings: Readings) -> dict[date, float]:
    """For each working day: 0 if it is like its weekday in the weeks around it, up to 1 if like their day of rest."""
    shapes, days = _day_shapes(readings)
    margin = [(_WEEKS_EITHER_SIDE,) * 2, (0, 0), (0, 0)]
    around = sliding_window_view(np.pad(shapes, margin, constant_values=np.nan), 2 * _WEEKS_EITHER_SIDE + 1, axis=0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # some weeks have no readings
        usual, week = np.nanmedian(around, axis=-1), np.nanmedian(shapes, axis=0)
        from_midweek = np.nan_to_num(np.linalg.norm(week - week[1], axis=1))
        towards = usual[:, [from_midweek.argmax()]] - usual
        likeness = ((shapes - usual) * towards).sum(axis=-1) / (towards**2).sum(axis=-1)
    known = np.isfinite(likeness) & (from_midweek < from_midweek.max() / 2)
    return dict(zip(days[known].tolist(), likeness[known].clip(0, 1).tolist(), strict=True))


def _day_shapes(readings: Readings) -> tuple[Array, Array]:
    """(week, weekday, part of the day) the city's traffic, and each day's date.

    Where a day has parts, only its shape counts, since weather changes its level.
    """
    some = readings.values[:, :: -(-len(readings.ids) // _MOST_SENSORS), 0]
    values = pd.DataFrame(spill.by_rows(lambda rows: np.abs(some[rows]), readings.values))
    city = values.sum(axis=1) / (values.notna() * values.mean()).sum(axis=1)
    local, parts = readings.local_times, min(steps_per_day(readings.step), _PARTS_OF_A_DAY)
    monday = local[0].normalize() - local[0].day_of_week * DAY
    slots = np.asarray((local - monday) // (DAY / parts))
    weeks = slots.max() // (7 * parts) + 1
    shapes = city.groupby(slots).mean().reindex(range(weeks * 7 * parts)).to_numpy().reshape(weeks, 7, parts)
    shapes = shapes[..., np.isfinite(shapes).mean(axis=(0, 1)) >= 0.5 * np.isfinite(shapes).mean()]
    shapes = shapes / shapes.mean(axis=-1, keepdims=True).clip(min=1e-9) if parts >= 4 else shapes
    return shapes, (np.datetime64(monday, "D") + np.arange(weeks * 7).astype("m8[D]")).reshape(weeks, 7)
