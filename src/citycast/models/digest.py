"""DigestNet's encoder: a digest of one row of numbers for each sensor, listed in docs/digestnet.md.

Each part is (window, numbers, sensor). Whatever history is missing, all are finite.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import pandas as pd
import torch
from torch import Tensor

from citycast.core.clock import steps_per_day
from citycast.core.target import LEVELS, Target
from citycast.features.encoder import Batch, Encoder
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import DAY_SECONDS

_RETURN_TO_USUAL, _LEVEL_RETURNS = pd.Timedelta(minutes=80), pd.Timedelta(hours=12)
_ROOT_OFFSET = 0.375
"""With this added, the root of a Poisson count has nearly the same spread at every rate."""
_LEVEL_PRIOR = 30
"""How many vehicles or trips a sensor must count before its recent level outweighs its usual one."""
_LEVELS = [-3 + index * 4 / 7 for index in range(8)]
_FEWEST_STEPS_AHEAD = 3
_PAST = (-11, -6, -3, -1, 0)


@dataclass(frozen=True)
class DigestEncoder(Encoder):
    """Gives (window, 1, sensor, channel). The leading channels are those that neighbours compare."""

    profile: bool = False
    days: int = 0
    """How many earlier days it reads at the times to come."""
    older: tuple[tuple[int, ...], ...] = ()
    """Groups of lags before the consecutive ones. The digest has each group's mean departure from the usual."""

    takes_short_history = True
    count_loss = "poisson"
    leading = 4

    @property
    def earlier_lags(self) -> set[int]:
        return set(chain(*self.older))

    @cached_property
    def reach(self) -> int:
        return max(super().reach, self.days * steps_per_day(self.step) + 1)

    @property
    def ahead(self) -> int:
        return max(self.steps[-1], _FEWEST_STEPS_AHEAD)

    def profiles(self, target: Target) -> tuple[str, ...]:
        return "weekly", "centre", "spread"

    def __call__(self, series: DeviceSeries, at: Cutoffs) -> Batch:
        return _digest(self, series, at)


def _digest(encoder: DigestEncoder, series: DeviceSeries, at: Cutoffs) -> Batch:
    preprocessor, scale = series.preprocessor, _scale(series.preprocessor)
    offsets, counts = [-lag for lag in encoder.lags], preprocessor.target.kind == "count"
    raw, values = series.filled(at, offsets)
    past = sorted({max(offset, offsets[0]) for offset in _PAST})
    recent, gaps = scale(values[..., 0]), raw[..., 0].isnan().float()
    last, changes = recent[:, -1:], recent.diff(dim=1, prepend=recent[:, :1])

    def before(steps: int) -> Tensor:
        return recent[:, -min(steps + 1, len(offsets))].unsqueeze(1)

    usual_now = scale(series.usual("centre", at, [0])) if encoder.profile else last
    parts = [last, last - before(1), last - before(3), last - usual_now, 2 * (recent[:, :-1] - last)]
    parts += [gaps[:, -1:], gaps.mean(dim=1, keepdim=True)]
    parts += [(3 * ((-last if counts else last) - series.constant(_LEVELS)[:, None])).clamp(-1.0, 1.0)]
    parts += [(8 * changes[:, -4:]).tanh(), (changes.abs().mean(dim=1, keepdim=True) + 0.01).log() / 2 + 1]
    if values.shape[-1] > 1:
        further = series.scaled(values.index_select(1, series.constant([one - offsets[0] for one in past])))
        parts.append(further[..., 1:].transpose(2, 3).flatten(1, 2))
    parts += [one.unsqueeze(-1) for one in encoder.calendar(series, at, [0])]
    parts += _covariates(encoder, series, at, past)

    anchor = values[:, -1:, :, 0]
    if encoder.profile:
        around = [*past, *_spaced(encoder.ahead, 6)]
        centre = scale(series.usual("centre", at, around))
        parts += [centre - last, scale(series.usual("weekly", at, around)) - centre]
        parts.append(series.usual("spread", at, _spaced(encoder.steps[-1], 4)) / float(preprocessor.deviation[0]))
        anchor, level = _anchor(encoder, series, at, values[..., 0], offsets)
        parts += level
    if encoder.older:
        older = [-lag for lags in encoder.older for lag in lags]
        usual = scale(series.usual("centre", at, older)) if encoder.profile else last
        departures = scale(series.read(at, older)[..., 0]) - usual
        parts.append(2 * departures.nan_to_num().unflatten(1, (len(encoder.older), -1)).mean(dim=2))
    if encoder.days:
        parts += _earlier_days(encoder, series, at, scale, last)

    shape = (len(at.rows), -1, len(preprocessor.ids))
    x = torch.cat([part.expand(shape) for part in parts], dim=1).transpose(1, 2).unsqueeze(1)
    if not counts:
        return Batch(x, anchor, series.constant([float(preprocessor.deviation[0]) / 2]))
    # A few weeks with no count at some time do not rule one out, at a place that has them at other times.
    anchor = anchor + series.table(
        "floor", lambda: 0.3 * preprocessor.levels.clip(max=0.3) + 1e-3 * min(preprocessor.mean[0], 1) + 1e-6
    )
    gain = min(
        0.5, 2 * float(preprocessor.deviation[0]) / max(float(preprocessor.mean[0]), 1e-6)
    )  # less for steady counts
    return Batch(x, anchor, (anchor + _ROOT_OFFSET).sqrt() * _root_scale(preprocessor)[1], gain)


def _root_scale(preprocessor: Preprocessor) -> tuple[float, float]:
    root = math.sqrt(preprocessor.mean[0] + _ROOT_OFFSET)
    return root, math.sqrt(preprocessor.mean[0] + preprocessor.deviation[0] + _ROOT_OFFSET) - root


def _scale(preprocessor: Preprocessor) -> Callable[[Tensor], Tensor]:
    """0 at the mean, and 1 a deviation above it. Counts go by their root."""
    if preprocessor.target.kind != "count":
        return lambda values: (values - float(preprocessor.mean[0])) / float(preprocessor.deviation[0])
    root, unit = _root_scale(preprocessor)
    return lambda values: ((values + _ROOT_OFFSET).sqrt() - root) / unit


def _spaced(steps: int, most: int) -> list[int]:
    """About ``most`` evenly spaced steps to come, the last among them, and more of a long horizon."""
    count = min(steps, max(most, min(steps // 2, 4 * most)))
    return [math.ceil(steps * (index + 1) / count) for index in range(count)]


def _anchor(
    encoder: DigestEncoder, series: DeviceSeries, at: Cutoffs, recent: Tensor, offsets: Sequence[int]
) -> tuple[Tensor, list[Tensor]]:
    """The forecast that the network corrects, and any further inputs that explain it.

    A count is the usual one, at the sensor's recent level. A speed or a travel time returns from the last reading to
    the usual one. A level or a net flow moves as it usually does, and its departure from that fades.
    """
    steps = encoder.steps
    centre = series.usual("centre", at, steps)
    if (kind := series.preprocessor.target.kind) != "count":
        fading = _LEVEL_RETURNS if kind in LEVELS else _RETURN_TO_USUAL
        share = series.constant([1 - math.exp(-step * (series.step / fading)) for step in steps])[:, None]
        if kind in (*LEVELS, "net"):
            return centre + (1 - share) * (recent[:, -1:] - series.usual("centre", at, [0])), []
        return recent[:, -1:] + share * (centre - recent[:, -1:]), []
    usual = series.usual("weekly", at, offsets).sum(dim=1, keepdim=True)
    level = (recent.sum(dim=1, keepdim=True) + _LEVEL_PRIOR) / (usual + _LEVEL_PRIOR)
    return (centre + series.usual("weekly", at, steps)) / 2 * level, [3 * level.log()]


def _earlier_days(
    encoder: DigestEncoder, series: DeviceSeries, at: Cutoffs, scale: Callable[[Tensor], Tensor], last: Tensor
) -> list[Tensor]:
    """How the last days of the same type, weekday or weekend, stood at the times to come; and how many there are."""
    day, days = steps_per_day(series.step), encoder.days
    times = [0, *_spaced(encoder.steps[-1], 4)]
    days_back = [back + max(time - 1, 0) // day for back in range(1, days + 1) for time in times]
    offsets = [time - day * back for time, back in zip(times * days, days_back, strict=True)]
    values = scale(series.on_earlier_days(at, times * days, days_back)).unflatten(1, (days, len(times)))

    def weekend(offsets: Sequence[int]) -> Tensor:
        return series.timed(series.clock, at, offsets) >= 5 * DAY_SECONDS

    alike = weekend(offsets).unflatten(1, (days, len(times))) == weekend(times).unsqueeze(1)
    weights = (values * 0 + alike.unsqueeze(-1)).nan_to_num()
    centre = scale(series.usual("centre", at, times)) if encoder.profile else last
    count = weights.sum(dim=1)
    departure = ((values - centre.unsqueeze(1)).nan_to_num() * weights).sum(dim=1) / count.clamp(min=1)
    return [2 * departure, (count / (count + 1)).mean(dim=1, keepdim=True)]


def _covariates(encoder: DigestEncoder, series: DeviceSeries, at: Cutoffs, past: Sequence[int]) -> list[Tensor]:
    """Each at a few past steps and, if it is known ahead, its means over up to 24 parts of the horizon."""
    steps, parts = encoder.steps, []
    for table, ahead in series.covariates:
        parts.append(series.timed(table, at, past))
        if ahead:
            coming = series.timed(table, at, steps)
            parts += [coming] if len(steps) <= 24 else [one.mean(1, keepdim=True) for one in coming.tensor_split(24, 1)]
    return parts
