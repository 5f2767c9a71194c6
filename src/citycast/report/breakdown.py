"""Where and when a method errs: by hour of the day, by sensor, and in the hardest periods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from citycast.core.data import Array, Forecast
from citycast.core.target import Kind
from citycast.features.windows import Windows
from citycast.forecasting.evaluation.scorer import Scores, error_terms, scores_of

_CONGESTED, _PEAK = 0.6, 0.95


def hard_periods(kind: Kind) -> tuple[str, str]:
    """A name for the times that are hardest to forecast, and what they are."""
    if kind == "speed":
        return "Congestion", f"readings below {_CONGESTED:.0%} of the sensor's free-flowing speed"
    name = "Peak demand" if kind == "count" else "Peak time"
    return name, f"the {1 - _PEAK:.0%} of the steps with the largest mean over all places"


class Breakdown:
    """Gathers one method's errors at the ``cutoffs``, batch by batch."""

    def __init__(self, windows: Windows, cutoffs: Array, steps: Sequence[int]) -> None:
        self.windows, self.steps = windows, np.array(steps)
        self._hours = windows.preprocessor.calendar.local(windows.times).hour.to_numpy()
        self._sums: dict[str, Any] = dict.fromkeys(("hour", "sensor", "hard", "all"), 0)
        actual = windows.actual(rows := np.unique(cutoffs[:, None] + self.steps), [0])[:, 0]
        level = np.nansum(np.abs(actual), axis=1) / np.maximum(np.count_nonzero(~np.isnan(actual), axis=1), 1)
        self._peaks = np.isin(np.arange(len(windows.times)), rows[level >= np.quantile(level, _PEAK)])

    def add(self, cutoffs: Array, forecast: Forecast) -> None:
        """Count in one batch."""
        preprocessor, rows = self.windows.preprocessor, cutoffs[:, None] + self.steps
        actual = self.windows.actual(cutoffs, self.steps.tolist())
        terms = np.stack(error_terms(forecast.point, actual, forecast.quantiles, 0), dtype=np.float32)
        hard = (
            actual < _CONGESTED * preprocessor.units.top
            if preprocessor.target.kind == "speed"
            else self._peaks[rows, None]
        )
        by_time = terms.sum(axis=-1, dtype=np.float64).reshape(len(terms), -1).T
        self._sums["hour"] += (self._hours[rows].ravel() == np.arange(24)[:, None]) @ by_time
        self._sums["sensor"] += terms.sum(axis=(1, 2), dtype=np.float64).T
        self._sums["hard"] += (terms * hard).sum(axis=(1, 2, 3), dtype=np.float64)
        self._sums["all"] += by_time.sum(axis=0)

    def by(self, name: str) -> list[Scores]:
        """For each ``hour``, each ``sensor``, or each ``period``: the hard ones, and then the others."""
        sums = self._sums
        rest = (sums["all"] - sums["hard"]).clip(0)
        return list(map(scores_of, (sums["hard"], rest) if name == "period" else sums[name]))
