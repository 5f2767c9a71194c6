"""Tables of sensors' coordinates."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from citycast.core.data import Array, numbered
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note
from citycast.core.places import COMPASS, Labels, Locations
from citycast.io import names
from citycast.io.advice import only_advising
from citycast.io.bundles import has_coordinates
from citycast.io.formats import Source, one_file, read_table
from citycast.io.formats.files import File
from citycast.io.names import plain
from citycast.io.numbers import Decimal, is_missing, is_number, numbers, without_notes
from citycast.io.readings.agencies import recognise
from citycast.io.tables import Table

_LONGEST_LABEL = 80
_GROUPED = r"([1-9]\d{0,2}(,\d{3})+)?"
_BRACKETS = str.maketrans("()", "[]")
_WORDS = {"NORTH": "N", "SOUTH": "S", "EAST": "E", "WEST": "W"}


@only_advising("encoding", "id_col", otherwise="Write every coordinate with a decimal point and no comma.")
def read_locations(
    source: Source | File, id_col: Sequence[str] = (), encoding: str | None = None, ids: Sequence[str] = ()
) -> Locations:
    """Read ids with coordinates; and road, direction and heading where given. ``id_col`` and ``ids`` are the readings'.

    A sensor such as '7/N' that is not listed lies where its site '7' does.
    """
    file = source if isinstance(source, pd.DataFrame) else one_file(source, has_coordinates, encoding)
    table = read_table(file, encoding)
    if len(table.header) == 3 and all(is_number(name) for name in table.header[1:]):
        table = replace(table.headerless(), header=("id", "latitude", "longitude"))
    if not has_coordinates(table):
        raise CitycastError(
            f"{table.name} needs the columns id, latitude and longitude, or id, x and y. "
            f"It has {listing(table.header, 12)}."
        )
    if not (keys := _matching_column(table, id_col, ids)):
        keys = _id_columns(table, id_col)
    else:  # rows that lack this name are of other sensors
        table = table.rows(table.text(keys[0]) != "")
    return _with_parts(_located(without_notes(table, keys, ids), keys), ids)


def _site(sensor: str) -> str:
    return sensor.partition("/")[0]


def _matching_column(table: Table, id_col: Sequence[str], ids: Sequence[str]) -> list[int]:
    """The column that has most of the readings' ids, where the one that is named as the id has none of them."""

    def share(listed: Iterable[str]) -> float:
        known = set(listed)
        return sum(sensor in known or _site(sensor) in known for sensor in ids) / len(ids)

    if not ids or tuple(ids) == numbered(len(ids)):
        return []
    with suppress(CitycastError):
        if share(map("/".join, zip(*map(table.text, _id_columns(table, id_col)), strict=True))):
            return []
    shares = {}
    for column in table.other_columns(table.matching(f"{names.COORDINATES}|x|y|{names.ROW_NUMBER}")):
        texts = [text for text in table.text(column) if text]
        counts_rows = set(texts) <= set(numbered(len(texts) + 1)) and column not in table.matching(names.ID)
        if not counts_rows and 2 * len(set(texts)) > len(texts):
            shares[column] = share(texts)
    best = [column for column, own in shares.items() if own == max(shares.values()) >= 0.5]
    if not best or any((table.text(column) != table.text(best[0])).any() for column in best):
        return []
    note(f"{table.name}: the sensors are found by {table.header[best[0]]!r}, which has the readings' ids.")
    return best[:1]


def _with_parts(places: Locations, ids: Sequence[str]) -> Locations:
    listed = set(places.ids)
    if not (parts := [sensor for sensor in ids if sensor not in listed and _site(sensor) in listed]):
        return places
    sites, every = [*places.ids, *map(_site, parts)], (*places.ids, *parts)
    labels = places.labels and replace(places.labels.select(sites), ids=every)
    return replace(places.select(sites), ids=every, labels=labels)


def own_locations(places: Sequence[Table]) -> Locations:
    """The locations in the readings' own columns, each sensor's from the first file that has it."""
    alike = [table.cells for table in places if table.header == places[0].header]
    id_column = len(places[0].header) - 1
    return _located(replace(places[0], cells=pd.concat(alike).drop_duplicates(id_column)), [id_column])


def _id_columns(table: Table, id_col: Sequence[str]) -> list[int]:
    export, cells = recognise(table), table.matching("(row|column)_id") if table.matching("geo_id") else []
    for key in (id_col, export.id_col if export else ()):
        if len(found := table.find_all(key)) == len(key) > 0:
            return found
    if (named := table.id_column()) is not None:
        return cells or [named]
    known = "|".join([names.LATITUDE, names.LONGITUDE, names.POINT, names.ROAD, names.DIRECTION, names.HEADING])
    if others := table.other_columns(table.matching(f"{known}|x|y|easting|northing")):
        return ([column for column in others if column not in table.matching(names.ROW_NUMBER)] or others)[:1]
    raise CitycastError(f"{table.name} has no column of ids. Add one named id.")


def _located(table: Table, id_columns: list[int]) -> Locations:
    if not len(table.cells):
        raise CitycastError(f"{table.name} has a header but no sensors.")
    codes, ids = table.ids(*id_columns)
    points, projected = row_points(table)
    points[~np.isfinite(points).all(axis=1)] = np.nan
    first = np.unique(codes, return_index=True)[1]
    if (moved := ~np.isclose(points, points[first][codes], rtol=1e-7, equal_nan=True).all(axis=1)).any():
        row = int(moved.argmax())
        raise CitycastError(
            f"{table.place(row)}: sensor {ids[codes[row]]!r} is listed again at another place. Keep one."
        )
    points = points[first]
    if projected and _are_degrees(points[~np.isnan(points[:, 0])]):
        points, projected = points[:, ::-1], False  # x and y are longitude and latitude
    if not projected:
        points = _checked(points, np.array(ids), table.name)
    patterns = names.NAME, names.ROAD, f"{names.DIRECTION}|{names.HEADING}"
    name, written, direction = (next((table.text(c)[first] for c in table.matching(p)), None) for p in patterns)
    road = None if written is None else np.array([plain(text) for text in written], dtype=object)
    direction = None if direction is None else np.array([_compass(text) for text in direction], dtype=object)
    heading = _heading(table.rows(first))
    if heading is not None and direction is not None and any(re.match(r"\d", text) for text in direction):
        heading, direction = np.fmin(heading, [COMPASS.get(text, np.nan) for text in direction]), None
    labels = _labels(ids, name, written, _nearest_points(heading) if direction is None else direction)
    return Locations(table.name, tuple(ids), points, projected, road, direction, heading, labels)


def _labels(ids: Sequence[str], *columns: Array | None) -> Labels | None:
    texts = [("",) * len(ids) if one is None else tuple(text[:_LONGEST_LABEL] for text in one) for one in columns]
    return Labels(tuple(ids), *texts) if any(map(any, texts)) else None


def _nearest_points(heading: Array | None) -> Array | None:
    """N, E, S or W for each heading."""
    if heading is None:
        return None
    return np.array(["" if np.isnan(one) else "NESW"[round(one / 90) % 4] for one in heading.tolist()], object)


def row_points(table: Table) -> tuple[Array, bool]:
    """Each row's latitude and longitude, or x and y; and whether they are x and y."""
    for patterns, projected in (((names.LATITUDE, names.LONGITUDE), False), (("x|easting", "y|northing"), True)):
        first, second = map(table.matching, patterns)
        if first and second:
            may_be_grouped = projected and all(re.fullmatch(_GROUPED, text) for text in table.labels(first[0])[1])
            decimal = None if may_be_grouped else decimal_of(table, first[0])
            return numbers(table, [first[0], second[0]], decimal), projected
    column = (table.matching(names.POINT) or table.matching("coordinates"))[0]
    codes, texts = table.labels(column)
    points = np.full((len(texts), 2), np.nan)
    for code, text in enumerate("" if is_missing(text) else text for text in texts):
        try:
            if len(corners := np.array(list(_pairs(json.loads(f"[{text.translate(_BRACKETS)}]"))), float)):
                points[code] = (corners.min(axis=0) + corners.max(axis=0)) / 2
        except ValueError, TypeError, RecursionError:
            place = table.place(int(np.argmax(codes == code)), column)
            raise CitycastError(f"{place}: {text[:60]!r} is not a pair of coordinates, or a list of them.") from None
    return points[codes, :: 1 if table.matching(names.POINT) else -1], False  # LibCity puts the longitude first


def _pairs(nested: list[Any]) -> Iterator[list[Any]]:
    """The points of a pair, a line, a polygon or several of those, without any height."""
    if nested and all(isinstance(inner, list) for inner in nested):
        for inner in nested:
            yield from _pairs(inner)
    elif nested:
        first, second, *_ = nested
        yield [first, second]


def _are_degrees(points: Array) -> bool:
    """Whether x and y lie as longitudes and latitudes do: close together, or with decimals and far from the origin."""
    if not len(points) or not (np.abs(points) <= [180, 90]).all():
        return False
    spread = points.std(axis=0).max()
    return bool(spread < 1 or (spread < min(10, np.abs(points).min() / 3) and (points % 1).any()))


def _heading(table: Table) -> Array | None:
    """Degrees clockwise from north. A column named as a direction holds those only if its numbers are not codes."""
    for column in table.matching(names.HEADING) + table.matching(names.DIRECTION):
        codes, texts = table.labels(column)
        figures = [re.fullmatch(r"(-?\d+(?:[.,]\d+)?) ?(°|deg)?", text) for text in texts]
        degrees = np.array([float(match[1].replace(",", ".")) if match else np.nan for match in figures])
        is_named = column in table.matching(names.HEADING)
        for code in np.flatnonzero(np.isnan(degrees)) if is_named else []:
            if _compass(texts[code]) not in COMPASS and not is_missing(texts[code]):
                place = table.place(int(np.argmax(codes == code)), column)
                raise CitycastError(f"{place}: {texts[code][:60]!r} is neither degrees nor a direction such as NE.")
        if (degrees > 20).any() or (is_named and not np.isnan(degrees).all()):
            return degrees[codes] % 360
    return None


def decimal_of(table: Table, column: int) -> Decimal:
    """A coordinate has decimals, so a mark in it is not taken to group thousands."""
    cells = "".join(table.labels(column)[1])
    return "," if cells.count(",") > cells.count(".") else "."


def _compass(text: str) -> str:
    """'Northbound', 'NB' and 'north' are all 'N'. Other labels stay as they are."""
    short = re.sub(r"[\s_./-]|BOUND$", "", text.upper())
    short = re.sub("|".join(_WORDS), lambda word: _WORDS[word[0]], short)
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
