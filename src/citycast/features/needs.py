"""What is to be forecast, and what a model asks for to do it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd

from citycast.clock import steps_per_day

Anchor: TypeAlias = Literal["zero", "last", "profile", "auto"]


@dataclass(frozen=True)
class Task:
    """The steps of history offered, the steps to forecast, and the length of a step."""

    history: int
    horizon: int
    step: pd.Timedelta
    week: int = 7
    """The days of rows in a week: 5 where a protocol joins weekdays end to end."""


@dataclass(frozen=True)
class Needs:
    """A model's declaration. The feature pipeline and the trainer act on this, never on a model's name."""

    lags: tuple[int, ...]
    """How many steps before the cutoff each input frame lies, oldest first."""
    steps: tuple[int, ...]
    """The steps after the cutoff that are forecast."""
    rollout: bool = False
    """Whether the network emits only step 1, and is fed its own forecasts for the others."""
    time_of_day: bool = False
    day_of_week: bool = False
    yesterday: bool = False
    profile: bool = False
    """Whether each frame has two more channels: the usual value at its time, and that a horizon later."""
    anchor: Anchor = "zero"
    """What the network's outputs are added to. ``auto`` is the last value for speeds, and the profile for counts."""
    original_units: bool = False
    """Whether the network's outputs are in the readings' unit, and not scaled as its inputs are."""
    most_graphs: int = 1

    @property
    def trained_steps(self) -> tuple[int, ...]:
        """The steps that one call of the network emits."""
        return self.steps[:1] if self.rollout else self.steps

    def lookback(self, step: pd.Timedelta) -> int:
        """How many steps of readings a forecast needs, its cutoff included."""
        return self.lags[0] + 1 + self.yesterday * steps_per_day(step)

    def channels(self, measured: int) -> int:
        """The number of input channels, given the number in the readings."""
        return measured + 2 * self.time_of_day + 3 * self.day_of_week + self.yesterday + 2 * self.profile
