"""Points, lines and polygons with their attributes, in longitude and latitude."""

import codecs
import io
import json
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
import shapely.geometry

from citycast.core.data import Array
from citycast.core.errors import CitycastError, NoSystemError, listing, require
from citycast.core.places import Outlines
from citycast.core.wording import option
from citycast.io.bundles import has_coordinates
from citycast.io.formats import Source, contents, files, one_file, read_table
from citycast.io.formats.files import File
from citycast.io.locations import row_points
from citycast.io.tables import Table, from_frame

_GEOMETRY = r"(the_)?geom(etry)?|wkt|shape|point|location"
_DAMAGE = (KeyError, TypeError, AttributeError, IndexError, RecursionError, shapely.errors.ShapelyError)


@dataclass(frozen=True)
class Features:
    """Shapes, and a row of attributes for each."""

    shapes: Array
    table: Table

    def of_dimension(self, dimension: int, what: str) -> Features:
        """Only the points (0), lines (1) or polygons (2), of which there must be some."""
        chosen = (shapely.get_dimensions(self.shapes) == dimension) & ~shapely.is_empty(self.shapes)
        if not chosen.any():
            raise CitycastError(f"{self.table.name} holds no {what}.")
        return Features(self.shapes[chosen], self.table.rows(chosen))

    def attribute(self, given: str | None, flag: str, usual: Sequence[str]) -> int | None:
        """The column that a flag names, or else the first that has one of the usual names, best first."""
        if given:
            return self.table.column(given, flag)
        return next((column for pattern in usual for column in self.table.matching(pattern)), None)


def read_features(source: Source, crs: str | None = None) -> Features:
    """Read GeoJSON, a shapefile, or a table with coordinates or WKT. ``crs`` is for a file that names none."""
    found = [] if isinstance(source, pd.DataFrame) else contents(source)
    if len(found) == 1 and found[0].suffix == ".shp":
        found = [file for file in files.in_folder(Path(str(source)).parent) if file.path.stem == found[0].path.stem]
    if any(file.suffix == ".shp" for file in found):
        features, own = _shapefile(found)
    elif len(drawn := [file for file in found if file.suffix in (".geojson", ".json")]) == 1:
        features, own = _geojson(drawn[0])
    else:
        features, own = _table(source), None
    bounds = shapely.bounds(features.shapes)
    if np.isinf(bounds).any():
        raise CitycastError(f"{features.table.name} has an infinite coordinate.")
    if not (present := ~np.isnan(bounds[:, 0])).any():
        raise CitycastError(f"{features.table.name} holds no shapes.")
    if np.isnan(shapely.get_coordinates(features.shapes[present])).any():
        raise CitycastError(f"{features.table.name} has a coordinate that is not a number.")
    features = Features(shapely.force_2d(features.shapes[present]), features.table.rows(present))
    return _in_degrees(features, own, crs)


def _features(name: str, geometries: Sequence[Any], attributes: Sequence[dict[str, Any]]) -> Features:
    with np.errstate(invalid="ignore"):
        shapes = np.array([shapely.geometry.shape(one) if one else None for one in geometries], object)
    plain = [
        {key: str(value) if isinstance(value, list | dict) else value for key, value in row.items()}
        for row in attributes
    ]
    return Features(shapes, from_frame(pd.DataFrame(plain, pd.RangeIndex(len(shapes)), dtype=object), name))


def _geojson(file: File) -> tuple[Features, str | None]:
    with file.open(*_DAMAGE) as stream:
        document = json.load(stream)
        listed = document.get("features", [document if "geometry" in document else {"geometry": document}])
        attributes = [
            (one.get("properties") or {}) | ({"feature id": one["id"]} if "id" in one else {}) for one in listed
        ]
        crs = (document.get("crs") or {}).get("properties", {}).get("name")
        return _features(file.name, [one["geometry"] for one in listed], attributes), crs


def _shapefile(found: Sequence[File]) -> tuple[Features, str | None]:
    require("geo", "shapefile")
    import shapefile

    main = [file for file in found if file.suffix == ".shp"]
    if len(main) > 1:
        raise CitycastError(
            f"There are several shapefiles: {listing(file.name for file in main)}. Unpack and name one."
        )
    name, stem = main[0].name, main[0].path.with_suffix("")
    by_suffix = {file.suffix: file for file in found if file.path.with_suffix("") == stem}
    if ".dbf" not in by_suffix:
        raise CitycastError(f"{name} needs its .dbf file beside it.")
    encoding = _code_page(by_suffix[".cpg"]) if ".cpg" in by_suffix else "utf-8"
    crs = by_suffix[".prj"].read_text() if ".prj" in by_suffix else None
    shp, dbf = (io.BytesIO(by_suffix[suffix].read_bytes()) for suffix in (".shp", ".dbf"))
    with files.reading(name, shapefile.ShapefileException, struct.error, LookupError, *_DAMAGE):
        listed = shapefile.Reader(shp=shp, dbf=dbf, encoding=encoding, encodingErrors="replace").shapeRecords()
        geometries = [one.shape.__geo_interface__ if one.shape.points else None for one in listed]
        return _features(name, geometries, [one.record.as_dict() for one in listed]), crs


def _code_page(file: File) -> str:
    """The encoding that a .cpg file names. ESRI writes 'ANSI 1252', 'OEM 850' and '88591'."""
    text = file.read_bytes().decode("ascii", "ignore").strip()
    name = re.sub(r"(?i)^(?:ansi|oem|cp|windows)?[ _-]*(\d{3,4}|65001)$", r"cp\1", text)
    name = re.sub(r"(?i)^(?:iso)?[ _-]*8859[ _-]*(\d\d?)$", r"iso8859-\1", name)
    name = re.sub(r"(?i)^(ansi|system)$", "cp1252", name)
    try:
        return codecs.lookup(name or "utf-8").name
    except LookupError, ValueError:
        raise CitycastError(
            f"{file.name} names the unknown encoding {text[:60]!r}. Write UTF-8 or 1252 there."
        ) from None


def _table(source: Source) -> Features:
    def has_shapes(table: Table) -> bool:
        return has_coordinates(table) or _wkt_column(table) is not None

    table = read_table(source if isinstance(source, pd.DataFrame) else one_file(source, has_shapes))
    if (column := _wkt_column(table)) is not None:
        return Features(shapely.from_wkt(table.text(column), on_invalid="ignore"), table)
    if not has_coordinates(table):
        raise CitycastError(f"{table.name} needs latitude and longitude, or WKT. It has {listing(table.header, 12)}.")
    points, projected = row_points(table)
    shapes = shapely.points(points if projected else points[:, ::-1])
    shapes[~np.isfinite(points).all(axis=1)] = None
    return Features(shapes, table)


def _wkt_column(table: Table) -> int | None:
    for column in [*table.matching(_GEOMETRY), *range(min(len(table.header), 50))]:
        cells = table.cells[column].iloc[:100].dropna()
        if any(re.match(r"(?i)\s*(multi)?(point|linestring|polygon)\s*z?\s*\(", str(cell)) for cell in cells[:3]):
            return column
    return None


def _in_degrees(features: Features, own: str | None, given: str | None) -> Features:
    """A system that the file names holds. One that is given is for coordinates that cannot be degrees."""
    name, like_degrees = features.table.name, (np.median(np.abs(shapely.bounds(features.shapes)), axis=0) <= 180).all()
    if like_degrees and (own is None or re.search(r"CRS84|4326\"?\]*$", own)):
        return features
    if not (system := own or given):
        cause = f"{name} is not in degrees, and names no coordinate system."
        raise NoSystemError(cause, f"Give it, as in {option('crs', 'EPSG:2263')}.")
    require("geo", "pyproj")
    import pyproj

    try:
        transformer = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True)
    except pyproj.exceptions.ProjError:
        raise CitycastError(f"{name}: {system[:60]!r} is not a known coordinate system.") from None
    shapes = shapely.transform(features.shapes, lambda points: np.column_stack(transformer.transform(*points.T)))
    if not np.isfinite(shapely.total_bounds(shapes)).all():
        raise CitycastError(f"{name}: its coordinates do not fit the system {system[:60]!r}.")
    return replace(features, shapes=shapes)


def read_outlines(source: Source) -> Outlines:
    """The regions of a file that ``demand`` wrote, with no more detail than a map of all of them shows."""
    features = read_features(source).of_dimension(2, "regions")
    west, south, east, north = shapely.total_bounds(features.shapes)
    shapes = shapely.simplify(features.shapes, max(east - west, north - south) / 4000)
    ids = features.table.text(features.table.column("id", "the regions' ids"))
    return {
        name: [np.round(ring.coords, 5).tolist() for ring in shapely.get_rings(shapely.get_parts(shape))]
        for name, shape in zip(ids, shapes, strict=True)
    }
