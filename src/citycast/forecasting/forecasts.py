"""The forecast from the latest readings, and the table that all forecasts are given as."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.clock import steps_between
from citycast.core.data import STATUSES, Array, Forecast, Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import note
from citycast.core.settings import build
from citycast.features.windows import Windows
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.new_readings import check_recent, conform
from citycast.forecasting.task_settings import Quantiles
from citycast.forecasting.views import View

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
    views: Sequence[View], cutoffs: Array, forecasts: Sequence[Forecast], more: Mapping[str, Sequence[Array]] = {}
) -> pd.DataFrame:
    """Each view's forecasts from these rows. Rows go by cutoff, target, place, any sample path, and step.

    ``more`` columns, each (cutoff, step, place) for each view, come before the status.
    """
    view, first, steps = views[0], forecasts[0], len(views[0].steps)
    shape = len(cutoffs), len(views), len(view.ids), 1 if first.paths is None else first.paths.shape[1], steps

    def along(axis: int) -> Array:
        """Each row's position on one axis."""
        return np.tile(np.arange(shape[axis]).repeat(math.prod(shape[axis + 1 :])), math.prod(shape[:axis]))

    def column(tables: Sequence[Any]) -> Array:
        each = (one if one.ndim == 4 else one[:, None] for one in tables)
        return np.broadcast_to(
            np.stack([one[:, :, :steps].transpose(0, 3, 1, 2) for one in each], axis=1), shape
        ).ravel()

    times, cutoff, step = view.times(cutoffs), along(0), along(4)
    columns: dict[str, Any] = {name: one.take(along(2)) for name, one in {"id": view.ids, **view.labels}.items()}
    if views[1:]:
        columns["target"] = pd.Index([one.target.name for one in views]).take(along(1))
    columns |= {
        "cutoff": view.windows.times.take(cutoffs).take(cutoff),
        "time": times.take(cutoff * steps + step),
        "step": np.array(view.steps)[step],
        "forecast": column([one.point if one.paths is None else one.paths for one in forecasts]),
        **({} if first.paths is None else {"sample": along(3) + 1}),
        **{f"q{level:g}": column([one.quantiles[level] for one in forecasts]) for level in first.quantiles},
        **{name: column([one.more[name] for one in forecasts]) for name in first.more},
        **{name: column(tables) for name, tables in more.items()},
        "status": _STATUSES.take(column([one.status for one in forecasts])),
    }
    table = pd.DataFrame(columns, copy=False)
    return table[table["time"].notna()].reset_index(drop=True) if times.hasnans else table


@dataclass(frozen=True)
class Latest:
    """The forecast from the last row of some readings."""

    model: TrainedModel
    windows: tuple[Windows, ...]
    levels: Sequence[float]

    @classmethod
    def of(
        cls, model: TrainedModel, recent: Readings, levels: Sequence[float], unit_check: bool, rows: int = 0
    ) -> Self:
        """Check the readings and forecast. ``predict``, plots and the service all come here.

        Of readings that are too many for memory it holds the latest, and at least that many ``rows``.
        """
        older, recent = recent[: -max(model.look_back, rows)], recent[-max(model.look_back, rows) :]
        if model.refit and steps_between(recent.times[-1], model.trained.split.test_from, model.step) > 1:
            model = model.before_refit()  # which has not learnt what follows this cutoff
        model, conformed = conform(model, recent, _UNIT_ROWS if unit_check else None)
        model = knowing_events(model, conformed)
        windows = model.windows(conformed, older)
        check_recent(model, recent, windows)
        return cls(model, windows, levels)

    @cached_property
    def forecasts(self) -> list[Forecast]:
        """One for each target, as the windows are."""
        return self.model.forecast(self.windows, self.rows, self.levels)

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
        return forecast_table([View(one, self.model.steps) for one in self.windows], self.rows, self.forecasts)
