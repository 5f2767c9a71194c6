"""A model's own way from windows of readings to its network's input, and from the output to the user's units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from citycast.core.clock import steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.target import Target
from citycast.features.gathering import take
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import DAY_SECONDS


class Prediction(NamedTuple):
    """A point forecast with its spread, each (..., window, step, sensor). A network's own have an axis of members."""

    point: Tensor
    spreads: tuple[Tensor, ...] = ()
    """How far below and how far above the point values are expected to fall, if the network tells."""

    def by_target(self, targets: int) -> list[Prediction]:
        """Each target's own, from one whose axis of steps has those of each target in turn."""
        pieces = zip(*(one.chunk(targets, dim=-2) for one in (self.point, *self.spreads)), strict=True)
        return [Prediction(point, tuple(spreads)) for point, *spreads in pieces]


@dataclass(frozen=True)
class Batch:
    """A network's input, and how its outputs become forecasts in the user's units."""

    x: Tensor
    anchor: Tensor
    unit: Tensor
    gain: float | None = None
    """If given, an output times this is the logarithm of a multiple of the anchor."""
    softness: float | None = None
    """If given, a forecast of about this much or less is bent so as to stay above 0, as a Poisson rate must."""

    def forecast(self, outputs: Tensor) -> Tensor:
        """From (..., window, step, sensor). Not yet held to the physical range."""
        if self.gain:
            return self.anchor * (outputs.clamp(-16.0, 16.0) * self.gain).exp()
        linear = torch.addcmul(self.anchor, self.unit, outputs)
        return F.softplus(linear, 1 / self.softness) if self.softness else linear


@dataclass(frozen=True)
class Encoder(ABC):
    """Declares what a model reads and forecasts, and makes its input. No shared code acts on a model's name."""

    step: pd.Timedelta
    lags: tuple[int, ...]
    """How many steps before the cutoff each reading that it takes lies, oldest first."""
    steps: tuple[int, ...]
    """The steps after the cutoff that are forecast."""
    time_of_day: bool = False
    day_of_week: bool = False
    outages: bool = False
    """Whether training hides readings now and then."""

    takes_short_history: ClassVar[bool] = False
    """Whether it can make its input from any number of rows, even one."""
    leading: ClassVar[int] = 1
    """How many of each target's first channels come before all other channels, where there are several targets."""
    overlaps: ClassVar[bool] = False
    """Whether the inputs of consecutive windows overlap, so that a network may share their work in a long batch."""
    learns_from_context: ClassVar[bool] = False
    """Whether it knows a sensor by its readings alone. It then follows changes, and takes any sensor and horizon."""
    count_loss: ClassVar[str] = "mse"
    """The loss for counts, unless the user names one."""

    @abstractmethod
    def __call__(self, series: DeviceSeries, at: Cutoffs) -> Batch:
        """One target's part of the network's input at these cutoffs."""

    def encode(self, series: Sequence[DeviceSeries], at: Cutoffs) -> tuple[Tensor, list[Batch]]:
        """The network's input for all targets, and each target's batch, by which its outputs are decoded."""
        batches = [self(one, at) for one in series]
        if not batches[1:]:
            return batches[0].x, batches
        leading, others = zip(*(batch.x.tensor_split([self.leading], dim=-1) for batch in batches), strict=True)
        return torch.cat([*leading, *others], dim=-1), batches

    @abstractmethod
    def profiles(self, target: Target) -> tuple[str, ...]:
        """The names of the profiles that are inputs. Training windows get them made without their own targets."""

    @property
    @abstractmethod
    def earlier_lags(self) -> set[int]:
        """The steps before the cutoff at which it reads readings or profiles, besides its ``lags``."""

    @cached_property
    def reach(self) -> int:
        """How many steps of readings a forecast can use, its cutoff included."""
        return max(*self.lags, *self.earlier_lags, 0) + 1

    @property
    def memory(self) -> int:
        """How many steps of readings it can recall, if that is beyond its reach. A model keeps them as its history."""
        return 0

    @property
    def lookback(self) -> int:
        """How many steps of readings a forecast must have, its cutoff included."""
        return 1 if self.takes_short_history else self.reach

    @cached_property
    def recent(self) -> int:
        """How many consecutive steps up to the cutoff are read."""
        return sum(lag == index for index, lag in enumerate(reversed(self.lags)))

    @property
    def ahead(self) -> int:
        """How many steps after the cutoff the calendar and the profiles are read."""
        return self.steps[-1]

    @property
    def most_sensor_windows(self) -> int:
        """How many sensors times windows to encode at once."""
        return 8192

    @property
    def cost(self) -> float:
        """What one sensor's forecast costs, in CityNet's steps, if that is enough to limit how many are scored."""
        return 0

    @property
    def trained_steps(self) -> tuple[int, ...]:
        """The steps that one call of the network emits."""
        return self.steps

    def future(self, series: DeviceSeries, at: Cutoffs) -> Tensor | None:
        """For a network that is fed its own forecasts, the other channels at the steps to come. Otherwise None."""
        return None

    def short_history(self, series: DeviceSeries, at: Cutoffs) -> Tensor:
        """(window, 1, sensor or 1) whether it could use more, and has under a day of readings or not all its lags."""
        rows = at.rows.unsqueeze(-1) + 1
        history = rows if at.kept is None else torch.minimum(rows, at.kept)
        return history < min(self.reach, max(steps_per_day(self.step), self.recent))

    def compared_series(self, preprocessor: Preprocessor, training: Readings) -> Array:
        """The (time, sensor) series whose correlations make a graph."""
        return preprocessor.departures(training)

    def check(self, preprocessor: Preprocessor) -> None:
        """Refuse inputs that it cannot use."""
        return None

    def calendar(self, series: DeviceSeries, at: Cutoffs, offsets: Sequence[int]) -> list[Tensor]:
        """Each (window, offset): the time of day on a circle; the day of the week on a circle, and a weekend flag."""
        clock, channels = series.timed(series.clock, at, offsets), []
        if self.time_of_day:
            angle = (clock % DAY_SECONDS) * (2 * math.pi / DAY_SECONDS)
            channels += [angle.sin(), angle.cos()]
        if self.day_of_week:
            weekday = take(series.constant(series.preprocessor.weekdays.tolist()), clock // DAY_SECONDS)
            angle = weekday * (2 * math.pi / 7)
            channels += [angle.sin(), angle.cos(), (weekday >= 5).float()]
        return channels
