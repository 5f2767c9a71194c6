"""Which intervals the files cover. In those, no trips means 0; outside them, it means that nothing is known."""

import itertools
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.notes import warn

_DAY = 86_400
UNLIKELY = 7
"""A stretch in which this many trips were to be expected is silent by chance once in a thousand times."""
NO_CHANCE = 4 * UNLIKELY
"""A long silence in which this many were to be expected is an outage."""
SHORTEST_OUTAGE = _DAY // 2
_LONGEST_QUIET, _STRAY_DISTANCE = 14 * _DAY, 30 * _DAY
_FEWEST_QUIET_DAYS = 3


@dataclass(frozen=True)
class Span:
    """Seconds from a first trip to just after a last one."""

    start: float
    end: float
    trips: int


class Usual:
    """How many trips a stretch of time usually has, by the day of the week and the time of day."""

    def __init__(self, slots: pd.DataFrame) -> None:
        starts, trips = slots["slot"].to_numpy(), slots["trips"].to_numpy()
        days = pd.Series(trips).groupby(starts // _DAY).sum()
        self.days = len(days)
        week = pd.Series(days.index // 7).drop_duplicates().to_numpy()[:, None] * 7 + np.arange(7)
        totals = days.reindex(week.ravel(), fill_value=0).to_numpy().reshape(week.shape)
        # A day of the week that is usually without trips is a day off. That takes a few weeks to show.
        daily = np.quantile(totals, 0.75, axis=0) if self.days >= 10 else np.full(7, days.mean())
        hourly = np.bincount(starts % _DAY // 3600, trips, 24) / trips.sum()
        self._so_far = np.r_[0, np.outer(daily, hourly).cumsum()]

    def between(self, start: Array | float, end: Array | float) -> Array:
        """The trips to expect between these seconds since 1970."""
        (weeks, hours) = np.divmod(np.array([start, end]) / 3600, 7 * 24)
        before, after = weeks * self._so_far[-1] + np.interp(hours, np.arange(7 * 24 + 1), self._so_far)
        return after - before


class _Level:
    """How many trips a silence would have had, allowing for less service than usual on the days around it."""

    def __init__(self, slots: pd.DataFrame, usual: Usual) -> None:
        order = np.argsort(slots["first"].to_numpy())
        self._first = slots["first"].to_numpy()[order]
        self._so_far = np.r_[0, slots["trips"].to_numpy()[order].cumsum()]
        self._usual = usual

    def expected(self, since: float, until: float) -> float:
        starts, ends = np.array([since - _DAY, until]), np.array([since, until + _DAY])
        before, after = (self._so_far[np.searchsorted(self._first, times)] for times in (starts, ends))
        level = ((after - before) / np.maximum(self._usual.between(starts, ends), 1)).max()
        return float(min(1, level) * self._usual.between(since, until))


@dataclass(frozen=True)
class Coverage:
    """The time that some sources cover."""

    own: list[list[Span]]
    """The spans that each source covers."""
    spans: list[Span]
    """The spans that all sources cover together."""
    stretches: list[tuple[int, int]]
    """For each joint span, the starts of the first and the last interval that it covers whole."""
    usual: Usual

    @classmethod
    def of(cls, slots: pd.DataFrame, step: int) -> Self:
        """Find the covered time from each source's slots, which are in order."""
        usual, trips = Usual(slots[_level_days(slots)[0]]), slots.groupby("start")["trips"].sum()
        own = [_spans(one, step, usual) for _, one in slots.groupby("source")]
        spans = _merged([span for some in own for span in some], step, usual, _Level(slots, usual))
        return cls(own, spans, [_whole_intervals(span, trips, step, usual) for span in spans], usual)

    def warn_of_feeds(self) -> None:
        """Point out a feed that comes or goes, which makes counts jump with no change in demand."""
        whole_days = (range(-int(-span.start // _DAY), int(span.end // _DAY)) for own in self.own for span in own)
        files = pd.Series([day for days in whole_days for day in days], dtype=int).value_counts()
        if files.nunique() > 1 and min((files == files.max()).sum(), (files < files.max()).sum()) > 2:
            first = pd.Timestamp(0) + pd.Timedelta(days=files.index[files < files.max()].min())
            warn(f"Some days are in {files.max()} files and some, from {first:%Y-%m-%d}, in fewer. Is a file absent?")


def interval_starts(stretches: list[tuple[int, int]], step: int, wall_zone: tzinfo | None) -> Array:
    """The intervals of these stretches, less the hours that a zone's wall clock skips or repeats."""
    ranges = [np.arange(first, last + 1, step) for first, last in stretches]
    starts = np.unique(np.concatenate([np.zeros(0, np.int64), *ranges]))
    if wall_zone is None or step > 3600:
        return starts
    times = pd.DatetimeIndex(starts.astype("datetime64[s]"))
    return starts[times.tz_localize(wall_zone, ambiguous="NaT", nonexistent="NaT").notna()]


def _level_days(slots: pd.DataFrame) -> tuple[Array, Array]:
    """Which slots lie on days that are really recorded, and which on the day before or after one.

    A day with under 1% of the usual trips holds stragglers, unless it is between busy days or in a run of such.
    """
    day = slots["slot"].to_numpy() // _DAY
    totals = slots["trips"].groupby(day).sum()
    days, ranked = totals.index.to_numpy(), np.sort(totals.to_numpy())
    real = totals.to_numpy() >= ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)] / 100
    busy, low = set(days[real].tolist()), np.flatnonzero(~real)
    for run in np.split(low, np.flatnonzero(np.diff(days[low]) > 1) + 1) if len(low) else []:
        real[run] = len(run) >= _FEWEST_QUIET_DAYS or {days[run[0]] - 1, days[run[-1]] + 1} <= busy
    return np.isin(day, days[real]), np.isin(day, np.r_[days[real] - 1, days[real] + 1])


def _spans(source: pd.DataFrame, step: int, usual: Usual) -> list[Span]:
    """One source's stretches, without stragglers, and cut at each long silence that cannot be chance."""
    real, beside = _level_days(source)
    hour = source["slot"].to_numpy() // 3600 * 3600
    at_full_rate = source["trips"].groupby(hour).transform("sum").to_numpy() >= 0.1 * usual.between(hour, hour + 3600)
    source = source[real | (beside & at_full_rate)]
    first, last, trips = (source[name].to_numpy() for name in ("first", "last", "trips"))
    so_far, level, breaks = np.r_[0, trips.cumsum()], _Level(source, usual), list[int]()
    for gap in np.flatnonzero(first[1:] - last[:-1] >= SHORTEST_OUTAGE):
        since, until = last[gap], first[gap + 1]
        by_the_mean = (until - since) * so_far[-1] / (last[-1] - first[0])
        if (
            level.expected(since + 1, until) > NO_CHANCE
            or (until - since > _LONGEST_QUIET and by_the_mean > 2 * UNLIKELY)
            or until - since > 12 * _STRAY_DISTANCE
        ):
            breaks.append(int(gap) + 1)
    tick, edges = min(int(np.gcd.reduce(source["tick"])), step), [0, *breaks, len(first)]
    return [Span(first[a], last[b - 1] + tick, so_far[b] - so_far[a]) for a, b in itertools.pairwise(edges)]


def _is_quiet(since: float, until: float, step: int, level: _Level) -> bool:
    """Whether the time between two records may simply have had no trips, as a night does."""
    skips_a_day = until // _DAY - (since - 1) // _DAY > 1
    return until - since < step / 10 or (not skips_a_day and level.expected(since, until) < 2 * UNLIKELY)


def _merged(spans: list[Span], step: int, usual: Usual, level: _Level) -> list[Span]:
    """Join stretches that overlap or have quiet hours between them. Drop a few trips far out at either end."""
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        if joined and (span.start <= joined[-1].end or _is_quiet(joined[-1].end, span.start, step, level)):
            joined[-1] = replace(joined[-1], end=max(joined[-1].end, span.end), trips=joined[-1].trips + span.trips)
        else:
            joined.append(span)
    total = sum(span.trips for span in joined)

    def is_stray(span: Span, gap: float) -> bool:
        expected = float(usual.between(span.start, span.end))
        if span.end - span.start >= 3600 and span.trips >= max(NO_CHANCE, expected / 4):
            return False  # meters with a wrong date give a trickle, or a burst at one moment
        return span.trips <= max(1, total / 100) and (gap > _STRAY_DISTANCE or (span.trips <= 3 and total >= 100))

    while len(joined) > 1 and is_stray(joined[-1], joined[-1].start - joined[-2].end):
        joined.pop()
    while len(joined) > 1 and is_stray(joined[0], joined[1].start - joined[0].end):
        joined.pop(0)
    return joined


def _whole_intervals(span: Span, trips: pd.Series[int], step: int, usual: Usual) -> tuple[int, int]:
    """The starts of the first and the last interval that a stretch covers whole. ``trips`` has each interval's."""
    starts = trips.index.to_numpy()
    first, last = starts[np.searchsorted(starts, [span.start, span.end - 1], "right") - 1].tolist()

    def is_partial(interval: int, beside: int, silent: tuple[float, float]) -> bool:
        if step > 3600 and usual.days >= 3:
            return bool(usual.between(*silent) > max(UNLIKELY, 0.02 * trips[interval]))
        own, seconds = trips[interval], step - (silent[1] - silent[0])
        own_rate = (own - 1) / max(seconds, 1) if own > 3 else 0
        rate = max(own_rate, (own + trips.get(beside, 0) - 1) / (seconds + step))
        return bool(rate * (step - seconds) > UNLIKELY)

    if is_partial(first, first + step, (first, span.start)):
        first += step
    if is_partial(last, last - step, (span.end, last + step)):
        last -= step
    return first, last
