"""Which intervals the files cover. In those, no trips means 0; outside them, it means that nothing is known."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.data import Array
from citycast.errors import CitycastError

_DAY = 86_400
_UNLIKELY = 7
"""A stretch in which this many trips were to be expected is silent by chance once in a thousand times."""
_LONGEST_QUIET, _STRAY_DISTANCE = 14 * _DAY, 30 * _DAY


@dataclass
class _Span:
    """Seconds from the first trip to just after the last."""

    start: float
    end: float
    trips: int


def covered(by_source: pd.DataFrame, step: int, since: float | None, until: float | None) -> list[tuple[int, int]]:
    """The starts of the first and last interval of each covered stretch. The user's ``since`` and ``until`` hold."""
    whole = by_source.groupby("start").agg({"trips": "sum", "first": "min", "last": "max"})
    busy = _busy_days(by_source["start"].to_numpy(), by_source["trips"].to_numpy())
    usual = _usual_rate(by_source[busy], step)
    spans = [span for _, one in by_source.groupby("source") for span in _spans(one, step, usual)]
    spans = _without_strays(_merged(spans, step, usual))
    starts, phase = whole.index.to_numpy(), int(whole.index.to_numpy()[whole["trips"].argmax()]) % step
    stretches = []
    for span in spans:
        first, last = starts[np.searchsorted(starts, [span.start, span.end - 1], "right") - 1]
        if first < last:
            opening, closing = (
                whole["trips"].reindex(pair, fill_value=0).to_numpy()
                for pair in ([first, first + step], [last, last - step])
            )
            first += step * _is_partial(opening, first + step - span.start, step)
            last -= step * _is_partial(closing, span.end - last, step)
        stretches.append([int(first), int(last)])
    if since is not None:
        since += (phase - since) % step
        stretches = [[max(first, int(since)), last] for first, last in stretches]
    if until is not None:
        until -= (until - phase) % step + step
        if 0 < until - stretches[-1][1] <= _DAY:  # the user vouches for a quiet end
            stretches[-1][1] = int(until)
        stretches = [[first, min(last, int(until))] for first, last in stretches]
    return [(first, last) for first, last in stretches if first <= last]


def _busy_days(starts: Array, trips: Array) -> Array:
    """Which intervals lie on a day with at least a hundredth of the trips of a typical trip's day."""
    days = pd.Series(trips).groupby(starts // _DAY).sum()
    ranked = np.sort(days.to_numpy())
    typical = ranked[np.searchsorted(ranked.cumsum(), ranked.sum() / 2)]
    return days.reindex(starts // _DAY).to_numpy() >= typical / 100


def _usual_rate(intervals: pd.DataFrame, step: int) -> Array:
    """The mean trips a second in each interval of the day."""
    starts, slots = intervals["start"].to_numpy(), max(_DAY // step, 1)
    totals = np.bincount(starts % _DAY // step, intervals["trips"], slots)
    return totals / (len(np.unique(starts // _DAY)) * step)


def _spans(source: pd.DataFrame, step: int, usual: Array) -> list[_Span]:
    """One source's stretches. Stragglers on the days around them are no part, and a long silence ends one."""
    starts, trips = source["start"].to_numpy(), source["trips"].to_numpy()
    real = _busy_days(starts, trips) | (trips >= 0.1 * step * usual[starts % _DAY // step]) & _beside_busy(
        starts, trips, step
    )
    inner = np.flatnonzero(real)
    kept = slice(inner[0], inner[-1] + 1)
    source, real = source.iloc[kept], real[kept]
    solid = source[real]
    days = solid["trips"].groupby(solid["start"] // _DAY).sum()
    calendar = days.reindex(range(days.index[0], days.index[-1] + 1), fill_value=0)
    # A day of the week that is usually without trips is a day off, and not a gap.
    expected = calendar.groupby(calendar.index % 7).transform(lambda counts: counts.quantile(0.75)).cumsum()
    day = solid["start"].to_numpy() // _DAY
    silent = expected.loc[np.maximum(day[1:] - 1, day[:-1])].to_numpy() - expected.loc[day[:-1]].to_numpy()
    breaks = (np.diff(solid["start"]) > max(_LONGEST_QUIET, 2 * step)) | ((silent > 4 * _UNLIKELY) & (step <= _DAY))
    tick = min(int(source["tick"].min()), step)
    parts = solid.groupby(np.r_[0, breaks.cumsum()]).agg({"first": "min", "last": "max", "trips": "sum"})
    return [_Span(first, last + tick, count) for first, last, count in parts.itertuples(index=False)]


def _beside_busy(starts: Array, trips: Array, step: int) -> Array:
    """Which intervals lie on the day before or after a busy one."""
    busy = np.unique(starts[_busy_days(starts, trips)] // _DAY)
    return np.isin(starts // _DAY, np.r_[busy - 1, busy + 1])


def _merged(spans: list[_Span], step: int, usual: Array) -> list[_Span]:
    """Join the stretches that overlap, or between which lie only hours that are usually quiet."""
    by_time_of_day = np.r_[0, np.cumsum(np.tile(usual * min(step, _DAY), 2))]
    clock = np.arange(len(by_time_of_day)) * min(step, _DAY)
    merged: list[_Span] = []
    for span in sorted(spans, key=lambda span: span.start):
        gap = span.start - merged[-1].end if merged else np.inf
        if 0 < gap < 2 * _DAY and span.start // _DAY - (merged[-1].end - 1) // _DAY <= 1:
            before, after = np.interp(merged[-1].end % _DAY + np.array([0, gap]), clock, by_time_of_day)
            gap = 0 if after - before < 2 * _UNLIKELY or gap < step / 10 else gap
        if gap <= 0:
            merged[-1] = _Span(merged[-1].start, max(merged[-1].end, span.end), merged[-1].trips + span.trips)
        else:
            merged.append(span)
    return merged


def _without_strays(spans: list[_Span]) -> list[_Span]:
    """Drop, at either end, a few trips that lie far from all others, as those with a wrong year do."""
    few = max(1, sum(span.trips for span in spans) / 100)
    for _ in range(2):
        while (
            len(spans) > 1
            and spans[-1].trips <= few
            and abs(spans[-1].start - spans[-2].start) > _STRAY_DISTANCE + spans[-2].end - spans[-2].start
        ):
            spans = spans[:-1]
        spans = spans[::-1]
    return spans


def _is_partial(trips: Array, seconds: float, step: int) -> bool:
    """Whether the rest of an edge's interval is too silent, given its trips in ``seconds`` and its neighbour's."""
    rate = max((trips[0] - 1) / max(seconds, 1) if trips[0] > 3 else 0, (trips.sum() - 1) / (seconds + step))
    return bool(rate * (step - seconds) > _UNLIKELY)


def refuse_duplicates(by_source: pd.DataFrame, names: Mapping[int, str], exact_places: bool) -> None:
    """Refuse two sources whose trips are the same in some intervals, or of which one holds some of the other's."""
    shared = by_source[by_source.duplicated("start", keep=False)]
    totals = by_source.groupby("source")["trips"].sum()
    for key in ("sum", "least")[: 1 + exact_places]:
        twins = shared[shared.duplicated(["start", key], keep=False)]
        for first, second in itertools.combinations(twins["source"].unique(), 2):
            own, other = (table[table["source"] == one] for table, one in ((twins, first), (shared, second)))
            both = own.merge(other, on=["start", key])
            overlap = shared[shared["source"] == first]["start"].isin(other["start"]).sum()
            same = both["trips_x"].sum() >= min(5, totals[first], totals[second]) and (
                exact_places or 2 * len(both) >= overlap
            )
            if same if key == "sum" else len(both) >= max(20, overlap / 20):
                since, until = pd.to_datetime(both["start"].agg(["min", "max"]), unit="s").dt.date
                raise CitycastError(
                    f"{names[first]} and {names[second]} hold the same trips, from {since} to {until}, which would "
                    "be counted twice. Leave one out; or pass --keep-duplicates if they really are different trips."
                )
