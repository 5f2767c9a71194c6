"""The cutoffs of a backtest, and the scores of models on them."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import TimeLike, continued, local_times, parse_time, show, steps_per_day
from citycast.core.data import Array, Predictor, Readings
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import note, warn
from citycast.core.periods import A_MONDAY
from citycast.core.wording import option
from citycast.features.windows import Windows
from citycast.forecasting.baselines import baselines
from citycast.forecasting.chronos import Chronos
from citycast.forecasting.evaluation.judge import Judge, judge_all, pooled, results
from citycast.forecasting.evaluation.result import Evaluation, ScoredPart
from citycast.forecasting.horizons import steps_in
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.spans import Span
from citycast.forecasting.views import View
from citycast.preprocessing.covariates import check_covariates

_MOST_WORK, _FEWEST_SCORED = 7_000_000, 12
_PORTIONS_A_LOOK_BACK = 5


def first_unseen_cutoff(model: TrainedModel, times: pd.DatetimeIndex) -> pd.Timestamp:
    """The first cutoff whose targets all come after what the model was trained and validated on."""
    return _cutoff_before(model.trained.split.test_from, times, model.step)


def for_scoring(model: TrainedModel, readings: Readings, start: TimeLike | None) -> TrainedModel:
    """A refitted model itself, if there are later readings to score it on. Otherwise, what it was before the refit."""
    unseen, times = first_unseen_cutoff(model, readings.times), readings.times
    first = unseen if start is None else parse_time(start, times.tz, option("from_time"))
    if (first >= unseen and (times > first).sum() >= model.task.horizon) or (earlier := model.before_refit()) is model:
        return model
    note("The model has learnt from these readings, so it forecasts them as it stood before it did.")
    return earlier


def _cutoff_before(border: pd.Timestamp, times: pd.DatetimeIndex, step: pd.Timedelta) -> pd.Timestamp:
    border = parse_time(border, times.tz, "the model's split")
    row = int((times < border).sum())
    return times[row - 1] if 0 < row < len(times) else continued(pd.DatetimeIndex([border]), step, 1, 0)[0]


def validation_part(model: TrainedModel, readings: Readings) -> Readings:
    """A copy of the validation part, with as much before it as bears on its forecasts, and nothing after it."""
    split = model.trained.split
    if spill.is_large(readings.values.size):  # on the disk, where it costs no memory
        return readings[: readings.row(split.test_from)]
    first = max(readings.row(split.val_from) - max(model.context, model.memory), 0)
    return readings[np.arange(first, readings.row(split.test_from))]


def portions(model: TrainedModel, rows: int, cutoffs: Array, look_back: int = 0) -> list[tuple[slice, Array]]:
    """Runs of that many rows that fit in memory, each with its share of the cutoffs, counted from its first row.

    One has the ``look_back`` of its first cutoff, and a day beyond its last step, which shows faults in hindsight.
    """
    look_back = max(look_back, model.look_back)
    if rows <= look_back or model.settings.task.protocol:
        return [(slice(0, rows), cutoffs)]
    found, after = [], model.encoder.steps[-1] + steps_per_day(model.step)
    shares = np.maximum(cutoffs - max(cutoffs[0], look_back), 0) // max(look_back // _PORTIONS_A_LOOK_BACK, 1)
    for own in np.split(cutoffs, np.flatnonzero(np.diff(shares)) + 1):
        first = max(own[0] + 1 - look_back, 0)
        found.append((slice(first, min(own[-1] + 1 + after, rows)), own - first))
    return found


def scored_cutoffs(
    model: TrainedModel, targets: Sequence[Windows], span: Span | None = None, validation: bool = False
) -> Array:
    """The cutoffs whose whole horizon lies in the readings: the span's, else those of validation or the unseen."""
    windows, start = targets[0], span.from_time if span else None
    times, rows = windows.times, len(windows.listed)
    border = model.trained.split.val_from if validation else model.trained.split.test_from
    first = (
        _cutoff_before(border, times, model.step) if start is None else parse_time(start, times.tz, option("from_time"))
    )
    cutoffs = windows.cutoffs(first_target := int((times < first).sum()) + 1, rows)
    if start is None:
        cutoffs = np.intersect1d(cutoffs, model.splitter.cutoffs(times[:rows], model.task, first_target, rows))
    if not len(cutoffs):
        kept = f" Before its refit, on held-out data: {model.refit.score['verdict']}" if model.refit else ""
        history = counted(model.encoder.lookback, "step")
        origin = " (the end of what the model learnt from)" if start is None else ""
        raise CitycastError(
            f"There is no cutoff from {show(first)}{origin} with {history} of readings up to it and "
            f"{model.encoder.steps[-1]} after it: the readings run from {show(times[0])} to "
            f"{show(times[rows - 1])}. Supply more readings, or an earlier {option('from_time')}.{kept}"
        )
    if span and not len(cutoffs := rows_in(span, cutoffs, windows.given, model.steps[-1])):
        raise CitycastError(
            f"No cutoff from {show(first)} on is left by {option('to_time')} and {option('stride')}. Give a later end, "
            f"or an earlier {option('from_time')}."
        )
    if not validation and times[cutoffs[0]] < (unseen := first_unseen_cutoff(model, times)):
        warn(f"Cutoffs before {show(unseen)} are in-sample: the model learnt from their actual values.")
    scored = slice(cutoffs[0], rows)
    check_covariates(model.preprocessor.covariates, windows.given, times[scored][windows.listed[scored]])
    return cutoffs


def check_scored_units(model: TrainedModel, targets: Sequence[Windows], first_cutoff: int) -> None:
    """Point out readings from this cutoff on that seem to be in another unit."""
    for target, own in zip(model.targets, targets, strict=True):
        scored = slice(first_cutoff, len(own.listed))
        if doubt := target.preprocessor.unit_doubt(own.as_read(scored), own.slots[scored], own.step):
            warn(f"{model.readings_of(target)} from {show(own.times[first_cutoff])} on {doubt}.")


def rows_in(span: Span, rows: Array, readings: Readings, horizon: int) -> Array:
    """Those of these rows that are the span's cutoffs.

    A stride counts on the local clock: from the span's start if it has one, and else so that forecasts begin at
    midnight. Its cutoffs need no row of their own, as where nights are not recorded, but one within the horizon.
    """
    if span.stride and len(rows):
        rows, before = np.arange(rows[0], rows[-1] + 1), readings.listed.cumsum()
        rows = rows[before[rows + horizon] > before[rows]]
    times, zone = readings.times[rows], readings.times.tz
    kept = np.ones(len(rows), bool)
    if span.from_time:
        kept &= times >= (first := parse_time(span.from_time, zone, option("from_time")))
    if span.to_time:
        last = parse_time(span.to_time, zone, option("to_time"))
        kept &= times <= last if ":" in span.to_time else times.normalize() <= last
    if span.stride:
        local, step = readings.local_times[rows], readings.step
        origin = local_times(pd.DatetimeIndex([first]), readings.zone)[0] if span.from_time else A_MONDAY - step
        ticks = np.floor(np.asarray((local - origin) / step) + 0.25)
        stride = steps_in(span.stride, step, "stride")
        kept &= (ticks % stride == 0) & ~(pd.Index(ticks).duplicated() & (stride * step > pd.Timedelta(hours=1)))
    return rows[kept]


def affordable(models: Sequence[TrainedModel], cutoffs: Array, rivals_cost: float = 0, share: float = 1) -> Array:
    """The cutoffs, or a fixed random sample where scoring all would take long. A protocol scores all."""
    costs = [
        len(one.preprocessor.ids) * len(one.targets) * max(one.encoder.cost, rivals_cost) / share for one in models
    ]
    if max(costs) * len(cutoffs) <= _MOST_WORK or len(cutoffs) <= _FEWEST_SCORED or models[0].settings.task.protocol:
        return cutoffs
    count = min(len(cutoffs), max(_FEWEST_SCORED, int(_MOST_WORK / 2 / max(costs))))
    note(f"Scoring a random {count:,} of the {len(cutoffs):,} cutoffs. A backtest gives them all.")
    return np.sort(np.r_[cutoffs[[0, -1]], np.random.default_rng(0).choice(cutoffs[1:-1], count - 2, replace=False)])


def score(
    models: Mapping[str, Sequence[TrainedModel]],
    readings: Readings,
    validation: bool = False,
    rivals: Mapping[str, Chronos] = {},
    span: Span | None = None,
) -> Evaluation:
    """Score models of one split and any ``rivals`` beside the baselines, where all of them forecast.

    Each label has one model, or several that were trained with different seeds. For the ``validation`` part, the
    readings must end where that does.
    """
    steps = sorted(set.intersection(*(set(runs[0].steps) for runs in models.values())))
    neediest = max((runs[0] for runs in models.values()), key=lambda one: one.encoder.lookback)
    cutoffs = scored_cutoffs(neediest, whole := neediest.windows(readings), span, validation)
    cutoffs = affordable(
        [runs[0] for runs in models.values()], cutoffs, max((one.cost for one in rivals.values()), default=0)
    )
    look_back = max(runs[0].look_back for runs in models.values())
    names = tuple(baselines(whole[0], cutoffs, steps))  # the same in every portion
    each = (
        _judges_of(models, rivals, neediest, readings[rows], readings[: rows.start], own, steps, names)
        for rows, own in portions(neediest, len(readings.times), cutoffs, look_back)
    )
    return results(pooled(each), "validation" if validation else part_scored(neediest, readings.times, cutoffs))


def _judges_of(
    models: Mapping[str, Sequence[TrainedModel]],
    rivals: Mapping[str, Chronos],
    neediest: TrainedModel,
    readings: Readings,
    older: Readings,
    cutoffs: Array,
    steps: Sequence[int],
    baseline_names: Collection[str],
) -> list[Judge]:
    windows = {label: runs[0].windows(readings, older) for label, runs in models.items()}
    check_scored_units(
        neediest, next(windows[label] for label, runs in models.items() if runs[0] is neediest), cutoffs[0]
    )
    # The actual values are those of the sensors that all have, in batches that suit all.
    shared = min(windows.values(), key=lambda one: (len(one[0].preprocessor.ids), len(batches(one[0], cutoffs)[0])))
    levels, ids = neediest.settings.task.quantiles, shared[0].preprocessor.ids
    each = {name: [one.predictors(windows[name], levels, steps, ids) for one in runs] for name, runs in models.items()}
    methods = [{label: [run[index] for run in runs] for label, runs in each.items()} for index in range(len(shared))]
    for own, target in zip(methods, shared, strict=True):
        own |= {label: [rival.predictor(target, levels, steps)] for label, rival in rivals.items()}
    return judged(neediest, methods, shared, cutoffs, steps, baseline_names)


def judged(
    model: TrainedModel,
    methods: Sequence[Mapping[str, Sequence[Predictor]]],
    windows: Sequence[Windows],
    cutoffs: Array,
    steps: Sequence[int],
    baseline_names: Collection[str] | None = None,
) -> list[Judge]:
    """Each target's judge, having scored its methods by a model's own settings."""
    views, task = (View(one, tuple(steps)) for one in windows), model.settings.task
    judges = [
        Judge(*own, cutoffs, task.mape_threshold, model.splitter.scoring, baseline_names=baseline_names)
        for own in zip(methods, views, strict=True)
    ]
    judge_all(judges, batches(windows[0], cutoffs))
    return judges


def part_scored(model: TrainedModel, times: pd.DatetimeIndex, cutoffs: Array) -> ScoredPart:
    """Whether the model has learnt from what follows any of these rows."""
    return "in-sample" if times[cutoffs[0]] < first_unseen_cutoff(model, times) else "test"
