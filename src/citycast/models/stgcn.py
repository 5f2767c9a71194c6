"""STGCN (Yu, Yin and Zhu, 2018), in its standard form, its authors' form and a light padded variant."""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.core.wording import assignment, option
from citycast.graphs import operators
from citycast.models.base import ModelConfig, Network, Preset
from citycast.models.frames import FrameEncoder
from citycast.models.layers import (
    Activation,
    Align,
    AttentionConv,
    ChebyshevConv,
    FirstOrderConv,
    GraphLayer,
    TemporalConv,
)
from citycast.models.ops import NeighbourSoftmax, Propagate

type Triple = tuple[PositiveInt, PositiveInt, PositiveInt]
_IN_CACHE = 8192
"""Sensors times windows whose activations a processor's cache holds."""


class STGCNConfig(ModelConfig):
    """STGCN's settings, described in docs/stgcn.md. With none given, this is the standard form."""

    form: Literal["sandwich", "light"] = setting("sandwich", "Light has no norms, and one skip around a block.")
    blocks: PositiveInt = setting(2, "The spatio-temporal blocks.")
    widths: tuple[Triple, ...] = setting(((64, 16, 64),), "The channels of a block's layers: once, or for each block.")
    dilations: tuple[PositiveInt, ...] = setting((1,), "In time: one, or one for each block.")
    temporal_kernel: PositiveInt = setting(3, "The taps in time.")
    padded: bool = setting(False, "Pad with zeros on the past side.")
    activation: Activation = setting("glu", "Of temporal layers. The residual joins before it.")
    second_activation: Activation | None = setting(None, "Another for each block's second temporal layer.")
    align_bias: bool = setting(True, "Whether a residual that narrows has a bias.")

    graph_conv: Literal["chebyshev", "first-order", "attention"] = setting("chebyshev", "The graph convolution.")
    graph_kernel: PositiveInt = setting(3, "Chebyshev terms: 3 reaches 2 hops.")
    normalisation: operators.Normalisation | None = setting(None, "By default, random-walk only with direction.")
    lambda_max: PositiveFloat | None = setting(None, "By default computed. The usual 2 is a different model.")
    keep_direction: bool = setting(False, "On a directed graph, use a support for each direction.")
    attention_heads: PositiveInt = setting(2, "For graph attention.")

    norm: Literal["layer", "channels"] = setting("layer", "Layer is over nodes and channels together.")
    norm_eps: PositiveFloat = setting(1e-12, "Added to the norm's variance.")
    dropout: Annotated[float, Field(ge=0, lt=1)] = setting(0.5, "After each block, and in the head.")
    head_width: PositiveInt = setting(128, "The channels of the head.")
    head_activation: Literal["relu", "sigmoid", "silu"] = setting("relu", "Of the head's hidden layer.")
    node_bias: bool = setting(False, "An output bias for each node.")
    init: Literal["fan-in", "glorot"] = setting("fan-in", "How the first weights are drawn.")

    mode: Literal["direct", "rollout", "single"] = setting("direct", "All steps at once; fed back; or the last alone.")
    relative: bool = setting(False, "Forecast the change from the last value, starting from none.")
    time_of_day: bool = setting(False, "Whether the time of day is an input.")
    day_of_week: bool = setting(False, "Whether the day of the week is an input.")
    yesterday: bool = setting(False, "Whether the reading a day before is an input.")

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return PRESETS

    @field_validator("widths", mode="before")
    @classmethod
    def _one_triple_for_all_blocks(cls, widths: Any) -> Any:
        flat = isinstance(widths, list | tuple) and all(isinstance(width, int) for width in widths)
        return [widths] if flat else widths

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        for name, entries in (("widths", len(self.widths)), ("dilations", len(self.dilations))):
            if entries not in (1, self.blocks):
                raise ValueError(f"{name} has {entries} entries: give one, or one for each of {self.blocks} blocks")
        if self.graph_conv == "attention" and any(w[1] % self.attention_heads for w in self.widths):
            raise ValueError("attention_heads must divide each block's middle width")
        return self

    @property
    def layout(self) -> list[tuple[tuple[int, int, int], int]]:
        """Each block's widths and dilation."""
        return list(zip(self.widths * self.blocks, self.dilations * self.blocks, strict=False))[: self.blocks]

    @property
    def reach(self) -> int:
        """How many input steps one output step of the last block sees."""
        return 1 + sum(2 * (self.temporal_kernel - 1) * dilation for _, dilation in self.layout)

    def check_history(self, history: int) -> None:
        """Refuse a history that the unpadded convolutions would use up."""
        if not self.padded and history < self.reach:
            raise CitycastError(
                f"A history of {history} steps is too short for {counted(self.blocks, 'block')} with temporal kernel "
                f"{self.temporal_kernel}. The shortest that works is {option('history', self.reach)}; "
                f"or keep this history with {assignment('padded', True)}."
            )

    def encoder(self, task: Task) -> FrameEncoder:
        self.check_history(task.history)
        steps = (task.horizon,) if self.mode == "single" else task.steps
        return FrameEncoder.of(task, self, steps=steps, rollout=self.mode == "rollout")

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> STGCN:
        return STGCN(graphs[0], self, history=task.history, channels=channels, **task.outputs)


PRESETS = {
    "default": Preset(
        {"dropout": 0.0, "relative": True, "time_of_day": True, "day_of_week": True, "keep_direction": True}
    ),
    "paper": Preset({"dropout": 0.0, "mode": "rollout"}, recipe="paper"),
    "standard": Preset(recipe="benchmark"),
    "port": Preset({"mode": "single"}, recipe="port"),
    "authors": Preset(
        {
            "widths": ((32, 32, 64), (32, 32, 128)),
            "second_activation": "relu",
            "align_bias": False,
            "norm_eps": 1e-6,
            "dropout": 0.0,
            "head_activation": "sigmoid",
            "node_bias": True,
            "init": "glorot",
            "mode": "rollout",
        },
        recipe="paper",
    ),
    "light": Preset(
        {
            "form": "light",
            "widths": (64, 64, 64),
            "padded": True,
            "graph_conv": "first-order",
            "dropout": 0.0,
            "head_width": 64,
        },
        recipe="light",
    ),
}


def _graph_convs(graph: Graph, config: STGCNConfig) -> Callable[[int], nn.Module]:
    """A maker of graph convolutions of a given width, all sharing one copy of the operators."""
    directed = config.keep_direction and graph.directed
    if config.graph_conv == "attention":
        softmax = NeighbourSoftmax((graph if directed else graph.undirected()).weights)
        return lambda width: AttentionConv(softmax, width, config.attention_heads)
    first_order = config.graph_conv == "first-order"
    how = config.normalisation or ("random-walk" if directed else "symmetric")
    ways = operators.both_directions(graph) if directed else (graph.undirected(),)
    if first_order:
        matrices = [operators.renormalised_adjacency(way, how, keep_direction=True) for way in ways]
    elif directed and config.lambda_max is None:
        matrices = [operators.adjacency(way, how, keep_direction=True) for way in ways]
    else:
        matrices = [operators.scaled_laplacian(way, how, config.lambda_max, keep_direction=True) for way in ways]
    supports = [Propagate(matrix) for matrix in matrices]
    if first_order:
        return lambda width: FirstOrderConv(supports, width)
    return lambda width: ChebyshevConv(supports, width, config.graph_kernel)


def _norm(config: STGCNConfig, nodes: int, width: int) -> nn.Module:
    if config.form == "light":
        return nn.Identity()
    return nn.LayerNorm([nodes, width] if config.norm == "layer" else [width], config.norm_eps)


class Block(nn.Module):
    """Temporal, graph and temporal layers. The light form has one skip around them, and no residual inside."""

    def __init__(
        self, config: STGCNConfig, index: int, inputs: int, nodes: int, conv: nn.Module, *, padded: bool
    ) -> None:
        super().__init__()
        (first, middle, last), dilation = config.layout[index]
        light = config.form == "light"

        def temporal(inputs: int, outputs: int, activation: Activation) -> TemporalConv:
            return TemporalConv(
                inputs,
                outputs,
                config.temporal_kernel,
                activation,
                dilation=dilation,
                padded=padded,
                residual=not light,
                align_bias=config.align_bias,
            )

        self.first = temporal(inputs, first, config.activation)
        self.graph = GraphLayer(Align(first, middle, config.align_bias), conv, bare=light)
        self.second = temporal(middle, last, config.second_activation or config.activation)
        self.norm = _norm(config, nodes, last)
        self.dropout = nn.Dropout(config.dropout)
        self.skip = nn.Linear(inputs, last) if light else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.dropout(self.norm(self.second(self.graph(self.first(x)))))
        return y if self.skip is None else y + self.skip(x[:, -y.shape[1] :])


class Head(nn.Module):
    """Joins the steps that the blocks leave and maps them to the outputs, giving (B, S, outputs, N)."""

    def __init__(self, config: STGCNConfig, steps: int, nodes: int, outputs: int) -> None:
        super().__init__()
        inputs, width = config.layout[-1][0][2], config.head_width
        self.temporal: nn.Module = nn.Identity()
        if config.form == "sandwich":
            self.temporal = TemporalConv(inputs, width, steps, config.activation, align_bias=config.align_bias)
            inputs = width
        self.norm = _norm(config, nodes, width)
        self.hidden = nn.Linear(inputs, width)
        self.activation = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "silu": nn.SiLU}[config.head_activation]()
        self.dropout = nn.Dropout(config.dropout)
        self.output = nn.Linear(width, outputs, bias=not config.node_bias)
        self.node_bias = nn.Parameter(self.output.weight.new_zeros(nodes, outputs)) if config.node_bias else None

    def forward(self, x: Tensor) -> Tensor:
        y = self.output(self.dropout(self.activation(self.hidden(self.norm(self.temporal(x))))))
        return (y if self.node_bias is None else y + self.node_bias).transpose(-1, -2)


class STGCN(Network):
    """Maps (B, history, N, channels) to (B, horizon, N), or to (B, 1, N) in the rollout and single modes."""

    def __init__(
        self,
        graph: Graph,
        config: STGCNConfig | None = None,
        *,
        history: int = 12,
        horizon: int = 12,
        channels: int = 1,
        targets: int = 1,
        spread: bool = False,
    ) -> None:
        super().__init__(graph, history, channels, targets, spread)
        self.config = config = config or STGCNConfig()
        config.check_history(history)
        nodes = len(graph.ids)
        # The light head reads only the last step. When the history covers that step's reach, neither the
        # padding nor any older step affects it, so neither is computed.
        self.unread = max(0, history - config.reach) if config.form == "light" else 0
        self.slides = not config.padded or (config.form == "light" and history >= config.reach)

        make_conv = _graph_convs(graph, config)
        self.blocks = nn.Sequential()
        for index, ((_, middle, last), _) in enumerate(config.layout):
            self.blocks.append(Block(config, index, channels, nodes, make_conv(middle), padded=not self.slides))
            channels = last
        steps = history if config.padded else history - config.reach + 1
        self.head = Head(config, steps, nodes, self.outputs * (horizon if config.mode == "direct" else 1))
        if config.init == "glorot":
            self.apply(_glorot)
        if config.relative:  # start from the last value; a random start is unlearnt by killing the head's units
            for weight in self.head.output.parameters():
                nn.init.zeros_(weight)

    def forward(self, x: Tensor) -> Tensor:
        self.check_input(x)
        pieces = x.split(max(1, _IN_CACHE // x.shape[2])) if x.is_cpu else [x]
        return torch.cat([self._forecasts(piece)[:, -1] for piece in pieces])

    def sensor_weights(self) -> dict[str, tuple[int, Array | None]]:
        by_sensor = ("node_bias", "norm.weight", "norm.bias")
        return {name: (0, None) for name, one in self.named_parameters() if name.endswith(by_sensor) and one.ndim == 2}

    def slide(self, x: Tensor) -> Tensor:
        return self._forecasts(x) if self.slides else super().slide(x)

    def _forecasts(self, x: Tensor) -> Tensor:
        y = self.head(self.blocks(x[:, self.unread :]))
        if not self.config.relative:
            return y
        last = F.pad(x[:, -y.shape[1] :, :, : self.targets], (0, self.outputs - self.targets)).mT  # 0 for the spreads
        return (y.unflatten(2, (self.outputs, -1)) + last.unsqueeze(3)).flatten(2, 3)


def _glorot(module: nn.Module) -> None:
    """Glorot-uniform weights and zero biases. A convolution's kernel counts towards both of its fans."""
    if isinstance(module, nn.Linear):
        nn.init.xavier_uniform_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
    elif isinstance(module, TemporalConv):  # visited after its own linear map
        nn.init.xavier_uniform_(module.taps.weight.unflatten(1, (module.kernel, -1)).transpose(1, 2))
