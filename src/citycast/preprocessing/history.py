"""The readings that a model keeps, so that a forecast from the last hour still has weeks and years behind it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import Array, positions
from citycast.preprocessing.arrays import Cells, library, may_have
from citycast.preprocessing.profile import DAY_SECONDS

MOST_VALUES, _FEWEST_DAYS = 30_000_000, 16
_WEEK, _WEEKS_BROUGHT_FORWARD = 7 * DAY_SECONDS, 8


@dataclass(frozen=True)
class History:
    """Readings without their faults, at consecutive steps of the local clock. Local times are seconds since 1970."""

    values: Array
    """(time, sensor, target), NaN where missing."""
    ids: tuple[str, ...]
    step: int
    local_last: int
    last: pd.Timestamp
    """The last row's time, on the readings' own clock."""

    @classmethod
    def of(cls, values: Array, ids: tuple[str, ...], step: int, local_times: Array, last: pd.Timestamp) -> Self:
        """From rows at these local times. Of an hour that the clocks repeat, the first is kept."""
        back, rows = np.unique((local_times[-1] - local_times + step // 2) // step, return_index=True)
        back, rows = back[back >= 0], rows[back >= 0]
        table = np.full((back[-1] + 1, *values.shape[1:]), np.nan, np.float32)
        table[back[-1] - back] = values[rows]
        return cls(table, ids, step, int(local_times[-1]), last)

    def of_sensors(self, ids: Sequence[str]) -> Self:
        """These sensors in this order. One that it lacks is missing throughout."""
        if tuple(ids) == self.ids:
            return self
        columns = positions(ids, self.ids)
        values = np.where(columns[:, None] < 0, np.float32("nan"), self.values.take(columns, axis=1))
        return replace(self, values=values, ids=tuple(ids))

    def steps_to(self, local_times: Cells) -> Cells:
        """How many steps after the last row these lie."""
        return (local_times - self.local_last + self.step // 2) // self.step

    def at(self, local_times: Cells, resumes: Cells = None) -> Cells:
        """(time, sensor, target) at these times, NaN where it has none.

        If later readings begin at ``resumes``, over a week after its end, its last weeks are brought forward into the
        gap, by whole weeks: an old pattern is far better than none.
        """
        xp, after, week = library(local_times), self.steps_to(local_times), _WEEK // self.step
        if resumes is not None and week > 1 and not _WEEK % self.step:
            earlier = after - (self.steps_to(resumes) - 1) // week * week
            after = xp.where((after > 0) & (earlier > -_WEEKS_BROUGHT_FORWARD * week), earlier, after)
        rows = after + len(self.values) - 1
        values, lacking = xp.asarray(self.values)[rows.clip(0, len(self.values) - 1)], (rows < 0) | (after > 0)
        return xp.where(lacking[:, None, None], math.nan, values) if may_have(lacking) else values


def rows_to_keep(memory: int, series: int, step: pd.Timedelta) -> int:
    """All the steps that a model can use, unless that many series would make them too large to hold."""
    return min(memory, max(MOST_VALUES // series, _FEWEST_DAYS * DAY // step))
