"""Sensors in their order along a road, for drawing it and for its diagram of distance by time."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra, minimum_spanning_tree
from scipy.spatial.distance import cdist

from citycast.core.data import Array
from citycast.core.places import COMPASS, Labels, Locations
from citycast.graphs.geographic import cartesian
from citycast.io.names import plain

_MOST_IN_A_TREE = 2000


@dataclass(frozen=True)
class Corridor:
    """One carriageway. It is in the order of travel if its direction is a point of the compass."""

    places: Array
    """Its sensors' positions."""
    along: Array
    """Each one's distance from the first, in metres or in the unit of x and y."""
    directed: bool


def corridors(locations: Locations, labels: Labels) -> list[Corridor]:
    """Those of each road and direction that has two sensors or more, at different places."""
    keys = pd.DataFrame({"road": list(map(plain, labels.road)), "direction": labels.direction})
    points, found = cartesian(locations), []
    for _, own in keys[(keys["road"] != "") & locations.placed].groupby(["road", "direction"]):
        members = own.index.to_numpy()
        if not np.ptp(along := _along(points[members]), axis=0) > 0:
            continue
        bearing = COMPASS.get(labels.direction[members[0]])
        if bearing is not None and _progress(locations, members[along.argmin()], members[along.argmax()], bearing) < 0:
            along = -along
        order = np.argsort(along, kind="stable")
        found.append(Corridor(members[order], along[order] - along.min(), bearing is not None))
    return found


def _along(points: Array) -> Array:
    """The distance from one end of the longest path through the points' shortest tree, which follows any bend."""
    if len(points) > _MOST_IN_A_TREE:
        centred = points - points.mean(axis=0)
        return centred @ np.linalg.svd(centred, full_matrices=False)[2][0]
    spots, spot = np.unique(points, axis=0, return_inverse=True)
    tree = minimum_spanning_tree(cdist(spots, spots))
    end = int(dijkstra(tree, directed=False, indices=0).argmax())
    return dijkstra(tree, directed=False, indices=end)[spot]


def _progress(locations: Locations, first: int, last: int, bearing: float) -> float:
    """Above 0 if the way from one sensor to another leads towards a bearing."""
    east, north = np.diff(locations.points[[first, last]], axis=0)[0]
    if not locations.projected:
        east, north = ((north + 180) % 360 - 180) * np.cos(np.radians(locations.points[first, 0])), east
    return float(east * np.sin(np.radians(bearing)) + north * np.cos(np.radians(bearing)))
