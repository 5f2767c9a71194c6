"""Where sensors are and how they are joined: graphs, locations and roads, each of which carries its ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from citycast.core.data import Array, numbered, positions
from citycast.core.errors import CitycastError

type Matrix = sparse.csr_array[np.float64]


type Outlines = dict[str, list[list[list[float]]]]
"""For each region's id, its rings of longitude and latitude."""


COMPASS = dict(zip(("N", "NE", "E", "SE", "S", "SW", "W", "NW"), range(0, 360, 45), strict=True))


def edge_table(
    ids: Sequence[str], source: Array, target: Array, values: Array, name: str, alone: float
) -> pd.DataFrame:
    """The edges in order. A sensor that is on none gets one to itself, with the value ``alone``."""
    loops, names = np.setdiff1d(np.arange(len(ids)), np.r_[source, target]), np.array(ids, dtype=object)
    source, target, values = np.r_[source, loops], np.r_[target, loops], np.r_[values, np.full(len(loops), alone)]
    order = np.lexsort((target, source))
    return pd.DataFrame({"source": names[source[order]], "target": names[target[order]], name: values[order]})


@dataclass(frozen=True)
class Graph:
    """Weighted, directed edges between sensors, without self-loops."""

    ids: tuple[str, ...]
    weights: Matrix
    """``weights[i, j]`` is the weight with which i receives from j: the edge from j to i."""

    @classmethod
    def from_edges(cls, ids: Sequence[str], source: Array, target: Array, weight: Array) -> Self:
        """Build from the positions of each edge's ends. A repeated edge keeps its largest weight."""
        if not (np.isfinite(weight) & (weight >= 0)).all():
            raise CitycastError("Edge weights must be finite and not negative.")
        size = len(ids)
        edges = np.flatnonzero((source != target) & (weight > 0))
        edges = edges[np.argsort(-weight[edges], kind="stable")]
        edges = edges[np.unique(target[edges].astype(np.int64) * size + source[edges], return_index=True)[1]]
        entries = (weight[edges].astype(np.float64), (target[edges], source[edges]))
        return cls(tuple(ids), sparse.csr_array(entries, shape=(size, size)))

    @classmethod
    def from_matrix(cls, matrix: ArrayLike | Matrix, ids: Sequence[str] | None = None) -> Self:
        """Build from a dense or sparse square matrix of weights in which [row, column] means from, to."""
        entries = sparse.coo_array(matrix)  # type: ignore[arg-type]
        ids = numbered(entries.shape[0]) if ids is None else ids
        if entries.shape != (len(ids), len(ids)):
            raise CitycastError(f"A graph of {len(ids)} sensors cannot have a matrix of shape {entries.shape}.")
        return cls.from_edges(ids, entries.row, entries.col, entries.data.astype(np.float64))

    @property
    def directed(self) -> bool:
        """Whether any edge differs from its reverse by more than rounding."""
        return bool(abs(self.weights - self.weights.T).max() > 1e-6 * self.weights.max())

    def edges(self) -> tuple[Array, Array, Array]:
        """Source positions, target positions and weights."""
        entries = self.weights.tocoo()
        return entries.col, entries.row, entries.data

    def undirected(self) -> Self:
        """Each edge both ways, with the larger of its two weights."""
        return replace(self, weights=sparse.csr_array(self.weights.maximum(self.weights.T)))

    def to_edge_list(self) -> pd.DataFrame:
        """The edge list for a file. An isolated node has an edge to itself, so that it is not lost."""
        return edge_table(self.ids, *self.edges(), "weight", alone=1)

    def to_frame(self) -> pd.DataFrame:
        """The edge list, with the columns ``source, target, weight``."""
        source, target, weight = self.edges()
        ids = np.array(self.ids, dtype=object)
        return pd.DataFrame({"source": ids[source], "target": ids[target], "weight": weight})


@dataclass(frozen=True)
class Links:
    """Pairs of sensors as a graph file gives them, before they are joined to readings and weighted."""

    name: str
    ids: tuple[str, ...]
    source: Array
    target: Array
    value: Array
    meaning: Literal["weights", "distances"]
    complete: bool
    """Whether ``ids`` holds every node, as a matrix does. An edge list omits isolated nodes."""
    nearby: bool = False
    """Whether these are all pairs within some distance, of which only the nearest few are neighbours."""


@dataclass(frozen=True)
class Labels:
    """What people call some sensors, for the pages. A text that is not known is empty."""

    ids: tuple[str, ...]
    name: tuple[str, ...]
    road: tuple[str, ...]
    direction: tuple[str, ...]

    def select(self, ids: Sequence[str]) -> Self:
        """These sensors in this order."""
        rows, columns = positions(ids, self.ids).tolist(), (self.name, self.road, self.direction)
        return type(self)(tuple(ids), *(tuple(texts[row] if row >= 0 else "" for row in rows) for texts in columns))


@dataclass(frozen=True)
class Locations:
    """Where sensors are, and on which carriageway where that is known."""

    name: str
    ids: tuple[str, ...]
    points: Array
    """(sensor, 2): latitude and longitude, or projected x and y. NaN where unknown."""
    projected: bool = False
    road: Array | None = None
    direction: Array | None = None
    heading: Array | None = None
    """Degrees clockwise from north, NaN where unknown."""
    labels: Labels | None = None

    @property
    def placed(self) -> Array:
        """Which sensors have coordinates."""
        return ~np.isnan(self.points.sum(axis=1))

    def for_a_map(self, ids: Sequence[str]) -> Self:
        """These sensors, with no more than a map needs."""
        labels = self.labels and self.labels.select(ids)
        return type(self)("the model", tuple(ids), self.select(ids).points, self.projected, labels=labels)

    def opposed(self, these: Array, those: Array) -> Array:
        """Which of these pairs of sensors have opposite compass directions."""
        degrees = self.compass
        return np.abs(degrees[these] - degrees[those]) == 180

    @cached_property
    def compass(self) -> Array:
        """Each sensor's direction in degrees, NaN if it has none or it is no point of the compass."""
        labels = [""] * len(self.ids) if self.direction is None else self.direction
        return np.array([COMPASS.get(label, np.nan) for label in labels], float)

    def select(self, ids: Sequence[str]) -> Self:
        """These sensors in this order. One that is absent gets unknown coordinates."""
        rows = positions(ids, self.ids)
        points = np.where(rows[:, None] < 0, np.nan, self.points[rows])
        labels = self.road, self.direction, self.heading
        road, direction, heading = (None if label is None else label[rows] for label in labels)
        return replace(self, ids=tuple(ids), points=points, road=road, direction=direction, heading=heading)


@dataclass(frozen=True)
class Roads:
    """Straight pieces of road, once for each way in which they may be driven."""

    name: str
    points: Array
    """(node, 2) latitude and longitude."""
    start: Array
    end: Array
    road: Array
    """Each piece's position in ``labels``."""
    labels: list[frozenset[str]]
    """What a road may be called, as ``Locations.road`` has it."""
    restrictions: pd.DataFrame
    """Turns from a ``road`` at a ``node`` ``onto`` another, which are banned or else the ``only`` ones allowed."""
