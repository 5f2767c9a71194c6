"""The LSTM that people try first: one for all sensors, which reads each sensor by itself."""

from collections.abc import Mapping, Sequence
from typing import cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.models.base import ModelConfig, Network, Preset
from citycast.models.frames import Anchor, FrameEncoder

_SERIES_IN_CACHE = 8192


class LSTMConfig(ModelConfig):
    """The LSTM's settings, described in docs/scores.md."""

    width: PositiveInt = setting(64, "The size of the state.")
    rnn_layers: PositiveInt = setting(1, "How many LSTMs are stacked.")
    anchor: Anchor = setting("last", "What the outputs are added to.")
    time_of_day: bool = setting(True, "Whether the time of day is an input.")
    day_of_week: bool = setting(True, "Whether the day of the week is an input.")

    @classmethod
    def presets(cls) -> Mapping[str, Preset]:
        return {"default": Preset()}

    def encoder(self, task: Task) -> FrameEncoder:
        return FrameEncoder.of(task, self)

    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> LSTM:
        return LSTM(graphs[0], self, task, channels)


class LSTM(Network):
    """Maps (B, history, N, channels) to (B, horizon, N). Of the graph it takes only the number of sensors."""

    def __init__(self, graph: Graph, config: LSTMConfig, task: Task, channels: int) -> None:
        super().__init__(graph, task.history, channels, task.targets, task.spread)
        self.rnn = nn.LSTM(channels, config.width, config.rnn_layers)
        self.output = nn.Linear(config.width, self.outputs * task.horizon)

    def forward(self, x: Tensor) -> Tensor:
        self.check_input(x)
        state = last_state(self.rnn, x.transpose(0, 1).flatten(1, 2))
        return self.output(state).unflatten(0, (len(x), -1)).transpose(1, 2)


def last_state(lstm: nn.RNNBase, x: Tensor) -> Tensor:
    """An LSTM's last output for (T, M, C). For many short series on a CPU this is three times as fast as its own."""
    if torch.is_autocast_enabled(kind := "cuda" if x.is_cuda else "cpu"):
        x = x.to(torch.get_autocast_dtype(kind))
    return torch.cat([_last_state(lstm, piece) for piece in (x.split(_SERIES_IN_CACHE, dim=1) if x.is_cpu else [x])])


def _last_state(lstm: nn.RNNBase, x: Tensor) -> Tensor:
    frames = list(x.unbind())
    for of_input, of_state, input_bias, state_bias in cast(list[list[Tensor]], lstm.all_weights):
        # A product for each gate leaves each contiguous. From a zero state, the first step needs less.
        weights = torch.cat([of_input, of_state], dim=1).to(x.dtype).chunk(4)
        biases = (input_bias + state_bias).to(x.dtype).chunk(4)
        enter, new, show = (F.linear(frames[0], weights[k][:, : of_input.shape[1]], biases[k]) for k in (0, 2, 3))
        cell = enter.sigmoid_() * new.tanh_()
        frames[0] = show.sigmoid_() * cell.tanh()
        for step in range(1, len(frames)):
            both = torch.cat([frames[step], frames[step - 1]], dim=1)
            enter, keep, new, show = (F.linear(both, *gate) for gate in zip(weights, biases, strict=True))
            cell = torch.addcmul(keep.sigmoid_() * cell, enter.sigmoid_(), new.tanh_())
            frames[step] = show.sigmoid_() * cell.tanh()
    return frames[-1]
