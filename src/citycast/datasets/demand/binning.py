"""Each trip's interval and region, as a demand folder counts them, for trips that come a few at a time."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.clock import parse_step, parse_zone
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.datasets.demand.area import saved_regions
from citycast.datasets.demand.regions import Regions, named
from citycast.datasets.demand.tally import Clock, place_fingerprints
from citycast.io.bundles import Manifest, folder_manifest
from citycast.io.formats import Source
from citycast.io.formats.files import File
from citycast.io.tables import FilePath
from citycast.io.trips import Piece, Stops, TripOptions, Trips

_ENDS = "pickup", "dropoff"
_OWN_ID = r"(trip|ride|rental|journey|booking|order|bike|vehicle|taxi)_?(id|uuid|no|number)|medallion"


@dataclass(frozen=True)
class Binner:
    """The regions, the step and the clock of a demand folder."""

    manifest: Manifest
    regions: Regions
    clock: Clock

    @classmethod
    def of(cls, folder: FilePath) -> Self:
        """Read what a folder that ``demand`` wrote says of them."""
        manifest = folder_manifest(Path(folder))
        if manifest is None or not manifest.written:
            raise CitycastError(f"{folder} is not a folder that `citycast demand` wrote.")
        zone = parse_zone(manifest.trips_timezone) if manifest.trips_timezone else None
        clock = Clock(int(parse_step(manifest.freq or "").total_seconds()), zone, None)
        return cls(manifest, saved_regions(Path(folder), manifest), clock)

    def bin(self, source: Source | File, options: TripOptions | None = None) -> pd.DataFrame:
        """A row for each trip, in the table's order.

        ``pickup_time`` is its time, ``pickup_interval`` the start of its interval, and ``pickup_region`` its region's
        id, which may be a station's that the folder lacks. The same three follow for ``dropoff``. Times are in UTC if
        they have offsets and the step is an hour or less, and else on the wall clock. They are missing for an end that
        is unreadable or not given, and the region also for one outside the area.

        ``fingerprint`` is a 64-bit integer from the trip's times and places, and its own or its vehicle's id if the
        table has one. Equal rows are separate trips, so the second has another, the same in every table.
        """
        trips = Trips.open(source, options or TripOptions(), by_zone=self.regions.shapes is None)
        table = pd.concat(map(self._binned, list(trips.pieces()) or [trips.first]), ignore_index=True)
        repeat = table.groupby("fingerprint").cumcount().to_numpy(np.uint64)
        return table.assign(fingerprint=pd.util.hash_array(table["fingerprint"].to_numpy() + repeat).view(np.int64))

    def _binned(self, piece: Piece) -> pd.DataFrame:
        regions = self.regions if self.regions.shapes is not None else named(piece.zone_names(), self.regions.ids)
        ends, rows = piece.both_ends(), len(piece.table.cells)
        absent = Stops(*np.full((4, rows), np.nan))
        in_utc = self.clock.step <= 3600 and not np.isnan(ends[0].offsets).all()
        columns: dict[str, Any] = {}
        parts = [pd.util.hash_array(piece.table.text(column)) for column in piece.table.matching(_OWN_ID)[:1]]
        for name, stops in zip(_ENDS, [*ends, absent], strict=False):
            seconds, start, _ = self.clock.place(stops)
            readable = stops.placed & ~np.isnan(start)
            region = np.where(readable, regions.of(stops), -1)
            columns[f"{name}_time"] = _times(seconds, readable, in_utc)
            columns[f"{name}_interval"] = _times(start, readable, in_utc)
            columns[f"{name}_region"] = pd.array(np.array([*regions.ids, None], object)[region], dtype="str")
            if stops.zone:
                ids = np.array([*regions.ids, ""], object)[regions.find(stops.zone[1])]
                stops = replace(stops, zone=(stops.zone[0], ids.tolist()))
            parts += [np.nan_to_num(seconds).astype(np.int64).view(np.uint64), place_fingerprints(stops)]
        fingerprint = np.zeros(rows, np.uint64)
        for part in parts:
            fingerprint = pd.util.hash_array(fingerprint + part)
        return pd.DataFrame(columns | {"fingerprint": fingerprint})


def _times(seconds: Array, readable: Array, in_utc: bool) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(np.where(readable, seconds, np.nan), unit="s", utc=in_utc)).as_unit("s")
