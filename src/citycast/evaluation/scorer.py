"""Masked errors, summed in float64 and divided once, so that batching cannot change a score."""

from dataclasses import astuple, dataclass

import numpy as np

from citycast.data import Array


@dataclass(frozen=True)
class Scores:
    """MAE and RMSE in the user's units; MAPE and WAPE in percent. NaN where no target counts."""

    mae: float
    rmse: float
    mape: float
    wape: float
    count: int


class Scorer:
    """Gathers errors for each cutoff and step. MAPE counts the non-zero targets from ``mape_threshold`` up."""

    def __init__(self, mape_threshold: float = 0.0, averaged: bool = False) -> None:
        self.mape_threshold, self.averaged = mape_threshold, averaged
        self._sums: list[Array] = []

    def add(self, forecast: Array, actual: Array) -> None:
        """Add a batch of (cutoff, step, sensor). A NaN target is left out; a NaN forecast spoils the score."""
        present = ~np.isnan(actual)
        size = np.where(present, np.abs(actual, dtype=np.float64), 0)
        error = np.where(present, np.abs(np.subtract(forecast, actual, dtype=np.float64)), 0)
        large = (size > 0) & (size >= self.mape_threshold)
        relative = np.divide(error, size, out=np.zeros_like(error), where=large)
        self._sums.append(
            np.stack([term.sum(axis=-1) for term in (present, error, error**2, size, large, relative)], -1)
        )

    def overall(self) -> Scores:
        """Pooled over all cutoffs, steps and sensors; or if ``averaged``, the mean of the steps' scores."""
        pooled = _scores(np.concatenate(self._sums).sum(axis=(0, 1)))
        if not self.averaged:
            return pooled
        mae, rmse, mape, wape, _ = np.mean([astuple(scores) for scores in self.by_step()], axis=0).tolist()
        return Scores(mae, rmse, mape, wape, pooled.count)

    def by_step(self) -> list[Scores]:
        """At each step alone."""
        return [_scores(sums) for sums in np.concatenate(self._sums).sum(axis=0)]

    def by_period(self, periods: int) -> list[Scores]:
        """In each of that many consecutive runs of cutoffs."""
        return [_scores(sums.sum(axis=(0, 1))) for sums in np.array_split(np.concatenate(self._sums), periods)]


def _scores(sums: Array) -> Scores:
    count, error, squared, size, large, relative = sums.tolist()

    def ratio(top: float, bottom: float) -> float:
        return top / bottom if bottom else np.nan

    return Scores(
        ratio(error, count),
        ratio(squared, count) ** 0.5,
        100 * ratio(relative, large),
        100 * ratio(error, size),
        int(count),
    )
