"""New readings joined to a fitted model, and the forecast tables and scores made from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.baselines import Method
from citycast.clock import TimeLike, duration, parse_time, show
from citycast.data import Array, Readings, positions
from citycast.errors import CitycastError, counted, listing
from citycast.evaluation.judge import evaluate
from citycast.evaluation.result import Evaluation
from citycast.features.faults import ordinary
from citycast.features.kind import kind_by_name
from citycast.features.profile import week_slot
from citycast.features.windows import Windows
from citycast.fitted import Fitted
from citycast.inference import forecast
from citycast.notes import warn


def as_trained(model: Fitted, readings: Readings) -> Readings:
    """Readings, resampled or joined as the training readings were."""
    if len(readings.channels) != len(model.pipeline.channels):
        raise CitycastError(
            f"The model also reads {listing(model.pipeline.channels[1:])}. Supply a long table with those columns."
        )
    if model.resampler and readings.step == model.resampler.step:
        readings = model.resampler(readings, model.task.step)
    protocol = model.settings.task.rules
    return protocol.prepared(readings) if protocol else readings


def conform(model: Fitted, readings: Readings, unit_rows: slice | None) -> Readings:
    """The readings of the model's sensors, in its order. ``unit_rows`` are checked for a change of unit."""
    pipeline, step = model.pipeline, model.task.step
    if readings.step != step:
        flag = duration(step).replace(" ", "")
        raise CitycastError(
            f"These readings have a step of {duration(readings.step)}, but the model was trained on a step of "
            f"{duration(step)}. Supply readings at that step; if these are, with rows missing, pass "
            f"--freq {flag}. `citycast inspect --resample {flag} --out FILE` converts finer ones."
        )
    if len(readings.times) < (lookback := model.needs.lookback(step)):
        raise CitycastError(
            f"Too little history: the readings span {counted(len(readings.times), 'step')}, and the model needs "
            f"the last {lookback} ({duration(lookback * step)}). Supply readings from "
            f"{show(readings.times[-1] - (lookback - 1) * step)} or earlier."
        )
    unknown = np.array(readings.ids)[positions(readings.ids, pipeline.ids) < 0]
    if len(unknown) == len(readings.ids):
        raise CitycastError(
            f"None of these sensors ({listing(readings.ids, 3)}) is in the model, which has "
            f"{listing(pipeline.ids, 3)}. Ids are compared as text."
        )
    if len(unknown):
        warn(f"Not in the model, so ignored: {listing(unknown)}.")
    if len(absent := np.array(pipeline.ids)[positions(pipeline.ids, readings.ids) < 0]):
        warn(f"Absent from the readings, so forecast from usual values and neighbours: {listing(absent)}.")
    readings = readings.select(pipeline.ids)
    if unit_rows and (doubt := _unit_doubt(model, readings[unit_rows])):
        raise CitycastError(
            f"These readings {doubt}. Supply them as in the training data, or pass --no-unit-check if they are right."
        )
    return replace(readings, channels=pipeline.channels)


def _unit_doubt(model: Fitted, readings: Readings) -> str | None:
    pipeline, name = model.pipeline, readings.channels[0]
    if name != pipeline.channels[0] and kind_by_name(name) not in (None, pipeline.kind):
        return f"are named {name!r}, but the model forecasts {pipeline.kind}s"
    inputs = readings.values[..., 1:]
    wild = pipeline.rules.impossible_inputs(inputs) & ~np.isnan(ordinary(inputs))
    for channel, cells in zip(readings.channels[1:], np.moveaxis(wild, -1, 0), strict=True):
        if cells.sum() > readings.mask.sum() / 2:
            return f"have {channel!r} far outside its training range, so it seems to be in another unit"
    return pipeline.unit_doubt(readings.values[..., 0], week_slot(readings.times, readings.step), readings.step)


def warn_of_gaps(model: Fitted, recent: Readings, windows: Windows) -> None:
    """Say which steps and sensors of the latest history have nothing to forecast from."""
    history = model.task.history
    usable = windows.usable[-history:]
    if empty := np.count_nonzero(~usable.any(axis=1)):
        warn(f"No sensor has a usable reading at {empty} of the {history} steps up to {show(recent.times[-1])}.")
    if dark := set(np.array(model.pipeline.ids)[~usable.any(axis=0)]) & set(recent.ids):
        span = duration(history * model.task.step)
        warn(f"Dark for the last {span}, so forecast from usual values and neighbours: {listing(sorted(dark))}.")


def first_unseen_cutoff(model: Fitted, times: pd.DatetimeIndex) -> pd.Timestamp:
    """The first cutoff whose targets all come after what the model was trained and validated on."""
    test_from = parse_time(model.split.test_from, times.tz, "the model's split")
    row = int((times < test_from).sum())
    return times[row - 1] if 0 < row < len(times) else test_from - model.task.step


def scored_cutoffs(model: Fitted, windows: Windows, start: TimeLike | None) -> Array:
    """The cutoffs from ``start``, or else the unseen ones, whose whole horizon lies within the readings."""
    times, rows = windows.times, len(windows.listed)
    first = first_unseen_cutoff(model, times) if start is None else parse_time(start, times.tz, "--from")
    cutoffs = windows.cutoffs(int((times < first).sum()) + 1, rows)
    if start is None and (protocol := model.settings.task.rules):
        first_target = int((times <= first).sum())
        cutoffs = np.intersect1d(cutoffs, protocol.cutoffs(times[:rows], model.task, first_target, rows))
    if not len(cutoffs):
        origin = " (the end of what the model learnt from)" if start is None else ""
        raise CitycastError(
            f"There is no cutoff from {show(first)}{origin} with {model.needs.lookback(model.task.step)} steps of "
            f"readings up to it and {model.needs.steps[-1]} after it: the readings run from {show(times[0])} to "
            f"{show(times[rows - 1])}. Supply more readings, or an earlier --from."
        )
    if times[cutoffs[0]] < (unseen := first_unseen_cutoff(model, times)):
        warn(f"Cutoffs before {show(unseen)} are in-sample: the model learnt from their actual values.")
    scored = slice(cutoffs[0], rows)
    if doubt := model.pipeline.unit_doubt(windows.as_read()[scored], windows.slots[scored], windows.step):
        warn(f"The readings from {show(times[cutoffs[0]])} on {doubt}.")
    return cutoffs


def forecast_table(model: Fitted, windows: Windows, cutoffs: Array, with_actual: bool = False) -> pd.DataFrame:
    """Forecast from one batch of cutoffs. Rows go by cutoff, then sensor, then step."""
    ids, steps = model.pipeline.ids, np.array(model.needs.steps)
    cutoff, sensor, step = np.indices((len(cutoffs), len(ids), len(steps))).reshape(3, -1)
    columns = {
        "id": pd.Index(ids).take(sensor),
        "cutoff": windows.times.take(cutoffs[cutoff]),
        "time": windows.times.take(cutoffs[cutoff] + steps[step]),
        "step": steps[step],
        "forecast": forecast(model.network, windows, cutoffs).swapaxes(1, 2).ravel(),
    }
    if with_actual:
        columns["actual"] = windows.actual(cutoffs, model.needs.steps).swapaxes(1, 2).ravel()
    return pd.DataFrame(columns, copy=False)


def score(
    models: Sequence[Fitted],
    readings: Readings,
    start: TimeLike | None = None,
    mape_threshold: float | None = None,
) -> Evaluation:
    """Score models of one split beside the baselines, at the cutoffs and steps that all of them forecast."""
    steps = sorted(set.intersection(*(set(model.needs.steps) for model in models)))
    windows = {model.settings.task.label: model.windows(readings) for model in models}

    def method(model: Fitted) -> Method:
        own, columns = windows[model.settings.task.label], np.searchsorted(model.needs.steps, steps)
        return lambda cutoffs: forecast(model.network, own, cutoffs)[:, columns]

    neediest = max(models, key=lambda model: model.needs.lookback(readings.step))
    shared = windows[neediest.settings.task.label]
    cutoffs = scored_cutoffs(neediest, shared, start)
    return evaluate(
        {model.settings.task.label: method(model) for model in models},
        shared,
        cutoffs,
        steps,
        neediest.settings.task.mape_threshold if mape_threshold is None else mape_threshold,
        in_sample=bool(shared.times[cutoffs[0]] < first_unseen_cutoff(neediest, shared.times)),
        protocol=neediest.settings.task.rules,
    )
