"""A forecast with no fit, by the weights that citycast ships with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import TimeLike, steps_per_day
from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.settings import lists_settings
from citycast.forecasting.forecasts import Latest
from citycast.forecasting.settings import Settings
from citycast.forecasting.task_settings import FORECAST_SETTINGS
from citycast.graphs.settings import EdgeSettings
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import NamedSources
from citycast.preprocessing.likeness import MOST_ROWS
from citycast.training.fitting import fit
from citycast.training.preparation import load_dataset

_FEWEST_DAYS = 7
_SETTINGS = {*FORECAST_SETTINGS, *ReadOptions.model_fields, *EdgeSettings.model_fields, "device", "weights"}


@lists_settings(ReadOptions, EdgeSettings)
def forecast(
    readings: NamedSources,
    *,
    graph: "GraphSource | Sequence[GraphSource] | None" = None,
    locations: Source | None = None,
    cutoff: TimeLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Forecast the steps after the last row, or after ``cutoff``, in the table of ``Forecaster.predict``.

    It needs no fit, and a day of readings is enough. ``horizon`` is a number of steps or a duration such as ``"1d"``.
    It also takes ``quantiles``, ``kind``, ``zeros``, ``resample``, ``holidays`` and ``device``, as ``fit`` does.
    """
    if strays := sorted(settings.keys() - _SETTINGS):
        raise CitycastError(f"forecast does not take {strays[0]!r}. Covariates, other models and training need a fit.")
    given = with_folder_settings(readings, settings)
    resolved = Settings.resolve({key: value for key, value in given.items() if key in _SETTINGS})
    city = load_dataset(readings, graph, locations, resolved, cutoff=cutoff)
    model = fit(replace(city, readings=_latest_span(city.readings), whole=city.readings), resolved, holds_out=False)
    whole = city.readings.select(city.readings.ids, model.channels)
    return Latest.of(model, whole, resolved.task.quantiles, unit_check=False).table()


def _latest_span(readings: Readings) -> Readings:
    """Enough of the latest readings to tell faults and neighbours by. The forecast itself reads them all."""
    rows = np.flatnonzero(readings.listed)
    latest = readings[rows[-min(len(rows), max(MOST_ROWS, _FEWEST_DAYS * steps_per_day(readings.step)))] :]
    return latest if latest.mask.any(axis=0).all() else readings
