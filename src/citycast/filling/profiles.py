"""What each cell's time of day looked like on other days, before it and after."""

from dataclasses import dataclass
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from citycast.core.clock import DAY, steps_per_day
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.usual import days_and_slots

_NEAR_DAYS, _MOST_VALUES = 21, 20_000_000


@dataclass(frozen=True)
class Days:
    """Where each row lies in a table of days by times of day. A step of over a day counts as one."""

    cells: Tensor
    """(time,) the day times ``slots``, plus the slot."""
    slots: int
    weekdays: Tensor
    """(day,) its place in the standard week."""

    @classmethod
    def of(cls, times: pd.DatetimeIndex, step: pd.Timedelta, calendar: Calendar) -> Self:
        """By the local clock."""
        if step > DAY:
            return cls(torch.arange(len(times)), 1, torch.zeros(len(times), dtype=torch.long))
        days, slots, weekdays = days_and_slots(times, step, calendar)
        count = steps_per_day(step)
        return cls(torch.tensor(days * count + slots), count, torch.tensor(weekdays))

    def profiles(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Two (time, sensor) means of other days: the near ones of the same type, and the most alike city-wide."""
        count, rest = len(self.weekdays), self.weekdays >= 5
        apart = (torch.arange(count) - torch.arange(count)[:, None]).abs()
        same = (
            0.003 + (rest == rest[:, None]) * torch.where(rest, 0.15, 0.4) + (self.weekdays == self.weekdays[:, None])
        )
        by_type = same * (1 + apart / (_NEAR_DAYS if self.slots > 1 else 7)) ** -2 * (apart > 0)
        typical = self._weighted(values, by_type)
        cube = (
            self._cube(torch.where(values.isnan(), typical, values)[:, :: -(-values.numel() // _MOST_VALUES)])
            .nan_to_num()
            .flatten(1)
        )
        distances = torch.cdist(cube, cube).square().fill_diagonal_(torch.inf)
        nearest = (
            distances.sort(dim=1)
            .values[:, [0, min(7, count - 1) // 2]]
            .nan_to_num(posinf=1)
            .unsqueeze(-1)
            .unbind(dim=1)
        )
        closeness = ((nearest[0] - distances) / (nearest[1] - nearest[0] + 0.1 * nearest[0] + 1e-9)).nan_to_num().exp()
        return typical, self._weighted(values, (closeness + 0.01) * by_type.sqrt())

    def _cube(self, values: Tensor) -> Tensor:
        cube = values.new_full((len(self.weekdays) * self.slots, values.shape[1]), torch.nan)
        return cube.index_copy_(0, self.cells, values).unflatten(0, (-1, self.slots))

    def _weighted(self, values: Tensor, weights: Tensor) -> Tensor:
        """Where no other day has a reading at that time, it is the sensor's mean."""
        cube, least = self._cube(values), 1e-9
        totals, counts = (
            (weights @ one.flatten(1)).view(cube.shape) for one in (cube.nan_to_num(), (~cube.isnan()).float())
        )
        return ((totals + least * values.nanmean(dim=0).nan_to_num()) / (counts + least)).flatten(0, 1)[self.cells]
