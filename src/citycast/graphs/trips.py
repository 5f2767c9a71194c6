"""A graph from the trips between places."""

import numpy as np
import pandas as pd

from citycast.core.places import Graph
from citycast.graphs.kernel import USUAL_NEIGHBOURS, among_nearest
from citycast.graphs.settings import EdgeSettings


def from_trips(ids: tuple[str, ...], totals: pd.Series[int], settings: EdgeSettings) -> tuple[Graph, str]:
    """A directed graph, and how it was made. An edge's weight is its share of the trips that reach its destination.

    ``totals`` has the trips of each pair, by the positions of its origin and its destination.
    """
    origin, destination, trips = *(totals.index.get_level_values(end).to_numpy() for end in (0, 1)), totals.to_numpy()
    away = origin != destination
    origin, destination, trips = origin[away], destination[away], trips[away]
    weight = trips / np.bincount(destination, trips, len(ids))[destination]
    k = settings.neighbours or USUAL_NEIGHBOURS
    keep = among_nearest(origin, destination, -trips.astype(float), k) & (weight >= (settings.min_weight or 0))
    graph = Graph.from_edges(ids, origin[keep], destination[keep], weight[keep])
    return graph, f"the trips in the training part, the {k} busiest each way"
