"""The layers that CityNet's backbone is built of."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.models.citynet.neighbours import EDGE_FEATURES, Neighbours

MESSAGE = 32


class Residual(nn.Module):
    """Adds two layers' output to their input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.up(normalised(x)).relu())


class MessagePassing(nn.Module):
    """Adds the sum and the strongest of the neighbours' messages. A queue shows first in the slowest of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ends, self.mix = nn.Linear(width, 2 * MESSAGE), nn.Linear(2 * MESSAGE, width, bias=False)
        self.gate = two_layers(EDGE_FEATURES, MESSAGE, MESSAGE)

    def forward(self, x: Tensor, neighbours: Neighbours) -> Tensor:
        sent, received = self.ends(normalised(x)).chunk(2, dim=-1)
        gates = self.gate(neighbours.edges).sigmoid() * neighbours.edges[..., :1]
        messages = (neighbours.gathered(sent) + received.unsqueeze(2)).relu() * gates
        return x + self.mix(torch.cat([messages.sum(dim=2) / 4, messages.amax(dim=2)], dim=-1))


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    """With a ReLU between them."""
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


def normalised(x: Tensor) -> Tensor:
    """A layer norm that learns nothing. The CPU's kernel is twice as fast when given a gain and a bias."""
    return F.layer_norm(x, x.shape[-1:], x.new_ones(x.shape[-1]), x.new_zeros(x.shape[-1]))
