"""Each trip's interval and region, as a demand folder counts them, for trips that come a few at a time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.clock import parse_step, parse_zone
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.places import Outlines
from citycast.datasets.demand import fingerprints, regions as shapes
from citycast.datasets.demand.area import saved_regions
from citycast.datasets.demand.clock import Clock
from citycast.datasets.demand.regions import Box, Regions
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

    manifest: Manifest | None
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

    @classmethod
    def of_model(cls, ids: Sequence[str], outlines: Outlines | None, step: pd.Timedelta, zone: tzinfo | None) -> Self:
        """From what a model knows: its stations, or the outlines of a grid or of H3 cells."""
        regions = _from_outlines(outlines) if outlines else shapes.named((), ids)
        return cls(None, regions, Clock(int(step.total_seconds()), zone, None))

    def bin(self, source: Source | File, options: TripOptions | None = None) -> pd.DataFrame:
        """A row for each trip, in the table's order.

        ``pickup_time`` is its time, ``pickup_interval`` the start of its interval, and ``pickup_region`` its region's
        id, which may be a station's that the folder lacks. The same three follow for ``dropoff``, and
        so does ``pickup_offset``, its seconds ahead of UTC. Times are in UTC if
        they have offsets and the step is an hour or less, and else on the wall clock. They are missing for an end that
        is unreadable or not given, and the region also for one outside the area.

        ``fingerprint`` is a 64-bit integer from the trip's times and places, and its own or its vehicle's id if the
        table has one, or else the times' milliseconds. Equal rows are separate trips, so the second has another, the
        same in every table. ``trips`` is how many the row stands for.
        """
        remembered = self.manifest.trip_columns if self.manifest else ()
        trips = Trips.open(source, options or TripOptions(), self.regions.shapes is None, remembered)
        table = pd.concat(map(self._binned, list(trips.pieces()) or [trips.first]), ignore_index=True)
        alike = table["fingerprint"].to_numpy()
        numbered = pd.util.hash_array(alike) + fingerprints.repeats_before(alike).astype(np.uint64)
        return table.assign(fingerprint=numbered.view(np.int64))

    def _binned(self, piece: Piece) -> pd.DataFrame:
        regions = (
            self.regions if self.regions.shapes is not None else shapes.named(piece.zone_names(), self.regions.ids)
        )
        ends, trips = piece.both_ends(), piece.trips()
        in_utc, absent = self.clock.step <= 3600 and ends[0].zoned, Stops(*np.full((4, len(trips)), np.nan))
        columns: dict[str, Any] = {}
        places, times = list(map(fingerprints.of_places, ends)), []
        for name, stops in zip(_ENDS, [*ends, absent], strict=False):
            seconds, start, offsets = self.clock.place(stops)
            readable = stops.placed & ~np.isnan(start) & (trips >= 0)
            region = np.where(readable, regions.of(stops), -1)
            columns[f"{name}_time"] = _times(seconds, readable, in_utc)
            columns[f"{name}_interval"] = _times(start, readable, in_utc)
            columns[f"{name}_region"] = pd.array(np.array([*regions.ids, None], object)[region], dtype="str")
            columns[f"{name}_offset"] = offsets
            times.append(seconds)
        fingerprint = fingerprints.of_trips(places, times[: len(ends)])
        if own_ids := piece.table.matching(_OWN_ID):
            fingerprint += pd.util.hash_array(piece.table.text(own_ids[0]))
        else:  # two who ride together may differ in nothing else
            for shift, end in zip((10, 0), piece.ends, strict=False):
                fingerprint += end.milliseconds(piece.table) << np.uint64(shift)
        return pd.DataFrame(columns | {"fingerprint": fingerprint, "trips": trips.clip(min=0)})


def _from_outlines(outlines: Outlines) -> Regions:
    """A model's outlines are simplified, so they give only regions that follow from their ids and their extent."""
    corners = np.concatenate([ring for rings in outlines.values() for ring in rings])
    box, last = Box(*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()), max(outlines)
    if cell := re.fullmatch(r"r(\d+)c(\d+)", last):
        regions = shapes.grid(box, int(cell[1]) + 1, int(cell[2]) + 1)
        if set(regions.ids) == outlines.keys():
            return regions
    elif all(re.fullmatch(r"8[0-9a-f]{14}", name) for name in outlines):
        return shapes.of_hexagons(tuple(sorted(outlines)), "the model's H3 cells")
    raise CitycastError("The model has only rough outlines of its zones. Give the folder that `citycast demand` wrote.")


def _times(seconds: Array, readable: Array, in_utc: bool) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(pd.to_datetime(np.where(readable, seconds, np.nan), unit="s", utc=in_utc)).as_unit("s")
