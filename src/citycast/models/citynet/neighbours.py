"""Each sensor's neighbours, and what their past says of how they bear on it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from citycast.core.data import Array
from citycast.core.places import Graph
from citycast.graphs.kernel import neighbour_table
from citycast.preprocessing.likeness import MOST_ROWS, standardised

NEIGHBOURS, EDGE_FEATURES = 8, 8

_SENSORS_AT_ONCE = 16


class Neighbours(NamedTuple):
    """Each has an axis of windows, which is 1 long where all share them."""

    senders: Tensor
    """(window, sensor, neighbour) positions among the sensors."""
    edges: Tensor
    """(window, sensor, neighbour, feature). The first is 1, and all are 0 where a sensor has no more neighbours."""

    @classmethod
    def of(cls, graphs: Sequence[Graph]) -> Self:
        """The graphs' strongest edges, with no features yet. A sensor stands in for the neighbours that it lacks."""
        table = neighbour_table(graphs, NEIGHBOURS)
        own = np.arange(len(table))[:, None].repeat(NEIGHBOURS - table.shape[1], axis=1)
        return cls(torch.tensor(np.c_[table, own])[None], torch.zeros(1, len(table), NEIGHBOURS, EDGE_FEATURES))

    def described(self, departures: Array) -> Self:
        """With the correlations of each edge's ends as its features, from (time, sensor) departures from the usual.

        Those between one sensor's change and the other's next tell which of them a queue reaches first.
        """
        level, change = standardised(departures), standardised(np.diff(departures, axis=0))
        table, edges = self.senders[0].cpu().numpy(), np.ones(self.edges.shape[1:], np.float32)
        for start in range(0, len(table), _SENSORS_AT_ONCE):
            own = slice(start, start + _SENSORS_AT_ONCE)
            levels, changes = (level[own], level[table[own]]), (change[own], change[table[own]])
            features = [_lagged(*levels, 0), 4 * (_lagged(*levels, 3) - _lagged(*levels, -3)), 2 * _lagged(*changes, 0)]
            features += [4 * _lagged(*changes, lag) for lag in (1, -1, 2)]
            edges[own, :, 1:-1] = np.stack(features, axis=-1)
        edges[..., -1] = np.log(len(departures) / MOST_ROWS) / 2
        edges *= (table != np.arange(len(table))[:, None])[..., None]
        return self._replace(edges=torch.from_numpy(edges)[None])

    def extended(self, sensors: int) -> Self:
        """With further sensors up to that number, which have no neighbours."""
        more = sensors - self.senders.shape[1]
        return (
            type(self)(F.pad(self.senders, (0, 0, 0, more)), F.pad(self.edges, (0, 0, 0, 0, 0, more))) if more else self
        )

    def among(self, sensors: Tensor) -> Self:
        """Only the sensors at these positions, and the edges between them."""
        places = self.senders.new_full(self.senders.shape[1:2], -1)
        senders = places.scatter(0, sensors, torch.arange(len(sensors), device=sensors.device))[
            self.senders[:, sensors]
        ]
        return type(self)(senders.clamp(min=0), self.edges[:, sensors] * (senders >= 0).unsqueeze(-1))

    def gathered(self, values: Tensor) -> Tensor:
        """(window, sensor, neighbour, ...) from (window, sensor, ...)."""
        windows, sensors = values.shape[:2]
        rows = self.senders + sensors * torch.arange(windows, device=values.device)[:, None, None]
        return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)


def neighbourhoods(senders: Array, count: int, random: np.random.Generator) -> Array:
    """The positions of that many sensors: random ones, each with its (sensor, neighbour) ``senders``."""
    seeds = random.permutation(len(senders))[:count]
    return pd.unique(np.c_[seeds, senders[seeds]].ravel())[:count]


def _lagged(own: Array, theirs: Array, lag: int) -> Array:
    """(sensor, neighbour) the correlation of each sensor's series with its neighbours' of ``lag`` steps before."""
    if lag:
        own, theirs = (own[:, lag:], theirs[..., :-lag]) if lag > 0 else (own[:, :lag], theirs[..., -lag:])
    return np.asarray((theirs @ own[..., None])[..., 0])
