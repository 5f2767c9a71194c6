"""The LSTM that people try first: one for all sensors, which reads each sensor by itself."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from citycast.core.places import Graph
from citycast.core.settings import setting
from citycast.core.task import Task
from citycast.models.base import ModelConfig, Network, Preset
from citycast.models.frames import Anchor, FrameEncoder
from citycast.models.ops import swapped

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
    """Within, the series are the last axis. So each gate is contiguous, and a row of ones stands for the bias."""
    frames, ones = list(x.mT.unbind()), x.new_ones(1, x.shape[1])
    for of_input, of_state, input_bias, state_bias in cast(list[list[Tensor]], lstm.all_weights):
        weights = torch.cat([(input_bias + state_bias)[:, None], of_input, of_state], dim=1).to(x.dtype)
        enter, keep, new, show = weights.chunk(4)
        gating, first = torch.cat([show, enter, keep]), slice(1 + of_input.shape[1])
        # From a zero state, the first step has nothing to keep and needs no weights of the state.
        frames[0], cell = _Step.apply(torch.cat([ones, frames[0]]), gating[: -len(keep), first], new[:, first], None)
        for step in range(1, len(frames)):
            frames[step], cell = _Step.apply(torch.cat([ones, frames[step], frames[step - 1]]), gating, new, cell)
    return swapped(frames[-1], 0, 1)


class _Step(torch.autograd.Function):
    """One step of an LSTM. Its gradient is worked out in place, in half of autograd's passes over memory."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gating: Tensor, of_new: Tensor, before: Tensor | None) -> tuple[Tensor, Tensor]:
        gates, new = (gating @ x).sigmoid_(), (of_new @ x).tanh_()
        show, enter, *keep = gates.split(len(new))
        cell = enter * new if before is None else (enter * new).addcmul_(keep[0], before)
        squashed = cell.tanh()
        state = show * squashed
        ctx.save_for_backward(x, gating, of_new, before, gates, new, squashed, state)
        return state, cell

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_state: Tensor, to_cell: Tensor) -> tuple[Tensor | None, ...]:
        x, gating, of_new, before, gates, new, squashed, state = ctx.saved_tensors
        to_gates = torch.empty_like(gates)  # each times its gate at first, which leaves the factor 1 − gate
        (show, enter, *keep), (to_show, to_enter, *to_keep) = gates.split(len(new)), to_gates.split(len(new))
        torch.mul(to_state, state, out=to_show)
        to_cell = to_cell.addcmul(to_state, show).addcmul_(to_show, squashed, value=-1)
        to_new = to_cell * enter
        to_new.addcmul_(torch.mul(to_new, new, out=to_enter), new, value=-1)
        if before is not None:
            torch.mul(to_cell.mul_(keep[0]), before, out=to_keep[0])
        to_gates.addcmul_(to_gates, gates, value=-1)
        to_x = (gating.T @ to_gates).addmm_(of_new.T, to_new)
        return to_x, (x @ to_gates.T).T, (x @ to_new.T).T, None if before is None else to_cell
