"""The encoder of the published models: a frame for each lag, with the readings and what is known ahead."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import groupby
from typing import Any, Literal, Self

import torch
from torch import Tensor

from citycast.core.clock import steps_per_day
from citycast.core.errors import CitycastError, listing
from citycast.core.target import Target
from citycast.core.task import Task
from citycast.core.wording import assignment, option
from citycast.features.encoder import Batch, Encoder
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.models.base import ModelConfig
from citycast.preprocessing.preprocessor import Preprocessor

type Anchor = Literal["zero", "last", "profile", "auto"]

_SOFTNESS, _LEAST_RATE = 0.3, 0.03
"""For Poisson rates, as shares of the mean count: where a forecast is bent, and what is added to a profile."""


@dataclass(frozen=True)
class FrameEncoder(Encoder):
    """Gives (window, lag, sensor, channel), scaled and without gaps: the readings, and then the known channels."""

    rollout: bool = False
    """Whether the network emits only step 1, and is fed its own forecasts for the others."""
    yesterday: bool = False
    profile: bool = False
    """Whether the usual values are inputs. A frame then has that at its own time, and that a horizon later."""
    anchor: Anchor = "zero"
    """What the network's outputs are added to. ``auto`` is the profile for flows, and otherwise the last value."""
    original_units: bool = False
    """Whether the network's outputs are in the readings' unit, and not scaled as its inputs are."""
    rates: bool = False
    """Whether forecasts of counts are Poisson rates."""

    overlaps = True

    @classmethod
    def of(cls, task: Task, config: ModelConfig, **changes: Any) -> Self:
        """The encoder for a task, with those of a model's settings that have the name of one of its fields."""
        named = config.model_dump(include={one.name for one in fields(cls)})
        return replace(cls(task.step, task.lags, task.steps, rates=task.loss == "poisson"), **named | changes)

    @property
    def trained_steps(self) -> tuple[int, ...]:
        return self.steps[:1] if self.rollout else self.steps

    @property
    def earlier_lags(self) -> set[int]:
        return {lag + steps_per_day(self.step) for lag in self.lags} if self.yesterday else set()

    def profiles(self, target: Target) -> tuple[str, ...]:
        return ("weekly",) if self.profile or self._anchor(target) == "profile" else ()

    def __call__(self, series: DeviceSeries, at: Cutoffs) -> Batch:
        preprocessor, parts = series.preprocessor, []
        # Each stretch is filled by itself, so that older rows change a forecast only by proving a run faulty.
        for stretch in _stretches([-lag for lag in self.lags]):
            own = at if stretch[-1] == 0 else _on_local_clock(series, at, stretch[-1], 1)
            values = series.filled(own, stretch)[1]
            parts.append(torch.cat([series.scaled(values), self.known(series, own, stretch)], dim=-1))
        x = torch.cat(parts, dim=1) if parts[1:] else parts[0]

        choice = self._anchor(preprocessor.target)
        mean, unit = (0, 1) if self.original_units else (preprocessor.mean[0], preprocessor.deviation[0])
        anchor = values[:, -1:, :, 0] if choice == "last" else series.constant([float(mean)])
        if choice == "profile":
            anchor = series.usual("weekly", at, self.steps)
        batch, count = Batch(x, anchor, series.constant([float(unit)])), float(preprocessor.mean[0])
        if not (self.rates and preprocessor.target.by_mean):
            return batch
        if choice == "profile":  # as multiples of it, rates add up to the counts, and as additions they would not
            return replace(batch, anchor=anchor + _LEAST_RATE * count, gain=0.5)
        return replace(batch, softness=_SOFTNESS * count)

    def future(self, series: DeviceSeries, at: Cutoffs) -> Tensor | None:
        return self.known(series, at, self.steps[:-1]) if self.rollout and self.steps[1:] else None

    def check(self, preprocessor: Preprocessor) -> None:
        if self.trained_steps == self.steps:
            return
        covariates = (rule.name for rule in preprocessor.covariates if not rule.ahead)
        if past_only := [*preprocessor.channels[1:], *covariates]:
            raise CitycastError(
                f"A rollout cannot use {listing(past_only)}, whose future values are unknown. "
                f"Leave them out ({option('input_col', [])}), or pass {assignment('mode', 'direct')}."
            )
        if self.yesterday and self.steps[-1] - 1 > steps_per_day(self.step):
            raise CitycastError(
                f"A rollout of more than a day cannot use yesterday's values. Pass {assignment('mode', 'direct')}."
            )

    def known(self, series: DeviceSeries, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
        """The channels after the readings: the calendar, yesterday's value, the profile and the covariates."""
        shape = len(at.rows), len(offsets), len(series.preprocessor.ids)
        channels = [one.unsqueeze(-1) for one in self.calendar(series, at, offsets)]
        if self.yesterday:
            before = [offset - steps_per_day(self.step) for offset in offsets]
            yesterday = series.filled(_on_local_clock(series, at, before[-1], offsets[-1]), before)[1]
            channels.append(series.scaled(yesterday)[..., 0])
        later = [offset + self.trained_steps[-1] for offset in offsets]
        if self.profile:
            channels += [series.scaled(series.usual("weekly", at, one)[..., None])[..., 0] for one in (offsets, later)]
        for table, ahead in series.covariates:
            channels += [series.timed(table, at, one) for one in ((offsets, later) if ahead else (offsets,))]
        if not channels:
            return series.values.new_empty(*shape, 0)
        if all(one.shape[-1] == 1 for one in channels):
            return torch.stack(channels, dim=-1).expand(*shape, -1)
        return torch.stack([one.expand(shape) for one in channels], dim=-1)

    def _anchor(self, target: Target) -> Anchor:
        by_kind: Anchor = "profile" if target.summed else "last"
        return by_kind if self.anchor == "auto" else self.anchor


def _stretches(offsets: Sequence[int]) -> list[list[int]]:
    """The offsets in groups of consecutive ones."""
    groups = groupby(enumerate(offsets), key=lambda pair: pair[1] - pair[0])
    return [[offset for _, offset in group] for _, group in groups]


def _on_local_clock(series: DeviceSeries, at: Cutoffs, earlier: int, later: int) -> Cutoffs:
    """The cutoffs with a shift that keeps the ``earlier`` offset's time of day, if the clocks change by ``later``."""
    if not series.clock_changes:
        return at
    return replace(at, shift=series.clock_shift(at, [earlier], [later]).clamp(max=-earlier))
