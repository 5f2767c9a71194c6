"""STSGCN (Song, Lin, Guo and Wan, 2020). Activations are (T, N, B, C), so that a window of steps is one block."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal, cast

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.core.wording import assignment, option
from citycast.graphs.kernel import strongest_senders
from citycast.graphs.localized import Adjacency, localized_graph
from citycast.models.base import ModelConfig, Network, Preset
from citycast.models.frames import Anchor, FrameEncoder
from citycast.models.ops import Pattern, maximum, unsaved

_EMBEDDING_BOUND = 1e-3


class STSGCNConfig(ModelConfig):
    """STSGCN's settings, described in docs/stsgcn.md. With none given, it is the paper's, on the graph as given."""

    layers: PositiveInt = setting(4, "The history must be at least layers × (window − 1) + 1.")
    convolutions: PositiveInt = setting(3, "In each module, whose output is their element-wise maximum.")
    width: PositiveInt = setting(64, "The channels of each convolution.")
    window: PositiveInt = setting(3, "The steps in the localized graph. The middle one is kept, or the later.")
    activation: Literal["glu", "relu"] = setting("glu", "Of each convolution.")
    modules: Literal["individual", "shared"] = setting("individual", "One for each window, or for a layer.")
    mask: bool = setting(True, "Learn a factor for each non-zero of the localized graph.")
    temporal_embedding: bool = setting(True, "Added at each layer, by place in the window.")
    spatial_embedding: bool = setting(True, "Added at each layer, by node.")
    input_width: PositiveInt | None = setting(64, "Of the input layer. With none, there is none.")
    head_width: PositiveInt = setting(128, "The channels of each head.")
    heads: Literal["individual", "shared"] = setting("individual", "One for each step, or one for all.")

    adjacency: Adjacency = setting("binary", "How the edges are weighed.")
    most_senders: PositiveInt | None = setting(None, "Keep only each node's heaviest incoming edges.")
    keep_direction: bool = setting(True, "If false, edges go both ways, as in the paper.")
    init_gain: PositiveFloat = setting(0.01, "Of the Glorot-uniform first weights.")
    output_units: Literal["original", "scaled"] = setting("original", "Those of the readings, or z-scores.")
    skip: bool = setting(False, "The heads also read the node's own inputs.")
    anchor: Anchor = setting("zero", "What the outputs are added to.")
    time_of_day: bool = setting(False, "Whether the time of day is an input.")
    day_of_week: bool = setting(False, "Whether the day of the week is an input.")
    yesterday: bool = setting(False, "Whether the reading a day before is an input.")
    profile: bool = setting(False, "Whether the usual values are inputs.")

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return PRESETS

    def check_history(self, history: int) -> None:
        """Refuse a history that the layers would use up."""
        if history < (shortest := self.layers * (self.window - 1) + 1):
            fewer = (history - 1) // (self.window - 1)
            raise CitycastError(
                f"A history of {history} steps is too short for {counted(self.layers, 'layer')} with a window of "
                f"{self.window}. The shortest that works is {option('history', shortest)}; or keep this history with "
                f"{assignment('layers', fewer) if fewer else assignment('window', 1)}."
            )

    def encoder(self, task: Task) -> FrameEncoder:
        self.check_history(task.history)
        if self.anchor != "zero" and self.output_units == "original":
            raise CitycastError(
                f"An anchor is added to scaled outputs, so it needs {assignment('output_units', 'scaled')}."
            )
        return FrameEncoder.of(task, self, original_units=self.output_units == "original")

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> STSGCN:
        return STSGCN(graphs[0], self, history=task.history, channels=channels, **task.outputs)


PRESETS = {
    "default": Preset(
        {
            "adjacency": "normalised",
            "most_senders": 16,
            "keep_direction": False,
            "init_gain": 1.5,
            "output_units": "scaled",
            "skip": True,
            "anchor": "auto",
            "time_of_day": True,
            "day_of_week": True,
            "profile": True,
        }
    ),
    "paper": Preset({"keep_direction": False}, recipe="stsgcn"),
}


def _uniform(*shape: int, bound: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


class Linears(nn.Module):
    """Affine maps of one shape, Glorot-uniform with a gain."""

    def __init__(self, count: int, inputs: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.weight = _uniform(count, outputs, inputs, bound=gain * math.sqrt(6 / (inputs + outputs)))
        self.bias = nn.Parameter(torch.zeros(count, outputs))

    def each(self, count: int) -> list[tuple[Tensor, Tensor]]:
        """A weight and a bias for each of ``count`` users. A single map is shared by all."""
        return list(zip(self.weight.expand(count, -1, -1).unbind(), self.bias.expand(count, -1).unbind(), strict=True))

    def forward(self, x: Tensor) -> Tensor:
        """All maps of the same input, as one product: (..., inputs) to (..., count · outputs)."""
        return F.linear(x, self.weight.flatten(0, 1), self.bias.flatten())


class LocalizedGraph(nn.Module):
    """The localized graph and its mask, which has one weight for each non-zero."""

    fixed: Tensor

    def __init__(self, graph: Graph, config: STSGCNConfig) -> None:
        super().__init__()
        graph = graph if config.keep_direction else graph.undirected()
        graph = strongest_senders(graph, config.most_senders) if config.most_senders else graph
        matrix, nodes = localized_graph(graph, config.window, config.adjacency), len(graph.ids)
        self.middle = slice(config.window // 2 * nodes, (config.window // 2 + 1) * nodes)
        self.to_all, self.to_middle = Pattern(matrix), Pattern(matrix, self.middle)
        self.register_buffer("fixed", torch.tensor(matrix.data, dtype=torch.float32), persistent=False)
        self.mask = nn.Parameter(torch.ones(matrix.nnz)) if config.mask else None
        entries = matrix.tocoo()
        steps = entries.row // nodes * config.window + entries.col // nodes
        self.edges = np.stack([entries.row % nodes, entries.col % nodes, steps], axis=1)

    def product(self, only_middle: bool) -> Callable[[Tensor], Tensor]:
        """The product with the masked graph as it is now, for all steps' rows or for the middle one's."""
        weights = self.fixed if self.mask is None else self.fixed * self.mask
        return partial(self.to_middle if only_middle else self.to_all, weights=weights)


class Layer(nn.Module):
    """The embeddings, and then a module on each window of steps."""

    def __init__(self, config: STSGCNConfig, steps: int, nodes: int, inputs: int) -> None:
        super().__init__()
        self.window, self.windows = config.window, steps - config.window + 1
        self.temporal = _uniform(steps, 1, 1, inputs, bound=_EMBEDDING_BOUND) if config.temporal_embedding else None
        self.spatial = _uniform(nodes, 1, inputs, bound=_EMBEDDING_BOUND) if config.spatial_embedding else None
        modules = self.windows if config.modules == "individual" else 1
        outputs = config.width * (2 if config.activation == "glu" else 1)
        widths = [inputs] + [config.width] * (config.convolutions - 1)
        self.convolutions = nn.ModuleList(Linears(modules, width, outputs, config.init_gain) for width in widths)
        self.activation = nn.GLU() if config.activation == "glu" else nn.ReLU()

    def forward(self, x: Tensor, graph: LocalizedGraph) -> Tensor:
        if embeddings := [one for one in (self.temporal, self.spatial) if one is not None]:
            x = x + sum(embeddings, x.new_zeros(())).to(x.dtype)
        steps = x.unbind()
        modules = zip(*(cast(Linears, maps).each(self.windows) for maps in self.convolutions), strict=True)
        # Module by module, the activations stay in the processor's cache.
        windows = (torch.cat(steps[start : start + self.window]) for start in range(self.windows))
        return torch.stack([self._module(h, maps, graph) for h, maps in zip(windows, modules, strict=True)])

    def _module(self, h: Tensor, maps: Sequence[tuple[Tensor, Tensor]], graph: LocalizedGraph) -> Tensor:
        """(window · N, B, C) to (N, B, C). Nothing reads the last convolution's outer rows, so it has none."""
        cropped = []
        for number, (weight, bias) in enumerate(maps, 1):
            last = number == len(maps)
            propagate = partial(graph.product(only_middle=last), h)
            with unsaved(spread := propagate(), propagate):  # a quarter of the memory, for a twentieth of the time
                mixed = F.linear(spread, weight, bias)
            h = self.activation(mixed)
            cropped.append(h if last else h[graph.middle])
        return maximum(cropped)


class Heads(nn.Module):
    """Two affine maps for each step of the horizon, or two for all steps: (B, N, inputs) to (B, outputs · H, N)."""

    def __init__(self, config: STSGCNConfig, inputs: int, horizon: int, outputs: int) -> None:
        super().__init__()
        count = horizon if config.heads == "individual" else 1
        self.hidden = Linears(count, inputs, config.head_width, config.init_gain)
        gain = config.init_gain if config.anchor == "zero" else 0  # start from the anchor
        self.output = Linears(count, config.head_width, outputs * horizon // count, gain)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.hidden(x).relu_().unflatten(-1, (len(self.output.weight), -1))
        outputs = torch.einsum("bnhc,hoc->bohn", hidden, self.output.weight)
        return outputs.flatten(1, 2) + self.output.bias.T.reshape(-1, 1)


class STSGCN(Network):
    """Maps (B, history, N, channels) to (B, horizon, N)."""

    work = 5.0

    def __init__(
        self,
        graph: Graph,
        config: STSGCNConfig | None = None,
        *,
        history: int = 12,
        horizon: int = 12,
        channels: int = 1,
        targets: int = 1,
        spread: bool = False,
    ) -> None:
        super().__init__(graph, history, channels, targets, spread)
        self.config = config = config or STSGCNConfig()
        config.check_history(history)
        self.localized = LocalizedGraph(graph, config)
        self.input = Linears(1, channels, config.input_width, config.init_gain) if config.input_width else None
        self.layers = nn.ModuleList()
        steps, width = history, config.input_width or channels
        for _ in range(config.layers):
            self.layers.append(Layer(config, steps, len(graph.ids), width))
            steps, width = steps - config.window + 1, config.width
        self.heads = Heads(config, steps * width + (history * channels if config.skip else 0), horizon, self.outputs)

    @property
    def graph(self) -> LocalizedGraph:
        """The localized graph with its mask. The submodule has another name, since ``torch.export`` needs this one."""
        return self.localized

    def forward(self, x: Tensor) -> Tensor:
        self.check_input(x)
        h = x.permute(1, 2, 0, 3).contiguous()
        h = h if self.input is None else self.input(h).relu_()
        for layer in self.layers:
            h = layer(h, self.localized)
        h = h.permute(2, 1, 0, 3).flatten(2)
        return self.heads(torch.cat([h, x.transpose(1, 2).flatten(2).to(h.dtype)], dim=-1) if self.config.skip else h)

    def sensor_weights(self) -> dict[str, tuple[int, Array | None]]:
        own = [name for name, _ in self.named_parameters() if name.endswith(("spatial", "mask"))]
        return {name: (0, self.localized.edges if name.endswith("mask") else None) for name in own}
