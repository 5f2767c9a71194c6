"""New readings, joined to a fitted model and checked against it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import (
    DAY,
    TimeLike,
    continued,
    duration,
    parse_time,
    parse_zone,
    show,
    steps_between,
    steps_per_day,
)
from citycast.core.data import Covariate, Event, Readings, positions
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import captured_warnings, note, warn
from citycast.core.settings import build
from citycast.core.target import kind_by_name
from citycast.core.wording import option
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import TargetModel
from citycast.forecasting.new_sensors import including
from citycast.io.covariates import read_covariates
from citycast.io.events import read_events
from citycast.io.formats import Source
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.targets import NamedSources, read_targets
from citycast.preprocessing.cleaning import without_events
from citycast.preprocessing.covariates import check_forecast
from citycast.preprocessing.event_effects import check_events
from citycast.preprocessing.events import schedule_for
from citycast.preprocessing.local_clock import may_have_changed
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.resampling import resample
from citycast.preprocessing.sentinels import ordinary
from citycast.preprocessing.units import LONGEST_EVENT

DARK_FOR = "Dark for the last"
_FRESH_ENOUGH = 14 * DAY


def name_the_clock() -> str:
    """The way out where the local clock is not known."""
    return (
        f"Give local times with their offsets, or fit again with {option('start_from')} and the zone: "
        f"{option('timezone', 'Europe/Paris')}."
    )


def read(
    model: TrainedModel,
    sources: NamedSources,
    covariates: Sources | None = None,
    cutoff: TimeLike | None = None,
    events: Source | None = None,
    last_rows: int | None = None,
    **options: Any,
) -> Readings:
    """Read files or tables as the training readings were, up to any ``cutoff``, and bring them to the model's step.

    Where only the ``last_rows`` are needed, the earlier files of large readings are left out.
    """
    last = last_rows * model.step + DAY if last_rows and not cutoff and model.step <= DAY else None
    readings = up_to(read_as_given(model, sources, last, **options), cutoff)
    if readings.times.tz == lone_offset(model) and offset_in_doubt(model, readings.times):
        with captured_warnings():
            if str(read_as_written(model, sources, **options).times.tz) == "UTC":
                raise unknown_clock(model, readings.times)
    if events is not None:
        readings = replace(readings, events=events_for(model, events, readings.times.tz))
    return as_trained(
        model,
        readings
        if covariates is None
        else replace(readings, covariates=covariates_for(model, covariates, options.get("timezone"))),
    )


def read_as_given(
    model: TrainedModel, sources: NamedSources, last: pd.Timedelta | None = None, /, **options: Any
) -> Readings:
    """Read files or tables as the training readings were, and leave them at their own step."""
    if options.get("start") and not options.get("freq") and (model.resamplers or model.splitter.rounded_means):
        raise CitycastError(
            f"This model takes readings at two steps, so {option('start')} needs {option('freq')} to say which these "
            "have."
        )
    readings = read_targets(sources, build(ReadOptions, options), model.layout, last).readings
    if readings.targets != len(model.targets):
        raise CitycastError(f"The model forecasts {listing(model.target_names)}, and no other targets.")
    if len(readings.channels) != len(model.channels):
        raise CitycastError(
            f"The model also reads {listing(model.channels[len(model.targets) :])}. "
            "Supply a long table with all its columns."
        )
    return readings


def read_as_written(model: TrainedModel, sources: NamedSources, **options: Any) -> Readings:
    """The readings on the clock of their own stamps, whichever the model has."""
    layout = model.layout.model_copy(update={"timezone": None, "freq": None})
    return read_as_given(replace(model, layout=layout), sources, **options)


def lone_offset(model: TrainedModel) -> timezone | None:
    """The model's one UTC offset, if that is all that it knows of the local clock."""
    zone = model.layout.timezone and parse_zone(model.layout.timezone)
    return zone if isinstance(zone, timezone) and not model.preprocessor.calendar.zone else None


def offset_in_doubt(model: TrainedModel, times: pd.DatetimeIndex) -> bool:
    """Whether the model has a lone offset that the user did not name, and the clocks may have changed since."""
    offset, named = lone_offset(model), model.settings.readings.timezone
    return bool(
        offset and not named and model.step < DAY and may_have_changed(offset, model.trained.split.val_from, times)
    )


def unknown_clock(model: TrainedModel, times: pd.DatetimeIndex) -> CitycastError:
    """The refusal of times in UTC, for a model with a lone offset."""
    return CitycastError(
        f"These times are in UTC, and the model knows only the offset {lone_offset(model)}, so the local clock at "
        f"{show(times[-1].tz_convert('UTC'))} is not known. {name_the_clock()}"
    )


def covariates_for(model: TrainedModel, sources: Sources, zone: str | None = None) -> tuple[Covariate, ...]:
    """Read covariates on the model's clock; if it has none, on that of the readings' ``zone``."""
    steps = {rule.name: rule.step for rule in model.preprocessor.covariates}
    if not steps:
        warn("The model was fitted without covariates, so these are ignored.")
    return read_covariates(sources, model.layout.model_copy(update={"timezone": model.layout.timezone or zone}), steps)


def events_for(model: TrainedModel, source: Source, clock: tzinfo | None) -> tuple[Event, ...]:
    """Read events on the model's local clock, or else on that of the readings."""
    zone = model.preprocessor.calendar.zone or (None if lone_offset(model) and clock else model.layout.timezone)
    return read_events(source, parse_zone(zone) if zone else clock, model.layout.date_order)


def as_trained(model: TrainedModel, readings: Readings) -> Readings:
    """Readings, resampled or joined as the training readings were."""
    readings = replace(readings, zone=model.preprocessor.calendar.zone)
    if model.resamplers and readings.step == model.resamplers[0].step:
        readings = resample(readings, including(model, readings.ids).resamplers, model.step)
    return model.splitter.prepared(readings)


def up_to(readings: Readings, cutoff: TimeLike | None) -> Readings:
    """The readings up to a time, which must lie among them. With none, all."""
    if cutoff is None:
        return readings
    time, times = parse_time(cutoff, readings.times.tz, option("cutoff")), readings.times
    if not times[0] <= time < continued(times[-1:], readings.step, 0, 1)[-1]:
        raise CitycastError(
            f"{option('cutoff')} {show(time)} is outside the readings, which run from {show(times[0])} to "
            f"{show(times[-1])}."
        )
    return readings[: int((times <= time).sum())]


def conform(model: TrainedModel, readings: Readings, unit_rows: int | None) -> tuple[TrainedModel, Readings]:
    """The model, with any new sensors that it can take, and the readings checked against it.

    The last ``unit_rows`` are checked for a change of unit.
    """
    preprocessor, step = model.preprocessor, model.step
    if readings.step != step:
        flag = duration(step).replace(" ", "")
        raise CitycastError(
            f"These readings have a step of {duration(readings.step)}, but the model was trained on a step of "
            f"{duration(step)}. Supply readings at that step; if these are, with rows missing, pass "
            f"{option('freq', flag)}. `citycast inspect --resample {flag} --out FILE` converts finer ones."
        )
    if len(readings.times) < (lookback := model.encoder.lookback):
        raise CitycastError(
            f"Too little history: the readings span {counted(len(readings.times), 'step')}, and the model needs "
            f"the last {lookback} ({duration(lookback * step)}). Supply readings from "
            f"{show(readings.times[-1] - (lookback - 1) * step)} or earlier."
        )
    unknown = [readings.ids[sensor] for sensor in np.flatnonzero(positions(readings.ids, preprocessor.ids) < 0)]
    if len(unknown) == len(readings.ids):
        raise CitycastError(
            f"None of these sensors ({listing(readings.ids, 3)}) is in the model, which has "
            f"{listing(preprocessor.ids, 3)}. Ids are compared as text."
        )
    widened = including(model, unknown)
    if unknown and widened is model:
        warn(f"Not in the model, so ignored: {listing(unknown)}.")
    elif unknown:
        note(f"New to the model, so forecast from their own readings and like sensors: {listing(unknown)}.")
    if absent := [preprocessor.ids[sensor] for sensor in np.flatnonzero(positions(preprocessor.ids, readings.ids) < 0)]:
        warn(f"Absent from the readings, so forecast from usual values and neighbours: {listing(absent)}.")
    if unit_rows:
        check_unit(model, readings, unit_rows)
    return widened, replace(readings, channels=model.channels)


def check_unit(model: TrainedModel, readings: Readings, rows: int) -> None:
    """Refuse readings whose last rows are plainly in another unit."""
    for target, own in zip(model.targets, readings[-model.look_back :].by_target(), strict=True):
        own = without_events(own, schedule_for(target.preprocessor.schedule, readings.events))
        if doubt := doubt_of_unit(target.preprocessor, own, rows):
            raise unit_refusal(model, target, doubt)


def unit_refusal(model: TrainedModel, target: TargetModel, doubt: str) -> CitycastError:
    """The error for one target's readings that are in another unit."""
    return CitycastError(
        f"{model.readings_of(target)} {doubt}. Supply them as in the training data, or pass "
        f"{option('unit_check', False)} if they are right."
    )


def doubt_of_unit(preprocessor: Preprocessor, readings: Readings, rows: int) -> str | None:
    """Why one target's last rows seem to be in another unit, if they do. The days before show how they came about."""
    name, judged = readings.channels[0], slice(-rows, None)
    readings = readings[-max(rows, (LONGEST_EVENT + DAY) // readings.step) :].select(preprocessor.ids)
    named, own = kind_by_name(name), kind_by_name(preprocessor.channels[0])
    # A kind that was concluded from the values may have a near neighbour's name, as a level has for a count.
    if named not in (None, own, preprocessor.target.kind) and (
        own or {named, preprocessor.target.kind} == {"speed", "count"}
    ):
        return f"are named {name!r}, but the model forecasts {preprocessor.target.noun}s"
    inputs = readings.values[judged, :, 1:]
    wild = preprocessor.rules.impossible_inputs(inputs) & ~np.isnan(ordinary(inputs))
    for channel, cells in zip(readings.channels[1:], np.moveaxis(wild, -1, 0), strict=True):
        if cells.sum() > readings[judged].mask.sum() / 2:
            return f"have {channel!r} far outside its training range, so it seems to be in another unit"
    return preprocessor.unit_doubt(readings.values[..., 0], preprocessor.slots(readings), readings.step, judged)


def check_recent(model: TrainedModel, recent: Readings, targets: Sequence[Windows]) -> None:
    """Say what a forecast from the last row lacks: covariates, older history, or the latest steps and sensors."""
    rows, step, first = len(recent.times), model.step, targets[0]
    check_forecast(
        model.preprocessor.covariates, first.readings, first.times[rows - 1 : rows + model.encoder.steps[-1]]
    )
    if schedule := model.preprocessor.schedule:
        check_events(
            schedule,
            model.preprocessor.ids,
            model.preprocessor.calendar.local(first.times[rows : rows + model.steps[-1]]),
        )
    if model.history and steps_between(model.history.last, recent.times[0], step) > steps_per_day(step):
        if rows * step < _FRESH_ENOUGH:
            between = counted((recent.times[0].date() - model.history.last.date()).days, "day")
            note(
                f"The model's own history ends at {show(model.history.last)}, {between} before these "
                f"readings begin. Give it the last {_FRESH_ENOUGH.days} days or more where you can."
            )
    elif not model.encoder.memory and rows < (reach := model.encoder.reach) - 1:
        note(
            f"The readings span {duration(rows * step)}, and the model can use {duration((reach - 1) * step)}. "
            "Its stored profiles stand in for the rest, and the intervals allow for that."
        )
    for name, windows in zip(model.target_names, targets, strict=True):
        usable, whose = windows.usable[-model.task.history :], f"{name!r}: " if targets[1:] else ""
        if empty := np.count_nonzero(~usable.any(axis=1)):
            span = f"{empty} of the {len(usable)} steps up to {show(recent.times[-1])}"
            warn(f"{whose}No sensor has a usable reading at {span}.")
        if (zeros := windows.counting_nothing()).any():
            warn(f"{whose}Reading 0, which may be an outage or a closure: {listing(model.id_index[zeros])}.")
        if dark := sorted(set(model.id_index[~usable.any(axis=0) & ~zeros]) & set(recent.ids)):
            span = duration(len(usable) * step)
            warn(f"{whose}{DARK_FOR} {span} or more, so forecast from usual values and neighbours: {listing(dark)}.")
