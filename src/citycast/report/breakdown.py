"""Where and when a method errs: by hour of the day, by sensor, and in the hardest periods."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from citycast.core.data import Array, Forecast
from citycast.core.target import Kind
from citycast.features.windows import Windows
from citycast.forecasting.evaluation.breakdown import GroupedErrors, labels_by
from citycast.forecasting.evaluation.scorer import Scores
from citycast.forecasting.views import View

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
        self.windows, self.steps, self._view = windows, np.array(steps), View(windows, tuple(steps))
        self._errors = {name: GroupedErrors() for name in ("hour", "sensor", "period")}
        actual = windows.actual(rows := np.unique(cutoffs[:, None] + self.steps), [0])[:, 0]
        level = np.nansum(np.abs(actual), axis=1) / np.maximum(np.count_nonzero(~np.isnan(actual), axis=1), 1)
        self._peaks = np.isin(np.arange(len(windows.times)), rows[level >= np.quantile(level, _PEAK)])

    def add(self, cutoffs: Array, forecast: Forecast) -> None:
        """Count in one batch."""
        preprocessor, rows = self.windows.preprocessor, cutoffs[:, None] + self.steps
        actual = self.windows.actual(cutoffs, self.steps.tolist())
        hard = (
            actual < _CONGESTED * preprocessor.units.top
            if preprocessor.target.kind == "speed"
            else self._peaks[rows, None]
        )
        labels = labels_by("hour", self._view, cutoffs), labels_by("place", self._view, cutoffs), hard
        for errors, own in zip(self._errors.values(), labels, strict=True):
            errors.add(forecast, actual, own)

    def by(self, name: str) -> list[Scores]:
        """For each ``hour``, each ``sensor``, or each ``period``: the hard ones, and then the others."""
        labels: dict[str, Any] = {"hour": range(24), "sensor": self.windows.preprocessor.ids, "period": (True, False)}
        return list(map(self._errors[name].of, labels[name]))
