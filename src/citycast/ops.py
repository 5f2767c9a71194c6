"""Propagation over a graph. Tensors here are node-major, (N, ...), so that a step is one product."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.data import Matrix

# The share of non-zeros above which a dense product is the faster; benchmarks/speed.py shows the crossover.
_DENSE_SHARE = 0.25


class _SparseRows(nn.Module):
    """A sparse matrix product by ``embedding_bag``, which takes bfloat16 where the CSR product does not."""

    columns: Tensor
    starts: Tensor
    weights: Tensor

    def __init__(self, matrix: Matrix) -> None:
        super().__init__()
        self.register_buffer("columns", torch.tensor(matrix.indices, dtype=torch.long), persistent=False)
        self.register_buffer("starts", torch.tensor(matrix.indptr[:-1], dtype=torch.long), persistent=False)
        self.register_buffer("weights", torch.tensor(matrix.data, dtype=torch.float32), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.weights.to(x.dtype)
        return F.embedding_bag(self.columns, x.contiguous(), self.starts, mode="sum", per_sample_weights=weights)


class _SparseProduct(torch.autograd.Function):
    """The gradient of a product with a fixed matrix is the product with its transpose."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, rows: _SparseRows, transposed: _SparseRows) -> Tensor:
        ctx.matrices = transposed, rows
        return rows(x.detach())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _SparseProduct.apply(gradient, *ctx.matrices), None, None


class Propagate(nn.Module):
    """``(S x)[i] = Σ_j S[i, j] x[j]`` for a fixed S, by a dense or a sparse product, whichever is faster."""

    matrix: Tensor

    def __init__(self, matrix: Matrix, dense: bool | None = None) -> None:
        super().__init__()
        self.dense = matrix.nnz > _DENSE_SHARE * matrix.shape[0] ** 2 if dense is None else dense
        if self.dense:
            self.register_buffer("matrix", torch.tensor(matrix.toarray(), dtype=torch.float32), persistent=False)
        else:
            self.rows, self.transposed = _SparseRows(matrix), _SparseRows(matrix.T.tocsr())

    def forward(self, x: Tensor) -> Tensor:
        flat = x.reshape(len(x), -1)
        product = self.matrix @ flat if self.dense else _SparseProduct.apply(flat, self.rows, self.transposed)
        return product.view(x.shape)


class NeighbourSoftmax(nn.Module):
    """Averages each node's senders, itself among them, with softmax weights. It touches only the edges."""

    source: Tensor
    target: Tensor

    def __init__(self, weights: Matrix) -> None:
        super().__init__()
        edges, loops = weights.tocoo(), np.arange(weights.shape[0])
        self.register_buffer("source", torch.tensor(np.r_[edges.col, loops]), persistent=False)
        self.register_buffer("target", torch.tensor(np.r_[edges.row, loops]), persistent=False)

    def forward(self, x: Tensor, receiving: Tensor, sending: Tensor) -> Tensor:
        """Mix ``x`` (N, ..., C). The edge j → i scores LeakyReLU(receiving[i] + sending[j]), each (N, ..., 1)."""
        source, target = self.source, self.target
        score = F.leaky_relu(receiving.index_select(0, target) + sending.index_select(0, source), 0.2).float()
        zeros = score.new_zeros(receiving.shape)
        index = target.view(-1, *[1] * (score.ndim - 1)).expand_as(score)
        highest = zeros.scatter_reduce(0, index, score.detach(), "amax", include_self=False)
        weight = (score - highest.index_select(0, target)).exp()
        weight = weight / zeros.index_add(0, target, weight).index_select(0, target)
        return x.new_zeros(x.shape).index_add_(0, target, weight.to(x.dtype) * x.index_select(0, source))
