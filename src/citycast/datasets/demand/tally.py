"""Counting trips by interval and region, a piece at a time."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import parse_time
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.datasets.demand.regions import Regions, in_ticks
from citycast.io.tallies.slots import gathered, summary
from citycast.io.trips import Piece, Stops, Trips

MOST_COUNTS = 250_000_000
_A_MONDAY = 4 * 86_400
_YEARS = -2.2e9, 7.2e9
"""About 1900 to 2200, in seconds since 1970."""
_WORKERS = 2
_LONGEST_SLOT = 300
_LATEST = 50_000
"""More trips than are under way in a city at one time."""


@dataclass(frozen=True)
class Clock:
    """Turns times as written into seconds on the one axis along which intervals are cut."""

    step: int
    zone: tzinfo | None
    """The local clock, if it is known before the trips are read."""
    until: str | None

    def place(self, stops: Stops) -> tuple[Array, Array, Array]:
        """Each stop's time, its interval's start, and its UTC offset. Zoned steps of up to an hour run in UTC."""
        local = np.where((stops.seconds > _YEARS[0]) & (stops.seconds < _YEARS[1]), stops.seconds, np.nan)
        offsets = stops.offsets
        zoned = ~(np.isnan(offsets) | np.isnan(local))
        if zoned.any() and self.zone:
            utc = local - offsets
            quarter, distinct = pd.factorize(np.nan_to_num(utc) // 900 * 900)
            there = pd.to_datetime(distinct, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
            ahead = there.to_numpy().astype("datetime64[s]").astype(float) - distinct
            offsets = np.where(zoned, ahead[quarter], np.nan)
            local = np.where(zoned, utc + offsets, local)
        start = np.floor((local - _A_MONDAY) / self.step) * self.step + _A_MONDAY
        if zoned.any() and self.step <= 3600:
            return local - offsets, start - offsets, offsets
        return local, start, offsets

    def in_time(self, seconds: Array, offsets: Array) -> Array:
        """Which of the times that ``place`` gives are readable, and before the user's last time."""
        if self.until is None:
            return ~np.isnan(seconds)
        local = seconds + np.nan_to_num(offsets) if self.step <= 3600 else seconds
        return local < parse_time(self.until, self.zone, option("until")).tz_localize(None).timestamp()


@dataclass(frozen=True)
class _Placed:
    """One end of a piece's trips, in time and space."""

    seconds: Array
    offsets: Array
    readable: Array
    """Which stops have a time and a place. ``interval`` and ``region`` leave out the others."""
    starts: Array
    interval: Array
    """Positions in ``starts``."""
    region: Array

    def latest(self, chosen: Array, pickups: Array) -> Array:
        """The last stops among the chosen rows: a row each of intervals' starts, regions and pickups' times."""
        kept = np.flatnonzero((self.region >= 0) & chosen[self.readable])
        kept = kept[_latest(self.seconds[self.readable][kept])]
        return np.array([self.starts[self.interval[kept]], self.region[kept], pickups[self.readable][kept]], np.int64)


@dataclass(frozen=True)
class _Located:
    """A piece, reduced to what the tally needs."""

    piece: Piece
    ends: list[tuple[Array, Array, Array]]
    """For pickups and drop-offs: distinct interval starts, and each counted trip's position among them and region."""
    latest: list[Array]
    slots: pd.DataFrame
    unreadable: Array
    outside: dict[str, int]


@dataclass
class Tally:
    """The counts so far. Only intervals that have a trip have a row."""

    regions: Regions
    clock: Clock
    rows: dict[int, int] = field(default_factory=dict)
    """From an interval's start to its row in ``counts``."""
    counts: list[Array] = field(default_factory=list)
    """(row, region) for pickups, and for drop-offs while every source has them."""
    slots: list[pd.DataFrame] = field(default_factory=list)
    """Each source's slots of a few minutes."""
    latest: list[Array] = field(default_factory=list)
    """For each end, the stops that come last: rows of their interval's start, their region and their pickup's time."""
    names: dict[int, str] = field(default_factory=dict)
    outside: Counter[str] = field(default_factory=Counter)
    """The pickups in no region, by the station or zone that they name."""
    unreadable: int = 0
    first_unreadable: str | None = None

    def count(self, trips: Trips) -> Self:
        """Add all trips. Pieces are parsed by two threads, while the next is read."""
        for located in _ahead(trips.pieces(), self._locate):
            table, source = located.piece.table, located.piece.source
            if not self.names:
                self.counts = [np.zeros((0, len(self.regions.ids)), np.int32) for _ in located.ends]
                self.latest = [np.zeros((3, 0), np.int64) for _ in located.ends]
            self.names[source], self.counts = table.name, self.counts[: len(located.ends)]
            for end, (starts, interval, region) in enumerate(located.ends[: len(self.counts)]):
                rows = self._rows(starts)
                np.add.at(self.counts[end].reshape(-1), rows[interval] * len(self.regions.ids) + region, np.int32(1))
                stops = np.concatenate([self.latest[end], located.latest[end]], axis=1)
                self.latest[end] = stops[:, _latest(stops[0])]
            self.slots.append(located.slots.assign(source=source))
            self.outside.update(located.outside)
            self.unreadable += len(located.unreadable)
            if len(located.unreadable) and not self.first_unreadable:
                self.first_unreadable = table.place(located.unreadable[0])
            if sum(map(len, self.slots[1:])) > 1_000_000:
                self.slots = [self.by_source()]
        return self

    @property
    def share_outside(self) -> float:
        """The share of the readable trips that are in no region."""
        return float(1 - self.counts[0].sum() / max(sum(slots["trips"].sum() for slots in self.slots), 1))

    def by_source(self) -> pd.DataFrame:
        """The trips so far, summed up in one row for each source and slot."""
        return gathered(pd.concat(self.slots, ignore_index=True), ["source", "slot"])

    def _rows(self, starts: Array) -> Array:
        rows = np.array([self.rows.setdefault(start, len(self.rows)) for start in starts.tolist()], np.intp)
        check_size(len(self.rows), len(self.regions.ids))
        for counts in self.counts:
            if len(self.rows) > len(counts):
                counts.resize((len(self.rows), counts.shape[1]), refcheck=False)
        return rows

    def _place(self, stops: Stops) -> _Placed:
        seconds, start, offsets = self.clock.place(stops)
        readable = stops.placed & ~np.isnan(start)
        interval, starts = pd.factorize(start[readable].astype(np.int64))
        return _Placed(seconds, offsets, readable, starts, interval, self.regions.of(stops)[readable])

    def _locate(self, piece: Piece) -> _Located:
        stops = piece.both_ends()
        ends = list(map(self._place, stops))
        pickups, rows = ends[0], ends[0].readable
        times, inside = pickups.seconds[rows].astype(np.int64), pickups.region >= 0
        slot = times - times % math.gcd(self.clock.step, _LONGEST_SLOT)
        of_each = {"start": pickups.starts[pickups.interval], "offset": pickups.offsets[rows]}
        in_time = self.clock.in_time(pickups.seconds, pickups.offsets)
        return _Located(
            piece,
            ends=[(end.starts, end.interval[end.region >= 0], end.region[end.region >= 0]) for end in ends],
            latest=[end.latest(in_time, pickups.seconds) for end in ends],
            slots=summary(slot, times, place_fingerprints(stops[0])[rows], inside, of_each),
            unreadable=np.flatnonzero(~rows),
            outside=_by_name(piece.pickup_zones(np.flatnonzero(rows)[~inside])),
        )


def _by_name(zones: tuple[Array, list[str]] | None) -> dict[str, int]:
    codes, names = zones or (np.zeros(0, int), [])
    return {name: trips for name, trips in zip(names, np.bincount(codes).tolist(), strict=True) if name}


def check_size(intervals: int, regions: int) -> None:
    """Refuse a table of counts that is too large."""
    if intervals * regions > MOST_COUNTS:
        raise CitycastError(
            f"{intervals:,} intervals by {regions:,} regions is past the limit of {MOST_COUNTS:,} counts. "
            f"Use a longer {option('freq')}, larger regions, or fewer trips."
        )


def place_fingerprints(stops: Stops) -> Array:
    """A number for each place, which is the same in whatever format the trip is saved."""
    if stops.zone:
        return pd.util.hash_array(np.array(stops.zone[1], object))[stops.zone[0]]
    assert stops.lon is not None and stops.lat is not None
    return ((in_ticks(stops.lon, 0, 1e5) << 32) + in_ticks(stops.lat, 0, 1e5)).view(np.uint64)


def _latest(times: Array) -> Array:
    """The positions of the last of these stops."""
    return np.argpartition(times, -_LATEST)[-_LATEST:] if len(times) > _LATEST else np.arange(len(times))


def _ahead(pieces: Iterator[Piece], work: Callable[[Piece], _Located]) -> Iterator[_Located]:
    """Map in threads, in order, without reading more pieces than are being worked on."""
    with ThreadPoolExecutor(_WORKERS) as pool:
        waiting: deque[Future[_Located]] = deque()
        for piece in pieces:
            waiting.append(pool.submit(work, piece))
            if len(waiting) > _WORKERS:
                yield waiting.popleft().result()
        yield from (one.result() for one in waiting)
