"""A graph from the readings themselves."""

from collections.abc import Sequence

import numpy as np

from citycast.core.data import Array
from citycast.core.places import Graph
from citycast.graphs.kernel import USUAL_NEIGHBOURS
from citycast.graphs.nearest import nearest
from citycast.graphs.settings import EdgeSettings
from citycast.preprocessing.likeness import standardised


def from_correlation(series: Array, ids: Sequence[str], settings: EdgeSettings) -> tuple[Graph, str]:
    """Link each column of (time, sensor) ``series`` to those most correlated with it. NaN counts as the mean."""
    k = min(settings.neighbours or USUAL_NEIGHBOURS, len(ids))
    graph = _linked(standardised(series), ids, k, settings.min_weight or 0)
    return graph, f"the training readings, the {k} most correlated"


def most_alike(vectors: Array, ids: Sequence[str], most: int, least: float) -> Graph:
    """Link each column both ways to those with which it has the highest cosine. One of zeros is like no other."""
    return _linked((vectors / np.maximum(np.linalg.norm(vectors, axis=0), 1e-12)).T, ids, most, least)


def _linked(unit: Array, ids: Sequence[str], most: int, least: float) -> Graph:
    sources, cosines = nearest(unit, most)
    targets, weights = np.arange(len(ids)).repeat(sources.shape[1]), np.minimum(cosines.ravel(), 1)
    weights[weights < least] = 0
    return Graph.from_edges(ids, sources.ravel(), targets, weights).undirected()
