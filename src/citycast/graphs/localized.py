"""STSGCN's localized graph: the nodes of a few consecutive steps, linked in space and in time."""

from typing import Literal

import numpy as np
from scipy import sparse

from citycast.core.places import Graph, Matrix
from citycast.graphs.operators import adjacency

type Adjacency = Literal["binary", "weighted", "normalised"]

_NEIGHBOURS_SHARE, _STEP_SHARE = 0.25, 0.5
"""What all of a node's senders together, and the node at an adjacent step, weigh beside the node itself."""


def localized_graph(graph: Graph, steps: int, how: Adjacency = "binary") -> Matrix:
    """The sparse matrix in which node i at step τ has index τN + i. Each node receives from itself at τ ± 1 too."""
    spatial, in_time = graph.weights.copy(), 1.0
    if how == "binary":
        spatial.data[:] = 1
    elif how == "weighted":
        spatial.data /= spatial.data.max(initial=0)
    else:
        spatial, in_time = _NEIGHBOURS_SHARE * adjacency(graph, "random-walk"), _STEP_SHARE
    nodes, chain = sparse.eye_array(len(graph.ids)), np.eye(steps, k=1) + np.eye(steps, k=-1)
    within = sparse.kron(sparse.eye_array(steps), spatial + nodes, format="csr")
    matrix = sparse.csr_array(within + sparse.kron(sparse.csr_array(in_time * chain), nodes, format="csr"))
    if how == "normalised":
        matrix = sparse.csr_array(sparse.diags_array(1 / matrix.sum(axis=1)) @ matrix)
    matrix.sort_indices()
    return matrix
