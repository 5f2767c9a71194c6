"""The trips between places, brought to the times and the places of readings."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import continued
from citycast.core.data import Array, Readings, positions

OTHER = "(other)"
"""The destination of an origin's trips that are in none of the chosen pairs."""
_FEW = 3
"""More pickups than this in one interval include one that ends in the area, if flows were counted."""


@dataclass(frozen=True)
class PairCounts:
    """Each count of trips has a row of the readings, and an origin and a destination among their places."""

    readings: Readings
    row: Array
    origin: Array
    destination: Array
    """-1 for a place that the readings lack."""
    trips: Array

    @classmethod
    def of(cls, readings: Readings) -> Self:
        """The flows at the times of some pickups, which have flows. Those of other times are dropped."""
        assert readings.flows
        each = (_placed(table, readings) for table in readings.flows())
        return cls(readings, *map(np.concatenate, zip(*each, strict=True)))

    def totals(self, rows: slice = slice(None)) -> pd.Series[int]:
        """The trips of each origin and destination in these rows, the most first."""
        first, end, _ = rows.indices(len(self.readings.times))
        kept, size = (self.row >= first) & (self.row < end) & (self.destination >= 0), len(self.readings.ids)
        totals = pd.Series(self.trips[kept]).groupby(self.origin[kept] * size + self.destination[kept]).sum()
        totals.index = pd.MultiIndex.from_arrays(np.divmod(totals.index, size))
        return totals.astype(int).sort_values(ascending=False, kind="stable")

    def series(self, origin: Array, destination: Array) -> Readings:
        """Readings of these pairs, which add up to their origins'. The destination -1 stands for all others.

        Every origin must have one such pair. A pair is missing where its origin is, and at times without flows.
        """
        readings, size, is_rest = self.readings, len(self.readings.ids), destination < 0
        pickups = readings.values[..., 0]
        column = pd.Index(origin * (size + 1) + destination).get_indexer(self.origin * (size + 1) + self.destination)
        column = np.where(is_rest[column], -1, column)
        values = _table(self.row[column >= 0], column[column >= 0], self.trips[column >= 0], len(pickups), len(origin))
        # Folders that overlap hold some trips twice, and the readings have those once.
        leaving = _table(self.row, self.origin, self.trips, *pickups.shape)
        values = np.rint(values * np.minimum(pickups / np.maximum(leaving, 1), 1)[:, origin])
        named = np.add.reduceat(values, np.flatnonzero(np.diff(origin, prepend=-1)), axis=1)
        values[:, is_rest] = (pickups - named).clip(min=0)
        values[(np.nansum(pickups, axis=1) > _FEW) & ~leaving.any(axis=1)] = np.nan
        names = np.array([*readings.ids, OTHER], object)
        ids = tuple(names[origin] + "/" + names[destination])
        return Readings(
            values[..., None], readings.times, readings.step, ids, ("trips",), readings.listed, zone=readings.zone
        )


def _placed(table: pd.DataFrame, readings: Readings) -> tuple[Array, Array, Array, Array]:
    times, edges = pd.DatetimeIndex(table["time"]), continued(readings.times, readings.step, 0, 1)
    if times.tz is None or edges.tz is None:
        times, edges = times.tz_localize(None), edges.tz_localize(None)
    row = np.maximum.accumulate(edges.as_unit("s").asi8).searchsorted(times.as_unit("s").asi8, "right") - 1
    origin, destination = (
        positions(list(table[end].cat.categories), readings.ids)[table[end].cat.codes]
        for end in ("origin", "destination")
    )
    kept = (row >= 0) & (row < len(readings.times)) & (origin >= 0)
    return row[kept], origin[kept], destination[kept], table["trips"].to_numpy()[kept]


def _table(row: Array, column: Array, trips: Array, rows: int, columns: int) -> Array:
    return np.bincount(row * columns + column, trips, rows * columns).reshape(rows, columns).astype(np.float32)
