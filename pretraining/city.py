"""A city to pretrain on, real or simulated, and the random draws that both kinds are made with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import numpy as np
from scipy.signal import lfilter

from citycast.core.data import Array
from citycast.core.target import Kind

MINUTE, HOUR, DAY, WEEK, MONTH = 60, 3_600, 86_400, 604_800, 2_629_746
SENSORS = 32
"""The sensors of a training window."""


@dataclass(frozen=True)
class City:
    """Regular readings on the local clock."""

    values: Array
    """(time, sensor), NaN where missing."""
    start: int
    """The first row's seconds since 1970."""
    step: int
    kind: Kind
    whole: bool = False
    """Whether these are flows in whole numbers."""
    holidays: Mapping[date, str] = field(default_factory=dict)

    @property
    def times(self) -> Array:
        """Each row's seconds since 1970."""
        return self.start + self.step * np.arange(len(self.values))


class Draws(np.random.Generator):
    """A seeded generator with the draws that simulations need."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def chance(self, probability: float) -> bool:
        """True with this probability."""
        return bool(self.random() < probability)

    def between(self, low: float, high: float) -> float:
        """A number that is as likely to lie in any doubling of the range."""
        return float(np.exp(self.uniform(np.log(low), np.log(high))))

    def pick(self, weights: Mapping):
        """A key, with a chance in proportion to its weight."""
        shares = np.array(list(weights.values()), float)
        return list(weights)[self.choice(len(shares), p=shares / shares.sum())]

    def noise(self, *shape: int) -> Array:
        """Standard normal values."""
        return self.standard_normal(shape, np.float32)

    def drift(self, rows: int, columns: int, memory: float, reach: float = 0.0) -> Array:
        """Noise of deviation 1 that fades over ``memory`` rows, and is shared over ``reach`` adjacent columns."""
        values = _faded(self.noise(rows, columns), memory, axis=0)
        return _faded(values, reach, axis=1) if reach else values


def _faded(noise: Array, memory: float, axis: int) -> Array:
    kept = np.float32(np.exp(-1 / max(memory, 0.05)))
    fresh = np.sqrt(1 - kept**2)
    noise.swapaxes(0, axis)[0] /= fresh
    return lfilter(np.array([fresh], np.float32), np.array([1, -kept], np.float32), noise, axis=axis)


def sigmoid(values: Array) -> Array:
    """A smooth step from 0 to 1."""
    return 0.5 + 0.5 * np.tanh(values / 2)
