"""The regions that trips are counted in. A region has its south and west edges, and not its north and east ones."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from citycast.core.data import Array, positions, sorted_ids
from citycast.core.errors import CitycastError, require
from citycast.core.wording import option
from citycast.datasets.demand.lookup import NUDGE, Lookup
from citycast.io.trips import Stops

MOST_REGIONS = 50_000
_METRES_A_DEGREE = 111_195.0
_UNITS = {"km": 1000.0, "m": 1.0, "mi": 1609.344, "ft": 0.3048}
_ACROSS_TOWN = 0.2
_TICKS = 1e9
"""Grid lines are compared in whole billionths of a degree, so that a point on one is not lost to rounding."""


class Box(NamedTuple):
    """Degrees of longitude and latitude."""

    west: float
    south: float
    east: float
    north: float

    @classmethod
    def parse(cls, given: str | Sequence[float]) -> Self:
        """Read 'W,S,E,N'."""
        hint = (
            "Give west,south,east,north in degrees, longitude first, as in "
            f"{option('bbox', '-74.03,40.68,-73.91,40.82')}"
        )
        try:
            box = cls(*map(float, given.split(",") if isinstance(given, str) else given))
        except TypeError, ValueError:
            raise CitycastError(f"{option('bbox')} {given!r} is not four numbers. {hint}.") from None
        if not (-180 <= box.west < box.east <= 180 and -90 <= box.south < box.north <= 90):
            raise CitycastError(
                f"{option('bbox')} {box} is no box: west must be below east, and south below north. {hint}."
            )
        return box

    @classmethod
    def around(cls, lon: Array, lat: Array, stations: Array | None = None) -> Self:
        """A box to the hundredth of a degree that holds nearly all of these points, and no far stray ones.

        It also holds all ``stations`` that are not far astray. They are a row of longitudes over one of latitudes.
        """
        near = _without_strays(np.stack([lon, lat]), 0.01)
        low, high = np.quantile(near, 0.005, axis=1, method="lower"), np.quantile(near, 0.995, axis=1, method="higher")
        if stations is not None and stations.size:
            points = np.c_[low, high, _without_strays(stations, _ACROSS_TOWN)]
            low, high = points.min(axis=1), points.max(axis=1)
        return cls(*(np.floor(100 * low) / 100).tolist(), *((np.floor(100 * high) + 1) / 100).tolist())

    @property
    def metres(self) -> tuple[float, float]:
        """The box's height and width."""
        shrink = math.cos(math.radians((self.south + self.north) / 2))
        return _METRES_A_DEGREE * (self.north - self.south), _METRES_A_DEGREE * shrink * (self.east - self.west)

    def holds(self, lon: Array, lat: Array) -> Array:
        """Which points are in the box."""
        return (lon >= self.west) & (lon < self.east) & (lat >= self.south) & (lat < self.north)

    def __str__(self) -> str:
        return ",".join(f"{edge:.9g}" for edge in self)


def _without_strays(points: Array, near: float) -> Array:
    """A point that is within ``near`` degrees of the middle one is never a stray."""
    away = np.abs(points - np.median(points, axis=1, keepdims=True)).max(axis=0)
    return points[:, away <= max(10 * np.quantile(away, 0.75), near)]


@dataclass(frozen=True)
class Regions:
    """Ids, shapes in longitude and latitude, and the way from points to positions among them."""

    ids: tuple[str, ...]
    shapes: Array | None
    """None for zones that trips name and no file draws."""
    locate: Callable[[Array, Array], Array]
    """From longitudes and latitudes, which may be NaN, to positions; -1 outside."""
    description: str
    stations: pd.DataFrame | None = None
    """For zones without shapes that trips give points for: ``id``, ``name``, ``latitude`` and ``longitude``."""

    def find(self, names: Sequence[str]) -> Array:
        """The position of each zone that trips name; -1 for one that is not among these."""
        own = positions(names, self.ids)
        return np.where(own >= 0, own, positions(list(map(whole, names)), list(map(whole, self.ids))))

    def of(self, stops: Stops) -> Array:
        """The position of each stop's region; -1 for one that is in none."""
        if stops.zone:
            return self.find(stops.zone[1])[stops.zone[0]]
        assert stops.lon is not None and stops.lat is not None
        return self.locate(stops.lon, stops.lat)


def whole(name: str) -> str:
    """An id without the '.0' that a column of numbers gets where some of its cells are empty."""
    return name.removesuffix(".0") if name[:-2].isdigit() else name


def _check_number(count: float, what: str, remedy: str) -> None:
    if count > MOST_REGIONS:
        raise CitycastError(f"{what} makes {count:,.0f} regions, past the limit of {MOST_REGIONS:,}. {remedy}.")


def parse_grid(text: str) -> tuple[int, int]:
    """Read 'ROWSxCOLS'."""
    if not (match := re.fullmatch(r"([1-9]\d*) ?[x×*] ?([1-9]\d*)", text.strip().lower())):
        raise CitycastError(f"{option('grid')} {text!r} is not rows by columns. Write it as 14x10.")
    _check_number(int(match[1]) * int(match[2]), f"{option('grid')} {text}", "Use fewer rows and columns")
    return int(match[1]), int(match[2])


def parse_length(text: str) -> float:
    """Read '1km' or '500m' as metres."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(km|m|mi|ft)", text.strip().lower())
    if not match or not float(match[1]):
        raise CitycastError(f"{option('cell')} {text!r} is not a length. Write it with its unit, as in 1km or 500m.")
    return float(match[1]) * _UNITS[match[2]]


def cells_of_size(box: Box, cell: str) -> tuple[int, int]:
    """The rows and columns that fill the box with equal cells as near to that size as can be."""
    rows, columns = (max(1, round(side / parse_length(cell))) for side in box.metres)
    _check_number(
        rows * columns, f"{option('cell')} {cell} in the box {box}", f"Use larger cells or a smaller {option('bbox')}"
    )
    return rows, columns


def in_ticks(degrees: Array, origin: float, ticks_a_degree: float) -> Array:
    """Coordinates as whole numbers from an origin. One that is missing comes out far below any that is not."""
    ticks = np.fmax(degrees, -999, dtype=float)  # the rest is in place, which takes half the time
    np.minimum(ticks, 999, out=ticks)
    ticks -= origin
    ticks *= ticks_a_degree
    return np.rint(ticks, out=ticks).astype(np.int64)


def grid(box: Box, rows: int, columns: int) -> Regions:
    """Equal cells. Row 0 is the southernmost and column 0 the westernmost."""

    def index(degrees: Array, low: float, high: float, count: int) -> Array:
        return in_ticks(degrees, low, _TICKS) * count // max(round((high - low) * _TICKS), 1)

    def locate(lon: Array, lat: Array) -> Array:
        row, column = index(lat, box.south, box.north, rows), index(lon, box.west, box.east, columns)
        return np.where((row >= 0) & (row < rows) & (column >= 0) & (column < columns), row * columns + column, -1)

    lats = np.linspace(box.south, box.north, rows + 1).round(9)
    lons = np.linspace(box.west, box.east, columns + 1).round(9)
    row, column = np.divmod(np.arange(rows * columns), columns)
    ids = tuple(f"r{r:0{len(str(rows - 1))}}c{c:0{len(str(columns - 1))}}" for r, c in zip(row, column, strict=True))
    shapes = np.asarray(shapely.box(lons[column], lats[row], lons[column + 1], lats[row + 1]))
    size = f"{box.metres[0] / rows:,.0f} by {box.metres[1] / columns:,.0f} m"
    return Regions(ids, shapes, locate, f"{rows} rows by {columns} columns of {size} in the box {box}")


def hexagons(box: Box, resolution: int) -> Regions:
    """The H3 cells that overlap the box, each of them whole."""
    require("geo", "h3")
    import h3

    count = math.prod(box.metres) / h3.average_hexagon_area(resolution, "m^2")
    _check_number(
        count, f"{option('h3')} {resolution} in the box {box}", f"Use a lower resolution or a smaller {option('bbox')}"
    )
    outline = h3.geo_to_h3shape(shapely.box(*box).__geo_interface__)
    ids = tuple(sorted(h3.h3shape_to_cells_experimental(outline, resolution, "overlap")))
    return of_hexagons(ids, f"H3 cells of resolution {resolution} over the box {box}")


def of_hexagons(ids: tuple[str, ...], description: str) -> Regions:
    """These H3 cells, which are of one resolution."""
    require("geo", "h3")
    import h3

    resolution = h3.get_resolution(ids[0])
    shapes = np.array([shapely.Polygon([(lon, lat) for lat, lon in h3.cell_to_boundary(cell)]) for cell in ids])
    position = {cell: index for index, cell in enumerate(ids)}

    def exact(lon: Array, lat: Array) -> Array:
        cells = map(h3.latlng_to_cell, lat.tolist(), lon.tolist(), [resolution] * len(lat), strict=True)
        return np.fromiter((position.get(cell, -1) for cell in cells), np.intp, len(lat))

    return Regions(ids, shapes, Lookup(shapes, exact), description)


def polygons(ids: Sequence[str], shapes: Array, box: Box | None, name: str) -> Regions:
    """A user's zones, whole; with a box, those that reach into it. Where zones overlap, the first has the point."""
    if box:
        inside = shapely.area(shapely.intersection(shapes, shapely.box(*box))) > 0
        if not inside.any():
            raise CitycastError(
                f"No zone of {name} lies in the box {box}. They lie in {Box(*shapely.total_bounds(shapes))}."
            )
        ids, shapes = np.array(ids, object)[inside].tolist(), shapes[inside]
    _check_number(len(ids), name, f"Merge zones, or pick some with {option('bbox')}")
    tree = shapely.STRtree(shapes)
    shapely.prepare(shapes)

    def exact(lon: Array, lat: Array) -> Array:
        x, y = lon + NUDGE[0], lat + NUDGE[1]
        point, zone = tree.query(shapely.points(x, y))
        hit, found = shapely.contains_xy(shapes[zone], x[point], y[point]), np.full(len(x), len(shapes))
        np.minimum.at(found, point[hit], zone[hit])
        return np.where(found < len(shapes), found, -1)

    return Regions(tuple(ids), shapes, Lookup(shapes, exact), f"the zones in {name}")


def named(names: Iterable[str], earlier: Sequence[str] = ()) -> Regions:
    """Zones that are only names: the ``earlier`` ones, and any others that trips name."""
    new = set(map(whole, names)) - set(map(whole, earlier)) - {""}
    ids = sorted_ids([*earlier, *new])
    _check_number(len(ids), "The trips' zone column", f"Check that {option('zone_col')} names the zones")
    return Regions(ids, None, lambda lon, lat: np.full(len(lon), -1), "the zones that the trips name")


def clipped(regions: Regions, box: Box) -> Regions:
    """Regions that take only the points within a box."""
    return replace(regions, locate=lambda lon, lat: regions.locate(np.where(box.holds(lon, lat), lon, np.nan), lat))
