"""Matrices derived from a graph's weights. All are sparse, in float64, and finite at isolated nodes."""

from typing import Literal

import numpy as np
from scipy import sparse

from citycast.core.data import Array
from citycast.core.places import Graph, Matrix

type Normalisation = Literal["symmetric", "random-walk"]

_LARGEST_DENSE_EIGENPROBLEM = 500


def _inverse(degree: Array) -> Array:
    return np.divide(1.0, degree, out=np.zeros_like(degree), where=degree > np.finfo(np.float64).tiny)


def _normalise(weights: Matrix, how: Normalisation) -> Matrix:
    """The symmetric form divides each edge by the roots of what its target receives and of what its source sends."""
    received = _inverse(weights.sum(axis=1))
    if how == "random-walk":
        return sparse.csr_array(sparse.diags_array(received) @ weights)
    sent = _inverse(weights.sum(axis=0))
    return sparse.csr_array(sparse.diags_array(np.sqrt(received)) @ weights @ sparse.diags_array(np.sqrt(sent)))


def _identity(graph: Graph) -> Matrix:
    return sparse.eye_array(len(graph.ids), format="csr")


def _weights(graph: Graph, how: Normalisation, keep_direction: bool) -> Matrix:
    return (graph if keep_direction or how == "random-walk" else graph.undirected()).weights


def adjacency(graph: Graph, how: Normalisation = "symmetric", keep_direction: bool = False) -> Matrix:
    """``D^-½ W D^-½`` or ``D^-1 W``. The symmetric form drops the edges' direction, unless told to keep it."""
    return _normalise(_weights(graph, how, keep_direction), how)


def renormalised_adjacency(graph: Graph, how: Normalisation = "symmetric", keep_direction: bool = False) -> Matrix:
    """``Â``: the adjacency of ``W + I``."""
    return _normalise(_weights(graph, how, keep_direction) + _identity(graph), how)


def laplacian(graph: Graph, how: Normalisation = "symmetric", keep_direction: bool = False) -> Matrix:
    """``I − A``, of the undirected graph unless told to keep the edges' direction."""
    return _identity(graph) - _normalise((graph if keep_direction else graph.undirected()).weights, how)


def largest_eigenvalue(graph: Graph) -> float:
    """``λ_max`` of the symmetric Laplacian. The random-walk Laplacian has the same eigenvalues."""
    size = len(graph.ids)
    if graph.weights.nnz == 0:
        return 1.0
    if size <= _LARGEST_DENSE_EIGENPROBLEM:
        return float(np.linalg.eigvalsh(laplacian(graph).toarray())[-1])
    from scipy.sparse.linalg import eigsh  # slow to import, and only large graphs need it

    start = np.random.default_rng(0).standard_normal(size)
    return float(eigsh(laplacian(graph), k=1, which="LA", v0=start, tol=1e-7, ncv=40)[0][0])


def scaled_laplacian(
    graph: Graph, how: Normalisation = "symmetric", lambda_max: float | None = None, keep_direction: bool = False
) -> Matrix:
    """``2L / λ_max − I``, with λ_max computed unless it is given."""
    return laplacian(graph, how, keep_direction) * (2 / (lambda_max or largest_eigenvalue(graph))) - _identity(graph)


def both_directions(graph: Graph) -> tuple[Graph, Graph]:
    """The graph and its reverse. A support made from each keeps the edges' direction."""
    return graph, Graph(graph.ids, sparse.csr_array(graph.weights.T))
