"""A layer of a GeoPackage, through GDAL."""

import itertools
import shutil
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import shapely

from citycast.core.errors import CitycastError
from citycast.io.atomic import draft_of
from citycast.io.writers.cells import as_arrow_rows, pieces_of, with_doubles
from citycast.io.writers.geometry import Geometry

_MULTIPLE = {"Point": shapely.MultiPoint, "Polygon": shapely.MultiPolygon}
_ROWS_AT_ONCE = 20_000


def write_layer(chunks: Iterable[pd.DataFrame], path: Path, layer: str, geometry: Geometry) -> None:
    """Make or replace one layer. The file's other layers and its styles are kept."""
    import pyogrio

    rest = iter(chunks)
    first = next(rest)
    kind, fields = _kind(geometry, first), _fields(first.iloc[:_ROWS_AT_ONCE]).schema
    pieces = pieces_of(itertools.chain([first], rest), _ROWS_AT_ONCE)
    failures: list[BaseException] = []

    def batches() -> Iterable[Any]:
        try:
            yield from (batch for piece in pieces for batch in _arrow(piece, fields, geometry, kind).to_batches())
        except BaseException as error:  # GDAL would pass on only its text
            failures.append(error)

    with draft_of(path, ".gpkg") as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")
        try:
            if path.exists():
                _check_closed(path)
                shutil.copyfile(path, draft)
            rows = pa.RecordBatchReader.from_batches(fields.append(pa.field("geom", pa.binary())), batches())
            system = None if geometry.projected else "EPSG:4326"
            pyogrio.write_arrow(rows, draft, layer, "GPKG", "geom", kind, system, dataset_options={"VERSION": "1.2"})
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise CitycastError(f"Cannot write {path}: {error}") from None
        if failures:
            raise failures[0]


def _check_closed(path: Path) -> None:
    """Changes that another program has yet to bring into the file would be lost, or would spoil the new one."""
    if any(path.with_name(path.name + ending).exists() for ending in ("-wal", "-journal")):
        raise CitycastError(f"{path} is open in another program. Close it there, or write to another name.")


def _kind(geometry: Geometry, table: pd.DataFrame) -> str:
    """The layer's one type of shape."""
    kinds = {shape.geom_type for shape in geometry.of_rows(table)[1] if shape}
    if kinds != {"LineString"}:
        kinds |= {shape.geom_type for shape in geometry.shapes.values()}
    plain = {kind.removeprefix("Multi") for kind in kinds}
    return "Unknown" if len(plain) != 1 else max(kinds, key=len)


def _arrow(table: pd.DataFrame, fields: Any, geometry: Geometry, kind: str) -> Any:
    shapes: Any
    codes, shapes = geometry.of_rows(table)
    if kind.startswith("Multi"):
        shapes = [_MULTIPLE[one.geom_type]([one]) if one and one.geom_type in _MULTIPLE else one for one in shapes]
    drawn = pa.array(shapely.to_wkb(shapes), pa.binary()).take(codes)
    return _fields(table, fields).append_column("geom", drawn)


def _fields(table: pd.DataFrame, schema: Any = None) -> Any:
    """GDAL reads every batch by the first one's ``schema``, and does not check it."""
    in_utc = {
        str(name): column.dt.tz_convert("UTC")
        for name, column in table.items()
        if isinstance(column.dtype, pd.DatetimeTZDtype)
    }
    return as_arrow_rows(with_doubles(table).assign(**in_utc), schema).replace_schema_metadata()
