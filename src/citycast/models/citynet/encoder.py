"""CityNet's encoder. The network gathers its context itself, a few steps at a time, so this gives it the means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from citycast.core.clock import DAY, steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.target import Target
from citycast.features.context import LATEST_DAYS, MARGIN, Sampling
from citycast.features.encoder import Batch, Encoder
from citycast.features.gathering import rows_of
from citycast.features.memory import Recall
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.preprocessing.almanac import LONGEST_LOOK_BACK
from citycast.preprocessing.likeness import latest_departures, likeness
from citycast.preprocessing.preprocessor import Preprocessor

BLOCK = 12
"""How many consecutive steps a window is validated on, and replayed for."""

_PAST = (0, -1, -3, -6, -11)
_YEARS_OF_LONG_STEPS = 9


@dataclass(frozen=True)
class Question:
    """What CityNet is asked: for each target and each cutoff, some consecutive steps."""

    series: Sequence[DeviceSeries]
    rows: Tensor
    """(window, 1) the cutoffs, which may lie in the stored history."""
    first: Tensor
    """(window, 1) the first of the steps."""
    count: int
    sensors: Tensor | None = None
    """The positions of the sensors to forecast, as a city by themselves. By default, all."""
    dark: Tensor | None = None
    """(window, 1, sensor) how many of the newest steps are hidden."""

    @classmethod
    def at(cls, series: Sequence[DeviceSeries], at: Cutoffs, count: int) -> Self:
        """That many steps from the first."""
        return cls(series, at.rows, torch.ones_like(at.rows), count, dark=at.dark)

    @cached_property
    def recalls(self) -> list[Recall]:
        """What each target had read by the cutoffs."""
        return [Recall(one.memory, self.rows, self.sensors, self.dark) for one in self.series if one.memory]

    @cached_property
    def samplings(self) -> list[Sampling]:
        """Where each target's context lies."""
        return [one.once("sampling", lambda one=one: _sampling(one)) for one in self.series]  # type: ignore[misc]

    def part(self, start: int, most: int) -> Self:
        """Up to ``most`` of the steps, without the first ``start``."""
        return replace(self, first=self.first + start, count=min(most, self.count - start))

    def further_inputs(self) -> Tensor:
        """(window, step, sensor, channel) the user's other columns and covariates, scaled and 0 where missing."""
        series, sensors = self.series[0], slice(None) if self.sensors is None else self.sensors
        past, values = self.rows + series.constant(_PAST), series.values
        steps = self.rows + self.first + torch.arange(self.count, device=values.device)
        shape = len(steps), self.count, values[0, sensors].shape[0]
        known = [values.new_zeros(len(steps), 0, shape[2])]
        if values.shape[-1] > 1:
            columns = series.scaled(rows_of(values, past)[:, :, sensors])[..., 1:].nan_to_num()
            known.append((columns * (past >= 0)[..., None, None]).transpose(2, 3).flatten(1, 2))
        coming = []
        for table, ahead in series.covariates[: len(series.preprocessor.covariates)]:
            own = sensors if table.shape[1] > 1 else slice(None)
            known.append(rows_of(table, series.lead + past)[..., own].expand(-1, -1, shape[2]))
            coming += [
                rows_of(table, series.lead + steps - back)[..., own].expand(shape) for back in (0, 1, 2) if ahead
            ]
        before = torch.cat(known, dim=1).mT.unsqueeze(1).expand(*shape, -1)
        return torch.cat([before, *(one.unsqueeze(-1) for one in coming)], dim=-1)


def _sampling(series: DeviceSeries) -> Sampling:
    preprocessor, seconds = series.preprocessor, int(series.step.total_seconds())
    kind = preprocessor.target.kind
    found = Sampling.of(seconds, kind, preprocessor.has_whole_quantiles, kind == "net")
    return Sampling(*(one.to(series.values.device) for one in found))


@dataclass(frozen=True)
class ContextEncoder(Encoder):
    """Its batch holds only the further inputs, by which a network is sized."""

    takes_short_history = True
    learns_from_context = True
    leading = 0

    @property
    def earlier_lags(self) -> set[int]:
        return set()

    @cached_property
    def reach(self) -> int:
        return max(7 * steps_per_day(self.step), 1 - _PAST[-1]) + 1  # as far as its replays read covariates

    @property
    def ahead(self) -> int:
        return self.steps[-1] + MARGIN

    @property
    def memory(self) -> int:
        days = LONGEST_LOOK_BACK if self.step <= DAY else 366 * _YEARS_OF_LONG_STEPS
        return max(days * DAY // self.step, 128)

    @property
    def most_sensor_windows(self) -> int:
        return max(1024 * BLOCK // max(len(self.steps), BLOCK), 128)

    @property
    def cost(self) -> float:
        return len(self.steps) + 8

    def profiles(self, target: Target) -> tuple[str, ...]:
        return ()

    def compared_series(self, preprocessor: Preprocessor, training: Readings) -> Array:
        return likeness(latest_departures(training))

    def short_history(self, series: DeviceSeries, at: Cutoffs) -> Tensor:
        assert series.memory
        day = steps_per_day(self.step)
        earlier = [1 - days * day - back for days in range(1, 2 * LATEST_DAYS) for back in (0, day // 3, 2 * day // 3)]
        return Recall(series.memory, at.rows).read(series.constant(earlier)[None]).isnan().all(dim=1, keepdim=True)

    def __call__(self, series: DeviceSeries, at: Cutoffs) -> Batch:
        return Batch(Question.at([series], at, 1).further_inputs(), series.constant([0.0]), series.constant([1.0]))
