"""Masked errors, summed in float64 and divided once, so that batching cannot change a score."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Self

import numpy as np

from citycast.core.data import Array


@dataclass(frozen=True)
class Scores:
    """MAPE, WAPE and coverage are in percent, and the others in the user's units. NaN where no target counts.

    Coverage and width are of the band between the outermost quantiles. The pinball loss is the mean of all levels'.
    """

    mae: float
    rmse: float
    mape: float
    wape: float
    count: int
    coverage: float
    width: float
    pinball: float
    weighted_coverage: float
    """With each target weighed by the size of its forecast, so that near-empty places count for little."""


def error_terms(forecast: Array, actual: Array, quantiles: Mapping[float, Array], mape_threshold: float) -> list[Array]:
    """For each target, what ``scores_of`` needs the sums of. A NaN target is left out; a NaN forecast spoils them."""
    present, actual = ~np.isnan(actual), np.nan_to_num(actual)
    size, error = np.abs(actual), np.abs(forecast - actual)
    error = error if present.all() else np.where(present, error, 0)
    large = (size > 0) & (size >= mape_threshold)
    terms = [present, error, np.square(error), size, large, error * large / np.maximum(size, 1e-30)]
    if not quantiles:
        return terms
    misses = ((level, actual - values) for level, values in quantiles.items())
    pinball = sum(np.maximum(level * miss, (level - 1) * miss) for level, miss in misses) / len(quantiles)
    low, high = quantiles[min(quantiles)], quantiles[max(quantiles)]
    covered, width = [(low <= actual) & (actual <= high), high - low] if len(quantiles) > 1 else [actual * np.nan] * 2
    weight = np.abs(forecast)
    return terms + [
        term if present.all() else np.where(present, term, 0)
        for term in (covered, width, pinball, covered * weight, weight)
    ]


def scores_of(sums: Array) -> Scores:
    """Divide the sums of ``error_terms``, to give the scores."""
    count, error, squared, size, large, relative, *band = sums.tolist()
    covered, width, pinball, covered_weight, weight = band or [np.nan] * 5

    def ratio(top: float, bottom: float) -> float:
        return top / bottom if bottom else np.nan

    return Scores(
        ratio(error, count),
        ratio(squared, count) ** 0.5,
        100 * ratio(relative, large),
        100 * ratio(error, size),
        round(count),
        100 * ratio(covered, count),
        ratio(width, count),
        ratio(pinball, count),
        100 * ratio(covered_weight, weight),
    )


class Scorer:
    """Gathers errors for each cutoff and step. MAPE counts the non-zero targets from ``mape_threshold`` up."""

    def __init__(self, mape_threshold: float = 0.0, averaged: bool = False) -> None:
        self.mape_threshold, self.averaged = mape_threshold, averaged
        self._sums: list[Array] = []

    @classmethod
    def mean(cls, scorers: Sequence[Self]) -> Self:
        """The mean errors of several runs on the same targets."""
        mean = cls(scorers[0].mape_threshold, scorers[0].averaged)
        mean._sums = [np.mean([np.concatenate(one._sums) for one in scorers], axis=0)]
        return mean

    def add(self, forecast: Array, actual: Array, quantiles: Mapping[float, Array] | None = None) -> None:
        """Add a batch of (cutoff, step, sensor)."""
        terms = error_terms(forecast, actual, quantiles or {}, self.mape_threshold)
        self._sums.append(np.stack([term.sum(axis=-1, dtype=np.float64) for term in terms], -1))

    def include(self, later: Self) -> None:
        """Add what another has gathered at later cutoffs. Where it has more or fewer steps, the rest count as empty."""
        steps = max(one.shape[1] for one in (*self._sums, *later._sums))
        self._sums = [np.pad(one, ((0, 0), (0, steps - one.shape[1]), (0, 0))) for one in (*self._sums, *later._sums)]

    def overall(self) -> Scores:
        """The scores pooled over all cutoffs, steps and sensors; or if ``averaged``, the mean of the steps' scores."""
        pooled = scores_of(np.concatenate(self._sums).sum(axis=(0, 1)))
        if not self.averaged:
            return pooled
        return replace(Scores(*np.mean([astuple(one) for one in self.by_step()], axis=0).tolist()), count=pooled.count)

    def by_step(self) -> list[Scores]:
        """The scores at each step alone."""
        return [scores_of(sums) for sums in np.concatenate(self._sums).sum(axis=0)]

    def by_period(self, periods: int) -> list[Scores]:
        """The scores in each of a number of consecutive runs of cutoffs."""
        return [scores_of(sums.sum(axis=(0, 1))) for sums in np.array_split(np.concatenate(self._sums), periods)]
