"""Scoring the serving model and a new one on readings that neither has learnt from. It runs as a program."""

import json
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from citycast.core.clock import parse_time
from citycast.core.data import positions
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.features.windows import Windows
from citycast.forecasting.backtests import affordable
from citycast.forecasting.declared import knowing_events
from citycast.forecasting.evaluation.scorer import error_terms, scores_of
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_file import load_model
from citycast.forecasting.new_readings import conform, read


def trial(
    models: Sequence[str], readings: Sequence[str], covariates: Sequence[str] = (), events: str | None = None
) -> list[dict[str, Any]]:
    """For each target, the ``serving`` and the ``candidate`` model's errors, by its metric.

    Both forecast from the same cutoffs, for the sensors that both have, and are held to the values that the serving
    model takes for true.
    """
    pair = [_with_windows(load_model(path, "cpu"), readings, covariates, events) for path in models]
    (serving, windows), (candidate, _) = pair
    times, steps = windows[0].readings.times, serving.steps
    unseen = max(parse_time(one.trained.split.test_from, times.tz, "the split") for one in (serving, candidate))
    cutoffs = windows[0].cutoffs(int((times < unseen).sum()), len(times))
    if not len(cutoffs):
        raise CitycastError("The readings that were held back have too many gaps to score a forecast on.")
    cutoffs, theirs = affordable([serving, candidate], cutoffs), set(candidate.preprocessor.ids)
    ids = tuple(name for name in serving.preprocessor.ids if name in theirs)
    predictors = [model.predictors(own, (), steps, ids) for model, own in pair]
    sums, sensors = np.zeros((len(windows), len(pair), 6)), positions(ids, serving.preprocessor.ids)
    for batch in batches(windows[0], cutoffs):
        for target, own in enumerate(windows):
            actual = own.actual(batch, steps)[..., sensors]
            for model, predict in enumerate(predictors):
                terms = error_terms(predict[target](batch).point, actual, {}, 0)
                sums[target, model] += [term.sum(dtype=np.float64) for term in terms]
    found = []
    for name, one, own_sums in zip(serving.target_names, serving.targets, sums, strict=True):
        metric, (before, after) = one.preprocessor.target.metric, map(scores_of, own_sums)
        errors = {"serving": getattr(before, metric), "candidate": getattr(after, metric)}
        if not np.isfinite(list(errors.values())).all():
            raise CitycastError(f"The readings of {name!r} that were held back give no score.")
        found.append({"target": name, "metric": metric, "values": before.count} | errors)
    return found


def _with_windows(
    model: TrainedModel, readings: Sequence[str], covariates: Sequence[str], events: str | None
) -> tuple[TrainedModel, tuple[Windows, ...]]:
    with captured_warnings():
        model, conformed = conform(model, read(model, readings, covariates or None, None, events), None)
        model = knowing_events(model, conformed)
    return model, model.windows(conformed)


if __name__ == "__main__":
    try:
        print(json.dumps(trial(**json.loads(sys.argv[1]))))
    except CitycastError as error:
        sys.exit(str(error))
