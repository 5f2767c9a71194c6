"""The forecast from the latest readings, and the table that all forecasts are given as."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.clock import steps_between
from citycast.core.data import STATUSES, Array, Forecast, Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import note
from citycast.core.settings import build
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import check_recent, conform
from citycast.forecasting.task_settings import Quantiles

_STATUSES = pd.Index(STATUSES)
_UNIT_ROWS = 12


def quantile_levels(model: TrainedModel, asked: Any = None) -> tuple[float, ...]:
    """The levels that are asked for, or else the model's own."""
    levels = model.settings.task.quantiles if asked is None else build(Quantiles, {"quantiles": asked}).quantiles
    if levels and not model.has_intervals:
        cause = "This model file is from before citycast 0.3, and has no intervals. Fit again to get them."
        if asked is not None:
            raise CitycastError(cause)
        note(cause)
        return ()
    return levels


def forecast_table(
    model: TrainedModel,
    times: pd.DatetimeIndex,
    cutoffs: Array,
    forecasts: Sequence[Forecast],
    more: Mapping[str, Sequence[Array]] = {},
) -> pd.DataFrame:
    """Each target's forecasts from some rows of ``times``. Rows go by cutoff, target, sensor and step.

    ``more`` columns, each (cutoff, step, sensor) for each target, come between the quantiles and the status.
    """
    sensors, steps, targets = len(model.preprocessor.ids), np.array(model.steps), len(forecasts)

    def column(tables: Sequence[Any]) -> Array:
        return np.concatenate([one[:, : len(steps)].swapaxes(1, 2) for one in tables], axis=1).ravel()

    columns: dict[str, Any] = {
        "id": model.id_index.take(np.tile(np.arange(sensors).repeat(len(steps)), len(cutoffs) * targets))
    }
    if targets > 1:
        own = np.arange(targets).repeat(sensors * len(steps))
        columns["target"] = pd.Index(model.target_names).take(np.tile(own, len(cutoffs)))
    columns |= {
        "cutoff": times.take(cutoffs).repeat(targets * sensors * len(steps)),
        "time": times.take(np.tile(cutoffs[:, None] + steps, targets * sensors).ravel()),
        "step": np.tile(steps, len(cutoffs) * targets * sensors),
        "forecast": column([one.point for one in forecasts]),
        **{f"q{level:g}": column([one.quantiles[level] for one in forecasts]) for level in forecasts[0].quantiles},
        **{name: column(tables) for name, tables in more.items()},
        "status": _STATUSES.take(column([one.status for one in forecasts])),
    }
    return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True)
class Latest:
    """The forecast from the last row of some readings."""

    model: TrainedModel
    windows: Sequence[Windows]
    forecasts: Sequence[Forecast]
    """One for each target, as the windows are."""

    @classmethod
    def of(cls, model: TrainedModel, recent: Readings, levels: Sequence[float], unit_check: bool) -> Self:
        """Check the readings and forecast. ``predict``, plots and the service all come here."""
        if model.refit and steps_between(recent.times[-1], model.trained.split.test_from, model.step) > 1:
            model = model.before_refit()  # which has not learnt what follows this cutoff
        model, conformed = conform(model, recent, _UNIT_ROWS if unit_check else None)
        windows = model.windows(conformed)
        check_recent(model, recent, windows)
        return cls(model, windows, model.forecast(windows, np.array([len(recent.times) - 1]), levels))

    @property
    def rows(self) -> Array:
        """The cutoff, as the one row of the readings that was forecast from."""
        return np.array([len(self.windows[0].listed) - 1])

    @property
    def cutoff(self) -> pd.Timestamp:
        """The time of the last readings used."""
        return self.windows[0].readings.times[-1]

    def table(self) -> pd.DataFrame:
        """The forecast table."""
        return forecast_table(self.model, self.windows[0].times, self.rows, self.forecasts)
