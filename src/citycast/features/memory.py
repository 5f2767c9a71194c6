"""One target's long past on a device, which is looked up by the local clock."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from citycast.features.distant_past import DistantPast
from citycast.features.gathering import maybe, on, rows_of
from citycast.preprocessing.profile import DAY_SECONDS

_NOWHERE = 2**40


@dataclass(frozen=True)
class Memory:
    """The model's stored history and then the given readings. Rows count from the first given one."""

    values: Tensor
    """(time, sensor), NaN where missing or a fault in itself."""
    earlier: int
    """How many of the rows come before the given readings."""
    local_times: Tensor
    """The seconds since 1970 on the local clock, at each row and at the steps to come."""
    step: int
    rows_by_time: Tensor
    """For each whole step of the local clock since the first row, the first row that has it."""
    days: Tensor
    """The almanac."""
    first_day: int
    proven_at: Tensor | None
    """For the given readings, as ``DeviceSeries`` has it."""
    distant: DistantPast | None = None
    """The earlier rows, if they are too many to be among the values."""

    @classmethod
    def of(
        cls,
        values: Tensor,
        earlier: int,
        local_times: Tensor,
        step: int,
        days: Tensor,
        first_day: int,
        proven_at: Tensor | None,
        distant: DistantPast | None = None,
    ) -> Self:
        """With the table that finds a row by its time, whatever clock changes or left-out days lie between."""
        ticks = (local_times - local_times[0] + step // 2) // step
        size = len(ticks) + 7200 // step + 2 if torch.compiler.is_compiling() else int(ticks.max()) + 2
        rows = torch.arange(len(ticks), device=ticks.device)
        table = ticks.new_full((size,), _NOWHERE).scatter_reduce(0, ticks.clamp(0, size - 1), rows, "amin")
        return cls(values, earlier, local_times, step, table, days, first_day, proven_at, distant)


class Recall(NamedTuple):
    """A memory as it was at some cutoffs. It is the ``Past`` that a context is gathered from."""

    memory: Memory
    rows: Tensor
    """(window, 1)."""
    sensors: Tensor | None = None
    """The positions of the sensors to read, if not all."""
    dark: Tensor | None = None
    """(window, 1, sensor) how many of the newest steps are hidden."""

    def read(self, steps: Tensor) -> Tensor:
        memory, rows = self.memory, self.rows + steps.flatten(1)
        values = self._cells(memory.values, rows if memory.distant else rows + memory.earlier)
        if memory.distant:
            far, sensors = (rows < 0) & (rows >= -memory.earlier), self.sensors
            found = memory.distant.read(rows[far].cpu().numpy(), None if sensors is None else sensors.cpu().numpy())
            values[far] = on(values.device, found)
        hidden = ((rows > self.rows) | (rows < -memory.earlier)).unsqueeze(-1)
        hidden = hidden if self.dark is None else hidden | (-steps.flatten(1).unsqueeze(-1) < self.dark)
        values += torch.where(hidden, math.nan, 0.0)
        if memory.proven_at is not None and maybe((self.rows >= 0).any()):
            faulty = (self._cells(memory.proven_at, rows) <= self.rows.unsqueeze(-1)) & (rows >= 0).unsqueeze(-1)
            values = values.masked_fill(faulty, math.nan)
        return values.unflatten(1, steps.shape[1:])

    def local_time(self, steps: Tensor) -> Tensor:
        return rows_of(self.memory.local_times, self.rows + self.memory.earlier + steps)

    def steps_to(self, local_time: Tensor) -> Tensor:
        memory = self.memory
        ticks = (local_time.flatten(1) - memory.local_times[0] + memory.step // 2) // memory.step
        rows = rows_of(memory.rows_by_time, ticks)
        rows = torch.where((ticks < 0) | (rows == _NOWHERE), -_NOWHERE, rows)
        return (rows - memory.earlier - self.rows).view(local_time.shape)

    def almanac(self, local_time: Tensor) -> Tensor:
        return rows_of(self.memory.days, local_time // DAY_SECONDS - self.memory.first_day)

    def _cells(self, table: Tensor, rows: Tensor) -> Tensor:
        if self.sensors is None:
            return rows_of(table, rows)
        return rows_of(table.view(-1), rows.clamp(0, len(table) - 1).unsqueeze(-1) * table.shape[1] + self.sensors)
