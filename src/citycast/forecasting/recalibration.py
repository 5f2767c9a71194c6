"""Widening or narrowing CityNet's bands by how its latest forecasts turned out. docs/intervals.md has the method.

Those forecasts are made again from the readings, so that ``predict``, a backtest and the service all agree.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from citycast.core.clock import DAY
from citycast.features.context import gather_context, gather_outlook
from citycast.features.memory import Recall
from citycast.features.series import DeviceSeries
from citycast.models.citynet.distribution import HIGH, LOW, MEDIAN, Distribution
from citycast.models.citynet.encoder import BLOCK, Question
from citycast.models.citynet.network import CityNet

_REPLAYS, _MOST_A_WEEK, _PANEL = 12, 32, 16
_FADING = 0.92
"""What a replay counts for, against the one after it."""
_MISSES, _NORMAL_SLOPE = 0.2, 2.5
"""The share of values that a band should miss; and by how much the logarithm of its width must rise with that share."""
_SENSORS_THAT_COUNT = 8
"""The errors of one replay go together, so however many sensors it has, they say no more than this many would."""
_WIDEST, _NARROWEST = 1.4, -0.5
_GOLDEN = 0.618034
_MOST_SHARED = 8 * _REPLAYS

type SharedReplays = dict[bytes, Tensor]
"""The latest replays of one model, each under a digest of all that it was made from."""


class _Schedule(NamedTuple):
    """Replays end at fixed times of the week, so that cutoffs which are close share them."""

    span: int
    """The seconds in which there are ``replays``."""
    replays: int
    steps: int
    """How many steps each forecasts."""

    @classmethod
    def of(cls, series: DeviceSeries, horizon: int) -> Self:
        if series.step > DAY:
            return cls(int(series.step.total_seconds()), 1, 1)
        week = 7 * DAY // series.step
        steps = min(horizon, BLOCK, week)
        return cls(int(7 * DAY.total_seconds()), min(week // steps, _MOST_A_WEEK), steps)


def recalibrated(network: CityNet, question: Question, found: Sequence[Distribution]) -> list[Distribution]:
    """Each target's distribution, stretched about its median: by one factor at quiet places, and another at busy."""
    schedule, recall = _Schedule.of(question.series[0], question.count), question.recalls[0]
    now = recall.local_time(torch.zeros_like(question.rows))
    # The lead of half a step keeps a replay that is rounded to a row from ending after the cutoff.
    numbers = (now - recall.memory.step // 2) * schedule.replays // schedule.span - question.series[0].constant(
        range(_REPLAYS)
    )
    cases = _remembered(network, question, schedule, numbers)
    return [_stretched(one, own) for one, own in zip(found, cases.unbind(dim=2), strict=True)]


def share_replays(series: DeviceSeries, shared: SharedReplays) -> None:
    """Have forecasts from this series take any replay that is among those shared, and add the others."""
    series.once("shared replays", lambda: shared)


def _remembered(network: CityNet, question: Question, schedule: _Schedule, numbers: Tensor) -> Tensor:
    """(window, replay, target, 3, step, sensor). A replay is made once, however many cutoffs need it."""
    if torch.compiler.is_compiling():
        return _replay(network, _earlier(question, schedule, numbers.flatten())).unflatten(0, numbers.shape)
    made: dict[int, Tensor] = question.series[0].once(("replays", id(network), question.count), dict)
    shared: SharedReplays | None = question.series[0].once("shared replays", lambda: None)
    wanted = numbers.flatten().tolist()
    lacking = sorted(set(wanted) - made.keys())
    for some in (lacking[start : start + 4 * _REPLAYS] for start in range(0, len(lacking), 4 * _REPLAYS)):
        earlier = _earlier(question, schedule, numbers.new_tensor(some))
        cases = _replay(network, earlier) if shared is None else _taken_from(shared, network, earlier)
        made.update(zip(some, cases, strict=True))
    return torch.stack([made[one] for one in wanted]).unflatten(0, numbers.shape)


def _earlier(question: Question, schedule: _Schedule, numbers: Tensor) -> Question:
    """What the replays of these numbers ask."""
    series, numbers = question.series, numbers.unsqueeze(1)
    start = question.recalls[0]._replace(rows=torch.zeros_like(numbers), dark=None)
    ends = start.steps_to(numbers * schedule.span // schedule.replays)
    first = 1 + (numbers % schedule.replays * _GOLDEN % 1 * (question.count - schedule.steps + 1)).long()
    sensors = series[0].once("panel", lambda: _panel(series[0]))
    return Question(series, ends - schedule.steps - first + 1, first, schedule.steps, sensors)


def _outcome(earlier: Question, recall: Recall) -> tuple[Tensor, Tensor]:
    """One target's actual values, and where it had any reading in as many steps up to the cutoff."""
    steps = earlier.series[0].constant(range(1 - earlier.count, 1))[None]
    actual = recall._replace(rows=earlier.rows + earlier.first + earlier.count - 1).read(steps)
    return actual, ~recall.read(steps).isnan().all(dim=1, keepdim=True)


def _replay(network: CityNet, earlier: Question) -> Tensor:
    """(replay, target, 3, step, sensor): the median; the band's width, or 0 with no reading; and the miss."""
    cases = []
    for found, recall in zip(network(earlier), earlier.recalls, strict=True):
        actual, had_readings = _outcome(earlier, recall)
        low, median, high = (found.root.undone(found.roots[:, level]) for level in (LOW, MEDIAN, HIGH))
        # A whole number stands for all that rounds to it.
        half = found.root.traits[0, 2] / 2 + (1e-3 * (high - low)).clamp(min=1e-12)
        missed = sum(((beyond + half) / (2 * half)).clamp(0.0, 1.0) for beyond in (low - actual, actual - high))
        cases.append(torch.stack([median, (high - low) * (had_readings & ~actual.isnan()), missed], dim=1).nan_to_num())  # type: ignore[list-item]
    return torch.stack(cases, dim=1)


def _taken_from(shared: SharedReplays, network: CityNet, earlier: Question) -> Tensor:
    """As ``_replay``. Going by what a replay reads, no correction or change of the clock can leave one out of date."""
    read = [earlier.further_inputs()]
    for recall, sampling in zip(earlier.recalls, earlier.samplings, strict=True):
        read += [
            *gather_context(recall, sampling)[:-1],
            *gather_outlook(recall, sampling, earlier.first, earlier.count),
        ]
        read += _outcome(earlier, recall)
    common = repr((id(network), earlier.sensors)).encode()
    cells = torch.cat([one.flatten(1) for one in read], dim=1).cpu().numpy()
    digests = [hashlib.blake2b(common + row.tobytes()).digest() for row in cells]
    if new := [at for at, one in enumerate(digests) if one not in shared]:
        cases = _replay(network, replace(earlier, rows=earlier.rows[new], first=earlier.first[new]))
        shared.update(zip((digests[at] for at in new), cases, strict=True))
    for one in digests:  # those that were used last are dropped last
        shared[one] = shared.pop(one)
    for one in list(shared)[:-_MOST_SHARED]:
        del shared[one]
    return torch.stack([shared[one] for one in digests])


def _panel(series: DeviceSeries) -> Tensor | None:
    """The sensors that are replayed: from the quietest to the busiest, with more of the busy. None is all."""
    levels = np.abs(series.preprocessor.levels)
    if len(levels) <= _PANEL:
        return None
    order = np.argsort(levels, kind="stable")
    shares = np.cumsum(np.sqrt(levels[order], dtype=float) + 1e-9)
    chosen = np.unique(order[shares.searchsorted((np.arange(_PANEL) + 0.5) / _PANEL * shares[-1])])
    return torch.tensor(chosen, device=series.values.device)


def _stretched(found: Distribution, cases: Tensor) -> Distribution:
    """``cases`` are (window, replay, 3, step, sensor), the latest replay first."""
    medians, widths, missed = cases.unbind(dim=2)
    known, every = (widths > 0).float(), (1, 2, 3)

    def mean(values: Tensor) -> Tensor:
        return (values * known).sum(every, keepdim=True) / known.sum(every, keepdim=True).clamp(min=1)

    level = mean(medians)
    spread = mean((medians - level).abs()).clamp(min=1e-9)

    def busy(values: Tensor) -> Tensor:
        return (2 * (values - level) / spread).sigmoid()

    fading = widths.new_tensor([_FADING**age for age in range(_REPLAYS)])[:, None]
    weights = (3 * widths / mean(widths).clamp(min=1e-12)).clamp(max=1)  # a band of next to no width tells little
    logarithms = []
    for share in (1 - busy(medians), busy(medians)):
        counts = (weights * share).sum(dim=(2, 3)).unsqueeze(-1)
        rates = (weights * share * missed).sum(dim=(2, 3)).unsqueeze(-1) / counts.clamp(min=1e-9)
        evidence = fading * (counts / widths.shape[2] ** 0.5).clamp(max=_SENSORS_THAT_COUNT)
        total = evidence.sum(dim=1, keepdim=True).clamp(min=1e-9)
        excess = (evidence * (rates - _MISSES)).sum(dim=1, keepdim=True) / total
        # One bad day makes the replays disagree, which is no reason to widen the band of the next.
        disagreement = (evidence * (rates - _MISSES - excess)).square().sum(dim=1, keepdim=True) / total.square()
        chance = torch.maximum(_MISSES * (1 - _MISSES) / (2 * total), 2 * disagreement)
        logarithms.append(_NORMAL_SLOPE * excess * (1 - chance / excess.square().clamp(min=1e-12)).clamp(min=0))
    median = found.roots[:, MEDIAN : MEDIAN + 1]
    quiet, crowded = (one.unsqueeze(-1).clamp(_NARROWEST, _WIDEST) for one in logarithms)
    factor = (quiet + (crowded - quiet) * busy(found.root.undone(median))).exp()
    return found._replace(roots=median + (found.roots - median) * factor)
