"""The shape that each row of a table is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.places import Locations, Outlines
from citycast.io.tables import as_text
from citycast.preprocessing.flows import OTHER

_ENDS = (("origin", "destination"), ("source", "target"))


def points_of(locations: Locations) -> dict[str, Any]:
    """A point for each sensor that has coordinates."""
    points = shapely.points(locations.points if locations.projected else locations.points[:, ::-1])
    return {name: point for name, point, placed in zip(locations.ids, points, locations.placed, strict=True) if placed}


def areas_of(outlines: Outlines) -> dict[str, Any]:
    """A polygon for each region. A ring within another is a hole."""
    each = ((name, [shapely.make_valid(shapely.Polygon(ring)) for ring in rings]) for name, rings in outlines.items())
    return {name: _polygons(_odd_even(parts)) for name, parts in each if parts}


def _odd_even(parts: list[Any]) -> Any:
    whole = _polygons(parts[0])
    for part in parts[1:]:
        whole = shapely.symmetric_difference(whole, _polygons(part))
    return whole


def _polygons(shape: Any) -> Any:
    """The shape without any stray lines or points."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    parts = parts[shapely.get_dimensions(parts) == 2]
    return parts[0] if len(parts) == 1 else shapely.MultiPolygon(list(parts))


@dataclass(frozen=True)
class Geometry:
    """The shapes of places, by their ids."""

    shapes: Mapping[str, Any]
    projected: bool = False
    """Whether they are in x and y of an unknown system, and not in longitude and latitude."""
    unplaced: set[str] = field(default_factory=set)
    """The ids that were asked for so far, and have no shape."""

    def of_groups(self, groups: Mapping[str, Sequence[str]]) -> Self:
        """Each group as all its sensors' points, or as the area of its regions together."""
        return replace(self, shapes={name: shapely.union_all(own) for name, own in self._members(groups).items()})

    def of_routes(self, routes: Mapping[str, Sequence[str]]) -> Self:
        """Each route as a line through its sensors."""
        return replace(self, shapes={name: _line(own) for name, own in self._members(routes).items()})

    def _members(self, named: Mapping[str, Sequence[str]]) -> dict[str, list[Any]]:
        each = {name: [self.shapes[one] for one in ids if one in self.shapes] for name, ids in named.items()}
        return {name: own for name, own in each.items() if own}

    def of_rows(self, table: pd.DataFrame) -> tuple[Array, Array]:
        """Each row's position among some shapes, and those, with None for a place that has none.

        A row with two ends, such as an edge, is a line between them.
        """
        ends = next((list(pair) for pair in _ENDS if set(pair) <= set(table)), None)
        if not (columns := ends or [name for name in ("id", "unique_id") if name in table][:1]):
            raise CitycastError(f"A table for a map needs a column id. This has {listing(table, 12)}.")
        codes = table.groupby(columns, sort=False, dropna=False).ngroup().to_numpy()
        places = table[columns].drop_duplicates().to_numpy(object).tolist()
        shapes = np.full(len(places), None, object)
        for code, ids in enumerate(list(map(as_text, place)) for place in places):
            known = [self.shapes[name] for name in ids if name in self.shapes]
            self.unplaced.update(name for name in ids if name not in self.shapes and name != OTHER)
            if len(known) == len(ids):
                shapes[code] = _line(known) if ends else known[0]
        return codes, shapely.orient_polygons(shapes)

    def warn_of_unplaced(self) -> None:
        """Name the places whose rows were written without a shape."""
        if self.unplaced:
            warn(f"Written without geometry, as they have no coordinates: {listing(sorted(self.unplaced))}.")


def _line(shapes: Sequence[Any]) -> Any:
    return shapely.LineString(shapely.centroid([*shapes, *shapes][: max(len(shapes), 2)]))
