"""The trips that the store has been sent, so that one which is sent again counts once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.serve.store import TARGET, Store

PICKUPS, DROPOFFS = 0, 1
_STOP = np.dtype([("fingerprint", "<i8"), ("series", "<i4"), ("second", "<i4"), ("trips", "<i4")])


@dataclass(frozen=True)
class TripLog:
    """A view of a store. Each end of a trip is a stop, which is kept with the others of its interval."""

    store: Store

    def enter(self, end: int, stops: pd.DataFrame, withdraw: bool) -> Array:
        """Add stops that have an ``interval``, a ``time``, a ``region``, a ``fingerprint`` and a number of ``trips``.

        Gives for each by how many trips it changed the log. Its region must have a series, or be missing.
        """
        codes, regions = pd.factorize(stops["region"])
        given, changes = np.zeros(len(stops), _STOP), np.zeros(len(stops), np.int64)
        given["series"] = np.r_[self.store.columns(regions.tolist(), [TARGET]).ravel(), -1][codes]
        given["fingerprint"], given["trips"] = stops["fingerprint"], stops["trips"]
        given["second"] = stops["time"] - stops["interval"]
        for interval, rows in stops.groupby("interval").indices.items():
            held, own = self._stops(start := int(str(interval)), end), given[rows]
            at = pd.Index(held["fingerprint"]).get_indexer(pd.Index(own["fingerprint"]))
            before = np.r_[held["trips"], 0][at]
            changes[rows] = -before if withdraw else own["trips"] - before
            if changes[rows].any() or (not withdraw and (at < 0).any()):
                others = np.delete(held, at[at >= 0])
                self._write(start, end, others if withdraw else np.concatenate([others, own]))
        return changes

    def counts(self, end: int, starts: Array, ids: Sequence[str]) -> Array:
        """(interval, region) the trips in the log."""
        series = pd.Index(self.store.columns(ids, [TARGET]).ravel())
        counts = np.zeros((len(starts), len(ids)), np.float32)
        for row, start in zip(counts, starts.tolist(), strict=True):
            stops = self._stops(start, end)
            region = series.get_indexer(pd.Index(stops["series"]))
            row[:] = np.bincount(region[region >= 0], stops["trips"][region >= 0], len(ids))
        return counts

    def pickups(self, since: int) -> Array:
        """For each interval from a time on that has pickups, a row: its start, the first, the last, and how many."""
        query = "SELECT time, first, last, trips FROM stops WHERE time >= ? AND side = ? ORDER BY time"
        return np.array(self.store.db.execute(query, [since, PICKUPS]).fetchall(), np.int64).reshape(-1, 4)

    def _stops(self, start: int, end: int) -> Array:
        found = self.store.db.execute("SELECT content FROM stops WHERE time = ? AND side = ?", [start, end]).fetchone()
        return np.frombuffer(found[0] if found else b"", _STOP)

    def _write(self, start: int, end: int, stops: Array) -> None:
        self.store.db.execute("DELETE FROM stops WHERE time = ? AND side = ?", [start, end])
        if len(stops):
            span = start + int(stops["second"].min()), start + int(stops["second"].max())
            entry = start, end, *span, int(stops["trips"].sum()), stops.tobytes()
            self.store.db.execute("INSERT INTO stops VALUES (?, ?, ?, ?, ?, ?)", entry)
