"""Counting trips by interval and region, a piece at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd

from citycast.data import Array, positions
from citycast.demand.regions import Regions
from citycast.errors import CitycastError
from citycast.io.trips import Piece, Stops, Trips

MOST_COUNTS = 250_000_000
_A_MONDAY = 4 * 86_400
_YEARS = -2.2e9, 7.2e9
"""About 1900 to 2200, in seconds since 1970."""
_WORKERS = 2


@dataclass(frozen=True)
class Clock:
    """Turns times as written into seconds on the one axis along which intervals are cut."""

    step: int
    zone: tzinfo | None
    """The zone that the user names."""

    def place(self, stops: Stops) -> tuple[Array, Array, Array]:
        """Each stop's time, its interval's start, and its UTC offset. Zoned steps of up to an hour run in UTC."""
        local, offsets = (
            np.where((stops.seconds > _YEARS[0]) & (stops.seconds < _YEARS[1]), stops.seconds, np.nan),
            stops.offsets,
        )
        zoned = ~np.isnan(offsets + local)
        if zoned.any() and self.zone:
            utc = local - offsets
            quarter, distinct = pd.factorize(np.nan_to_num(utc) // 900 * 900)
            there = pd.to_datetime(distinct, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
            offsets = np.where(
                zoned, (there.to_numpy().astype("datetime64[s]").astype(float) - distinct)[quarter], np.nan
            )
            local = np.where(zoned, utc + offsets, local)
        start = np.floor((local - _A_MONDAY) / self.step) * self.step + _A_MONDAY
        if zoned.any() and self.step <= 3600:
            return local - offsets, start - offsets, offsets
        return local, start, offsets


@dataclass(frozen=True)
class _Located:
    """A piece, reduced to what the tally needs."""

    piece: Piece
    ends: list[tuple[Array, Array, Array]]
    """For pickups and drop-offs: distinct interval starts, and each counted trip's position among them and region."""
    intervals: pd.DataFrame
    unreadable: Array


@dataclass
class Tally:
    """The counts so far. Only intervals that have a trip have a row."""

    regions: Regions
    clock: Clock
    rows: dict[int, int] = field(default_factory=dict)
    """From an interval's start to its row in ``counts``."""
    counts: list[Array] = field(default_factory=list)
    """(row, region) for pickups, and for drop-offs while every source has them."""
    intervals: list[pd.DataFrame] = field(default_factory=list)
    """For each source and interval: its readable ``trips``, in the area or not; their ``first`` and ``last`` time; the
    ``tick`` that all times are multiples of; an ``offset``; and the ``sum`` and ``least`` of their fingerprints."""
    names: dict[int, str] = field(default_factory=dict)
    unreadable: int = 0
    first_unreadable: str | None = None

    def count(self, trips: Trips) -> None:
        """Add all trips. Pieces are parsed by two threads, while the next is read."""
        for located in _ahead(trips.pieces(), self._locate):
            table, source = located.piece.table, located.piece.source
            if not self.names:
                self.counts = [np.zeros((0, len(self.regions.ids)), np.int32) for _ in located.ends]
            self.names[source], self.counts = table.name, self.counts[: len(located.ends)]
            for end, (starts, interval, region) in enumerate(located.ends[: len(self.counts)]):
                rows = self._rows(starts)
                np.add.at(self.counts[end].reshape(-1), rows[interval] * len(self.regions.ids) + region, np.int32(1))
            self.intervals.append(located.intervals.assign(source=source))
            self.unreadable += len(located.unreadable)
            if len(located.unreadable) and not self.first_unreadable:
                self.first_unreadable = table.place(located.unreadable[0])
            if sum(map(len, self.intervals[1:])) > 1_000_000:
                self.intervals = [self.by_source()]

    def by_source(self) -> pd.DataFrame:
        """``intervals``, with one row for each source and interval."""
        how = {
            "trips": "sum",
            "first": "min",
            "last": "max",
            "tick": "min",
            "offset": "first",
            "sum": "sum",
            "least": "min",
        }
        return pd.concat(self.intervals).groupby(["source", "start"], as_index=False).agg(how)

    def _rows(self, starts: Array) -> Array:
        rows = np.array([self.rows.setdefault(start, len(self.rows)) for start in starts.tolist()], np.intp)
        check_size(len(self.rows), len(self.regions.ids))
        for counts in self.counts:
            if len(self.rows) > len(counts):
                counts.resize((len(self.rows), counts.shape[1]), refcheck=False)
        return rows

    def _regions(self, stops: Stops) -> Array:
        if stops.zone:
            return positions(stops.zone[1], self.regions.ids)[stops.zone[0]]
        assert stops.lon is not None and stops.lat is not None
        return self.regions.locate(stops.lon, stops.lat)

    def _locate(self, piece: Piece) -> _Located:
        ends: list[tuple[Array, Array, Array]] = []
        for end in reversed(range(len(piece.ends))):  # pickups last, as what follows is about them
            stops = piece.stops(end)
            seconds, start, offsets = self.clock.place(stops)
            readable = stops.placed & ~np.isnan(start)
            interval, starts = pd.factorize(start[readable].astype(np.int64))
            region = self._regions(stops)[readable]
            ends.insert(0, (starts, interval[region >= 0], region[region >= 0]))
        summary = _summary(
            starts, interval, seconds[readable].astype(np.int64), offsets[readable], _fingerprints(stops)[readable]
        )
        return _Located(piece, ends, summary, np.flatnonzero(~readable))


def check_size(intervals: int, regions: int) -> None:
    """Refuse a table of counts that is too large."""
    if intervals * regions > MOST_COUNTS:
        raise CitycastError(
            f"{intervals:,} intervals by {regions:,} regions is past the limit of {MOST_COUNTS:,} counts. "
            "Use a longer --freq, larger regions, or fewer trips."
        )


def _fingerprints(stops: Stops) -> Array:
    """A number for each place, which is the same in whatever format the trip is saved."""
    if stops.zone:
        return pd.util.hash_array(np.array(stops.zone[1], object))[stops.zone[0]]
    lon, lat = np.rint(np.nan_to_num(np.array([stops.lon, stops.lat]).clip(-999, 999)) * 1e5).astype(np.int64)
    return ((lon << 32) + lat).view(np.uint64)


def _summary(starts: Array, interval: Array, seconds: Array, offsets: Array, places: Array) -> pd.DataFrame:
    def reduced(how: np.ufunc, values: Array) -> Array:
        result = np.zeros(len(starts), values.dtype)
        if how is not np.add:
            result[interval] = values
        how.at(result, interval, values)
        return result

    prints, offset = pd.util.hash_array(pd.util.hash_array(places) + seconds.view(np.uint64)), np.zeros(len(starts))
    offset[interval] = offsets
    columns = {"start": starts, "trips": np.bincount(interval, minlength=len(starts)), "offset": offset}
    columns |= {"first": reduced(np.minimum, seconds), "last": reduced(np.maximum, seconds)}
    columns |= {"sum": reduced(np.add, prints), "least": reduced(np.minimum, prints)}
    return pd.DataFrame(columns).assign(tick=np.gcd.reduce(np.r_[3600, seconds[:: len(seconds) // 1000 + 1]]))


def _ahead(pieces: Iterator[Piece], work: Callable[[Piece], _Located]) -> Iterator[_Located]:
    """Map in threads, in order, without reading more pieces than are being worked on."""
    with ThreadPoolExecutor(_WORKERS) as pool:
        waiting: deque[Future[_Located]] = deque()
        for piece in pieces:
            waiting.append(pool.submit(work, piece))
            if len(waiting) > _WORKERS:
                yield waiting.popleft().result()
        yield from (one.result() for one in waiting)
