"""Learning each target's preprocessor from the training readings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note, warn
from citycast.core.target import Kind, Target, Zeros
from citycast.core.wording import option
from citycast.preprocessing.arrays import for_each_group
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.cleaning import without_events, without_faults
from citycast.preprocessing.covariates import CovariateRule, carried_covariates, fit_covariates
from citycast.preprocessing.days_off import DaysOff
from citycast.preprocessing.event_effects import learnt, with_closures
from citycast.preprocessing.events import Schedule, schedule_for
from citycast.preprocessing.experience import fit_departures, fit_unseen, fit_usual_range
from citycast.preprocessing.fault_limits import fit_rules, no_rules
from citycast.preprocessing.faults import FaultRules
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import fit_profile, fit_typical, stand_in_days, week_slot
from citycast.preprocessing.units import fit_unit_reference


@dataclass(frozen=True)
class Preprocessing:
    """What is to be learnt of one target, and how."""

    kind: Kind
    zeros: Zeros | None = None
    unit: str | None = None
    screens: bool = True
    """Whether faults are taken out, and forecasts adjusted."""
    scores_zeros: bool = True
    typical: bool = True
    """Whether the model needs the typical centre and spread."""
    holidays: str | None = None
    days_off: DaysOff | None = None
    known_ahead: Sequence[str] = ()
    earlier: Preprocessor | None = None
    """One whose inputs and scales are to be kept, since its network's weights are used to those."""
    schedule: Schedule | None = None
    listed: pd.DatetimeIndex | None = None
    """The times of the whole training part, at which covariates are learnt, if the readings are a portion."""

    def with_schedule(self, training: Readings) -> Self:
        """With the events of these readings or else the earlier model's, and what they show of their effects."""
        if not (schedule := schedule_for(self.earlier.schedule if self.earlier else None, training.events)):
            return self
        values = with_closures(self.rules(training).cleaned(training)[0][..., 0], training, schedule)
        calendar, target = Calendar.of(training, self.holidays, self.days_off), Target("", self.kind)
        return replace(self, schedule=learnt(schedule, replace(training, values=values[..., None]), calendar, target))

    def rules(self, training: Readings) -> FaultRules:
        """Learn where faults begin."""
        return fit_rules(training, self.kind, self.zeros) if self.screens else no_rules(training, self.kind)


def fit_preprocessors(
    known: Readings, training_rows: int, plans: Sequence[Preprocessing], keeps_dead: bool = False
) -> list[tuple[Preprocessor, Readings]]:
    """For each target, learn from the first rows of ``known``, and give its readings without their faults.

    A sensor is left out if no target has a usable training reading of it, unless the dead are to be kept.
    """
    cleaned, dead, final_rules = [], [], []
    plans = [plan.with_schedule(own[:training_rows]) for own, plan in zip(known.by_target(), plans, strict=True)]
    for readings, plan in zip(known.by_target(), plans, strict=True):
        readings = without_events(readings, plan.schedule)
        rules, whose = plan.rules(readings[:training_rows]), f" of {readings.channels[0]!r}" if plans[1:] else ""
        if plan.screens:
            note(f"Zeros{whose}: {rules.zeros}. {option('zeros')} overrides this.")
        given, readings = readings, without_faults(readings, rules)
        cleaned.append(readings)
        final_rules.append(rules if np.array_equal(np.isnan(given.values), np.isnan(readings.values)) else None)
        dead.append(_dead_sensors(readings[:training_rows], rules, whose))
    ids, left_out = np.array(known.ids), np.all(dead, axis=0) & (not keeps_dead)
    if left_out.any():
        warn(f"Left out, with no usable training readings: {listing(ids[left_out], 20)}.")
    found: list[tuple[Preprocessor, Readings]] = []
    for readings, own, plan, kept in zip(cleaned, dead, plans, final_rules, strict=True):
        if (guessed := own & ~left_out).any():
            _name_guessed(readings[:training_rows], guessed)
            readings.values[:training_rows, guessed] = np.nan
        inputs = plan.earlier.channels[1:] if plan.earlier else _varying_inputs(readings[:training_rows])
        whole, readings = readings, readings.select(ids[~left_out].tolist(), [readings.channels[0], *inputs])
        # Learnt again without any faults, so that how an outage was written leaves no trace in the model.
        rules = kept if kept and readings is whole and not own.any() else plan.rules(readings[:training_rows])
        found.append((_learn(readings, training_rows, plan, rules, is_first=not found), readings))
    return found


def _learn(known: Readings, training_rows: int, plan: Preprocessing, rules: FaultRules, is_first: bool) -> Preprocessor:
    """From readings without faults. The first target also carries the covariates and the flag for holidays."""
    training, earlier, kind = known[:training_rows], plan.earlier, plan.kind
    target = training.values[..., 0]
    mean, deviation = (earlier.mean, earlier.deviation) if earlier else _moments(training.values)
    calendar = Calendar.of(training, plan.holidays, plan.days_off)
    days, read = calendar.days(training.times), np.flatnonzero(training.mask.any(axis=1))
    profile, slots = fit_profile(training.values, days, training.step), week_slot(days, training.step)
    typical = fit_typical(target, days, training.step, kind) if plan.typical else None
    unread = ~training.mask.any(axis=0)
    for table in (profile[..., 0], typical):
        if table is not None and unread.any():  # a sensor without readings is taken for an average one
            table[..., unread] = table[..., ~unread].mean(axis=-1, keepdims=True)
    off = calendar.is_holiday(training.times[read])
    covariates: tuple[CovariateRule, ...] = ()
    if is_first:
        if plan.holidays:
            seen = counted(training.local_times[read[off]].normalize().nunique(), "holiday")
            note(f"Holidays: those of {plan.holidays} count as days of rest. The training part has {seen}.")
        listed = training.times[training.listed] if plan.listed is None else plan.listed
        covariates = (
            carried_covariates(earlier.covariates, training, listed)
            if earlier
            else fit_covariates(training, listed, plan.known_ahead)
        )
    return Preprocessor(
        ids=known.ids,
        channels=known.channels,
        rules=rules,
        profile=np.where(np.isnan(profile), mean, profile),
        weekdays=stand_in_days(days[read]),
        mean=mean,
        deviation=np.where(deviation > 0, deviation, np.float32(1)),
        units=fit_unit_reference(target),
        scores_zeros=plan.scores_zeros,
        typical=None if typical is None else np.nan_to_num(typical, nan=mean[0]),
        calendar=calendar,
        flags_holidays=earlier.flags_holidays if earlier else is_first and bool(off.any()),
        covariates=covariates,
        usual_range=fit_usual_range(target, kind) if plan.screens else None,
        departure_bounds=fit_departures(target, profile[..., 0], slots, kind) if plan.screens else None,
        unseen=fit_unseen(known.mask & ~unread, calendar.days(known.times), known.step) if plan.screens else None,
        unit=plan.unit,
        schedule=plan.schedule,
    )


def _moments(values: Array) -> Array:
    """(2, channel) the mean and the deviation of all that are not NaN."""

    def sums(group: slice) -> Array:
        own = values[:, group].astype(np.float64)
        present = ~np.isnan(own)
        own[~present] = 0
        return np.stack([present.sum(axis=(0, 1)), own.sum(axis=(0, 1)), np.einsum("tsc,tsc->c", own, own)])

    count, total, squares = np.sum(for_each_group(sums, values), axis=0)
    mean, is_constant = total / count, np.fmax.reduce(values, axis=(0, 1)) == np.fmin.reduce(values, axis=(0, 1))
    return np.array([mean, np.sqrt((squares / count - mean**2).clip(min=0)) * ~is_constant], np.float32)


def _dead_sensors(training: Readings, rules: FaultRules, whose: str) -> Array:
    """Which sensors have nothing to learn from. It also names those that never change."""
    values = training.values[..., 0]
    if (dead := rules.dead(values)).all():
        raise CitycastError(
            f"The training part has no usable reading{whose}: all are empty, zero or negative. "
            f"If the zeros are real, pass {option('zeros', 'real')}."
        )
    if (constant := (np.fmax.reduce(values) == np.fmin.reduce(values)) & ~dead).any():
        note(f"Kept, but constant throughout training: {listing(np.array(training.ids)[constant])}.")
    return dead


def _name_guessed(training: Readings, guessed: Array) -> None:
    """Warn of the dead sensors that are kept. A forecast from one that counts only zeros still reads those."""
    ids, name, read = np.array(training.ids), training.channels[0], training.mask.any(axis=0)
    if len(empty := ids[guessed & ~read]):
        warn(f"No usable training readings of {name!r}, so forecast as an average sensor: {listing(empty)}.")
    if len(idle := ids[guessed & read]):
        warn(f"Only zeros of {name!r} in the training readings, which may be an outage or a closure: {listing(idle)}.")


def _varying_inputs(training: Readings) -> list[str]:
    """The further channels that change over time. The others describe a place."""
    varies = (np.fmax.reduce(training.values) > np.fmin.reduce(training.values)).any(axis=0)
    inputs = list(pd.Index(training.channels[1:])[varies[1:]])
    if inputs:
        note(
            f"Further inputs, which forecasts will need too: {listing(inputs)}. {option('input_col', [])} leaves them "
            "out."
        )
    return inputs
