"""DigestNet, the default model: a small ensemble that reads a digest of each sensor and passes messages on the graph.

Activations are (member, sensor · window, width), so that a layer of all members is one batched product.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.features.encoder import Prediction
from citycast.graphs.kernel import neighbour_table
from citycast.models.base import ANY_NUMBER, ModelConfig, Network, Preset, Size
from citycast.models.digest import DigestEncoder
from citycast.models.ops import Pattern

_SAMPLES = 8
"""The readings that stand for each stretch of the coarse history."""
_LOGIT_GAIN = 10
"""Softmax weights are stored this much smaller, which makes them learn this much faster."""
_EXAMPLES_A_SECOND = 220_000
"""What one member trains on, on two cores. A fixed figure, so that the same settings give the same network."""
_USUAL_SECONDS, _USUAL_MEMBERS, _MOST_MEMBERS = 100, 4, 8


class DigestNetConfig(ModelConfig):
    """DigestNet's settings, described in docs/digestnet.md."""

    members: PositiveInt | None = setting(None, "Networks in the ensemble. By default, as the time allows.")
    width: PositiveInt = setting(64, "The channels of each layer.")
    layers: PositiveInt = setting(3, "The residual layers of each member.")
    graph_steps: NonNegativeInt = setting(2, "How many of the layers pass messages between neighbours.")
    most_senders: PositiveInt = setting(8, "How many neighbours send messages to a sensor.")
    groups: NonNegativeInt = setting(16, "Learnt groups of sensors across the city. 0 leaves them out.")

    profile: bool = setting(True, "Whether the digest has the usual values.")
    days: Annotated[int, Field(ge=0, le=28)] = setting(7, "How many earlier days the digest reads.")
    coarse_history: bool = setting(True, "Whether the digest sums up the hours before the history.")
    time_of_day: bool = setting(True, "Whether the time of day is an input.")
    day_of_week: bool = setting(False, "Whether the day of the week is an input.")
    outages: bool = setting(True, "Whether training hides readings now and then.")

    most_graphs = ANY_NUMBER
    adds_correlation_graph = True

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return {"default": Preset(recipe="digestnet", task={"history": 24})}

    def suited_to(self, task: Task, size: Size) -> Self:
        """One member overfits after a few epochs, so more time goes to more members."""
        examples = max(DigestNet.usual_epochs * size.windows * size.sensors, DigestNet.fewest_updates * 2048)
        seconds = examples * _work(task.horizon) / _EXAMPLES_A_SECOND
        most = _USUAL_MEMBERS if size.seconds is None else _MOST_MEMBERS
        members = int(np.clip((size.seconds or _USUAL_SECONDS) // seconds, 1, most))
        return self.model_copy(update={"members": self.members or members})

    def encoder(self, task: Task) -> DigestEncoder:
        day, history = steps_per_day(task.step), task.history
        borders = [edge for edge in (history, 2 * history, 4 * history, max(7 * history, day)) if edge <= 7 * day]
        older = (np.linspace(*band, _SAMPLES, endpoint=False, dtype=int).tolist() for band in pairwise(borders))
        return DigestEncoder(
            task.step,
            task.lags,
            task.steps,
            time_of_day=self.time_of_day,
            day_of_week=self.day_of_week,
            profile=self.profile,
            days=self.days,
            older=tuple(map(tuple, older)) if self.coarse_history else (),
            outages=self.outages,
        )

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> DigestNet:
        return DigestNet(graphs, self, horizon=task.horizon, channels=channels, targets=task.targets)


def _work(horizon: int) -> float:
    return 0.9 + horizon / 100


def _matrices(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / math.sqrt(shape[-2]))


class DigestNet(Network):
    """Maps a digest (B, 1, N, channels) to (B, horizon, N)."""

    usual_epochs, fewest_updates = 3, 1500
    table: Tensor

    def __init__(
        self,
        graphs: Graph | Sequence[Graph],
        config: DigestNetConfig | None = None,
        *,
        horizon: int = 12,
        channels: int,
        targets: int = 1,
    ) -> None:
        graphs, config = [graphs] if isinstance(graphs, Graph) else graphs, config or DigestNetConfig()
        if channels < targets * DigestEncoder.leading:
            raise ValueError(f"channels is {channels}, but a digest has at least {DigestEncoder.leading} a target.")
        super().__init__(graphs[0], 1, channels, targets, spread=True)
        self.config, self.compared = config, targets * DigestEncoder.leading
        members, nodes, width, layers = config.members or 1, len(graphs[0].ids), config.width, config.layers
        self.work = 0.35 * members * _work(horizon)
        self.steps = min(config.graph_steps, layers)

        table = neighbour_table(graphs, config.most_senders)
        self.register_buffer("table", torch.tensor(table), persistent=False)
        senders = (table + nodes * np.arange(members)[:, None, None]).ravel()
        starts = np.arange(members * nodes + 1) * table.shape[1]
        self.pattern = Pattern(sparse.csr_array((np.ones(len(senders)), senders, starts), (members * nodes,) * 2))
        nearest_first = -0.15 * torch.arange(table.shape[1]).repeat(nodes)
        self.edges = nn.Parameter((nearest_first + torch.randn(self.steps, members, table.size) / 2) / _LOGIT_GAIN)
        self.gathering = nn.Parameter(torch.randn(members, config.groups, nodes) / _LOGIT_GAIN)
        self.sharing = nn.Parameter(torch.randn(members, nodes, config.groups) / _LOGIT_GAIN)

        self.input = _matrices(members, channels + (3 * self.compared if self.steps else 0), width)
        self.input_bias = nn.Parameter(0.1 * torch.randn(members, 1, width))
        self.up, self.down = _matrices(layers, members, width, 2 * width), _matrices(layers, members, 2 * width, width)
        self.up_bias = nn.Parameter(torch.empty(layers, members, 1, 2 * width).uniform_(-1, 1) / math.sqrt(width))
        self.mix = _matrices(self.steps + 1, members, width, width)
        self.output = nn.Parameter(torch.zeros(members, width, self.outputs * horizon))  # it starts from the anchor
        self.output_bias = nn.Parameter(torch.zeros(members, 1, self.outputs * horizon))

    def forward(self, x: Tensor) -> Tensor:
        return self.predict(x).point.mean(dim=0)

    def predict(self, x: Tensor) -> Prediction:
        self.check_input(x)
        windows, _, nodes, _ = x.shape
        members = len(self.input)
        x = self._with_neighbours(x[:, 0].transpose(0, 1)).flatten(0, 1)
        z = torch.baddbmm(self.input_bias, x.expand(members, -1, -1), self.input)

        edges = (_LOGIT_GAIN * self.edges).unflatten(-1, self.table.shape).softmax(dim=-1).flatten(1).unbind()
        mixes = self.mix.unbind()
        for layer, (up, bias, down) in enumerate(zip(self.up, self.up_bias, self.down, strict=True)):
            z = torch.baddbmm(z, torch.baddbmm(bias, z, up).relu_(), down)
            if layer < self.steps:
                messages = self.pattern(z.view(members * nodes, -1), edges[layer])
                z = torch.baddbmm(z, messages.view(z.shape), mixes[layer])
            if self.config.groups and layer == max(len(self.up) - 2, 0):
                z = self._with_city(z.view(members, nodes, -1), mixes[-1]).view(z.shape)
        y = torch.baddbmm(self.output_bias, z, self.output)
        y = y.view(members, nodes, windows, 3, -1).permute(3, 0, 2, 4, 1)
        point, *spreads = y.to(torch.promote_types(y.dtype, torch.float32), memory_format=torch.contiguous_format)
        return Prediction(point, tuple(spreads))

    def _with_neighbours(self, x: Tensor) -> Tensor:
        """(N, B, C), with the neighbours' mean and extremes. A queue shows first in the slowest of them."""
        if not self.steps:
            return x
        near = x[..., : self.compared].flatten(1).index_select(0, self.table.flatten()).unflatten(0, self.table.shape)
        mean = near.mean(dim=1)
        summaries = (mean, near.amax(dim=1) - mean, near.amin(dim=1) - mean)
        return torch.cat([x, *(one.unflatten(1, (-1, self.compared)) for one in summaries)], dim=-1)

    def _with_city(self, z: Tensor, mix: Tensor) -> Tensor:
        """(member, N, B · width), with what a few learnt groups of sensors, near or far, have in common."""
        groups = (_LOGIT_GAIN * self.gathering).softmax(dim=-1) @ z
        groups = F.silu(groups.view(len(z), -1, self.config.width) @ mix).view(groups.shape)
        return torch.baddbmm(z, (_LOGIT_GAIN * self.sharing).softmax(dim=-1), groups)

    def hidden_matrices(self) -> list[Tensor]:
        return [self.input, self.up, self.down, self.mix]

    def sensor_weights(self) -> dict[str, tuple[int, Array | None]]:
        table = self.table.cpu().numpy()
        edges = np.stack([np.arange(len(table)).repeat(table.shape[1]), table.ravel(), 0 * table.ravel()], axis=1)
        return {"edges": (2, edges), "gathering": (2, None), "sharing": (1, None)}
