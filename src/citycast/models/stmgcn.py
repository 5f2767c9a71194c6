"""ST-MGCN (Geng et al., 2019). Inside, activations are node-major: (N, B, ...)."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Literal, Self

import torch
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from citycast.core.clock import DAY, duration
from citycast.core.notes import note
from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.graphs.operators import scaled_laplacian
from citycast.models.base import ANY_NUMBER, ModelConfig, Network, Preset, Size
from citycast.models.frames import Anchor, FrameEncoder
from citycast.models.layers import chebyshev_sum, chebyshev_terms
from citycast.models.lstm import last_state
from citycast.models.ops import Propagate, maximum


class STMGCNConfig(ModelConfig):
    """ST-MGCN's settings, described in docs/stmgcn.md. With none given, it has the paper's sizes, untied."""

    days: NonNegativeInt = setting(1, "How many daily frames.")
    weeks: NonNegativeInt = setting(1, "How many weekly frames.")
    seasonal_steps: PositiveInt = setting(1, "For how many of the first targets there are such frames.")

    gate: Literal["contextual", "plain", "off"] = setting("contextual", "Plain has no graph convolution.")
    context_degree: NonNegativeInt = setting(1, "The hops of the gate's convolution.")
    rnn: Literal["lstm", "gru", "mean", "max"] = setting("lstm", "Or pooling over the frames in its place.")
    rnn_layers: PositiveInt = setting(1, "How many RNNs are stacked.")
    width: PositiveInt = setting(64, "Of the RNN and the convolutions.")

    layers: PositiveInt = setting(3, "The multi-graph convolutions.")
    degree: NonNegativeInt = setting(2, "The hops of each. 0 uses no graph.")
    aggregation: Literal["sum", "mean", "max"] = setting("sum", "Over the graphs, before the activation.")
    tied: bool = setting(False, "A layer has one matrix and a factor for each graph and hop, as in the paper.")

    anchor: Anchor = setting("zero", "What the outputs are added to.")
    time_of_day: bool = setting(False, "Whether the time of day is an input.")
    day_of_week: bool = setting(False, "Whether the day of the week is an input.")
    profile: bool = setting(False, "Whether the usual values are inputs.")

    most_graphs = ANY_NUMBER

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return PRESETS

    def lags(self, task: Task) -> tuple[int, ...]:
        """How far before the cutoff each frame lies, oldest first: whole weeks and days before the first targets."""
        periods = [DAY * day for day in range(1, self.days + 1)] + [
            DAY * task.week * week for week in range(1, self.weeks + 1)
        ]
        ahead = range(1, min(self.seasonal_steps, task.horizon) + 1)
        seasonal = {period // task.step - step for period in periods if not period % task.step for step in ahead}
        return tuple(sorted({*range(task.history), *(lag for lag in seasonal if lag >= 0)}, reverse=True))

    def suited_to(self, task: Task, size: Size) -> Self:
        longest = size.steps * task.step / 2
        kept = {"days": min(self.days, longest // DAY), "weeks": min(self.weeks, longest // (task.week * DAY))}
        if dropped := [name for name, count in kept.items() if count < getattr(self, name)]:
            note(
                f"Lags of over half the training part ({duration(size.steps * task.step)}) are dropped: "
                f"{', '.join(f'{name} = {kept[name]}' for name in dropped)}."
            )
        return self.model_copy(update=kept)

    def encoder(self, task: Task) -> FrameEncoder:
        return FrameEncoder.of(task, self, lags=self.lags(task))

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> STMGCN:
        return STMGCN(graphs, self, frames=len(self.lags(task)), channels=channels, **task.outputs)


PRESETS = {
    "default": Preset(
        {"anchor": "auto", "time_of_day": True, "day_of_week": True, "profile": True}, task={"history": 3}
    ),
    "paper": Preset({"tied": True}, recipe="stmgcn", task={"history": 3}),
}


class Gate(nn.Module):
    """Weighs each frame by the state of the whole city in all frames. ``x`` is (N, B, T, C)."""

    def __init__(self, config: STMGCNConfig, frames: int, channels: int) -> None:
        super().__init__()
        self.terms = config.context_degree + 1
        self.context = nn.Linear(self.terms * channels, channels) if config.gate == "contextual" else None
        self.hidden = nn.Linear((1 if self.context is None else 2) * channels * frames, frames)
        self.output = nn.Linear(frames, frames)
        if self.context is not None:
            _glorot(self.context.weight, channels, channels)
            nn.init.zeros_(self.context.bias)

    def forward(self, x: Tensor, support: Propagate) -> Tensor:
        pooled = [x.mean(dim=0)]
        if self.context is not None:
            pooled.append(self.context(torch.cat(chebyshev_terms(support, x, self.terms), dim=-1)).relu_().mean(dim=0))
        weights = self.output(self.hidden(torch.cat(pooled, dim=-1).flatten(1)).relu_()).sigmoid()
        return x * weights.unsqueeze(-1)


class Recurrence(nn.Module):
    """The gate, and one RNN for all nodes: (N, B, T, C) to (N, B, width). Pooling in its place keeps C."""

    def __init__(self, config: STMGCNConfig, frames: int, channels: int) -> None:
        super().__init__()
        self.gate = None if config.gate == "off" else Gate(config, frames, channels)
        kind = {"lstm": nn.LSTM, "gru": nn.GRU}.get(config.rnn)
        self.rnn = kind(channels, config.width, config.rnn_layers) if kind else None
        self.pool = torch.mean if config.rnn == "mean" else torch.amax

    def forward(self, x: Tensor, support: Propagate) -> Tensor:
        x = x if self.gate is None else self.gate(x, support)
        if self.rnn is None:
            return self.pool(x, 2)
        series = x.flatten(0, 1).transpose(0, 1)
        if isinstance(self.rnn, nn.GRU):
            with torch.autocast("cuda", enabled=False) if x.is_cuda else nullcontext():  # cuDNN's would give float16
                return self.rnn(series.to(next(self.rnn.parameters()).dtype))[0][-1].view(*x.shape[:2], -1)
        return last_state(self.rnn, series).view(*x.shape[:2], -1)


class MultiGraphConv(nn.Module):
    """``ReLU(bias + AGG_g Σ_k T_k x_g Θ_gk)``. Tied, each Θ is a multiple of one matrix."""

    def __init__(self, config: STMGCNConfig, graphs: int, inputs: int) -> None:
        super().__init__()
        self.terms, self.aggregation = config.degree + 1, config.aggregation
        shape = (config.width, inputs) if config.tied else (graphs, config.width, self.terms, inputs)
        self.weight = nn.Parameter(_glorot(torch.empty(shape), inputs, config.width))
        self.alpha = nn.Parameter(torch.full((graphs, 1, self.terms, 1), 1 / self.terms)) if config.tied else None
        self.bias = nn.Parameter(torch.zeros(config.width))

    def forward(self, xs: Sequence[Tensor], supports: Sequence[Propagate]) -> Tensor:
        weights = self.weight if self.alpha is None else self.alpha * self.weight.unsqueeze(1)
        weights = weights / len(supports) if self.aggregation == "mean" else weights
        groups = [slice(graph, graph + 1) for graph in range(len(supports))]
        groups = groups if self.aggregation == "max" else [slice(None)]
        each = [chebyshev_sum(xs[group], supports[group], weights[group], self.bias) for group in groups]
        return maximum(each).relu().view(*xs[0].shape[:-1], -1)


def _glorot(weight: Tensor, inputs: int, outputs: int) -> Tensor:
    bound = (6 / (inputs + outputs)) ** 0.5
    return nn.init.uniform_(weight, -bound, bound)


class STMGCN(Network):
    """Maps (B, frames, N, channels), oldest frame first, to (B, horizon, N). Edges are taken both ways."""

    def __init__(
        self,
        graphs: Graph | Sequence[Graph],
        config: STMGCNConfig | None = None,
        *,
        frames: int = 5,
        horizon: int = 1,
        channels: int = 1,
        targets: int = 1,
        spread: bool = False,
    ) -> None:
        graphs = list(graphs) if isinstance(graphs, list | tuple) else [graphs]  # type: ignore[list-item]
        if not graphs or any(getattr(graph, "ids", None) != getattr(graphs[0], "ids", None) for graph in graphs):
            raise ValueError("graphs must be one or more, all with the same ids in the same order.")
        super().__init__(graphs[0], frames, channels, targets, spread)
        self.config = config = config or STMGCNConfig()
        self.work = len(graphs) * (frames + 5) / 20
        self.supports = nn.ModuleList(Propagate(scaled_laplacian(graph)) for graph in graphs)
        self.encoders = nn.ModuleList(Recurrence(config, frames, channels) for _ in graphs)
        widths = [config.width if config.rnn in ("lstm", "gru") else channels] + [config.width] * (config.layers - 1)
        self.layers = nn.ModuleList(MultiGraphConv(config, len(graphs), width) for width in widths)
        self.output = nn.Linear(config.width, self.outputs * horizon)
        for weight in self.output.parameters() if config.anchor != "zero" else []:  # start from the anchor
            nn.init.zeros_(weight)

    def forward(self, x: Tensor) -> Tensor:
        self.check_input(x)
        x = x.permute(2, 0, 1, 3).contiguous()
        states = [encode(x, support) for encode, support in zip(self.encoders, self.supports, strict=True)]
        for layer in self.layers:
            states = [layer(states, self.supports)] * len(states)
        return self.output(states[0]).permute(1, 2, 0)
