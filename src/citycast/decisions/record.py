"""All that a model has read of one target: its stored history, and then the readings that it was given."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import continued, steps_per_day
from citycast.core.data import Array
from citycast.features.windows import Windows
from citycast.preprocessing.experience import UNSEEN_HOUR
from citycast.preprocessing.profile import day_type_slots, week_slot
from citycast.preprocessing.usual import Usual


class Record:
    """Rows count from the first given reading, so those of the history are below 0. Tables are (row, sensor)."""

    def __init__(self, windows: Windows) -> None:
        self.windows, self.earlier = windows, len(windows.earlier)

    @classmethod
    def of(cls, windows: Windows) -> Self:
        """Made once for these readings."""
        return windows.series.once(cls, lambda: cls(windows))

    @cached_property
    def values(self) -> Array:
        """From the history's first row on, without the effects of events, and NaN where known to be faulty."""
        return np.concatenate([self.windows.earlier, self.windows.as_read()])

    @cached_property
    def times(self) -> pd.DatetimeIndex:
        """From the history's first row to the last step of a forecast from the last reading."""
        return continued(self.windows.times, self.windows.step, self.earlier, 0)

    @cached_property
    def usual(self) -> Usual:
        """Its rows are those of ``values``."""
        own = self.windows.preprocessor
        return Usual(self.values, self.times, self.windows.step, own.calendar, own.target.summed)

    def ordinary(self, rows: Array) -> Array:
        """The ``values`` at these rows, and NaN before the first."""
        return np.where(rows[:, None] < -self.earlier, np.nan, self.values[(rows + self.earlier).clip(min=0)])

    def read(self, rows: Array) -> Array:
        """The traffic as it was known at the time, with its events."""
        if self.windows.impact is None:
            return self.ordinary(rows)
        return np.where(self.windows.impact.felt[rows.clip(min=0)], self.actual(rows), self.ordinary(rows))

    def actual(self, rows: Array) -> Array:
        """The traffic as hindsight has it."""
        return np.where(rows[:, None] < 0, self.ordinary(rows), self.windows.actual(rows.clip(min=0), [0])[:, 0])

    def usually(self, rows: Array, known_by: int) -> Array:
        """The usual values as the days before a row's show them, or else as the training readings did."""
        found = self.usual.at((rows + self.earlier).clip(min=0), max(known_by + self.earlier, 0))
        if (lacking := np.isnan(found) | (rows < -self.earlier)[:, None]).any():
            never = self.never_read(rows) & self.windows.preprocessor.target.summed
            found = np.where(lacking, self.windows.preprocessor.usual(self._slots(rows)) * ~never, found)
        return found

    def never_read(self, rows: Array) -> Array:
        """Where a sensor that has readings never has one at that time of day, as in a metro's night."""
        if (unseen := self.windows.preprocessor.unseen) is None:
            return np.zeros((len(rows), self.values.shape[1]), bool)
        never = unseen == UNSEEN_HOUR
        return np.asarray(never[self._type_slots[self._slots(rows)]] & ~never.all(axis=0))

    def shut(self, rows: Array, known_by: int) -> Array:
        """Where a sensor is ``never_read``, and was not read at that time in the week up to a row either."""
        never = self.never_read(rows)
        if not never.any():
            return never
        at, slots, sensors = self._read_after_all
        lately = slice(*at.searchsorted([known_by - 7 * steps_per_day(self.windows.step), known_by], "right"))
        opened = np.zeros((self._type_slots.max() + 1, never.shape[1]), bool)
        opened[slots[lately], sensors[lately]] = True
        return np.asarray(never & ~opened[self._type_slots[self._slots(rows)]])

    @cached_property
    def _read_after_all(self) -> tuple[Array, Array, Array]:
        """The row, the day type's slot and the sensor of each reading at a time that is ``never_read``."""
        rows = np.arange(len(self.values)) - self.earlier
        at, sensors = np.nonzero(self.never_read(rows) & ~np.isnan(self.values))
        return rows[at], self._type_slots[self._slots(rows[at])], sensors

    @cached_property
    def _type_slots(self) -> Array:
        return day_type_slots(self.windows.step)

    def _slots(self, rows: Array) -> Array:
        if not len(rows):
            return rows
        windows, before = self.windows, -min(int(rows[0]), 0)
        if not before:
            return windows.slots[rows]
        times = continued(windows.times, windows.step, before, 0)[rows + before]
        return week_slot(windows.preprocessor.calendar.days(times), windows.step)
