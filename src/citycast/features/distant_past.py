"""The readings before a portion, which stay on the disk. Only the rows that CityNet's analogues ask for are read."""

from dataclasses import dataclass

import numpy as np

from citycast.core import spill
from citycast.core.data import Array, Readings, positions
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import week_slot


@dataclass(frozen=True)
class DistantPast:
    """One target's readings, and before them the model's stored history. The last row is row -1."""

    preprocessor: Preprocessor
    readings: Readings
    channel: int
    history: Array
    """(time, sensor) the steps that lead up to the readings."""

    def __len__(self) -> int:
        return len(self.history) + len(self.readings.times)

    def read(self, rows: Array, sensors: Array | None = None) -> Array:
        """(row, sensor) for all of the model's sensors or for some, NaN where missing or plainly a fault."""
        chosen = slice(None) if sensors is None else sensors
        rows, order = np.unique(rows + len(self.readings.times), return_inverse=True)
        given, columns = rows[rows >= 0], positions(self.preprocessor.ids, self.readings.ids)[chosen]
        values = spill.cells(self.readings.values[..., self.channel], given, columns)
        slots = week_slot(self.preprocessor.calendar.local(self.readings.times[given]), self.readings.step)
        values[(columns < 0) | self.preprocessor.rules.select(chosen).plainly_wrong(values, slots)] = np.nan
        return np.concatenate([self.history[rows[rows < 0]][:, chosen], values])[order]
