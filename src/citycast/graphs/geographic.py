"""A graph from coordinates, along each carriageway where roads and directions are known."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.places import Graph, Locations
from citycast.graphs.kernel import FEWEST_NEIGHBOURS, USUAL_NEIGHBOURS, gaussian_graph, typical_reach, without_crowding
from citycast.graphs.settings import EdgeSettings

EARTH_RADIUS = 6_371_008.8

_SEARCHED_FOR_OTHER_ROADS = 32


def on_the_globe(points: Array) -> Array:
    """Latitudes and longitudes as points in space, in metres from the centre of the Earth."""
    lat, lon = np.radians(points).T
    return EARTH_RADIUS * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


def cartesian(locations: Locations) -> Array:
    """Points in a space whose straight-line distances rank as distances on the ground do."""
    return locations.points if locations.projected else on_the_globe(locations.points)


def distances(locations: Locations, pairs: Array) -> Array:
    """The great-circle distance in metres of each (source, target) pair; for x and y, the plane distance."""
    points = cartesian(locations)
    chord = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    return chord if locations.projected else 2 * EARTH_RADIUS * np.arcsin(np.minimum(chord / EARTH_RADIUS / 2, 1))


def _carriageways(locations: Locations) -> list[Array]:
    """The sensors of each road and direction; all together where neither is known."""
    labels = [label for label in (locations.road, locations.direction) if label is not None]
    everyone = pd.Series(np.arange(len(locations.ids)))
    return [group.to_numpy() for _, group in everyone.groupby(labels)] if labels else [everyone.to_numpy()]


def _may_link(locations: Locations, sensor: int, others: Array) -> Array:
    """Which of the others are on another road and do not face the opposite way."""
    allowed = np.ones(len(others), bool)
    if locations.road is not None:
        allowed &= locations.road[others] != locations.road[sensor]
    if locations.direction is not None:
        alike = locations.direction[others] == locations.direction[sensor]
        allowed &= alike if np.isnan(locations.compass[sensor]) else ~locations.opposed(np.array(sensor), others)
    return allowed


def _nearest_pairs(locations: Locations, k: int) -> Array:
    """Each sensor's k nearest on its carriageway. One that finds under three there also looks to other roads."""
    points = cartesian(locations)
    everyone = KDTree(points)
    pairs = []
    for members in _carriageways(locations):
        found = KDTree(points[members]).query(points[members], min(k + 1, len(members)))[1]
        for sensor, near in zip(members, members[found].reshape(len(members), -1), strict=True):
            near = near[near != sensor][:k]
            if (short := min(k, FEWEST_NEIGHBOURS) - len(near)) > 0:
                others = np.ravel(everyone.query(points[sensor], min(_SEARCHED_FOR_OTHER_ROADS, len(points)))[1])
                near = np.r_[near, others[_may_link(locations, sensor, others) & ~np.isin(others, members)][:short]]
            pairs.append(np.column_stack([np.full(len(near), sensor), near]))
    return np.concatenate(pairs)


def _pairs_within(locations: Locations, radius: float) -> Array:
    points = cartesian(locations)
    groups = _carriageways(locations)
    return np.concatenate([group[KDTree(points[group]).query_pairs(radius, output_type="ndarray")] for group in groups])


def enough_placed(locations: Locations) -> bool:
    """Whether at most a tenth of the sensors lack coordinates."""
    return int(np.count_nonzero(~locations.placed)) <= len(locations.ids) // 10


def placed_only(locations: Locations) -> Locations:
    """The sensors that have coordinates. The others are named: in a warning if they are few, or else in an error."""
    ids = np.array(locations.ids)
    if len(unplaced := ids[~locations.placed]):
        lack = (
            f"{locations.name} has no coordinates for {len(unplaced)} of the {len(ids)} sensors: {listing(unplaced)}."
        )
        if not enough_placed(locations):
            raise CitycastError(
                f"{lack} Ids are compared as text, and a coordinate of 0 counts as unknown. "
                "Add those sensors, or drop them from the readings."
            )
        warn(lack)
    return locations.select(ids[locations.placed].tolist())


def from_locations(everyone: Locations, settings: EdgeSettings) -> tuple[Graph, str]:
    """An undirected graph of the sensors, and how it was made. Those without coordinates are isolated."""
    locations = placed_only(everyone)
    k = settings.neighbours or USUAL_NEIGHBOURS
    pairs, how = _nearest_pairs(locations, k), f"the {k} nearest"
    scale = settings.kernel_scale or settings.max_distance or typical_reach(distances(locations, pairs))
    if settings.cuts and not settings.neighbours:
        radius = settings.max_distance or scale * np.sqrt(-np.log(settings.min_weight or 1))
        pairs = _pairs_within(locations, radius)
        how = f"those within {radius:,.0f}{'' if locations.projected else ' m'}"
    cut = settings.model_copy(update={"neighbours": None})
    source, target = np.flatnonzero(everyone.placed)[pairs.T]
    graph = gaussian_graph(everyone.ids, source, target, distances(locations, pairs), scale, cut)
    labels = {"road": locations.road, "direction": locations.direction}
    if known := [name for name, label in labels.items() if label is not None]:
        how += f" of the same {' and '.join(known)}"
    graph = graph.undirected() if settings.cuts else without_crowding(graph.undirected())
    return graph, f"the coordinates in {locations.name}, {how}"
