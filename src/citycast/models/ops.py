"""Propagation over a graph. Tensors here are node-major, (N, ...), so that a step is one product."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.places import Matrix

# The share of non-zeros above which a dense product is the faster; benchmarks/speed.py shows the crossover.
_DENSE_SHARE = 0.25
_WIDE = 32
"""The channels from which a product for each tap is faster than copying the taps side by side."""


class _Rows(nn.Module):
    """A sparse product by ``embedding_bag``, which takes bfloat16 where the CSR product does not."""

    columns: Tensor
    starts: Tensor
    rows: Tensor
    entries: Tensor

    def __init__(self, numbered: Matrix) -> None:
        """``numbered`` holds, for each non-zero, 1 more than its position among the weights."""
        super().__init__()
        arrays = numbered.indices, numbered.indptr[:-1], numbered.tocoo().row, numbered.data - 1
        for name, array in zip(("columns", "starts", "rows", "entries"), arrays, strict=True):
            self.register_buffer(name, torch.tensor(array, dtype=torch.long), persistent=False)

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        own = weights.index_select(0, self.entries).to(x.dtype)
        if torch.compiler.is_exporting():  # ONNX would run a loop over the bags
            terms = own[:, None] * x.index_select(0, self.columns)
            return x.new_zeros(len(self.starts), x.shape[1]).scatter_add(0, self.rows[:, None].expand_as(terms), terms)
        if x.is_cuda and own.requires_grad:  # the kernel of the weights' gradient does not take bfloat16 there
            return self._bags(x.to(weights.dtype), own.to(weights.dtype)).to(x.dtype)
        return self._bags(x.contiguous(), own)

    def _bags(self, x: Tensor, own: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, x, self.starts, mode="sum", per_sample_weights=own)


def _product(x: Tensor, weights: Tensor, rows: _Rows, transposed: _Rows) -> Tensor:
    """The weights' gradient is ``embedding_bag``'s own. The input's is the product with the transpose: far faster."""
    return _InputGradient.apply(rows(x.detach(), weights), x, weights, rows, transposed)


class _InputGradient(torch.autograd.Function):
    """Joins a product to the input that it was made of."""

    @staticmethod
    def forward(ctx: Any, product: Tensor, x: Tensor, weights: Tensor, rows: _Rows, transposed: _Rows) -> Tensor:
        ctx.matrices = transposed, rows
        ctx.save_for_backward(weights)
        return product.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None, None, None]:
        gradient = gradient.contiguous()
        of_x = _product(gradient, *ctx.saved_tensors, *ctx.matrices) if ctx.needs_input_grad[1] else None
        return gradient, of_x, None, None, None


class Pattern(nn.Module):
    """The product with some rows of a sparse matrix. Its weights are given at each call, and may be learnt."""

    def __init__(self, matrix: Matrix, rows: slice = slice(None)) -> None:
        """The weights go in the order of ``matrix.data``, whichever ``rows`` are computed."""
        super().__init__()
        numbered = sparse.csr_array((np.arange(matrix.nnz) + 1.0, matrix.indices, matrix.indptr), matrix.shape)[rows]
        self.rows, self.transposed = _Rows(numbered), _Rows(numbered.T.tocsr())

    def forward(self, x: Tensor, weights: Tensor) -> Tensor:
        shape = len(self.rows.starts), *x.shape[1:]
        if not x.numel():
            return x.new_zeros(shape)
        return _product(x.reshape(len(x), -1), weights, self.rows, self.transposed).view(shape)


class Propagate(nn.Module):
    """``(S x)[i] = Σ_j S[i, j] x[j]`` for a fixed S, by a dense or a sparse product, whichever is faster."""

    weights: Tensor

    def __init__(self, matrix: Matrix, dense: bool | None = None) -> None:
        super().__init__()
        self.dense = matrix.nnz > _DENSE_SHARE * matrix.shape[0] ** 2 if dense is None else dense
        self.pattern = None if self.dense else Pattern(matrix)
        weights = torch.tensor(matrix.toarray() if self.dense else matrix.data, dtype=torch.float32)
        self.register_buffer("weights", weights, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self.pattern is None:  # under autocast too, it keeps the input's type, as the sparse product does
            return (self.weights @ x.reshape(len(x), -1)).view(x.shape).to(x.dtype)
        return self.pattern(x, self.weights)


def swapped(x: Tensor, source: int, destination: int) -> Tensor:
    """An axis moved, in memory too. So is its gradient's, which every operation before would otherwise stride over."""
    if x.requires_grad and not torch.compiler.is_compiling():
        x.register_hook(torch.Tensor.contiguous)
    return x.movedim(source, destination).contiguous()


def _image(x: Tensor) -> Tensor:
    """View (B, T, N, C) as the channels-last image (B, C, T, N) that ``conv2d`` takes without a copy."""
    return x.permute(0, 3, 1, 2)


class _TimeConvolution(torch.autograd.Function):
    """The CPU's own kernel for the weights' gradient has its threads spin, which stalls when the cores are shared."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
        ctx.dilation = dilation
        ctx.save_for_backward(x, weight)
        return _convolved(x, weight, bias, dilation)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        (x, weight), gradient, steps, of_x = ctx.saved_tensors, gradient.contiguous(), gradient.shape[1], None
        if ctx.needs_input_grad[0]:
            kernel = _image(weight.unsqueeze(2))
            of_x = F.conv_transpose2d(_image(gradient), kernel, dilation=(ctx.dilation, 1)).permute(0, 2, 3, 1)
        taps = [x[:, tap * ctx.dilation :][:, :steps] for tap in range(weight.shape[1])]
        rows = gradient.flatten(1, 2)
        taps.append(x.new_ones(*gradient.shape[:-1], 1))  # which gives the bias's gradient
        if x.shape[-1] < _WIDE:
            taps = [torch.cat(taps, dim=-1)]
        products = torch.cat([(tap.flatten(1, 2).mT @ rows).sum(dim=0) for tap in taps])
        return of_x, products[:-1].T.unflatten(1, weight.shape[1:]), products[-1], None


def _convolved(x: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
    return F.conv2d(_image(x), _image(weight.unsqueeze(2)), bias, dilation=(dilation, 1)).permute(0, 2, 3, 1)


def time_convolution(x: Tensor, weight: Tensor, bias: Tensor, dilation: int) -> Tensor:
    """Of (B, T, N, inputs) by (outputs, kernel, inputs), without padding."""
    if not (x.is_cpu and weight.requires_grad and torch.is_grad_enabled()):
        return _convolved(x.contiguous(), weight, bias, dilation)
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
    return _TimeConvolution.apply(x.to(dtype).contiguous(), weight.to(dtype), bias.to(dtype), dilation)


@contextmanager
def unsaved(tensor: Tensor, remake: Callable[[], Tensor]) -> Iterator[None]:
    """Within this, autograd does not keep ``tensor`` for the backward pass, but makes it again there."""
    if not torch.is_grad_enabled() or torch.compiler.is_compiling():
        yield
        return
    address = tensor.data_ptr()

    def pack(saved: Tensor) -> Any:
        return saved.shape if saved.data_ptr() == address and saved.is_contiguous() else saved.detach()

    def unpack(packed: Any) -> Tensor:
        return packed if isinstance(packed, Tensor) else remake().view(packed)

    with torch.autograd.graph.saved_tensors_hooks(pack, unpack):
        yield


class _Maximum(torch.autograd.Function):
    """PyTorch's own gradient goes through boolean masks, which take ten times as long as masks of floats."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        highest = reduce(torch.maximum, tensors)
        ctx.save_for_backward(highest, *tensors[:-1])
        return highest

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        (highest, *tensors), shares = ctx.saved_tensors, []
        for tensor in tensors:
            shares.append(torch.eq(tensor.detach(), highest.detach(), out=torch.empty_like(highest)) * gradient)
            gradient = gradient - shares[-1]
        return *shares, gradient


def maximum(tensors: Sequence[Tensor]) -> Tensor:
    """The element-wise maximum. In a tie the first has the gradient."""
    return _Maximum.apply(*tensors) if len(tensors) > 1 else tensors[0]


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
