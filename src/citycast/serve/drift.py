"""The service's own forecasts, scored as their actual values arrive, beside the baselines."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from citycast.core.data import Array, positions
from citycast.core.target import Target
from citycast.features.windows import Windows
from citycast.forecasting.baselines import NAMES, baselines
from citycast.forecasting.evaluation.left_out import TELLING_SHARE, finite
from citycast.forecasting.evaluation.scorer import error_terms, scores_of
from citycast.forecasting.forecasts import Latest
from citycast.preprocessing.profile import DAY_SECONDS
from citycast.serve.timeline import Timeline

METHODS = ("model", NAMES[0], NAMES[-1])
_LEFT_OUT, _FURTHER = "left out", "further targets"
_TERMS = 11

type Errors = Sequence[tuple[int, dict[str, Any]]]
"""Cutoffs, oldest first, each with the sums of its errors."""


def as_kept(timeline: Timeline, latest: Latest) -> tuple[int, dict[str, Any], Array]:
    """A forecast and those of the baselines, as the store keeps them. The targets' sensors stand side by side."""
    cutoff, steps, model, values = latest.rows, latest.model.encoder.steps, latest.model, []
    for windows, forecast in zip(latest.windows, latest.forecasts, strict=True):
        simple = baselines(windows, cutoff, steps)
        points = (simple[name](cutoff).point for name in METHODS[1:])
        values.append(np.concatenate([forecast.point, *points, *forecast.quantiles.values()]))
    seconds = timeline.seconds(latest.windows[0].times[cutoff + np.r_[0, steps]]).tolist()
    description = {"ids": model.preprocessor.ids, "times": seconds[1:], "levels": list(latest.forecasts[0].quantiles)}
    further = {_FURTHER: model.target_names[1:]} if values[1:] else {}
    return seconds[0], description | further, np.concatenate(values, axis=-1)


def errors_of(
    timeline: Timeline, targets: Sequence[Windows], description: dict[str, Any], values: Array
) -> dict[str, Any]:
    """The sums of a kept forecast's errors, on the readings as they now stand."""
    seconds, names = timeline.seconds(targets[0].readings.times), description.get(_FURTHER, [])
    served = {one.preprocessor.target.name: one for one in targets}
    own, *others = np.split(values, 1 + len(names), axis=-1)
    pairs = (pair for pair in zip(names, others, strict=True) if pair[0] in served)
    further = {name: _sums(served[name], seconds, description, kept) for name, kept in pairs}
    return _sums(targets[0], seconds, description, own) | ({_FURTHER: further} if further else {})


def _sums(windows: Windows, seconds: Array, description: dict[str, Any], values: Array) -> dict[str, Any]:
    """For each method, the sums of one target's errors; and the model's against the values that are left out."""
    rows = seconds.searchsorted(description["times"]).clip(max=len(seconds) - 1)
    columns = positions(tuple(description["ids"]), windows.preprocessor.ids)
    arrived = (seconds[rows] == description["times"])[:, None] & (columns >= 0)
    actual = np.where(arrived, windows.actual(rows, [0])[:, 0, columns], np.nan)
    quantiles = dict(zip(description["levels"], values[len(METHODS) :], strict=True))
    terms = (error_terms(values[at], actual, {} if at else quantiles, 0) for at in range(len(METHODS)))
    faults = np.where(arrived, finite(windows.left_out(rows, [0])[:, 0, columns]), np.nan)
    sums = [
        [float(term.sum(dtype=np.float64)) for term in own] for own in (*terms, error_terms(values[0], faults, {}, 0))
    ]
    return dict(zip((*METHODS, _LEFT_OUT), sums, strict=True))


def summary(errors: Errors, timeline: Timeline, targets: Sequence[Target]) -> dict[str, Any]:
    """The first target's scores and, if there are several, each one's in ``targets``."""
    each = {targets[0].name: _summary(errors, timeline, targets[0].metric)}
    for target in targets[1:]:
        own = [
            (cutoff, sums[_FURTHER][target.name]) for cutoff, sums in errors if target.name in sums.get(_FURTHER, ())
        ]
        each[target.name] = _summary(own, timeline, target.metric)
    return each[targets[0].name] | ({"targets": each} if targets[1:] else {})


def _summary(errors: Errors, timeline: Timeline, metric: str) -> dict[str, Any]:
    """The scores of the last day's forecasts, and of each hour's or, given over three days of them, each day's."""
    errors = [(cutoff, sums) for cutoff, sums in errors if sums[METHODS[0]][0] or sums.get(_LEFT_OUT, [0])[0]]
    if not errors:
        return {"metric": metric, "last_day": None, "left_out": None, "periods": []}
    newest, length = errors[-1][0], DAY_SECONDS if errors[-1][0] - errors[0][0] > 3 * DAY_SECONDS else 3600
    periods = groupby(errors, key=lambda entry: entry[0] // length * length)
    last_day = [sums for cutoff, sums in errors if cutoff > newest - DAY_SECONDS]
    return {
        "metric": metric,
        "last_day": _scores(last_day),
        "left_out": _left_out(last_day),
        "periods": [
            {"from": timeline.time(start).isoformat(), "scores": _scores(own), "left_out": _left_out(own)}
            for start, own in ((start, [sums for _, sums in entries]) for start, entries in periods)
        ],
    }


def _left_out(entries: Sequence[dict[str, list[float]]]) -> dict[str, float | None] | None:
    """How many targets were taken for faults and, if that is many, the model's errors against them."""
    if not (entries := [entry for entry in entries if _LEFT_OUT in entry]):  # earlier releases did not count them
        return None
    faults = scores_of(np.sum([entry[_LEFT_OUT] for entry in entries], axis=0))
    share = faults.count / (faults.count + sum(entry[METHODS[0]][0] for entry in entries))
    errors = {name: getattr(faults, name) if share > TELLING_SHARE else None for name in ("mae", "rmse")}
    return {"count": faults.count, "share": share} | errors


def _scores(entries: Sequence[dict[str, list[float]]]) -> dict[str, dict[str, float | None]]:
    found = {}
    for name in METHODS:
        sums = np.sum([entry[name] + [math.nan] * (_TERMS - len(entry[name])) for entry in entries], axis=0)
        scores = asdict(scores_of(sums))
        found[name] = {key: None if math.isnan(value) else value for key, value in scores.items() if key != "mape"}
    return found
