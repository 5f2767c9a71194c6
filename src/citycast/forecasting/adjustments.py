"""What becomes of a network's forecast where the readings are unlike those that it learnt from, and each row's status.

The rules are described in docs/status.md. Tensors are (cutoff, step, sensor), with 1 step for what holds at all steps.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from citycast.core.clock import steps_per_day
from citycast.core.data import STATUSES, Forecast
from citycast.core.target import LEVELS
from citycast.features.encoder import Encoder
from citycast.features.gathering import maybe
from citycast.features.memory import Recall
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.preprocessing.experience import UNSEEN_DAY, UNSEEN_HOUR
from citycast.preprocessing.faults import LASTING, NIGHTLY, STANDSTILL, SUDDEN

_FRESH = 3
"""A reading speaks for its sensor for this many steps, unless a newer one comes."""
_NOTICEABLE = 0.03
"""A sensor at rest within this share of its usual value is doing nothing unusual."""
_BEYOND, _SURGE = 1.1, 3.0
"""Given a memory, by what factor a reading must pass the last week's to be unusual; a flow, to be followed."""
_LONGEST_FOLLOWED = 12
_FEW = 10
"""Counts this small are mostly noise."""
_SPREAD = 0.15
"""The deviation around a reading that is followed, as a share of it. Speeds and levels have half that."""


class Adjusted(NamedTuple):
    """A forecast, its quantiles by level, and each row's position in ``STATUSES``."""

    point: Tensor
    quantiles: Mapping[float, Tensor]
    status: Tensor

    def flagged(self, where: Tensor, status: str) -> Adjusted:
        """Give these rows this status."""
        return self._replace(status=self.status.masked_fill(where, STATUSES.index(status)))

    def moved(self, share: Tensor, target: Tensor) -> Adjusted:
        """The forecast and the median, moved this share of the way to a target."""
        median = {level: one.lerp(target, share) for level, one in self.quantiles.items() if level == 0.5}
        return self._replace(point=self.point.lerp(target, share), quantiles={**self.quantiles, **median})

    def covering(self, where: Tensor, low: Tensor, high: Tensor, spread: float = 0.0) -> Adjusted:
        """Widen the band in these rows to reach two values, and a share of them beyond."""

        def widened(level: float, values: Tensor) -> Tensor:
            bound, further = (low, torch.minimum) if level < 0.5 else (high, torch.maximum)
            reach = bound + bound.abs() * (spread * NormalDist().inv_cdf(level))
            return values if level == 0.5 else torch.where(where, further(values, reach), values)

        return self._replace(quantiles={level: widened(level, one) for level, one in self.quantiles.items()})

    def as_forecast(self) -> Forecast:
        """Bring it from the device, as arrays."""
        quantiles = {level: values.cpu().numpy() for level, values in self.quantiles.items()}
        return Forecast(self.point.cpu().numpy(), quantiles, self.status.cpu().numpy())


def adjusted(
    encoder: Encoder, series: DeviceSeries, at: Cutoffs, point: Tensor, quantiles: Mapping[float, Tensor]
) -> Adjusted:
    """Follow surges, standstills and closures, and admit what cannot be known. A later rule overrides an earlier."""
    preprocessor, steps = series.preprocessor, encoder.steps
    offsets = range(1 - min(max(steps[-1], _FRESH), encoder.reach), 1)
    recent = series.observed_at(at, offsets)
    found = Adjusted(point, quantiles, torch.zeros_like(point, dtype=torch.int8))
    found = found.flagged(encoder.short_history(series, at), "short history")
    unseen = None if preprocessor.unseen is None else _unseen(encoder, series, at)
    if unseen is not None:
        found = _on_unseen_days(found, series, unseen[:, 1:] == UNSEEN_DAY, widens=not encoder.learns_from_context)
    found = found.flagged(recent[:, -1:].isnan(), "dark")
    if preprocessor.usual_range is not None:
        outside, still = _unlike_training(series, at, offsets, recent)
        if encoder.learns_from_context and maybe(outside.any()):
            found = found.flagged(
                outside[:, -1:] & _unlike_latest_days(series, at, [0], recent[:, -1:], _BEYOND), "unusual"
            )
            factor = _SURGE if preprocessor.target.summed else _BEYOND
            outside = outside & _unlike_latest_days(series, at, offsets, recent, factor)
        outside = outside | still
        found = _following(found, series, at, steps, recent, outside) if maybe(outside.any()) else found
    if unseen is not None and maybe((unseen == UNSEEN_HOUR).any()):
        found = _at_unseen_hours(found, series, at, steps, unseen == UNSEEN_HOUR, recent[:, -1:])
    if series.marks is not None:
        found = _after_zeros(found, series, at, steps, recent[:, -_FRESH:])
    if series.tomorrow is not None:
        found = _with_new_habits(found, series, at, steps, recent[:, -1:])
    if found.quantiles is quantiles:
        return found
    (lowest, highest), whole = preprocessor.rules.possible, preprocessor.has_whole_quantiles
    bounded = {level: one.clamp(lowest, highest) for level, one in found.quantiles.items()}
    quantiles = {level: one.round() + 0.0 if whole else one for level, one in bounded.items()}
    return found._replace(point=found.point.clamp(max=highest), quantiles=quantiles)


def _unseen(encoder: Encoder, series: DeviceSeries, at: Cutoffs) -> Tensor:
    """What training lacked, at the cutoff and at each step. A model with a memory may have read such a time since."""
    offsets, day = [0, *encoder.steps], steps_per_day(series.step)
    unseen = series.usual("unseen", at, offsets)
    if series.memory is None or not maybe(unseen.any()):
        return unseen
    recall = Recall(series.memory, at.rows)

    def unread(periods: int, length: int) -> Tensor:
        earlier = [-(-offset % length) - length * back for back in range(periods) for offset in offsets]
        return recall.read(series.constant(earlier)[None]).unflatten(1, (periods, -1)).isnan().all(dim=1)

    return unseen * torch.where(unseen == UNSEEN_DAY, unread(2, 7 * day), unread(3, day))


def _unlike_latest_days(
    series: DeviceSeries, at: Cutoffs, offsets: Sequence[int], recent: Tensor, factor: float
) -> Tensor:
    """The readings that lie by this factor beyond all those at their time on the days before, which a memory holds."""
    assert series.memory
    day, offsets = steps_per_day(series.step), offsets[-_LONGEST_FOLLOWED:]
    earlier = [offset - day * back for back in range(1, 8) for offset in offsets]
    values = Recall(series.memory, at.rows).read(series.constant(earlier)[None]).unflatten(1, (7, -1)).abs()
    low, high = values.nan_to_num(math.inf).amin(dim=1), values.nan_to_num(-math.inf).amax(dim=1)
    sizes = recent[:, -len(offsets) :].abs()
    unlike = (sizes > factor * high) | (factor * sizes < low)
    return torch.cat([torch.zeros_like(recent[:, : -len(offsets)], dtype=torch.bool), unlike], dim=1)


def _unlike_training(series: DeviceSeries, at: Cutoffs, offsets: range, recent: Tensor) -> tuple[Tensor, Tensor]:
    """The readings that are out of range, far from the usual or slowed city-wide; and those at a standstill."""
    preprocessor = series.preprocessor
    low, high = series.table("usual range", lambda: preprocessor.usual_range)
    outside = (recent < low) | (recent > high)
    usual, still = series.usual("weekly", at, offsets), torch.zeros_like(outside)
    if series.marks is not None:
        still = series.marked(at, offsets, STANDSTILL) & ((recent - usual).abs() > _NOTICEABLE * usual)
    if preprocessor.departure_bounds is not None:
        offset, lowest, highest, lowest_for_all = preprocessor.departure_bounds.tolist()
        ratios = (recent + offset) / (usual + offset)
        outside = outside | ((ratios < lowest) & (recent > 0)) | (ratios > highest)
        if lowest_for_all:
            slowed = ratios < lowest_for_all
            outside = outside | (slowed & (2 * slowed.sum(dim=2, keepdim=True) > len(preprocessor.ids)))
    return outside, still


def _since_last(events: Tensor) -> Tensor:
    """Which (cutoff, offset, sensor) cells come after the last of these events."""
    counts = events.int().cumsum(dim=1)
    return (counts == counts[:, -1:]) & ~events


def _following(
    found: Adjusted, series: DeviceSeries, at: Cutoffs, steps: Sequence[int], recent: Tensor, outside: Tensor
) -> Adjusted:
    """Unusual readings are expected to last as long again, and to be over in three times that."""
    run = outside & _since_last(~outside & ~recent.isnan())
    weights = run[:, -_FRESH:] * series.constant([2.0**index for index in range(min(_FRESH, run.shape[1]))])[:, None]
    total = weights.sum(dim=1, keepdim=True)
    active = total > 0
    level = (recent[:, -_FRESH:].nan_to_num() * weights).sum(dim=1, keepdim=True) / total.clamp(min=1)
    target = level.expand_as(found.point)
    kind = series.preprocessor.target.kind
    if kind not in (*LEVELS, "net"):  # it may stay, or rise and fall with the usual traffic
        usual = series.usual("weekly", at, [0, *steps]) + (_FEW if kind == "count" else 1e-6)
        scaled = level * usual[:, 1:] / usual[:, :1]
        target = found.point.clamp(torch.minimum(level, scaled), torch.maximum(level, scaled))
    age = run.sum(dim=1, keepdim=True).float() - 1  # one reading alone may be a glitch
    age = torch.where(age == run.shape[1] - 1, age.clamp(min=steps[-1]), age)
    share = (1.5 - series.constant(steps)[:, None] / (2 * age.clamp(min=0.1))).clamp(0.0, 1.0) * active
    spread = _SPREAD / 2 if kind in ("speed", *LEVELS) else _SPREAD
    soon = series.constant(steps)[:, None] <= max(steps_per_day(series.step), _LONGEST_FOLLOWED)
    in_doubt = (active & soon) | (share > 0)
    return found.moved(share, target).covering(in_doubt, target, target, spread).flagged(active, "unusual")


def _a_day_before(series: DeviceSeries, steps: Sequence[int]) -> list[int]:
    """For each step, the latest offset up to the cutoff that is whole days before it."""
    day = steps_per_day(series.step)
    return [-(-step % day) for step in steps]


def _on_unseen_days(found: Adjusted, series: DeviceSeries, unseen: Tensor, widens: bool) -> Adjusted:
    """On a type of day that the model never met, any value of a usual week may come."""
    if not (widens and maybe(unseen.any())):
        return found.flagged(unseen, "unseen time")
    week = series.preprocessor.profile[..., 0]
    low, high = series.table("usual extremes", lambda: (week.min(axis=0), week.max(axis=0)))
    return found.covering(unseen, low, high).flagged(unseen, "unseen time")


def _at_unseen_hours(
    found: Adjusted, series: DeviceSeries, at: Cutoffs, steps: Sequence[int], unseen: Tensor, last: Tensor
) -> Adjusted:
    """At an hour that training never had, any value may come. A flow is that of the latest such time, or none.

    A sensor that training had at no hour keeps the network's forecast until it has such a reading.
    ``unseen`` is for the cutoff, and then for each step.
    """
    preprocessor, hours = series.preprocessor, unseen[:, 1:]
    found = found.flagged(hours, "unseen time")
    if preprocessor.target.summed:
        earlier = series.observed_at(at, _a_day_before(series, steps))
        latest = torch.where(earlier.isnan() & unseen[:, :1], last, earlier)
        unread = series.table("unread", lambda: np.all(preprocessor.unseen == UNSEEN_HOUR, axis=0)) > 0
        found = found.moved((hours & ~(unread & latest.isnan())).float(), latest.nan_to_num())
    top = series.table("top", lambda: abs(preprocessor.units.top))
    low = -top if preprocessor.rules.signed else torch.zeros_like(top)
    return found.covering(hours, torch.minimum(low, found.point), torch.maximum(top, found.point))


def _after_zeros(found: Adjusted, series: DeviceSeries, at: Cutoffs, steps: Sequence[int], recent: Tensor) -> Adjusted:
    """Sudden zeros may be an outage or a closure, so the band covers both. Those that last are forecast."""
    offsets, newest, zero = range(1 - recent.shape[1], 1), _since_last(recent > 0), series.constant([0.0])
    doubtful, lasting = (
        (series.marked(at, offsets, mark) & newest).any(dim=1, keepdim=True) for mark in (SUDDEN | NIGHTLY, LASTING)
    )
    reopened = (recent[:, -1:] > 0) & series.marked(at, [-steps_per_day(series.step)], NIGHTLY)
    doubtful = doubtful | (series.marked(at, _a_day_before(series, steps), NIGHTLY) & ~reopened)
    if not maybe(doubtful.any()):
        return found
    return found.moved(lasting.float(), zero).covering(doubtful, zero, zero).flagged(doubtful, "zeros")


def _with_new_habits(
    found: Adjusted, series: DeviceSeries, at: Cutoffs, steps: Sequence[int], last: Tensor
) -> Adjusted:
    """Forecast as on the days before where the network is far from those, unless the last reading broke the habit."""

    def far_apart(these: Tensor, those: Tensor) -> Tensor:
        return torch.maximum(these, those) > 3 * torch.minimum(these, those) + _FEW

    expected = series.expected_after(at, [-steps_per_day(series.step), *_a_day_before(series, steps)])
    broken, expected = far_apart(expected[:, :1], last), expected[:, 1:]
    holds, expected = (far_apart(expected, found.point) | (expected == 0)) & ~broken, expected.nan_to_num()
    closure = expected < found.point
    found = found.moved(holds.float(), expected).covering(holds, expected, expected, _SPREAD)
    return found.flagged(holds, "unusual").flagged(holds & closure, "closure")
