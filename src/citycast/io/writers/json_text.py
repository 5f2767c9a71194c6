"""JSON records, JSON lines and GeoJSON."""

import json
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from citycast.io.writers.cells import pieces_of

if TYPE_CHECKING:
    from citycast.io.writers.geometry import Geometry

_ROWS_AT_ONCE, _COORDINATES_AT_ONCE = 100_000, 2_000_000


def write_records(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    """A list with an object for each row."""
    _write_list(map(_objects, pieces_of(chunks, _ROWS_AT_ONCE)), file)
    file.write(b"\n")


def write_lines(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    """An object on each line."""
    for piece in pieces_of(chunks, _ROWS_AT_ONCE):
        file.write(b"\n".join(_objects(piece).to_pylist()) + b"\n")


def write_features(chunks: Iterable[pd.DataFrame], file: IO[bytes], geometry: Geometry) -> None:
    """A feature for each row, as in RFC 7946."""
    import shapely

    def features(piece: pd.DataFrame) -> Any:
        codes, shapes = geometry.of_rows(piece)
        drawn = _texts([text or "null" for text in shapely.to_geojson(shapes)], codes)
        return _joined('{"type":"Feature","properties":', _objects(piece), ',"geometry":', drawn, "}")

    largest = int(shapely.get_num_coordinates(list(geometry.shapes.values())).max(initial=1))
    size = min(_COORDINATES_AT_ONCE // largest + 1, _ROWS_AT_ONCE)
    file.write(b'{"type":"FeatureCollection","features":')
    _write_list(map(features, pieces_of(chunks, size)), file)
    file.write(b"}\n")


def _write_list(pieces: Iterable[Any], file: IO[bytes]) -> None:
    file.write(b"[")
    for index, items in enumerate(pieces):
        file.write((b",\n" if index else b"\n") + b",\n".join(items.to_pylist()))
    file.write(b"\n]")


def _objects(table: pd.DataFrame) -> Any:
    """Each row as JSON."""
    parts: list[Any] = []
    for name, column in table.items():
        parts += [f"{',' if parts else '{'}{json.dumps(str(name), ensure_ascii=False)}:", _values(column)]
    return _joined(*parts, "}")


def _values(column: pd.Series[Any]) -> Any:
    """Each cell as JSON. A float has a point even where it is whole, since readers take a column's type from that."""
    if column.dtype.kind in "biuf":
        finite = pa.array(column.where(np.isfinite(column)) if column.dtype.kind == "f" else column, from_pandas=True)
        texts = finite.cast(pa.string())
        if column.dtype.kind == "f":
            texts = pyarrow.compute.if_else(pyarrow.compute.match_substring_regex(texts, "[.e]"), texts, _point(texts))
        return texts.fill_null("null")
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    plain = (None if pd.isna(one) else one.isoformat() if isinstance(one, pd.Timestamp) else one for one in distinct)
    return _texts([json.dumps(one, ensure_ascii=False, default=str) for one in plain], codes)


def _point(texts: Any) -> Any:
    return pyarrow.compute.binary_join_element_wise(texts, "0", ".")


def _texts(distinct: list[str], codes: Any) -> Any:
    return pa.array(distinct, pa.large_string()).take(codes)


def _joined(*parts: Any) -> Any:
    """Columns of text and plain texts side by side, as bytes."""
    columns = ((pa.scalar(part) if isinstance(part, str) else part).cast(pa.large_binary()) for part in (*parts, ""))
    return pyarrow.compute.binary_join_element_wise(*columns)
