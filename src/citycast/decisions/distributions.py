"""Each forecast's whole distribution, from its quantiles at fixed levels."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np
import torch

from citycast.core.data import Array, Forecast

LEVELS = (0.001, 0.005, 0.025, *(one / 20 for one in range(1, 20)), 0.975, 0.995, 0.999)
_SCORES = np.array([NormalDist().inv_cdf(level) for level in LEVELS], np.float32)
_BEYOND = np.float32(4)
"""The normal score of a value outside all the quantiles."""


def ndtr(scores: Array) -> Array:
    """The chance that a standard normal value is under each score. SciPy's takes a fifth of a second to import."""
    return torch.special.ndtr(torch.as_tensor(scores)).numpy()


def ndtri(levels: Array) -> Array:
    """The normal score of each level."""
    return torch.special.ndtri(torch.as_tensor(levels)).numpy()


@dataclass(frozen=True)
class Distributions:
    """Between two levels, a quantile lies on the straight line between their normal scores."""

    quantiles: Array
    """(level, ...) at ``LEVELS``."""
    whole: bool
    """Whether the values are whole numbers."""

    @classmethod
    def of(cls, forecast: Forecast, whole: bool) -> Self:
        """From a forecast that has at least the ``LEVELS``."""
        return cls(np.maximum.accumulate(np.stack([forecast.quantiles[level] for level in LEVELS]), axis=0), whole)

    def __getitem__(self, cutoff: int) -> Self:
        return type(self)(self.quantiles[:, cutoff], self.whole)

    def below(self, threshold: Array | float) -> Array:
        """The chance of a value under the threshold."""
        return self._chance(np.ceil(threshold) - 0.5 if self.whole else threshold, np.less)

    def above(self, threshold: Array | float) -> Array:
        """The chance of a value over the threshold."""
        return 1 - self._chance(np.floor(threshold) + 0.5 if self.whole else threshold, np.less_equal)

    def scores(self, actual: Array, random: np.random.Generator) -> Array:
        """The normal score of each actual value's rank, NaN where it is missing. Ties are broken at random."""
        low, high = self.below(actual), 1 - self.above(actual)
        ranks = (low + (high - low) * random.random(actual.shape, np.float32)).clip(LEVELS[0], LEVELS[-1])
        return np.where(np.isnan(actual), np.nan, ndtri(ranks))

    def evenly(self, count: int) -> Array:
        """(count, ...) rising values that are all equally likely."""
        scores = ndtri((np.arange(count) + 0.5) / count)
        weights = np.stack([np.interp(scores, _SCORES, one) for one in np.eye(len(LEVELS))], axis=1, dtype=np.float32)
        values = np.tensordot(weights, self.quantiles, 1)
        return np.rint(values, out=values) if self.whole else values

    def _chance(self, threshold: Array | float, passes: np.ufunc) -> Array:
        passed = np.count_nonzero(passes(self.quantiles, threshold), axis=0)
        upper = passed.clip(1, len(LEVELS) - 1)
        low, high = (np.take_along_axis(self.quantiles, one[None], axis=0)[0] for one in (upper - 1, upper))
        share = ((threshold - low) / np.maximum(high - low, 1e-12)).clip(0, 1)
        scores = _SCORES[upper - 1] + share * (_SCORES[upper] - _SCORES[upper - 1])
        return np.asarray(
            ndtr(np.where(passed == 0, -_BEYOND, np.where(passed == len(LEVELS), _BEYOND, scores))), np.float32
        )
