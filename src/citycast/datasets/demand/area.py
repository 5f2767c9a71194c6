"""Choosing the regions, and their time zone, from a user's settings, a saved folder, or the trips themselves."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import shapely
from pydantic import Field

from citycast.core.data import Array, sorted_ids
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note, warn
from citycast.core.settings import SettingsGroup, setting
from citycast.core.wording import option
from citycast.datasets.demand import regions as shapes
from citycast.datasets.demand.regions import Box, Regions
from citycast.datasets.demand.sources import read_zones
from citycast.datasets.demand.stations import read_stations, stations_in
from citycast.io.bundles import REGIONS, Manifest
from citycast.io.formats import Source, files, tables
from citycast.io.trips import Piece, Stops, Trips
from citycast.preprocessing.local_clock import zone_of

_USUAL_CELL = "1km"
_POINTS_A_PIECE = 20_000


class AreaSettings(SettingsGroup):
    """How to cut the city into regions, described in docs/demand.md."""

    bbox: str | tuple[float, ...] | None = setting(None, "The area. By default, nearly all pickups.", "W,S,E,N")
    grid: str | None = setting(None, "Cut the box into this many cells.", "ROWSxCOLS")
    cell: str | None = setting(None, "Cut the box into cells of about this size. By default, 1km.", "SIZE")
    h3: Annotated[int, Field(ge=0, le=15)] | None = setting(None, "Use H3 cells of this resolution.", "RES")
    stations: bool = setting(False, "Use the stations that the trips name, with their names and coordinates.", True)
    zone_id: str | None = setting(None, "The zones' attribute that is their id.", "NAME")
    crs: str | None = setting(None, "The coordinate system of shapes that name none.", "EPSG:N")

    @property
    def kinds(self) -> int:
        """How many kinds of region are asked for."""
        return sum(one is not None for one in (self.grid, self.cell, self.h3)) + self.stations

    @property
    def box(self) -> Box | None:
        """The box that is given."""
        return None if self.bbox is None else Box.parse(self.bbox)

    def fits(self, saved: Manifest) -> bool:
        """Whether these ask for no other regions than a folder has."""
        same_grid = not self.grid or "{}x{}".format(*shapes.parse_grid(self.grid)) == saved.grid
        same_box = self.box in (None, saved.bbox)
        return (
            same_grid
            and same_box
            and self.h3 in (None, saved.h3)
            and not (self.cell or (self.stations and saved.has_shapes))
        )

    def check(self, has_zones: bool) -> None:
        """Refuse what is wrong before any trip is read."""
        if self.kinds + has_zones > 1:
            flags = ", ".join(map(option, ("grid", "cell", "h3", "stations")))
            raise CitycastError(f"Give only one of {flags} and {option('zones')}.")
        if self.stations and self.bbox:
            raise CitycastError(
                f"{option('stations', True)} takes all that the trips name. Leave out {option('bbox')}."
            )
        box = self.box
        if self.grid:
            shapes.parse_grid(self.grid)
        if self.cell and box:
            shapes.cells_of_size(box, self.cell)
        elif self.cell:
            shapes.parse_length(self.cell)


def saved_regions(folder: Path, manifest: Manifest) -> Regions:
    """The regions that a demand folder was counted on."""
    if not manifest.has_shapes:
        regions = shapes.named((), next(tables(files.on_disk(folder / manifest.readings[0]))).header[1:])
        stations = read_stations(folder / manifest.locations, regions.ids) if manifest.locations else None
        return replace(regions, stations=stations)
    box = Box.parse(manifest.bbox) if manifest.bbox else None
    if box and manifest.grid:
        return shapes.grid(box, *shapes.parse_grid(manifest.grid))
    if box and manifest.h3 is not None:
        regions = shapes.hexagons(box, manifest.h3)
    else:
        regions = shapes.polygons(*read_zones(folder / REGIONS, "id", None), box, str(folder))
    if not (box and manifest.clipped):
        return regions
    warn(
        f"{folder} holds only the trips in the box {box}, also for regions that reach beyond it. These trips are "
        "counted alike, so that the series does not jump. For whole regions, count all trips again without "
        f"{option('regions')}."
    )
    return shapes.clipped(regions, box)


def with_new_zones(saved: Regions, trips: Trips, folder: Path) -> Regions:
    """A folder's regions. Zones that are only names are joined by any others that the trips name."""
    if saved.shapes is not None:
        return saved
    earlier, (regions, names) = saved.ids, stations_in(trips, saved)
    new = sorted_ids(list(set(regions.ids) - set(earlier)))
    if not set(regions.find(names)) & set(regions.find(earlier)):
        raise CitycastError(
            f"The zones of {folder} are {listing(earlier, 3)}, and these trips name "
            f"{f'only others: {listing(new, 3)}' if new else 'none'}. Give their column with {option('zone_col')}."
        )
    if new:
        warn(
            f"New since {folder}, and counted too: {listing(new, 20)}. A model learns them with fit "
            f"{option('start_from')}."
        )
    return regions


def new_regions(trips: Trips, zones: Source | None, settings: AreaSettings) -> tuple[Regions, dict[str, Any]]:
    """The regions, and what a manifest needs to make them again."""
    box = settings.box
    if zones is not None:
        name = "the DataFrame" if hasattr(zones, "columns") else str(zones)
        return shapes.polygons(*read_zones(zones, settings.zone_id, settings.crs), box, name), {"bbox": box}
    if trips.first_pickups.zone:
        if box or settings.kinds > settings.stations:
            raise CitycastError(
                f"These trips have zone ids and no coordinates. Give their shapes with {option('zones')}, or nothing."
            )
        return stations_in(trips)[0], {}
    if trips.first.has_stations and not (box or settings.kinds):
        note(f"These trips name their stations. {option('stations', True)} counts by those, and not in a grid.")
    if box is None:
        box = box_around(trips.pieces(only_first=not trips.first.has_stations))
        note(f"Box: {option('bbox', box)} holds nearly all pickups, and leaves out stray ones.")
    if settings.h3 is not None:
        return shapes.hexagons(box, settings.h3), {"bbox": box, "h3": settings.h3}
    rows, columns = (
        shapes.parse_grid(settings.grid) if settings.grid else shapes.cells_of_size(box, settings.cell or _USUAL_CELL)
    )
    return shapes.grid(box, rows, columns), {"bbox": box, "grid": f"{rows}x{columns}"}


def box_around(pieces: Iterable[Piece]) -> Box:
    """The box that holds nearly all of these pickups, and every station however little it is used."""
    points, stations = [], [np.zeros((2, 0))]
    for piece in pieces:
        points.append(_sample_points(stops := piece.places()))
        if piece.has_stations and (zones := piece.pickup_zones(stops.placed)):
            places = pd.DataFrame(np.array([stops.lon, stops.lat]).T[stops.placed], np.array(zones[1])[zones[0]])
            stations.append(places.groupby(level=0).median().drop("", errors="ignore").to_numpy().T)
    lon, lat = np.concatenate(points, axis=1)
    _check_degrees(lon, lat)
    return Box.around(lon, lat, np.concatenate(stations, axis=1))


def _sample_points(stops: Stops) -> Array:
    """An even sample of the longitudes and latitudes."""
    if stops.lon is None or stops.lat is None:
        return np.zeros((2, 0))
    rows = np.flatnonzero(stops.placed)
    return np.stack([stops.lon, stops.lat])[:, rows[:: len(rows) // _POINTS_A_PIECE + 1]]


def _check_degrees(lon: Array, lat: Array) -> None:
    if not len(lon):
        raise CitycastError(
            f"None of the first trips has readable coordinates. Check {option('lat_col')} and {option('lon_col')}."
        )
    centre = np.abs([np.median(lon), np.median(lat)])
    if centre.max() > 180:
        raise CitycastError(f"The trips' coordinates are not degrees: a latitude is {np.median(lat):g}.")
    if centre[1] > 90:
        raise CitycastError(f"A latitude of {np.median(lat):g} is impossible. {_swap_hint()}")


def check_overlap(trips: Trips, regions: Regions) -> str:
    """Refuse at once if the first trips lie in the area only when swapped. Says where they do lie."""
    stops = trips.first_pickups
    if stops.zone:
        if regions.shapes is not None and (regions.find(stops.zone[1]) < 0).all():
            raise CitycastError(
                f"The trips name zones such as {listing(stops.zone[1], 3)}, but the regions are "
                f"{listing(regions.ids, 3)}. Ids are compared as text; {option('zone_id')} names the zones' own."
            )
        return "They name other zones."
    lon, lat = _sample_points(stops)
    _check_degrees(lon, lat)
    where = f"Most lie in the box {Box.around(lon, lat)}."
    if (regions.locate(lat, lon) >= 0).sum() > (regions.locate(lon, lat) >= 0).sum():
        raise CitycastError(f"The trips are not in {regions.description}. {where} {_swap_hint()}")
    return where


def local_zone(trips: Trips, regions: Regions) -> ZoneInfo | None:
    """The time zone of the place, for trips whose times have UTC offsets. None leaves them on their own clock."""
    stops = trips.first_pickups
    if not stops.zoned:
        return None
    points = _sample_points(stops).T
    points = points[regions.locate(*points.T) >= 0]
    if not len(points) and regions.shapes is not None:
        points = shapely.get_coordinates(shapely.centroid(regions.shapes))
    elif regions.stations is not None:
        points = regions.stations[["longitude", "latitude"]].dropna().to_numpy()
    if zone := zone_of(points[:, ::-1]):
        note(f"Clock: that of {zone}, where the trips are. {option('timezone')} overrides this.")
    elif not np.nan_to_num(stops.offsets).any():
        raise CitycastError(
            "The trips' times are in UTC, but demand follows the local clock. Name that, as in "
            f"{option('timezone', 'Europe/Paris')}. Where the local clock is UTC all year, pass "
            f"{option('timezone', 'UTC')}."
        )
    return zone


def _swap_hint() -> str:
    columns = f"{option('lat_col')} and {option('lon_col')}"
    return f"Latitude and longitude seem to be swapped. {option('bbox')} has longitude first; see also {columns}."
