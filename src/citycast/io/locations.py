"""Tables of sensors' coordinates."""

import re
from typing import NoReturn

import numpy as np
import pandas as pd

from citycast.data import Array, Locations
from citycast.errors import CitycastError, listing
from citycast.io.columns import best_id_column
from citycast.io.numbers import Decimal, is_number, numbers
from citycast.io.tables import Source, Table, plain, read_table

_LATITUDE = r"(.*_)?lat(itude)?"
_LONGITUDE = r"(.*_)?(lon|lng|long|longitude)"
_ROAD = r"(road|fwy|freeway|highway|route|street)(_?(name|id|number))?"
_DIRECTION = r"dir|direction|carriageway"
_COMPASS = {"NORTH": "N", "SOUTH": "S", "EAST": "E", "WEST": "W"}


def read_locations(source: Source) -> Locations:
    """Read ids with latitude and longitude, or with x and y; and road and direction, where they are given."""
    table = read_table(source)
    columns, projected = _coordinate_columns(table)
    if columns:
        id_column = best_id_column(table)
        id_column = _first_other(table, columns) if id_column is None else id_column
    elif len(table.header) == 3 and all(map(is_number, table.header[1:])):
        table, id_column, columns = table.headerless(), 0, [1, 2]
    else:
        raise CitycastError(
            f"{table.name} needs the columns id, latitude and longitude, or id, x and y. "
            f"It has {listing(table.header, 12)}."
        )
    if not len(table.cells):
        raise CitycastError(f"{table.name} has a header but no sensors.")
    codes, ids = table.ids(id_column)
    points = numbers(table, columns, _decimal(table, columns))
    points[~np.isfinite(points).all(axis=1)] = np.nan
    first = np.unique(codes, return_index=True)[1]
    if (moved := ~np.isclose(points, points[first][codes], rtol=1e-7, equal_nan=True).all(axis=1)).any():
        row = int(moved.argmax())
        raise CitycastError(
            f"{table.place(row)}: sensor {ids[codes[row]]!r} is listed again at another place. Keep one."
        )
    points = points[first]
    if projected and (np.abs(np.nan_to_num(points)) <= [180, 90]).all() and np.nanstd(points, axis=0).max() < 1:
        points, projected = points[:, ::-1], False  # x and y are longitude and latitude
    if not projected:
        points = _checked(points, np.array(ids), table.name)
    road, direction = (next((table.text(c)[first] for c in table.matching(p)), None) for p in (_ROAD, _DIRECTION))
    road = None if road is None else np.array([plain(text) for text in road], dtype=object)
    direction = None if direction is None else np.array([_compass(text) for text in direction], dtype=object)
    return Locations(table.name, tuple(ids), points, projected, road, direction)


def _coordinate_columns(table: Table) -> tuple[list[int], bool]:
    for patterns, projected in (((_LATITUDE, _LONGITUDE), False), (("x|easting", "y|northing"), True)):
        first, second = map(table.matching, patterns)
        if first and second:
            return [first[0], second[0]], projected
    return [], False


def _first_other(table: Table, coordinates: list[int]) -> int:
    for column in range(len(table.header)):
        if column not in coordinates and column not in table.matching(f"{_ROAD}|{_DIRECTION}"):
            return column
    raise CitycastError(f"{table.name} has no column of ids. Add one named id.")


def _decimal(table: Table, columns: list[int]) -> Decimal:
    """A coordinate has decimals, so a mark in it is not taken to group thousands."""
    cells = pd.Series(table.text(columns[0]), dtype=object)
    return "," if cells.str.contains(",").any() and not cells.str.contains(".", regex=False).any() else "."


def _compass(text: str) -> str:
    """'Northbound', 'NB' and 'north' are all 'N'. Other labels stay as they are."""
    short = re.sub(r"[\s_-]|BOUND$", "", text.upper())
    short = re.sub("|".join(_COMPASS), lambda word: _COMPASS[word[0]], short)
    return re.sub(r"^([NSEW]{1,2})B$", r"\1", short)


def _checked(points: Array, ids: Array, name: str) -> Array:
    """Refuse impossible or swapped coordinates. An exact 0 far from the other sensors stands for unknown."""

    def refuse(wrong: Array, cause: str) -> NoReturn:
        raise CitycastError(
            f"{name}: {cause} at {listing(ids[wrong], 3)} (latitude, longitude: {points[wrong][0].tolist()})."
        )

    if (wrong := np.abs(points).max(axis=1) > 180).any():
        refuse(wrong, "the coordinates are not degrees (projected ones go in columns x and y)")
    placed = np.nan_to_num(points).all(axis=1)
    centre = np.median(points[placed], axis=0) if placed.any() else np.zeros(2)
    points = np.where((((points == 0) & (np.abs(centre) > 2)).any(axis=1))[:, None], np.nan, points)
    off, if_swapped, if_mirrored = (
        np.abs(offset).max(axis=1) for offset in (points - centre, points[:, ::-1] - centre, abs(points) - abs(centre))
    )
    remote = off > max(3, 10 * np.median(np.nan_to_num(off)))
    if (wrong := (np.abs(points[:, 0]) > 90) | (remote & (if_swapped < 1))).any():
        refuse(wrong, "latitude and longitude seem to be swapped")
    if (wrong := remote & (if_mirrored < 1)).any():
        refuse(wrong, "a coordinate seems to have the wrong sign")
    return points
