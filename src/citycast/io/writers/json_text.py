"""JSON records, JSON lines and GeoJSON."""

import json
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from citycast.io.writers.cells import pieces_of
from citycast.io.writers.texts import ROWS_AT_ONCE, Texts, is_plain_number, joined, worded

if TYPE_CHECKING:
    from citycast.io.writers.geometry import Geometry

_COORDINATES_AT_ONCE = 2_000_000
_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)


def write_records(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    """A list with an object for each row."""
    _write_list(worded(lambda piece: joined([",\n", *_objects(piece)], len(piece)), chunks), file)
    file.write(b"\n")


def write_lines(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    """An object on each line."""
    for lines in worded(lambda piece: joined([*_objects(piece), "\n"], len(piece)), chunks):
        file.write(lines)


def write_features(chunks: Iterable[pd.DataFrame], file: IO[bytes], geometry: Geometry) -> None:
    """A feature for each row, as in RFC 7946."""
    import shapely

    def features(piece: pd.DataFrame) -> memoryview:
        codes, shapes = geometry.of_rows(piece)
        drawn = Texts.of([text or "null" for text in shapely.to_geojson(shapes)], codes)
        return joined([',\n{"type":"Feature","properties":', *_objects(piece), ',"geometry":', drawn, "}"], len(piece))

    largest = int(shapely.get_num_coordinates(list(geometry.shapes.values())).max(initial=1))
    size = min(_COORDINATES_AT_ONCE // largest + 1, ROWS_AT_ONCE)
    file.write(b'{"type":"FeatureCollection","features":')
    _write_list(map(features, pieces_of(chunks, size)), file)
    file.write(b"}\n")


def _write_list(pieces: Iterable[memoryview], file: IO[bytes]) -> None:
    """From items that each have a comma before them."""
    file.write(b"[")
    for index, items in enumerate(pieces):
        file.write(items if index else items[1:])
    file.write(b"\n]")


def _objects(table: pd.DataFrame) -> list[Texts | str]:
    """The parts of each row as JSON."""
    parts: list[Texts | str] = []
    for name, column in table.items():
        parts += [f"{',' if parts else '{'}{_value(str(name))}:", _values(column)]
    return [*parts, "}"]


def _values(column: pd.Series[Any]) -> Texts:
    """Each cell as JSON. A float has a point even where it is whole, since readers take a column's type from that."""
    if is_plain_number(column):
        return Texts.of_numbers(column.to_numpy(), "null", point=True)
    return Texts.of_values(column.where(np.isfinite(column)) if column.dtype.kind == "f" else column, _value, "null")


def _value(one: Any) -> str:
    return _ENCODER.encode(one.isoformat() if isinstance(one, pd.Timestamp) else one)
