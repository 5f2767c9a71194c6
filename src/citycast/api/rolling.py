"""Backtests in folds, each by a model that is fitted on all the readings before it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from citycast.core.clock import show
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import captured_warnings, note
from citycast.core.wording import option
from citycast.datasets.city import CityData
from citycast.forecasting.backtests import rows_in
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.settings import Settings
from citycast.forecasting.spans import Span
from citycast.training.fitting import Job, fit, refit


def fitted_folds(city: CityData, settings: Settings, span: Span, count: int) -> Iterator[tuple[TrainedModel, Span]]:
    """Each fold's model and cutoffs. By default, the folds share the later half of the readings equally."""
    readings, task = city.readings, settings.task
    if task.protocol:
        raise CitycastError(f"A protocol has its own split, so it cannot go with {option('folds')}.")
    horizon = settings.task_at(readings.step, 1).horizon
    listed = np.flatnonzero(readings.listed[: len(readings.times) - horizon])
    cutoffs = rows_in(span, listed if span.from_time else listed[len(listed) // 2 :], readings, horizon)
    if len(cutoffs) < count:
        raise CitycastError(f"The span has {counted(len(cutoffs), 'cutoff')}, too few for {counted(count, 'fold')}.")
    settings = replace(settings, task=task.model_copy(update={"val_from": None, "test_from": None, "score": "test"}))
    for index, own in enumerate(np.array_split(cutoffs, count), 1):
        first, last = readings.times[own[[0, -1]]]
        note(f"Fold {index} of {count}: fitting up to {show(first)}, to forecast from then to {show(last)}.")
        earlier = replace(city, readings=readings[: own[0] + 1], settings=settings.task)
        with captured_warnings():
            model = fit(earlier, settings)
            if task.model != "lightgbm" and earlier.readings.row(model.trained.split.val_from) <= own[0]:
                model = refit(earlier, model, {"verdict": ""}, Job())
        yield model, span.model_copy(update={"from_time": first.isoformat(), "to_time": last.isoformat()})
