"""Counting trips by interval and region, a piece at a time."""

from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import repeat
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.datasets.demand import fingerprints
from citycast.datasets.demand.clock import Clock
from citycast.datasets.demand.regions import Regions
from citycast.io.tallies.slots import gathered, summary
from citycast.io.trips import Piece, Stops, Trips

MOST_COUNTS, MOST_FLOWS = 250_000_000, 100_000_000
_WORKERS = 2
_LATEST = 50_000
"""More trips than are under way in a city at one time."""


@dataclass(frozen=True)
class _Placed:
    """One end of a piece's trips, in time and space."""

    seconds: Array
    start: Array
    offsets: Array
    readable: Array
    """Which stops have a time and a place."""
    region: Array
    """-1 for a stop that is not counted."""

    def counts(self, trips: Array) -> tuple[Array, Array, Array, Array]:
        """Distinct starts of intervals; and each counted stop's position among them, its region and its trips."""
        inside = self.region >= 0
        interval, starts = pd.factorize(self.start[inside].astype(np.int64))
        return starts, interval, self.region[inside], trips[inside].astype(np.int32)

    def latest(self, chosen: Array, pickups: Array, trips: Array) -> Array:
        """The last stops among the chosen rows: a row each of intervals' starts, regions and pickups' times."""
        kept = np.flatnonzero((self.region >= 0) & chosen)
        kept = kept[_latest(self.seconds[kept])]
        if (trips[kept] != 1).any():
            kept = kept[np.argsort(-self.seconds[kept], kind="stable")]
            kept = kept.repeat(np.diff(trips[kept].cumsum().clip(max=_LATEST), prepend=0))
        return np.array([self.start[kept], self.region[kept], pickups[kept]], np.int64)


@dataclass(frozen=True)
class _Located:
    """A piece, reduced to what the tally needs."""

    piece: Piece
    ends: list[tuple[Array, Array, Array, Array]]
    latest: list[Array]
    slots: pd.DataFrame
    fingerprints: Array
    flows: pd.DataFrame | None
    unreadable: Array
    """The rows without a readable pickup."""
    unfinished: int
    """The trips with a readable pickup and no such drop-off."""
    trips: Array
    outside: dict[str, int]


@dataclass
class Tally:
    """The counts so far. Only intervals that have a trip have a row."""

    regions: Regions
    clock: Clock
    flows: list[pd.DataFrame] | None = None
    """If flows are counted, tables of an interval's ``start``, an ``origin``, a ``destination`` and their ``trips``."""
    rows: dict[int, int] = field(default_factory=dict)
    """From an interval's start to its row in ``counts``."""
    counts: list[Array] = field(default_factory=list)
    """(row, region) for pickups, and for drop-offs while every source has them."""
    slots: list[pd.DataFrame] = field(default_factory=list)
    """Each source's slots of a few minutes."""
    latest: list[Array] = field(default_factory=list)
    """For each end, the stops that come last: rows of their interval's start, their region and their pickup's time."""
    fingerprints: Array = field(default_factory=lambda: np.zeros(0, np.uint64))
    """Those of the latest trips."""
    forgotten_until: float = -np.inf
    """The time up to which some trips have no fingerprint here."""
    ends_read: int = 0
    """Two if any source has drop-offs."""
    names: dict[int, str] = field(default_factory=dict)
    outside: Counter[str] = field(default_factory=Counter)
    """The pickups in no region, by the station or zone that they name."""
    unreadable: int = 0
    first_unreadable: str | None = None
    unfinished: int = 0
    """The trips with a readable pickup and no such drop-off."""

    def count(self, trips: Trips, left_out: Iterable[Array] | None = None) -> Self:
        """Add all trips, but for each piece's rows that are ``left_out``. Two threads parse while the next is read."""
        skipped = repeat(np.zeros((), bool)) if left_out is None else left_out
        with ThreadPoolExecutor(_WORKERS) as pool:
            for located in pool.map(self._locate, trips.pieces(), skipped, buffersize=_WORKERS):
                self._add(located)
        self.add_fingerprints(self.fingerprints[:0])
        return self

    def _add(self, located: _Located) -> None:
        table, source = located.piece.table, located.piece.source
        if not self.names:
            self.counts = [np.zeros((0, len(self.regions.ids)), np.int32) for _ in located.ends]
            self.latest = [np.zeros((3, 0), np.int64) for _ in located.ends]
        self.names[source], self.counts = table.name, self.counts[: len(located.ends)]
        self.ends_read = max(self.ends_read, len(located.ends))
        for end, (starts, interval, region, each) in enumerate(located.ends[: len(self.counts)]):
            rows = self.rows_of(starts)
            np.add.at(self.counts[end].reshape(-1), rows[interval] * len(self.regions.ids) + region, each)
            self.add_latest(end, located.latest[end])
        self.slots.append(located.slots.assign(source=source))
        self.add_fingerprints(located.fingerprints, spare=fingerprints.KEPT)
        self.add_flows(located.flows)
        self.outside.update(located.outside)
        self.unreadable += int(located.trips[located.unreadable].clip(min=1).sum())
        self.unfinished += located.unfinished
        if len(located.unreadable) and not self.first_unreadable:
            self.first_unreadable = table.place(located.unreadable[0])
        if sum(map(len, self.slots[1:])) > 1_000_000:
            self.slots = [self.by_source()]

    @property
    def share_outside(self) -> float:
        """The share of the readable trips that are in no region."""
        return float(1 - self.counts[0].sum() / max(sum(slots["trips"].sum() for slots in self.slots), 1))

    def by_source(self) -> pd.DataFrame:
        """The trips so far, summed up in one row for each source and slot."""
        return gathered(pd.concat(self.slots, ignore_index=True), ["source", "slot"])

    def within(self, starts: Array, end: int) -> int:
        """How many pickups (``end`` 0) or drop-offs (1) are in these intervals."""
        return int(self.counts[end].sum(axis=1)[np.isin(list(self.rows), starts)].sum())

    def rows_of(self, starts: Array) -> Array:
        """These intervals' rows in ``counts``, which grows to have them."""
        rows = np.array([self.rows.setdefault(start, len(self.rows)) for start in starts.tolist()], np.intp)
        check_size(len(self.rows), len(self.regions.ids))
        for counts in self.counts:
            if len(self.rows) > len(counts):
                counts.resize((len(self.rows), counts.shape[1]), refcheck=False)
        return rows

    def add_latest(self, end: int, stops: Array) -> None:
        """Keep those of these stops that are among the last."""
        stops = np.concatenate([self.latest[end], stops], axis=1)
        self.latest[end] = stops[:, _latest(stops[0])]

    def add_fingerprints(self, added: Array, spare: int = 0) -> None:
        """Keep those of the latest trips. With room to ``spare``, the earliest are dropped less often."""
        self.fingerprints = np.concatenate([self.fingerprints, added])
        if (excess := len(self.fingerprints) - fingerprints.KEPT) > spare:
            dropped, self.fingerprints = np.split(np.partition(self.fingerprints, excess - 1), [excess])
            self.forgotten_until = max(self.forgotten_until, fingerprints.seconds_of(dropped[-1:]).item())

    def add_flows(self, flows: pd.DataFrame | None) -> None:
        """Keep a table of flows, if they are counted."""
        if self.flows is not None and flows is not None:
            self.flows.append(flows)
            if sum(map(len, self.flows)) > MOST_FLOWS:
                raise CitycastError(
                    f"The flows are past the limit of {MOST_FLOWS:,} rows. Use a longer {option('freq')} or fewer "
                    f"trips, or pass {option('no_dropoffs', True)}."
                )

    def _place(self, stops: Stops, counted: Array) -> _Placed:
        seconds, start, offsets = self.clock.place(stops)
        readable = stops.placed & ~np.isnan(start) & counted
        return _Placed(seconds, start, offsets, readable, np.where(readable, self.regions.of(stops), -1))

    def _locate(self, piece: Piece, left_out: Array) -> _Located:
        stops, trips = piece.both_ends(), piece.trips()
        ends = [self._place(one, (trips >= 0) & ~left_out) for one in stops]
        pickups, rows, places = ends[0], ends[0].readable, list(map(fingerprints.of_places, stops))
        times, inside = pickups.seconds[rows].astype(np.int64), pickups.region[rows] >= 0
        of_each = {"start": pickups.start[rows].astype(np.int64), "offset": pickups.offsets[rows]}
        in_time = self.clock.in_time(pickups.seconds, pickups.offsets)
        known = (rows | ends[-1].readable) & (in_time | np.isnan(pickups.seconds))
        outside = np.flatnonzero(rows)[~inside]
        return _Located(
            piece,
            ends=[end.counts(trips) for end in ends],
            latest=[end.latest(in_time, pickups.seconds, trips) for end in ends],
            slots=summary(self.clock.slots(times), times, places[0][rows], trips[rows], inside, of_each),
            fingerprints=fingerprints.of_trips(places, [end.seconds for end in ends])[known],
            flows=None if self.flows is None or len(ends) < 2 else _flows(pickups, ends[1], trips * in_time),
            unreadable=np.flatnonzero(~rows & ~left_out),
            unfinished=int(trips[rows & ~ends[-1].readable].sum()),
            trips=trips,
            outside=_by_name(piece.pickup_zones(outside), trips[outside]),
        )


def _flows(pickups: _Placed, dropoffs: _Placed, trips: Array) -> pd.DataFrame:
    rows = (pickups.region >= 0) & (dropoffs.region >= 0) & (trips > 0)
    ends = {"origin": pickups.region[rows].astype(np.int32), "destination": dropoffs.region[rows].astype(np.int32)}
    return summed_flows([pd.DataFrame({"start": pickups.start[rows].astype(np.int64), **ends, "trips": trips[rows]})])


def summed_flows(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """One row for each interval, origin and destination, in order."""
    return pd.concat(tables).groupby(["start", "origin", "destination"], as_index=False).sum()


def _by_name(zones: tuple[Array, list[str]] | None, trips: Array) -> dict[str, int]:
    if zones is None:
        return {}
    return {name: int(total) for name, total in zip(zones[1], np.bincount(zones[0], trips), strict=True) if name}


def check_size(intervals: int, regions: int) -> None:
    """Refuse a table of counts that is too large."""
    if intervals * regions > MOST_COUNTS:
        raise CitycastError(
            f"{intervals:,} intervals by {regions:,} regions is past the limit of {MOST_COUNTS:,} counts. "
            f"Use a longer {option('freq')}, larger regions, or fewer trips."
        )


def _latest(times: Array) -> Array:
    """The positions of the last of these stops."""
    return np.argpartition(times, -_LATEST)[-_LATEST:] if len(times) > _LATEST else np.arange(len(times))
