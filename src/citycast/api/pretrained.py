"""A forecast with no fit, by the weights that citycast ships with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.api.frames import Form
from citycast.core.clock import TimeLike, steps_per_day
from citycast.core.data import Readings
from citycast.core.errors import CitycastError
from citycast.core.settings import lists_settings
from citycast.datasets.city import CityData
from citycast.decisions.answers import latest_table
from citycast.decisions.questions import Questions
from citycast.decisions.settings import QuestionSettings
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.settings import Settings
from citycast.forecasting.task_settings import FORECAST_SETTINGS
from citycast.graphs.settings import EdgeSettings
from citycast.io.bundles import with_folder_settings
from citycast.io.formats import Source
from citycast.io.frames import Frame
from citycast.io.graphs import GraphSource
from citycast.io.options import ReadOptions
from citycast.io.readings.targets import NamedSources, ReadingsIn
from citycast.preprocessing.likeness import MOST_ROWS
from citycast.training.fitting import fit
from citycast.training.preparation import load_dataset

_FEWEST_DAYS, _DAYS_THAT_SHOW_A_WEEK = 7, 28
_SETTINGS = {*FORECAST_SETTINGS, *ReadOptions.model_fields, *EdgeSettings.model_fields, "device", "weights"}


@lists_settings(QuestionSettings, ReadOptions, EdgeSettings)
def forecast[F: Frame = pd.DataFrame](
    readings: ReadingsIn[F],
    *,
    graph: GraphSource | Sequence[GraphSource] | None = None,
    locations: Source | None = None,
    events: Source | None = None,
    cutoff: TimeLike | None = None,
    **settings: Any,
) -> F:
    """Forecast the steps after the last row, or after ``cutoff``, in the table of ``Forecaster.predict``.

    It needs no fit, and a day of readings is enough. ``horizon`` is a number of steps or a duration such as ``"1d"``.
    It takes the questions of ``predict``; and ``quantiles``, ``kind``, ``zeros``, ``unit``, ``resample``, ``holidays``
    and ``device``, as ``fit`` does.
    """
    asked = dict(settings)
    questions, horizon = Questions.taken_from(settings), settings.get("horizon")
    city, resolved = loaded("forecast", readings, graph, locations, events, cutoff, settings)
    model = unfitted(replace(city, readings=_latest_span(city.readings), whole=city.readings), resolved)
    whole = city.readings.select(city.readings.ids, model.channels)
    table = latest_table(questions.of(model, horizon), whole, resolved.task.quantiles, unit_check=False)
    return Form.of(readings, city.layout, asked)(table)


def loaded(
    command: str,
    readings: NamedSources,
    graph: GraphSource | Sequence[GraphSource] | None,
    locations: Source | None,
    events: Source | None,
    cutoff: TimeLike | None,
    settings: dict[str, Any],
) -> tuple[CityData, Settings]:
    """The data and the settings of a command that needs no fit."""
    if strays := sorted(settings.keys() - _SETTINGS):
        raise CitycastError(f"{command} does not take {strays[0]!r}. Covariates, other models and training need a fit.")
    given = with_folder_settings(readings, settings)
    resolved = Settings.resolve({key: value for key, value in given.items() if key in _SETTINGS})
    return load_dataset(readings, graph, locations, resolved, cutoff=cutoff, events=events), resolved


def unfitted(city: CityData, settings: Settings) -> TrainedModel:
    """The shipped weights, with the rules and the neighbours that these readings show."""
    return fit(city, settings, holds_out=False)


def _latest_span(readings: Readings) -> Readings:
    """Enough of the latest readings to tell faults and neighbours by. The forecast itself reads them all."""
    rows, day = np.flatnonzero(readings.listed), steps_per_day(readings.step)

    def last(days: int) -> Readings:
        return readings[rows[-min(len(rows), max(MOST_ROWS, days * day))] :]

    latest = last(_FEWEST_DAYS)
    if not latest.mask.any(axis=0).all():
        return readings
    peaks = np.fmax.reduceat(latest.values[..., 0], np.arange(0, len(latest.times), day))
    # Only several weeks tell whether days of zeros at a working sensor are an outage, or come each week.
    in_doubt = ((peaks == 0).sum(axis=0) >= 2) & (peaks > 0).any(axis=0)
    return last(_DAYS_THAT_SHOW_A_WEEK) if in_doubt.any() else latest
