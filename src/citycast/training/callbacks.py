"""What a user's function is told as training goes, for logs and for pruning a search."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn


@dataclass(frozen=True)
class TrainingReport:
    """Where training stands at one validation."""

    model: str
    """The model's name in tables."""
    seed: int
    step: int
    """How many validations came before this one."""
    updates: int
    epoch: float
    loss: float | None
    """The mean training loss since the last validation. The weights of a warm start have none yet."""
    validation: float
    """The error by which weights are chosen, in the readings' unit. Lower is better."""
    best_validation: float
    learning_rate: float
    network: nn.Module
    """The module whose weights were validated."""

    @property
    def metrics(self) -> dict[str, float]:
        """The figures to log, by name."""
        names = "epoch", "loss", "validation", "best_validation", "learning_rate"
        return {name: value for name in names if (value := getattr(self, name)) is not None}


type Callback = Callable[[TrainingReport], object]
"""Called after each validation. If it gives True, training stops with the best weights; if it raises, the fit does."""
