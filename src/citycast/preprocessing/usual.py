"""What a sensor usually reads at a time: the middle of its readings then, on the latest days of the same type."""

import copy
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.profile import DAY_SECONDS, seconds_of

_LIKE_DAYS, _FEWEST = 6, 3
_TYPES = np.array([0, 1, 1, 1, 2, 3, 4])
"""For each day of the standard week. Tuesday to Thursday are alike, and a holiday is a Sunday."""
_SATURDAY = 3


def days_and_slots(times: pd.DatetimeIndex, step: pd.Timedelta, calendar: Calendar) -> tuple[Array, Array, Array]:
    """Each time's day from the first and its slot in the day, on the local clock; and each day's standard weekday."""
    days, seconds = np.divmod(seconds_of(calendar.local(times)), DAY_SECONDS)
    weekdays = calendar.standard_days(np.arange(days.min(), days.max() + 1))
    return days - days.min(), seconds * steps_per_day(step) // DAY_SECONDS, weekdays


class Usual:
    """Readings by day and time of day, on the local clock. The times may go on past the values."""

    def __init__(
        self, values: Array, times: pd.DatetimeIndex, step: pd.Timedelta, calendar: Calendar, summed: bool
    ) -> None:
        """``values`` are (time, sensor). Flows, which are ``summed``, take a trimmed mean, and others the median."""
        self._summed = summed
        self.days, self.slots, weekdays = days_and_slots(times, step, calendar)
        self.cube = np.full((self.days.max() + 1, steps_per_day(step), values.shape[1]), np.nan, np.float32)
        """(day, slot, sensor)."""
        self.cube[self.days[: len(values)], self.slots[: len(values)]] = values
        self.types = _TYPES[weekdays]
        self._read = np.flatnonzero(~np.isnan(self.cube).all(axis=(1, 2)))
        self._made: dict[tuple[int, ...], Array] = {}

    def of_sensors(self, sensors: Array) -> Self:
        """For the sensors at these positions, with the same like days."""
        own = copy.copy(self)
        own.cube = self.cube.take(sensors, axis=2)
        own._made = {days: table[:, sensors] for days, table in self._made.items()}
        return own

    @property
    def types_read(self) -> Array:
        """The types of the days that have any reading."""
        return np.asarray(self.types[self._read])

    def like_days(self, day: int, before: int) -> Array:
        """The latest days with readings before a day that are of this day's type; failing that, most like it."""
        earlier, own = self._read[: self._read.searchsorted(before)], self.types[day]
        same, at_rest_alike = self.types[earlier] == own, (self.types[earlier] >= _SATURDAY) == (own >= _SATURDAY)
        return earlier[same if same.sum() >= _FEWEST else at_rest_alike if at_rest_alike.any() else ...][-_LIKE_DAYS:]

    def on(self, day: int, before: int | None = None) -> Array:
        """(slot, sensor) as the days before this one show it, or those before another. NaN where none does."""
        days = self.like_days(day, day if before is None else before)
        if (key := tuple(days.tolist())) not in self._made:
            self._made = dict(list(self._made.items())[-31:]) | {key: self._middle(self.cube[days])}
        return self._made[key]

    def at(self, rows: Array, known_by: int | None = None) -> Array:
        """(row, sensor). With ``known_by``, only the days before that row's count."""
        found = np.empty((len(rows), self.cube.shape[2]), np.float32)
        for day, own in self._by_day(rows):
            found[own] = self.on(day, None if known_by is None else min(day, self.days[known_by]))[
                self.slots[rows[own]]
            ]
        return found

    def _by_day(self, rows: Array) -> Iterator[tuple[int, Array]]:
        order = np.argsort(days := self.days[rows], kind="stable")
        distinct, starts = np.unique(days[order], return_index=True)
        return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)

    def _middle(self, values: Array) -> Array:
        counts, ranks = np.count_nonzero(~np.isnan(values), axis=0), np.arange(len(values))[:, None, None]
        trimmed = np.minimum(counts // 4, 1) if self._summed else (counts - 1) // 2
        kept = (ranks >= trimmed) & (ranks < counts - trimmed)
        total = np.where(kept, np.sort(values, axis=0), 0).sum(axis=0)
        return np.where(counts > 0, total / np.maximum(counts - 2 * trimmed, 1), np.nan).astype(np.float32)
