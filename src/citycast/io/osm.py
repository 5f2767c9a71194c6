"""The roads and areas of an OpenStreetMap extract."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, require
from citycast.core.places import Roads
from citycast.io.formats.files import reading
from citycast.io.names import plain
from citycast.io.tables import FilePath

_MAIN_ROADS = ("motorway", "trunk", "primary", "secondary", "tertiary")
_MINOR_ROADS = ("unclassified", "residential", "living_street", "road")
_DRIVABLE = (*_MAIN_ROADS, *(f"{road}_link" for road in _MAIN_ROADS), *_MINOR_ROADS)
_CARS = ("motorcar", "motor_vehicle", "vehicle")
"""The classes that a car belongs to. A tag for a narrower one overrides that for a wider one."""
_NOT_FOR_CARS = frozenset(("no", "private", "agricultural", "forestry", "emergency", "military", "psv", "bus"))
_ONEWAY = {
    **dict.fromkeys(("yes", "true", "1"), (True, False)),
    **dict.fromkeys(("-1", "reverse"), (False, True)),
    **dict.fromkeys(("no", "false", "0", "alternating"), (True, True)),
    "reversible": (False, False),  # it runs one way for hours, so neither can be counted on
}


def is_osm(source: object) -> bool:
    """Whether something is the path of an extract."""
    return isinstance(source, str | Path) and bool(re.search(r"(?i)\.(pbf|xml|osm(\.gz|\.bz2)?)$", str(source)))


@dataclass(frozen=True)
class Ways:
    """Ways and their nodes, end to end."""

    tags: list[dict[str, str]]
    way_ids: Array
    way: Array
    """Each node's position in ``tags``."""
    ids: Array
    points: Array
    """(node, 2) latitude and longitude; NaN where the extract cuts a way off."""

    def pieces(self) -> Array:
        """The positions of the nodes from which a way runs on to the next, where both have coordinates."""
        located = ~np.isnan(self.points[:, 0])
        return np.flatnonzero((self.way[:-1] == self.way[1:]) & located[:-1] & located[1:])


def _file(path: FilePath) -> Any:
    import osmium

    # Given a relative name that looks like an address, the library would try to download it.
    whole = str(Path(path).resolve(strict=True))
    return osmium.io.File(whole, "osm") if whole.lower().endswith(".xml") else whole


def bounds(path: FilePath) -> tuple[float, float, float, float] | None:
    """West, south, east and north, if the extract says what it was cut to."""
    import osmium

    with reading(str(path), RuntimeError):
        box = osmium.FileProcessor(_file(path), osmium.osm.NOTHING).header.box()
    return (box.bottom_left.lon, box.bottom_left.lat, box.top_right.lon, box.top_right.lat) if box.valid() else None


def read_areas(path: FilePath, wanted: Sequence[tuple[str, str]]) -> Iterator[tuple[dict[str, str], str]]:
    """The tags and the WKB of each whole area that has one of these pairs of a key and a value."""
    import osmium

    chosen, factory = osmium.filter.TagFilter(*wanted), osmium.geom.WKBFactory()
    with reading(str(path), RuntimeError):
        processor = osmium.FileProcessor(_file(path)).with_areas(chosen).with_filter(chosen)
        for area in processor:
            if isinstance(area, osmium.osm.Area) and area.num_rings()[0]:
                yield dict(area.tags), factory.create_multipolygon(area)


def objects(path: FilePath, kind: Literal["NODE", "WAY", "RELATION"], *filters: Any) -> Iterator[Any]:
    """The nodes, ways or relations that pass osmium's filters. Each is valid only until the next is taken."""
    import osmium

    with reading(str(path), RuntimeError):
        file, wanted = _file(path), getattr(osmium.osm, kind)
        processor = osmium.FileProcessor(file, osmium.osm.NODE | wanted if kind == "WAY" else wanted)
        processor = processor.with_locations() if kind == "WAY" else processor
        for one in (osmium.filter.EntityFilter(wanted), *filters):
            processor = processor.with_filter(one)
        yield from processor


def read_ways(path: FilePath, wanted: Sequence[Any]) -> Ways:
    """The ways that have one of these keys, or one of these pairs of a key and a value."""
    require("geo", "osmium")
    import osmium

    tags, way_ids, sizes, nodes = [], [], [], []
    choose = osmium.filter.KeyFilter if isinstance(wanted[0], str) else osmium.filter.TagFilter
    for way in objects(path, "WAY", choose(*wanted)):
        tags.append(dict(way.tags))
        way_ids.append(way.id)
        sizes.append(len(way.nodes))
        nodes += [(node.ref, node.y, node.x) for node in way.nodes]
    table = np.array(nodes, np.int64).reshape(-1, 3)
    ids, lacking = table[:, 0], np.abs(table[:, 1]) > 90e7
    if (ids[lacking] < 0).any() or 2 * lacking.sum() > len(ids):  # drawn in an editor, or listed after their ways
        sought = set(ids[lacking].tolist())
        found = {n.id: (n.location.y, n.location.x) for n in objects(path, "NODE") if n.id in sought}
        table[lacking, 1:] = [found.get(node, place) for node, *place in table[lacking].tolist()]
    points = np.where(np.abs(table[:, 1:2]) > 90e7, np.nan, table[:, 1:] / 1e7)
    return Ways(tags, np.array(way_ids, np.int64), np.repeat(np.arange(len(sizes)), sizes), ids, points)


def _is_open(tags: Mapping[str, str], direction: str) -> bool:
    """Whether the access tags let any car drive a way 'forward' or 'backward'."""
    keys = (key for mode in (*_CARS, "access") for key in (f"{mode}:{direction}", mode))
    access = next((tags[key] for key in keys if key in tags), "yes")
    return not _NOT_FOR_CARS.issuperset(map(str.strip, access.split(";")))


def _directions(tags: Mapping[str, str]) -> tuple[bool, bool]:
    """Whether cars may drive a way in the order of its nodes, and against it."""
    if tags.get("area") == "yes":
        return False, False
    implied = tags["highway"] == "motorway" or tags.get("junction") in ("roundabout", "circular")
    values = (tags.get(key, "") for key in (*(f"oneway:{mode}" for mode in _CARS), "oneway"))
    forward, backward = next((_ONEWAY[value] for value in values if value in _ONEWAY), (True, not implied))
    return forward and _is_open(tags, "forward"), backward and _is_open(tags, "backward")


def _labels(tags: Mapping[str, str]) -> frozenset[str]:
    """A road's name and references, and the bare numbers in those: 'I 405' may be called '405'."""
    references = tags.get("ref", "").split(";")
    spellings = [tags.get("name", ""), *references, *(ref.replace(" ", "") for ref in references)]
    return frozenset(filter(None, [*map(plain, spellings), *re.findall(r"\d+", tags.get("ref", ""))]))


def _restrictions(path: FilePath, way_ids: Array, node_ids: Array) -> pd.DataFrame:
    """The turn restrictions for cars that hold at all times, between two of these ways at one of these nodes."""
    import osmium

    keys, rows = (*(f"restriction:{mode}" for mode in _CARS), "restriction"), list[tuple[int, int, int, bool]]()
    for relation in objects(path, "RELATION", osmium.filter.KeyFilter(*keys)):
        kind = next(relation.tags[key] for key in keys if key in relation.tags)
        exempt = set(map(str.strip, relation.tags.get("except", "").split(";")))
        if kind.startswith(("no_", "only_")) and exempt.isdisjoint(_CARS):
            members = [(member.role, member.type, member.ref) for member in relation.members]
            roles = ("from", "w"), ("via", "n"), ("to", "w")
            ends = ([ref for *own, ref in members if tuple(own) == role] for role in roles)
            rows += [(*turn, kind.startswith("only_")) for turn in itertools.product(*ends)]
    table = pd.DataFrame(rows, columns=["road", "node", "onto", "only"], dtype=np.int64)
    for column, ids in (("road", way_ids), ("node", node_ids), ("onto", way_ids)):
        table[column] = table[column].map(pd.Series(np.arange(len(ids)), ids).groupby(level=0).first())
    return table[table["road"] != table["onto"]].dropna().astype(np.int64)


def read_roads(path: FilePath) -> Roads:
    """The public roads that cars may use. A way that the extract cuts off keeps the pieces that it has."""
    ways = read_ways(path, [("highway", kind) for kind in _DRIVABLE])
    node_ids, first, node = np.unique(ways.ids, return_index=True, return_inverse=True)
    road, piece = ways.way, ways.pieces()
    piece = piece[node[piece] != node[piece + 1]]
    directions = np.array(list(map(_directions, ways.tags)), bool).reshape(-1, 2)
    forward, backward = (piece[allowed[road[piece]]] for allowed in directions.T)
    start, end = np.r_[forward, backward + 1], np.r_[forward + 1, backward]
    if not len(start):
        raise CitycastError(f"{path} has no roads that cars may use, or lacks their nodes.")
    labels, restrictions = list(map(_labels, ways.tags)), _restrictions(path, ways.way_ids, node_ids)
    return Roads(str(path), ways.points[first], node[start], node[end], road[start], labels, restrictions)
