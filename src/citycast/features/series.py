"""Readings as tensors on the network's device, and what was known of them at a cutoff.

On a GPU nothing here waits for the device, and all of it can be traced for export.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.features.gathering import maybe, on, take
from citycast.features.memory import Memory
from citycast.features.outages import Outage
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import DAY_SECONDS, slot_at


@dataclass(frozen=True)
class Cutoffs:
    """The rows that a batch of forecasts is made from, and any outage that is simulated."""

    rows: Tensor
    """(window, 1)."""
    dark: Tensor | None = None
    kept: Tensor | None = None
    shift: Tensor | None = None
    """(window, 1) steps that are added to every offset, to make up for a change of the clocks."""

    def shifted(self, offsets: Tensor) -> Tensor:
        """The offsets with the shift."""
        return offsets if self.shift is None else offsets + self.shift

    @classmethod
    def of(cls, rows: Array, device: torch.device, outage: Outage | None = None) -> Self:
        """Send rows of the readings, and the outage at each, to a device."""
        hidden = [on(device, outage.dark[:, None]), on(device, outage.kept[:, None, None])] if outage else []
        return cls(on(device, rows[:, None]), *hidden)


@dataclass(frozen=True)
class DeviceSeries:
    """One target's readings on a device. Offsets count steps from the cutoff, so those of readings are 0 or less."""

    preprocessor: Preprocessor
    step: pd.Timedelta
    lead: int
    """How many steps before the first reading the clock starts."""
    values: Tensor
    """(time, sensor, channel) in the user's units, NaN where missing, a fault in itself, or kept from the network."""
    observed: Tensor
    """(time, sensor, 1) the target, with the surges and closures that are kept from the network."""
    clock: Tensor
    """Seconds since Monday, at every step that a forecast from the first row or from the last one reads."""
    covariates: Sequence[tuple[Tensor, bool]]
    """For each, the scaled values (the clock's times, sensor or 1), and whether they are known ahead."""
    profiles: dict[str, tuple[Tensor, Tensor]]
    proven_at: Tensor | None = None
    """(time, sensor) the row from which a reading is known to be part of a faulty run. None if none ever is."""
    marks: Tensor | None = None
    """(time, sensor) the bits that ``faults`` defines. None if no zero or cap has any."""
    tomorrow: Tensor | None = None
    """(time, sensor) the count that a new habit gives for a day after each reading, or NaN."""
    fold: Tensor | None = None
    clock_changes: bool = False
    """Whether the local clock may go forward or back within these times."""
    memory: Memory | None = None
    """The observed target with the model's stored history before it, for an encoder that has a long memory."""
    _made: dict[object, Any] = field(default_factory=dict, init=False)

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        """What ``make`` gives, made only the first time that this key is asked for."""
        if key not in self._made:
            with torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext():
                self._made[key] = make()  # training may come to use what a validation asked for first
        return cast(T, self._made[key])

    def constant(self, values: Sequence[float]) -> Tensor:
        """Numbers on the device, sent there once."""
        return self.once((type(values[0]), *values), lambda: torch.tensor(values, device=self.values.device))

    def table(self, name: str, make: Callable[[], ArrayLike | None]) -> Tensor:
        """An array on the device, made and sent there once."""
        return self.once(name, lambda: on(self.values.device, np.asarray(make(), np.float32)))

    def timed(self, table: Tensor, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
        """(window, offset, ...) from a table that has a row for each time of the clock."""
        return take(table, at.rows + at.shifted(self.constant([self.lead + offset for offset in offsets])))

    def usual(self, name: str, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
        """(window, offset, sensor) from one of the profiles."""
        (table, rows), slots = self.profiles[name], slot_at(self.timed(self.clock, at, offsets), self.step)
        if self.fold is not None:
            slots = slots + take(self.fold, at.rows) * rows.shape[1]
        return take(table, take(rows.flatten(), slots))

    def clock_shift(self, at: Cutoffs, earlier: Sequence[int], later: Sequence[int]) -> Tensor:
        """(window, offset) the steps by which the clocks went forward between each pair of offsets."""
        step = int(self.step.total_seconds())
        elapsed = self.constant([(two - one) * step for one, two in zip(earlier, later, strict=True)])
        gained = self.timed(self.clock, at, later) - self.timed(self.clock, at, earlier) - elapsed
        return ((gained + DAY_SECONDS // 2) % DAY_SECONDS - DAY_SECONDS // 2 + step // 2) // step

    def on_earlier_days(self, at: Cutoffs, offsets: Sequence[int], days: Sequence[int]) -> Tensor:
        """(window, offset, sensor) the target at the same local time, that many days before each offset."""
        earlier = [offset - back * steps_per_day(self.step) for offset, back in zip(offsets, days, strict=True)]
        behind = self.constant(earlier)
        if self.clock_changes:
            behind = (behind + self.clock_shift(at, earlier, offsets)).clamp(max=0)
        return self._read(self.values, at, behind, 0)[..., 0]

    def read(self, at: Cutoffs, offsets: Sequence[int], known_by: int = 0) -> Tensor:
        """(window, offset, sensor, channel), NaN where missing, or known to be faulty by that offset."""
        return self._read(self.values, at, at.shifted(self.constant(offsets)), known_by)

    def observed_at(self, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
        """(window, offset, sensor) the target as ``read`` gives it, but with its surges and closures."""
        return self._read(self.observed, at, self.constant(offsets), 0)[..., 0]

    def marked(self, at: Cutoffs, offsets: Sequence[int], bits: int) -> Tensor:
        """(window, offset, sensor) where readings have any of these marks."""
        return (self._looked_up(self.marks, at, offsets, 0) & bits) > 0

    def expected_after(self, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
        """(window, offset, sensor) the count that a new habit gives for a day after each offset, or NaN."""
        return self._looked_up(self.tomorrow, at, offsets, math.nan)

    def _looked_up(self, table: Tensor | None, at: Cutoffs, offsets: Sequence[int], before_start: float) -> Tensor:
        assert table is not None
        rows = at.rows + self.constant(offsets)
        return take(table, rows.clamp(min=0)).masked_fill((rows < 0).unsqueeze(-1), before_start)

    def _read(self, table: Tensor, at: Cutoffs, behind: Tensor, known_by: int) -> Tensor:
        rows = at.rows + behind
        values, hidden = take(table, rows.clamp(min=0)), (rows < 0).unsqueeze(-1)
        if self.proven_at is not None:
            hidden = hidden | (take(self.proven_at, rows.clamp(min=0)) <= (at.rows + known_by).unsqueeze(-1))
        if at.dark is not None and at.kept is not None:
            hidden = hidden | (-behind[..., None] >= at.kept) | (-behind[..., None] < at.dark)
        return values.masked_fill_(hidden.unsqueeze(-1), math.nan) if maybe(hidden.any()) else values

    def filled(self, at: Cutoffs, offsets: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Consecutive steps as ``read`` gives them, and then with their gaps filled.

        A gap takes the usual value, moved by the latest departure from it within these steps, if there is one.
        """
        values = self.read(at, offsets, offsets[-1])
        if not maybe(values.sum().isnan()):
            return values, values
        usual = self.usual("weekly", at, offsets).unsqueeze(-1)
        if values.shape[-1] > 1:
            slots = slot_at(self.timed(self.clock, at, offsets), self.step)
            usual = torch.cat([usual, take(self.profiles["further"][0], slots)], dim=-1)
        departure, span = values - usual, 1
        while span < len(offsets):  # each pass doubles how far a departure is carried
            earlier = F.pad(departure[:, :-span], (0, 0, 0, 0, span, 0), value=math.nan)
            departure, span = torch.where(departure.isnan(), earlier, departure), 2 * span
        floors = self.constant([self.preprocessor.rules.floor] + [-math.inf] * (values.shape[-1] - 1))
        guess = (usual + departure.nan_to_num()).clamp(min=floors)
        return values, torch.where(values.isnan(), guess, values)

    def scaled(self, values: Tensor) -> Tensor:
        """(..., first channels) from the user's units to the network's."""
        channels, preprocessor = values.shape[-1], self.preprocessor
        mean, deviation = (
            self.constant(one[:channels].tolist()) for one in (preprocessor.mean, preprocessor.deviation)
        )
        return (values - mean) / deviation
