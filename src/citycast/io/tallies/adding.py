"""Adding up the counts of several demand folders to what one count of all their trips gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array, sorted_ids
from citycast.core.errors import listing
from citycast.core.notes import warn
from citycast.io.limits import check_values
from citycast.io.tallies.coverage import Coverage, interval_starts
from citycast.io.tallies.ledger import Ledger
from citycast.io.tallies.slots import gathered, share_trips, spanned


@dataclass(frozen=True)
class Folder:
    """A folder's pickups or its drop-offs."""

    name: str
    table: pd.DataFrame
    """The counts as they are now, which the user may have edited: a row for each start, a column for each region."""
    end: int
    ledger: Ledger
    has_shapes: bool

    def counted(self, ids: pd.Index[str]) -> Array:
        """Which regions the folder counted. Where regions are only names, one that no trip names has none."""
        return ids.isin(self.table.columns) | (~ids.isin(self.ledger.ids) & (not self.has_shapes))

    def stops(self, rows: pd.DataFrame) -> pd.DataFrame:
        """A ledger's rows for this end of the trips, with ids in place of the regions' positions."""
        rows = rows[rows["end"] == self.end]
        return rows.assign(region=self.ledger.ids[rows["region"]])


@dataclass(frozen=True)
class _Share:
    """What a folder adds to the whole."""

    counts: pd.DataFrame
    latest: pd.DataFrame
    slots: pd.DataFrame

    @classmethod
    def of(cls, folder: Folder, starts: Array) -> Self:
        """All that a folder counted in these intervals, whether it covers them or not."""
        table, rest = folder.table, _pivoted(folder.stops(folder.ledger.rest))
        counts = pd.concat([table, _like(rest, rest.index.difference(table.index), table.columns)])
        latest = folder.stops(folder.ledger.latest).assign(trips=1)
        return cls(counts[counts.index.isin(starts)].sort_index(), latest, gathered(folder.ledger.slots, ["slot"]))

    def overlaps(self, other: Self) -> bool:
        """Whether some trips are counted in both shares."""
        return bool(len(np.intersect1d(self.counts.index, other.counts.index))) and share_trips(self.slots, other.slots)

    def without(self, earlier: Self) -> Self:
        """This share without the trips that it has in common with an overlapping share that ends earlier."""
        like = self.counts.index, self.counts.columns
        only_there = _pivoted(earlier.latest[~spanned(self.slots, earlier.latest["pickup"].to_numpy())])
        in_both = (_like(earlier.counts, *like) - _like(only_there, *like)).clip(lower=0)
        latest = self.latest[~spanned(earlier.slots, self.latest["pickup"].to_numpy())]
        return replace(self, counts=(self.counts - in_both).clip(lower=0), latest=latest)


def _pivoted(stops: pd.DataFrame) -> pd.DataFrame:
    return stops.groupby(["start", "region"])["trips"].sum().unstack(fill_value=0)


def _like(counts: pd.DataFrame, starts: pd.Index[int], ids: pd.Index[str]) -> pd.DataFrame:
    return counts.reindex(index=starts, columns=ids).fillna(0).astype(np.float32)


def added_up(folders: Sequence[Folder], step: int, wall_zone: tzinfo | None) -> pd.DataFrame:
    """The counts in the intervals that the folders cover together. A trip that several of them hold counts once."""
    starts, ids = _covered(folders, step, wall_zone), _all_ids(folders)
    check_values(f"{folders[0].name} and the other folders", len(starts), len(ids), 1)
    if unused := [folder.name for folder in folders if not folder.table.index.isin(starts).any()]:
        warn(f"Left out, as their trips have stray dates or cover no whole interval: {listing(unused)}.")
    total, shares = np.zeros((len(starts), len(ids)), np.float32), list[_Share]()
    for folder in sorted(folders, key=lambda folder: folder.ledger.written[-1]):
        share = _Share.of(folder, starts)
        for earlier in list(filter(share.overlaps, shares)):
            share = share.without(earlier)
        shares.append(share)
        cells = np.ix_(np.searchsorted(starts, share.counts.index), ids.get_indexer(share.counts.columns))
        total[cells] += share.counts.to_numpy()
    total[_uncounted(folders, starts, ids)] = np.nan
    return pd.DataFrame(total, starts, ids)


def _all_ids(folders: Sequence[Folder]) -> pd.Index[str]:
    first = folders[0].table.columns
    every = {name for folder in folders for name in folder.table.columns}
    return first if len(first) == len(every) else pd.Index(sorted_ids(list(every)))


def _covered(folders: Sequence[Folder], step: int, wall_zone: tzinfo | None) -> Array:
    """The intervals that all the trips cover, less those that the user has cut off or removed from a table."""
    ledgers = [folder.ledger for folder in folders]
    slots = pd.concat(
        ledger.slots[ledger.within_bounds(ledger.slots["start"].to_numpy(), step)].assign(folder=index)
        for index, ledger in enumerate(ledgers)
    ).drop_duplicates(["slot", "sum"])
    slots["source"] = slots.groupby(["folder", "source"]).ngroup()
    if coverage := Coverage.of(slots, step) if len(slots) else None:
        coverage.warn_of_feeds()
    starts = interval_starts(coverage.stretches if coverage else [], step, wall_zone)
    starts = starts[np.any([ledger.within_bounds(starts, step) for ledger in ledgers], axis=0)]
    vouched, removed = [], []
    for folder in folders:
        rows, ledger = folder.table.index.to_numpy(), folder.ledger
        vouched.append(rows if np.isfinite(ledger.bounds).any() else np.setdiff1d(rows, ledger.written))
        removed.append(np.setdiff1d(ledger.written, rows))
    present = np.concatenate([folder.table.index for folder in folders])
    starts = np.setdiff1d(np.concatenate([starts, *vouched]), np.setdiff1d(np.concatenate(removed), present))
    return starts if len(starts) else np.unique(present)


def _uncounted(folders: Sequence[Folder], starts: Array, ids: pd.Index[str]) -> Array:
    """Which cells are of a region that the folders with a row at that time did not count."""
    listed, counted = np.zeros((len(starts), 1), bool), np.zeros((len(starts), len(ids)), bool)
    for folder in folders:
        rows = np.isin(starts, folder.table.index)
        listed[rows] = True
        counted[rows] |= folder.counted(ids)
    return listed & ~counted
