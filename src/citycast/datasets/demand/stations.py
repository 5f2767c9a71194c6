"""Zones and stations that trips name, with the names and the coordinates that they give them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.datasets.demand.regions import Regions, named, whole
from citycast.io.formats import files
from citycast.io.locations import read_locations
from citycast.io.names import respellings
from citycast.io.trips import Trips

_COLUMNS = ["name", "latitude", "longitude"]


def stations_in(trips: Trips, earlier: Regions | None = None) -> tuple[Regions, list[str]]:
    """Any ``earlier`` ones, which keep their names and places, and all that the trips name; and the ids of those."""
    seen = pd.concat((piece.stations() for piece in trips.pieces()), ignore_index=True)
    ids = seen["id"].unique().tolist()
    regions = named(ids, earlier.ids if earlier else ())
    _warn_of_respellings(regions.ids, ids)
    if (point := trips.first.ends[0].point) and seen["latitude"].isna().all():
        warn(f"No station has readable coordinates in {listing(trips.first.table.names_of(point))}.")
    return _with_points(regions, seen, earlier), ids


def _warn_of_respellings(every: Sequence[str], given: Sequence[str]) -> None:
    """Names that differ only in case or punctuation may be one station's, or two ids."""
    spellings = ([every[at] for at in alike] for alike in respellings(every))
    if alike := [own for own in spellings if not set(own).isdisjoint(given)]:
        more = f", and {len(alike) - 1} more such" if alike[1:] else ""
        warn(f"Counted apart, but spelt almost alike: {listing(alike[0])}{more}. If they are one, spell it one way.")


def _with_points(regions: Regions, seen: pd.DataFrame, earlier: Regions | None) -> Regions:
    """Each station is where most of its trips have it."""
    seen = seen.assign(id=seen["id"].map(whole), name=seen["name"].where(seen["name"] != ""))
    best = seen.sort_values("trips", kind="stable", na_position="first").groupby("id")[_COLUMNS].last()
    table = best.reindex(list(map(whole, regions.ids))).set_axis(list(regions.ids))
    if earlier and earlier.stations is not None:
        table = earlier.stations.set_index("id").combine_first(table).reindex(list(regions.ids))
    stations = table[_COLUMNS].fillna({"name": ""}).rename_axis("id").reset_index()
    if stations["latitude"].isna().all():
        return regions
    try:
        read_locations(stations)
    except CitycastError as problem:
        warn(f"The coordinates in these trips are not kept. {str(problem).removeprefix('the DataFrame: ')}")
        return replace(regions, stations=earlier.stations if earlier else None)
    return replace(regions, stations=stations, description="the stations that the trips name")


def read_stations(path: Path, ids: tuple[str, ...]) -> pd.DataFrame:
    """The stations in a folder's file of locations, as the user may have corrected it."""
    found = read_locations(files.on_disk(path), ids=ids)
    names = [name or None for name in found.labels.name] if found.labels else None
    return pd.DataFrame(
        {"id": found.ids, "name": names, "latitude": found.points[:, 0], "longitude": found.points[:, 1]}
    )
