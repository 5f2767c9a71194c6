"""Scoring a table of forecasts beside the baselines, on just the cells that it has."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from citycast.core.data import Array, Forecast
from citycast.features.windows import Windows
from citycast.forecasting.baselines import is_baseline
from citycast.forecasting.evaluation.judge import Judge
from citycast.forecasting.evaluation.left_out import LeftOut
from citycast.forecasting.evaluation.placing import PlacedForecasts
from citycast.forecasting.spans import By
from citycast.forecasting.views import View


class TableJudge(Judge):
    """The judge of one target's forecasts from these cutoffs. Baselines need ``history`` before the first."""

    def __init__(
        self,
        forecasts: PlacedForecasts,
        target: int,
        windows: Windows,
        cutoffs: Array,
        history: bool,
        mape_threshold: float | None,
        by: Sequence[By],
    ) -> None:
        own = ((forecasts.cells["target"] == target) & forecasts.cells["cutoff"].isin(cutoffs)).to_numpy()
        self._cells = {key: column.to_numpy()[own] for key, column in forecasts.cells.items()}
        self._values = {key: one[own] for key, one in forecasts.values.items()}
        bands = {model: {level for name, level in self._values if name == model and level} for model, _ in self._values}
        shared = sorted(set.intersection(*filter(None, bands.values()))) if any(bands.values()) else []
        models = {
            f"{model} (table)" if is_baseline(model) else model: [
                partial(self._forecast, model, shared if band else [])
            ]
            for model, band in bands.items()
        }
        view = View(windows, tuple(np.unique(self._cells["step"]).tolist()))
        super().__init__(models, view, cutoffs, mape_threshold, by=by, baseline_names=None if history else ())

    def _spread(self, cutoffs: Array, values: Array, absent: float = np.nan) -> Array:
        """The rows' values as (cutoff, step, sensor), for consecutive cutoffs of those that are judged."""
        cells = self._cells
        rows = slice(*cells["cutoff"].searchsorted([cutoffs[0], cutoffs[-1] + 1]))
        spread = np.full((len(cutoffs), len(self.view.steps), len(self.view.ids)), absent, values.dtype)
        steps = np.searchsorted(self.view.steps, cells["step"][rows])
        spread[cutoffs.searchsorted(cells["cutoff"][rows]), steps, cells["sensor"][rows]] = values[rows]
        return spread

    def _forecast(self, model: str, levels: Sequence[float], cutoffs: Array) -> Forecast:
        point, *quantiles = (self._spread(cutoffs, self._values[model, level]) for level in (None, *levels))
        return Forecast(
            point, dict(zip(levels, quantiles, strict=True)), self._spread(cutoffs, self._cells["status"], 0)
        )

    def scored(self, cutoffs: Array, values: Array) -> Array:
        return np.where(np.isnan(self._spread(cutoffs, next(iter(self._values.values())))), np.nan, values)

    def count_left_out(self, cutoffs: Array) -> LeftOut:
        windows, rows = self.view.windows, self._cells["cutoff"] + self._cells["step"]
        forecast = np.zeros_like(windows.usable)
        forecast[rows, self._cells["sensor"]] = True
        times = np.flatnonzero(forecast.any(axis=1))
        given, forecast = int(windows.values_given(times).sum()), forecast[times]
        faults = int(np.count_nonzero(forecast & ~np.isnan(windows.left_out(times, [0])[:, 0])))
        return LeftOut(given, faults, given - faults - int(np.count_nonzero(forecast & windows.usable[times])), {})
