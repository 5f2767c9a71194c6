"""The roads of an OpenStreetMap extract."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from citycast.data import Array, Roads
from citycast.errors import CitycastError, require
from citycast.io.formats.files import reading
from citycast.io.names import plain
from citycast.io.tables import FilePath

_MAIN_ROADS = ("motorway", "trunk", "primary", "secondary", "tertiary")
_DRIVABLE = (
    *_MAIN_ROADS,
    *(f"{road}_link" for road in _MAIN_ROADS),
    "unclassified",
    "residential",
    "living_street",
    "road",
)
_ACCESS_KEYS = ("motorcar", "motor_vehicle", "vehicle", "access")


def is_osm(source: object) -> bool:
    """Whether something is the path of an extract."""
    return isinstance(source, str | Path) and bool(re.search(r"(?i)\.(pbf|osm(\.gz|\.bz2)?)$", str(source)))


def ways(path: FilePath, *tags: tuple[str, str]) -> Iterator[Any]:
    """The ways that have one of these tags, with their nodes' locations. Each is valid until the next is taken."""
    require("geo", "osmium")
    import osmium

    if not is_osm(path):
        raise CitycastError(f"{path} is not an OpenStreetMap extract, whose name ends in .osm.pbf or .osm.")
    with reading(str(path), RuntimeError):
        # Given a relative name that looks like an address, the library would try to download it.
        processor = osmium.FileProcessor(Path(path).resolve(strict=True), osmium.osm.NODE | osmium.osm.WAY)
        only_ways = osmium.filter.EntityFilter(osmium.osm.WAY)
        yield from processor.with_locations().with_filter(only_ways).with_filter(osmium.filter.TagFilter(*tags))


def _directions(tags: Mapping[str, str]) -> tuple[bool, bool]:
    """Whether cars may drive a way in the order of its nodes, and against it."""
    access = next((tags[key] for key in _ACCESS_KEYS if key in tags), "yes")
    if access in ("no", "private") or tags.get("area") == "yes":
        return False, False
    implied = tags["highway"] == "motorway" or tags.get("junction") in ("roundabout", "circular")
    oneway = tags.get("oneway", "yes" if implied else "no")
    return oneway not in ("-1", "reverse"), oneway not in ("yes", "true", "1")


def _labels(tags: Mapping[str, str]) -> frozenset[str]:
    """A road's name and references, and the bare numbers in those: 'I 405' may be called '405'."""
    references = tags.get("ref", "").split(";")
    spellings = [tags.get("name", ""), *references, *(ref.replace(" ", "") for ref in references)]
    return frozenset(filter(None, [*map(plain, spellings), *re.findall(r"\d+", tags.get("ref", ""))]))


def read_roads(path: FilePath) -> Roads:
    """The public roads that cars may use. A way that the extract cuts off keeps the pieces that it has."""
    nodes: list[tuple[int, int, int]] = []
    sizes, directions, labels = [], [], []
    for way in ways(path, *(("highway", kind) for kind in _DRIVABLE)):
        if any(allowed := _directions(way.tags)):
            nodes += [(node.ref, node.y, node.x) for node in way.nodes]
            sizes.append(len(way.nodes))
            directions.append(allowed)
            labels.append(_labels(way.tags))
    if not nodes:
        raise CitycastError(f"{path} has no roads that cars may use.")
    table: Array = np.array(nodes, np.int64)
    _, first, node = np.unique(table[:, 0], return_index=True, return_inverse=True)
    points, road = table[first, 1:] / 1e7, np.repeat(np.arange(len(sizes)), sizes)
    located = np.abs(points[node, 0]) <= 90
    piece = np.flatnonzero((road[:-1] == road[1:]) & located[:-1] & located[1:] & (node[:-1] != node[1:]))
    forward, backward = (piece[allowed[road[piece]]] for allowed in np.array(directions).T)
    start, end = np.r_[forward, backward + 1], np.r_[forward + 1, backward]
    return Roads(str(path), points, node[start], node[end], road[start], labels)
