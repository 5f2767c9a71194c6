"""A graph from the readings themselves."""

from collections.abc import Sequence

import numpy as np

from citycast.data import Array, Graph
from citycast.graphs.kernel import USUAL_NEIGHBOURS, EdgeSettings

_SENSORS_AT_ONCE = 512


def from_correlation(series: Array, ids: Sequence[str], settings: EdgeSettings) -> tuple[Graph, str]:
    """Link each column of (time, sensor) ``series`` to those most correlated with it. NaN counts as the mean."""
    centred = np.nan_to_num(series - np.nanmean(series, axis=0))
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-12)
    k = min(settings.neighbours or USUAL_NEIGHBOURS, len(ids))
    source, weight = [], []
    for start in range(0, len(ids), _SENSORS_AT_ONCE):
        correlation = unit[:, start : start + _SENSORS_AT_ONCE].T @ unit
        np.fill_diagonal(correlation[:, start:], 0)
        source.append(np.argpartition(-correlation, k - 1, axis=1)[:, :k].ravel())
        weight.append(np.take_along_axis(correlation, source[-1].reshape(-1, k), axis=1).ravel())
    weights = np.concatenate(weight)
    weights[weights < (settings.min_weight or 0)] = 0
    graph = Graph.from_edges(ids, np.concatenate(source), np.repeat(np.arange(len(ids)), k), weights)
    return graph.undirected(), f"the training readings, the {k} most correlated"
