"""The operations whose gradients are worked out by hand give PyTorch's own."""

import numpy as np
import pytest
import torch
from scipy import sparse
from torch import nn
from torch.nn import functional as F

from citycast.models.lstm import last_state
from citycast.models.ops import Pattern, time_convolution


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def leaves(*shapes):
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_same(ours, theirs, inputs):
    """Twice, since working in place must not spoil what a second backward pass needs."""
    gradient = torch.randn_like(theirs)
    torch.testing.assert_close(ours, theirs)
    expected = torch.autograd.grad(theirs, inputs, gradient)
    for _ in range(2):
        torch.testing.assert_close(torch.autograd.grad(ours, inputs, gradient, retain_graph=True), expected)


@pytest.mark.parametrize(("steps", "layers"), [(1, 1), (2, 1), (5, 3)])
def test_an_lstm(steps, layers):
    lstm, (x,) = nn.LSTM(3, 4, layers).double(), leaves((steps, 7, 3))
    assert_same(last_state(lstm, x), lstm(x)[0][-1], [x, *lstm.parameters()])


@pytest.mark.parametrize("channels", [1, 40])
def test_a_convolution_in_time(channels):
    x, weight, bias = inputs = leaves((2, 7, 3, channels), (5, 3, channels), (5,))
    theirs = F.conv2d(x.permute(0, 3, 1, 2), weight.mT.unsqueeze(-1), bias, dilation=(2, 1)).permute(0, 2, 3, 1)
    assert_same(time_convolution(x, weight, bias, 2), theirs, inputs)


@pytest.mark.parametrize("rows", [slice(None), slice(3, 6)])
def test_a_sparse_product_with_learnt_weights(rows):
    matrix = sparse.random_array((9, 9), density=0.2, format="csr", rng=np.random.default_rng(0))
    x, weights = inputs = leaves((9, 2, 3), (matrix.nnz,))
    dense = x.new_zeros(9, 9).index_put(tuple(map(torch.tensor, matrix.tocoo().coords)), weights)
    assert_same(Pattern(matrix, rows)(x, weights), torch.tensordot(dense[rows], x, 1), inputs)
