"""What the trainer and the forecaster know of any model."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from torch import Tensor, nn

from citycast.core.data import Array, Readings
from citycast.core.errors import unknown
from citycast.core.places import Graph
from citycast.core.settings import SettingsGroup
from citycast.core.task import Task
from citycast.features.encoder import Encoder, Prediction

ANY_NUMBER = 99


class Network(nn.Module):
    """Maps scaled inputs (B, T, N, C) to scaled forecasts (B, H, N). The first channel is the one forecast.

    With several ``targets``, those are the first channels, and the H steps of each follow one another on the second
    axis. With a ``spread``, two more such blocks follow: how far below and how far above values may fall.
    """

    slides = False
    """Whether ``slide`` works: overlapping windows can then share their computation."""
    work = 1.0
    """Roughly what training on one sensor's window costs, with STGCN as 1. It bounds the default length of training."""
    usual_epochs, fewest_updates = 20, 1000
    """With no number of epochs given, training lasts this many epochs, or this many updates if that is more."""
    sensor_windows = 2048
    """How many sensors times windows an update takes by default."""
    most_sensors = 2**31
    """How many of the sensors an update takes, where the network can do with some of them."""

    def __init__(self, graph: Graph, frames: int, channels: int, targets: int = 1, spread: bool = False) -> None:
        super().__init__()
        if not isinstance(graph, Graph):
            raise TypeError(f"graph is a {type(graph).__name__}. Make a Graph of it with Graph.from_matrix.")
        self.input_shape = (frames, len(graph.ids), channels)
        self.targets, self.spread = targets, spread
        self.outputs = targets * (3 if spread else 1)
        """How many numbers it gives for each step and node."""

    def check_input(self, x: Tensor) -> None:
        """Refuse inputs whose axes are not (B, T, N, C)."""
        if x.shape[1:] != self.input_shape:
            expected = ", ".join(map(str, self.input_shape))
            raise ValueError(f"x has shape {tuple(x.shape)}, but (B, T, N, C) must be (B, {expected}).")

    def predict(self, x: Tensor) -> Prediction:
        """Each member's output, as (member, B, H, N). A network that is no ensemble has one member."""
        return self.as_prediction(self(x))

    def as_prediction(self, y: Tensor) -> Prediction:
        """An output (B, outputs · H, N) as the point forecast and any spreads of one member."""
        point, *spreads = y[None].float().chunk(3 if self.spread else 1, dim=2)
        return Prediction(point, tuple(spreads))

    def start(self, training: Readings, warm: bool) -> None:
        """Take what it needs before a fit. If ``warm``, it has been given an earlier model's weights."""

    def hidden_matrices(self) -> list[Tensor]:
        """The weights (..., inputs, outputs) that the Muon optimizer is for."""
        return []

    def sensor_weights(self) -> dict[str, tuple[int, Array | None]]:
        """The weights that belong to sensors or to edges, by name, for carrying them over to other sensors.

        Each has its axis, and then None if that goes by sensor, or else (entry, 3): an edge's two ends and a tag.
        """
        return {}

    def slide(self, x: Tensor) -> Tensor:
        """Forecast from each of the S windows in (B, T + S − 1, N, C), giving (B, S, H, N)."""
        raise NotImplementedError(f"{type(self).__name__} is not shift-invariant in time.")


@dataclass(frozen=True)
class Preset:
    """Named settings for a network, and the name of the training recipe that goes with them."""

    network: dict[str, Any] = field(default_factory=dict)
    recipe: str = "default"
    task: dict[str, Any] = field(default_factory=dict)
    """The preset's own defaults for settings such as the history."""


@dataclass(frozen=True)
class Size:
    """How much there is to train on, and the time limit."""

    steps: int
    windows: int
    sensors: int
    seconds: float | None = None


class ModelConfig(SettingsGroup):
    """A model's settings, from which come its encoder and its network."""

    most_graphs: ClassVar[int] = 1
    pretrained: ClassVar[bool] = False
    """Whether the network can forecast before it is trained."""
    keeps_sensors: ClassVar[bool] = False
    """Whether the nodes are all the sensors in the readings' order. Otherwise they are the live ones, sorted."""
    adds_correlation_graph: ClassVar[bool] = False
    """Whether a graph of the most correlated sensors joins those that the user gives."""

    @classmethod
    @abstractmethod
    def presets(cls) -> Mapping[str, Preset]:
        """The model's presets, one of which is named ``default``."""

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """A preset's settings, with any changes."""
        if name not in cls.presets():
            raise unknown("preset", name, cls.presets())
        return cls(**(cls.presets()[name].network | changes))

    @property
    def trains(self) -> bool:
        """Whether a fit changes the weights."""
        return True

    def suited_to(self, task: Task, size: Size) -> Self:
        """These settings, sized to the data and the time, and less anything that the data cannot support."""
        return self

    @abstractmethod
    def encoder(self, task: Task) -> Encoder:
        """The encoder for a task. Raises if the task does not suit these settings."""

    @abstractmethod
    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> Network:
        """Make the network, with fresh weights."""
