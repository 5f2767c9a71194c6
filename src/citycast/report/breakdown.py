"""Where and when a method errs: by hour of the day, by sensor, in hard traffic, and in dated episodes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from citycast.core.data import Array, Forecast
from citycast.core.target import Kind
from citycast.features.windows import Windows
from citycast.forecasting.evaluation.breakdown import GroupedErrors, labels_by
from citycast.forecasting.evaluation.scorer import Scores, scores_of
from citycast.forecasting.views import View

CONGESTED, _PEAK = 0.6, 0.95
_LULL = pd.Timedelta(minutes=30)
"""An episode goes on through this long with lower errors."""


class Episode(NamedTuple):
    """A run of rows with large errors."""

    first: int
    peak: int
    last: int


def hard_traffic(kind: Kind) -> tuple[str, str]:
    """A name for the traffic that is hardest to forecast, and what it is."""
    if kind == "speed":
        return "Congestion", f"readings below {CONGESTED:.0%} of the sensor's free-flowing speed"
    name = "Peak demand" if kind == "count" else "Peak time"
    return name, f"the {1 - _PEAK:.0%} of the steps with the largest mean over all places"


class Breakdown:
    """Gathers one method's errors at the ``cutoffs``, batch by batch."""

    def __init__(self, windows: Windows, cutoffs: Array, steps: Sequence[int]) -> None:
        self.windows, self.steps, self._view = windows, np.array(steps), View(windows, tuple(steps))
        self._errors = {name: GroupedErrors() for name in ("hour", "sensor", "traffic", "row")}
        actual = windows.actual(rows := np.unique(cutoffs[:, None] + self.steps), [0])[:, 0]
        level = np.nansum(np.abs(actual), axis=1) / np.maximum(np.count_nonzero(~np.isnan(actual), axis=1), 1)
        self._peaks = np.isin(np.arange(len(windows.times)), rows[level >= np.quantile(level, _PEAK)])

    def add(self, cutoffs: Array, forecast: Forecast) -> None:
        """Count in one batch."""
        preprocessor, rows = self.windows.preprocessor, cutoffs[:, None] + self.steps
        actual = self.windows.actual(cutoffs, self.steps.tolist())
        hard = (
            actual < CONGESTED * preprocessor.units.top
            if preprocessor.target.kind == "speed"
            else self._peaks[rows, None]
        )
        hours, places = labels_by("hour", self._view, cutoffs), labels_by("place", self._view, cutoffs)
        for errors, own in zip(self._errors.values(), (hours, places, hard, rows[..., None]), strict=True):
            errors.add(forecast, actual, own)

    def by(self, name: str) -> list[Scores]:
        """For each ``hour``, each ``sensor``, or each kind of ``traffic``: the hard, and then the rest."""
        labels: dict[str, Any] = {"hour": range(24), "sensor": self.windows.preprocessor.ids, "traffic": (True, False)}
        return list(map(self._errors[name].of, labels[name]))

    def during(self, episode: Episode) -> Scores:
        """The scores of the forecasts for its rows."""
        sums = self._errors["row"].sums
        return scores_of(np.sum([sums[row] for row in range(episode.first, episode.last + 1) if row in sums], axis=0))

    def episodes(self, most: int) -> list[Episode]:
        """The worst first. Each lasts while the error is nearer to its peak than to that of an ordinary time."""
        by_row, metric = self._errors["row"], self.windows.preprocessor.target.metric
        rows = np.array(sorted(by_row.sums))
        counts, errors = np.array([(one.count, getattr(one, metric)) for one in map(by_row.of, rows.tolist())]).T
        telling = counts >= max(np.median(counts) / 2, 1)
        rows, errors, found = rows[telling], errors[telling], list[Episode]()
        free, ordinary = np.ones(len(rows), bool), np.median(errors) if len(rows) else 0
        reach = _LULL // self.windows.step + 1
        while len(found) < most and (free & (errors >= ordinary)).any():
            peak = np.where(free, errors, -1).argmax()
            high = np.flatnonzero(errors >= (errors[peak] + ordinary) / 2)
            runs = np.split(high, np.flatnonzero(np.diff(rows[high]) > reach) + 1)
            first, last = next(run[[0, -1]] for run in runs if peak in run)
            if free[first : last + 1].all():  # otherwise it is the flank of one that was found
                found.append(Episode(*rows[[first, peak, last]].tolist()))
            free[first : last + 1] = False
        return found
