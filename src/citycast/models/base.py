"""What the trainer and the forecaster know of any model."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from citycast.data import Graph
from citycast.features.needs import Needs, Task
from citycast.section import Section


class Network(nn.Module):
    """Maps scaled inputs (B, T, N, C) to scaled forecasts (B, H, N). Channel 0 is the one forecast."""

    slides = False
    """Whether ``slide`` works: overlapping windows can then share their computation."""

    def slide(self, x: Tensor) -> Tensor:
        """Forecast from each of the S windows in (B, T + S − 1, N, C), giving (B, S, H, N)."""
        raise NotImplementedError(f"{type(self).__name__} is not shift-invariant in time.")


class ModelConfig(Section):
    """A model's settings, from which come what it needs and the network itself."""

    @abstractmethod
    def needs(self, task: Task) -> Needs:
        """Declare the inputs and outputs for a task, or raise if the task does not suit these settings."""

    @abstractmethod
    def build(self, task: Task, graphs: Sequence[Graph], channels: int) -> Network:
        """Make the network, with fresh weights."""


@dataclass(frozen=True)
class Preset:
    """Named settings for a network, and the name of the training recipe that goes with them."""

    network: dict[str, Any] = field(default_factory=dict)
    recipe: str = "default"


@dataclass(frozen=True)
class Model:
    """An entry in the table of models. It has a preset named ``default``."""

    config: type[ModelConfig]
    presets: dict[str, Preset]
