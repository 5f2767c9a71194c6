"""What a map shows of an OpenStreetMap extract, GeoJSON or a shapefile: each shape with its layer and its name."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import shapely

from citycast.core.basemap import OSM_CREDIT
from citycast.core.data import Array
from citycast.core.errors import CitycastError, NoSystemError, require
from citycast.io import osm
from citycast.io.coast import sea_within
from citycast.io.formats import Source
from citycast.io.names import containing, plain
from citycast.io.shapes import read_features

type _Shape = tuple[shapely.Geometry, str, str]

_COAST = "natural", "coastline"


def _tagged(layer: str, key: str, values: str) -> dict[tuple[str, str], str]:
    return {(key, value): layer for value in values.split()}


_WAYS = {
    **_tagged("motorway", "highway", "motorway trunk"),
    **_tagged("main road", "highway", "primary secondary motorway_link trunk_link"),
    **_tagged("street", "highway", "tertiary residential unclassified living_street pedestrian road"),
    **_tagged("street", "highway", "primary_link secondary_link tertiary_link"),
    **_tagged("railway", "railway", "rail light_rail"),
    **_tagged("river", "waterway", "river canal"),
    _COAST: "river",
}
_AREAS = {
    **_tagged("water", "natural", "water"),
    **_tagged("water", "waterway", "riverbank dock"),
    **_tagged("water", "landuse", "reservoir"),
    **_tagged("park", "leisure", "park nature_reserve golf_course"),
    **_tagged("park", "landuse", "forest cemetery recreation_ground"),
    **_tagged("park", "natural", "wood"),
}
_PLACES = {
    **_tagged("town", "place", "city town borough"),
    **_tagged("district", "place", "suburb village quarter neighbourhood"),
    **_tagged("spot", "place", "hamlet square island"),
}

_NAMES = (
    "name|(full|st|street|road|area|zone|nta|boro)_?name|label",
    "zone|district|neighbou?rhood|street|road|nom|nombre|bezeichnung",
    r".*name(_.*|\d*|lsad)",
    "ref",
)
_CLASSES = r"(f_?)?class|(.*_)?type|kind|category|layer|highway|railway|waterway|natural|water|leisure|landuse|place"
_WATER = containing(
    r"\w*water(s|ways?)?|rivers?|riverbank|lakes?|canal|stream|reservoir|sea|ocean|bay|coast\w*|hydro\w*"
)
_WORDS = (
    {"town": containing("city|town|borough"), "district": containing("suburb|village|quarter|neighbou?rhood")},
    {
        "river": _WATER,
        "railway": containing(r"rail\w*|subway|metro|tram"),
        "main road": containing("primary|secondary|arterial|major|(motorway|trunk)_link"),
        "motorway": containing("motorway|trunk|freeway|expressway|interstate"),
    },
    {"water": _WATER, "park": containing("parks?|forest|wood|grass|garden|cemetery")},
)
"""For points, lines and polygons, the words of each layer."""
_OTHERS = "spot", "street", "area"


def read_shapes(source: Source) -> tuple[pd.DataFrame, str]:
    """A table of ``shape``, ``layer`` and ``name``, in longitude and latitude; and the credit that it needs."""
    shapes, credit = (list(_of_extract(str(source))), OSM_CREDIT) if osm.is_osm(source) else _of_features(source)
    return pd.DataFrame(shapes, columns=["shape", "layer", "name"], dtype=object), credit


def _layer(tags: Mapping[str, str], layers: Mapping[tuple[str, str], str]) -> str:
    return next(layers[pair] for pair in tags.items() if pair in layers)


def _of_extract(path: str) -> Iterator[_Shape]:
    require("geo", "osmium")
    import osmium

    ways = osm.read_ways(path, list(_WAYS))
    piece, points = ways.pieces(), ways.points[:, ::-1]
    for run in np.split(piece, np.flatnonzero(np.diff(piece) > 1) + 1) if len(piece) else ():
        tags = ways.tags[ways.way[run[0]]]
        layer = _layer(tags, _WAYS)
        if layer in ("motorway", "main road") or tags.get("tunnel") not in ("yes", "culvert"):
            name = (layer == "motorway" and tags.get("ref", "").partition(";")[0]) or tags.get("name", "")
            yield shapely.linestrings(points[run[0] : run[-1] + 2]), layer, "" if layer == "railway" else name
    is_coast = np.array([_COAST in tags.items() for tags in ways.tags], bool)
    if len(coast := piece[is_coast[ways.way[piece]]]):
        frame = shapely.box(*osm.bounds(path) or (*np.nanmin(points, axis=0), *np.nanmax(points, axis=0)))
        yield from ((one, "water", "") for one in sea_within(frame, np.stack([points[coast], points[coast + 1]], 1)))
    for tags, outline in osm.read_areas(path, [*_AREAS, *_PLACES]):
        layer, shape = _layer(tags, _AREAS | _PLACES), shapely.from_wkb(outline)
        yield shape if layer in _AREAS.values() else shape.centroid, layer, tags.get("name", "")
    for node in osm.objects(path, "NODE", osmium.filter.TagFilter(*_PLACES)):
        if node.location.valid():
            yield shapely.Point(node.lon, node.lat), _layer(dict(node.tags), _PLACES), node.tags.get("name", "")


def _of_features(source: Source) -> tuple[list[_Shape], str]:
    """A shape's layer goes by the words in its class or, failing those, in the file's name."""
    try:
        features = read_features(source)
    except NoSystemError as error:
        raise CitycastError(f"{error.cause} Save it in WGS 84, or put its .prj file beside it.") from None
    table = features.table
    named, blank = features.attribute(None, "", _NAMES), np.full(len(features.shapes), "", object)
    names, classes = blank if named is None else table.text(named), blank
    for column in table.matching(_CLASSES):
        classes = classes + " " + table.text(column)
    file_name = plain(re.split(r"[/\\]", table.name)[-1])
    shapes, rows = single_parts(features.shapes)
    keys = list(zip(shapely.get_dimensions(shapes).tolist(), classes[rows], strict=True))
    layers = {key: _by_words(key[0], plain(key[1])) or _by_words(key[0], file_name) for key in set(keys)}
    found = zip(shapes, (layers[key] or _OTHERS[key[0]] for key in keys), names[rows], strict=True)
    is_from_osm = table.matching(r"osm_(way_)?id|highway") or re.fullmatch(containing("osm"), file_name)
    return list(found), OSM_CREDIT if is_from_osm else ""


def _by_words(dimension: int, words: str) -> str | None:
    return next((layer for layer, pattern in _WORDS[dimension].items() if re.fullmatch(pattern, words)), None)


def single_parts(shapes: Array) -> tuple[Array, Array]:
    """The points, lines and polygons that shapes consist of, and the position of each one's shape."""
    rows = np.arange(len(shapes))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, whose = shapely.get_parts(shapes, return_index=True)
        rows = rows[whose]
    filled = ~shapely.is_empty(shapes)
    return shapes[filled], rows[filled]
