"""Temporal and graph layers. Activations are channels-last: (B, T, N, C)."""

from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.models.ops import NeighbourSoftmax, Propagate, swapped, time_convolution

type Activation = Literal["glu", "gtu", "relu", "silu"]


class Align(nn.Module):
    """The residual path: the input as it is, with zero channels appended, or mapped to fewer channels."""

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__()
        self.inputs, self.outputs = inputs, outputs
        self.linear = nn.Linear(inputs, outputs, bias) if inputs > outputs else None

    def forward(self, x: Tensor) -> Tensor:
        if self.linear is not None:
            return self.linear(x)
        return F.pad(x, (0, self.outputs - self.inputs)) if self.outputs > self.inputs else x

    def folded_into(self, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
        """Add this map to the newest tap and first outputs of a convolution's weight (out, kernel, in)."""
        spare = len(weight) - self.outputs
        if self.linear is None:
            matrix = torch.eye(self.outputs, self.inputs, dtype=weight.dtype, device=weight.device)
        else:
            matrix = self.linear.weight
            if self.linear.bias is not None:
                bias = bias + F.pad(self.linear.bias, (0, spare))
        return weight + F.pad(matrix.unsqueeze(1), (0, 0, weight.shape[1] - 1, 0, 0, spare)), bias


class TemporalConv(nn.Module):
    """A causal convolution along time, then a gate or activation. The residual joins before either."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        activation: Activation = "glu",
        *,
        dilation: int = 1,
        padded: bool = False,
        residual: bool = True,
        align_bias: bool = True,
    ) -> None:
        super().__init__()
        self.kernel, self.dilation, self.activation = kernel, dilation, activation
        self.padding = (kernel - 1) * dilation if padded else 0
        self.taps = nn.Linear(kernel * inputs, 2 * outputs if activation in ("glu", "gtu") else outputs)
        """The weights of all taps side by side, oldest first."""
        self.align = Align(inputs, outputs, align_bias) if residual else None

    def forward(self, x: Tensor) -> Tensor:
        weight = self.taps.weight.unflatten(1, (self.kernel, -1))
        bias: Tensor = self.taps.bias
        if self.align is not None:  # folded in, the residual costs no pass over the activations
            weight, bias = self.align.folded_into(weight, bias)
        if self.padding:
            x = F.pad(x, (0, 0, 0, 0, self.padding, 0))
        u = time_convolution(x, weight, bias, self.dilation)
        if self.activation == "glu":
            return F.glu(u)
        if self.activation == "gtu":
            value, gate = u.chunk(2, dim=-1)
            return value.tanh() * gate.sigmoid()
        return F.relu(u) if self.activation == "relu" else F.silu(u)


def chebyshev_terms(support: nn.Module, z: Tensor, count: int) -> list[Tensor]:
    """``T_0 z`` to ``T_(count − 1) z`` for node-major ``z``."""
    terms = [z]
    for k in range(1, count):
        spread = support(terms[-1])
        terms.append(spread if k == 1 else terms[-2].lerp(spread, 2))
    return terms


def chebyshev_sum(zs: Sequence[Tensor], supports: Iterable[nn.Module], weights: Tensor, bias: Tensor) -> Tensor:
    """``bias + Σ_g Σ_k T_k z_g Θ_gk`` for node-major inputs and weights (graph, out, term, in), as (row, out).

    Each term is added in place by its product, and graphs that have the same input share that of ``T_0``.
    """
    count = weights.shape[2]
    factors: dict[Tensor, Tensor] = {}
    for z, support, own in zip(zs, supports, weights.unbind(), strict=True):
        terms, thetas = chebyshev_terms(support, z, count - (count > 2)), list(own.unbind(1))
        if count > 2:  # the last term is 2 S T_(k − 1) − T_(k − 2), which is cheaper to make of the weights
            terms.append(support(terms[-1]))
            thetas[-3], thetas[-1] = thetas[-3] - thetas[-1], 2 * thetas[-1]
        for term, theta in zip(terms, thetas, strict=True):
            factors[term] = factors[term] + theta if term in factors else theta
    (term, theta), *others = factors.items()
    total = F.linear(term.flatten(0, -2), theta, bias)
    for term, theta in others:
        total.addmm_(term.flatten(0, -2).to(total.dtype), theta.T.to(total.dtype))
    return total


class ChebyshevConv(nn.Module):
    """``bias + Σ_k T_k z Θ_k`` on node-major input. Each support has its own Θ_k, and they share T_0."""

    def __init__(self, supports: Sequence[Propagate], width: int, terms: int) -> None:
        super().__init__()
        self.supports, self.terms = nn.ModuleList(supports), terms
        self.mix = nn.Linear(width * (1 + len(supports) * (terms - 1)), width)
        nn.init.uniform_(self.mix.weight, -1 / width, 1 / width)
        nn.init.uniform_(self.mix.bias, -1 / width, 1 / width)

    def forward(self, z: Tensor) -> Tensor:
        graphs, width = len(self.supports), z.shape[-1]
        shared, own = self.mix.weight.unflatten(1, (-1, width)).tensor_split([1], dim=1)
        own = own.unflatten(1, (graphs, self.terms - 1)).transpose(0, 1)
        weights = torch.cat([(shared / graphs).expand(graphs, -1, -1, -1), own], dim=2)
        return chebyshev_sum([z] * graphs, self.supports, weights, self.mix.bias).view(z.shape)


class FirstOrderConv(nn.Module):
    """``bias + Â z Θ`` on node-major input, with one Θ for each support."""

    def __init__(self, supports: Sequence[Propagate], width: int) -> None:
        super().__init__()
        self.supports = nn.ModuleList(supports)
        self.mix = nn.Linear(width * len(supports), width)

    def forward(self, z: Tensor) -> Tensor:
        return self.mix(torch.cat([support(z) for support in self.supports], dim=-1))


class AttentionConv(nn.Module):
    """Graph attention on node-major input: each head averages ``z Θ`` over a node and its senders."""

    def __init__(self, softmax: NeighbourSoftmax, width: int, heads: int) -> None:
        super().__init__()
        self.softmax, self.heads = softmax, heads
        self.mix = nn.Linear(width, width)
        self.score = nn.Linear(width, 2 * heads, bias=False)

    def forward(self, z: Tensor) -> Tensor:
        receiving, sending = self.score(z).unsqueeze(-1).chunk(2, dim=-2)
        return self.softmax(self.mix(z).unflatten(-1, (self.heads, -1)), receiving, sending).flatten(-2)


class GraphLayer(nn.Module):
    """``ReLU(G(z) + z)`` with ``z = Align(x)``, or the bare ``G(z)``."""

    def __init__(self, align: Align, conv: nn.Module, *, bare: bool = False) -> None:
        super().__init__()
        self.align, self.conv, self.bare = align, conv, bare

    def forward(self, x: Tensor) -> Tensor:
        z = swapped(self.align(x), 2, 0)
        mixed = self.conv(z)
        return swapped(mixed if self.bare else (mixed + z).relu_(), 0, 2)
