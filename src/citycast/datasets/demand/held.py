"""What a demand folder holds, read back so that more trips can be added to it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow.csv

from citycast.core.data import Array, positions
from citycast.datasets.demand.clock import Clock
from citycast.datasets.demand.regions import Regions
from citycast.datasets.demand.tally import Tally
from citycast.io.bundles import COUNTS, Manifest
from citycast.io.formats import files
from citycast.io.tallies.flows import read_flows
from citycast.io.tallies.ledger import Ledger

_DAY = 86_400


@dataclass(frozen=True)
class Held:
    """A folder's counts, as the tally that they were written from."""

    tally: Tally
    since: float | None
    """The time from which the user had the series start."""
    written: Array
    """The starts of the intervals in its tables."""
    vouched: Array
    """Those that stay covered whatever the trips show: by the user's word, or as the folder has no record of them."""

    @classmethod
    def read(cls, folder: Path, manifest: Manifest, regions: Regions, clock: Clock, zoned: bool) -> Self:
        """``regions`` are the folder's own. ``zoned`` says whether the trips to be added have UTC offsets."""
        tables = [_read_counts(folder / name, clock.step) for name in COUNTS[: 1 + len(manifest.inputs)]]
        written, offsets, pickups = tables[0]
        if manifest.ledger:
            ledger = Ledger.read(files.on_disk(folder / manifest.ledger))
        else:
            offsets = np.full(len(written), 0 if zoned else np.nan) if clock.step > 3600 else offsets
            ledger = _without_a_record(regions.ids, written, offsets, pickups.sum(axis=1), clock.step)
        tally = Tally(regions, clock, slots=[ledger.slots], fingerprints=ledger.fingerprints)
        tally.names = dict.fromkeys(ledger.slots["source"].unique().tolist(), str(folder))
        tally.forgotten_until = min(float(ledger.forgotten_until), written[-1] + clock.step + _DAY)
        tally.counts = [np.zeros((0, len(regions.ids)), np.int32) for _ in tables]
        for end, (starts, _, counts) in enumerate(tables):
            rest, latest = (rows[rows["end"] == end] for rows in (ledger.rest, ledger.latest))
            rows, further = tally.rows_of(starts), tally.rows_of(rest["start"].to_numpy())
            tally.counts[end][rows] = counts
            np.add.at(tally.counts[end], (further, rest["region"].to_numpy()), rest["trips"].to_numpy(np.int32))
            tally.latest.append(latest[["start", "region", "pickup"]].to_numpy(np.int64).T)
        if manifest.flows:
            tally.flows = [_by_position(read_flows(files.on_disk(folder / manifest.flows)), regions)]
        unrecorded = ledger.slots["start"][ledger.slots["sum"] == 0]
        vouched = written if np.isfinite(ledger.bounds).any() else np.intersect1d(written, unrecorded)
        return cls(tally, float(since) if np.isfinite(since := ledger.bounds[0]) else None, written, vouched)

    def plus(self, new: Tally) -> Tally:
        """The tally of the folder's trips and some others, on the regions of those."""
        old, first = self.tally, max(self.tally.names) + 1
        among = positions(old.regions.ids, new.regions.ids)
        both = replace(
            new,
            rows=dict(new.rows),
            counts=[counts.copy() for counts in new.counts],
            latest=list(new.latest),
            flows=None if new.flows is None else list(new.flows),
            slots=[*old.slots, *(slots.assign(source=slots["source"] + first) for slots in new.slots)],
            names=old.names | {source + first: name for source, name in new.names.items()},
            forgotten_until=max(old.forgotten_until, new.forgotten_until),
        )
        rows = both.rows_of(np.array(list(old.rows)))
        for end, (starts, region, pickups) in enumerate(old.latest):
            both.counts[end][np.ix_(rows, among)] += old.counts[end]
            both.add_latest(end, np.array([starts, among[region], pickups]))
        both.add_fingerprints(old.fingerprints)
        for flows in old.flows or ():
            both.add_flows(flows.assign(**{end: among[flows[end]] for end in ("origin", "destination")}))
        return both


def _read_counts(path: Path, step: int) -> tuple[Array, Array, Array]:
    """Each row's start on the tally's axis, its UTC offset, and the (row, region) counts."""
    as_text = pyarrow.csv.ConvertOptions(column_types={"f0": "string"})
    unnamed = pyarrow.csv.ReadOptions(skip_rows_after_names=1, autogenerate_column_names=True, block_size=1 << 24)
    any_ids = pyarrow.csv.ParseOptions(newlines_in_values=True)
    with files.reading(str(path)):
        stamps, *columns = pyarrow.csv.read_csv(path, unnamed, any_ids, as_text).columns
    texts = pd.Series(stamps.to_pylist(), dtype="str")
    wall, utc = (_seconds(pd.to_datetime(one, utc=True, format="ISO8601")) for one in (texts.str[:19], texts))
    offsets = np.where(texts.str.len() > 19, wall - utc, np.nan)
    return utc if step <= 3600 else wall, offsets, np.column_stack([one.cast("int32").to_numpy() for one in columns])


def _seconds(times: pd.Series[pd.Timestamp]) -> Array:
    return pd.DatetimeIndex(times).as_unit("s").asi8


def _by_position(flows: pd.DataFrame, regions: Regions) -> pd.DataFrame:
    ends = {
        end: positions(list(flows[end].cat.categories), regions.ids)[flows[end].cat.codes]
        for end in ("origin", "destination")
    }
    return pd.DataFrame({"start": _seconds(flows["time"]), **ends, "trips": flows["trips"]})


def _without_a_record(ids: tuple[str, ...], starts: Array, offsets: Array, trips: Array, step: int) -> Ledger:
    """A ledger for a folder of format 1. Each interval is one slot, whose trips have no fingerprints."""
    unknown = dict.fromkeys(("sum", "opening", "closing", "least"), np.zeros(len(starts), np.uint64))
    slots = {"source": 0, "slot": starts, "start": starts, "first": starts, "last": starts + step - 1, "tick": 1}
    slots |= {"trips": trips, "inside": trips, "ties": 1, "offset": offsets} | unknown
    stops = pd.DataFrame(columns=["end", "start", "region", "trips", "pickup"], dtype=np.int64)
    return Ledger(np.array(ids), starts, np.array([-np.inf, np.inf]), pd.DataFrame(slots), stops, stops)
