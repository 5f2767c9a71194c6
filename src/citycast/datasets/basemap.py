"""A base map: the user's map files, cut to the places and made small enough for a page."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely

from citycast.core.basemap import LAYERS, UNITS_A_DEGREE, Basemap
from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import note
from citycast.core.places import Locations, Outlines
from citycast.core.wording import option
from citycast.io.basemap import read_shapes, single_parts
from citycast.io.formats import Source
from citycast.io.tables import one_or_many

_MOST_POINTS, _MOST_PATHS, _LONGEST_NAME = 120_000, 15_000, 40
_LEAST_MARGIN, _FINEST = 0.02, 2 / UNITS_A_DEGREE
_TOLERANCES_ACROSS = 12
"""A shape that measures fewer than this is too small to draw."""
_SPARED_FIRST = ("street", "spot", "railway", "park", "district", "main road", "river", "area", "town")
_NAME_LAYERS = {"area": "district", "park": "spot", "water": "spot"}


def basemap_of(sources: Source | Sequence[Source], locations: Locations | None, outlines: Outlines | None) -> Basemap:
    """What the files have around the places. Past a page's room, the least roads and names are left out."""
    frame, tables, credit = _frame(locations, outlines), [], ""
    for source in one_or_many(sources):
        table, own = read_shapes(source)
        table, credit = _within(table, frame), credit or own
        if not len(table):
            where = ", ".join(f"{one:.2f}" for one in frame)
            raise CitycastError(
                f"{source if not isinstance(source, pd.DataFrame) else 'The base map'} has no streets, water or names "
                f"near the places, which are within {where} (west, south, east, north). Give a map of that area."
            )
        tables.append(table)
    tolerance = max(_FINEST, (frame[2] - frame[0]) / 40_000)
    table, spared = _reduced(_with_names(_joined(pd.concat(tables, ignore_index=True))), tolerance)
    found = _packed(table, credit)
    lacking = f" There was no room for the layers {', '.join(spared)}." if spared else ""
    note(f"Base map: {counted(len(found.sizes), 'shape')} with {counted(len({*found.names} - {''}), 'name')}.{lacking}")
    return found


def _frame(locations: Locations | None, outlines: Outlines | None) -> Array:
    """West, south, east and north, with room around the places for a wide window."""
    if locations is None or locations.projected or not locations.placed.any():
        raise CitycastError(
            f"{option('basemap')} needs the places' latitude and longitude. Give them with {option('locations')}."
        )
    rings = [ring for own in (outlines or {}).values() for ring in own]
    points = np.concatenate([locations.points[locations.placed, ::-1], *rings])
    margin = max(0.6 * np.ptp(points, axis=0).max(), _LEAST_MARGIN)
    return np.r_[points.min(axis=0) - margin, points.max(axis=0) + margin]


def _shapes(table: pd.DataFrame) -> Array:
    return table["shape"].to_numpy(object)


def _within(table: pd.DataFrame, frame: Array) -> pd.DataFrame:
    """The parts inside the frame, without points that have no name."""
    table = table[shapely.intersects(shapely.envelope(_shapes(table)), shapely.box(*frame))]
    parts, rows = single_parts(shapely.intersection(shapely.make_valid(_shapes(table)), shapely.box(*frame)))
    table, dimensions = table.iloc[rows], shapely.get_dimensions(parts)
    is_alike = dimensions == shapely.get_dimensions(_shapes(table))
    return table.assign(shape=parts)[is_alike & ((dimensions > 0) | (table["name"] != ""))]


def _joined(table: pd.DataFrame) -> pd.DataFrame:
    """With the pieces of each road as long lines, which have room for its name."""
    is_line = shapely.get_dimensions(_shapes(table)) == 1
    if not len(lines := table[is_line].sort_values(["layer", "name"])):
        return table
    is_first = ~lines.duplicated(["layer", "name"]).to_numpy()
    roads = shapely.multilinestrings(_shapes(lines), indices=is_first.cumsum() - 1)
    parts, rows = single_parts(shapely.line_merge(roads))
    return pd.concat([table[~is_line], lines[is_first].iloc[rows].assign(shape=parts)], ignore_index=True)


def _with_names(table: pd.DataFrame) -> pd.DataFrame:
    """The name of a polygon stands at a point in it. Of several that are near and alike, the largest's is kept."""
    dimensions = shapely.get_dimensions(_shapes(table))
    named = table[(dimensions != 1) & (table["name"] != "")]
    named = named.iloc[np.argsort(-shapely.area(_shapes(named)), kind="stable")]
    named = named.assign(shape=shapely.point_on_surface(_shapes(named)), layer=named["layer"].replace(_NAME_LAYERS))
    x, y = (10 * shapely.get_coordinates(_shapes(named))).round().T
    named = named[~named.assign(x=x, y=y).duplicated(["name", "x", "y"])]
    return pd.concat([table[dimensions == 2].assign(name=""), table[dimensions == 1], named], ignore_index=True)


def _reduced(table: pd.DataFrame, tolerance: float) -> tuple[pd.DataFrame, list[str]]:
    """Coarser in turn, and after two such turns without one more layer. Gives those layers too."""
    spared, whole = list[str](), _shapes(table)
    west, south, east, north = shapely.bounds(whole).T
    sizes = np.where(shapely.get_dimensions(whole) == 2, np.maximum(east - west, north - south), np.inf)
    sparable = [layer for layer in _SPARED_FIRST if (table["layer"] == layer).any()]
    for turn in range(len(sparable) + 9):
        if turn > 2 and sparable and table["layer"].nunique() > len(spared) + 1:
            spared.append(sparable.pop(0))
        else:
            tolerance *= 2 if turn else 1
        kept = table[~table["layer"].isin(spared) & (sizes >= min(_TOLERANCES_ACROSS * tolerance, sizes.max()))]
        kept = kept.assign(shape=shapely.simplify(_shapes(kept), tolerance))
        if len(kept) <= _MOST_PATHS and shapely.get_num_coordinates(_shapes(kept)).sum() <= _MOST_POINTS:
            return kept, spared
    kept = kept.iloc[np.argsort(-shapely.length(_shapes(kept)), kind="stable")[:_MOST_PATHS]]
    return kept[shapely.get_num_coordinates(_shapes(kept)).cumsum() <= _MOST_POINTS], spared


def _packed(table: pd.DataFrame, credit: str) -> Basemap:
    shapes = shapely.orient_polygons(_shapes(table))
    rings, whose = shapely.get_rings(shapes, return_index=True)
    others = np.flatnonzero(shapely.get_dimensions(shapes) < 2)
    paths, table = np.r_[rings, shapes[others]], table.iloc[np.r_[whose, others]]
    return Basemap(
        (shapely.get_coordinates(paths) * UNITS_A_DEGREE).round().astype(np.int32),
        shapely.get_num_coordinates(paths).astype(np.int32),
        np.array([LAYERS.index(layer) for layer in table["layer"]], np.uint8),
        tuple(name[:_LONGEST_NAME] for name in table["name"]),
        credit,
    )
