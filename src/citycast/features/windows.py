"""The one way in which readings become a network's inputs, in training and in every forecast."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pandas as pd
import torch

from citycast.core import spill
from citycast.core.clock import continued, steps_per_day
from citycast.core.data import Array, Covariate, Forecast, Readings
from citycast.features.distant_past import DistantPast
from citycast.features.encoder import Batch, Encoder
from citycast.features.gathering import on
from citycast.features.memory import Memory
from citycast.features.outages import Outage
from citycast.features.profiles import Profiles
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.preprocessing.arrays import Cells
from citycast.preprocessing.events import Impact, Schedule
from citycast.preprocessing.faults import FAULTY, NIGHTLY, PROVEN, SUDDEN
from citycast.preprocessing.preprocessor import Preprocessor
from citycast.preprocessing.profile import seconds_of, slot_at, week_clock, week_slot
from citycast.preprocessing.screening import Screened

_CPU = torch.device("cpu")


class Windows:
    """Gathers inputs and targets for cutoffs, which are rows of the readings. Nothing is stacked in advance, and
    no value is read until one is needed.

    Inputs use only what was known at the cutoff. Targets also use hindsight to leave out faults.
    """

    def __init__(
        self,
        preprocessor: Preprocessor,
        encoder: Encoder,
        readings: Readings,
        training_rows: int = 0,
        device: torch.device = _CPU,
        past: Array | DistantPast | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        """The first ``training_rows`` made the profiles, so their windows get ones that are made without them.

        The ``past`` leads up to the readings, for an encoder with a long memory: a (time, sensor) history, or what
        lies on the disk before a portion. The effects of the events in a ``schedule`` are taken out of the inputs.
        """
        self.earlier = past if isinstance(past, np.ndarray) else np.zeros((0, len(preprocessor.ids)), np.float32)
        """The past, if that is in memory."""
        self.past = self.earlier if past is None else past
        self.preprocessor, self.encoder, self.device, self._schedule = preprocessor, encoder, device, schedule
        self.given = readings
        """The readings with all their sensors, also any that the model lacks."""
        self.step, self.listed, self._training_rows = readings.step, readings.listed, training_rows
        lead = encoder.reach - 1
        self._all_times = continued(readings.times, self.step, lead, encoder.ahead)
        self._clock = week_clock(preprocessor.calendar.days(self._all_times))
        self.times = self._all_times[lead:]
        """The readings' times, continued past the last step of a forecast from the last row."""
        self.slots = slot_at(self._clock[lead:], self.step)

    @cached_property
    def readings(self) -> Readings:
        """Those of the model's sensors and channels."""
        return self.given.select(self.preprocessor.ids, self.preprocessor.channels)

    @cached_property
    def impact(self) -> Impact | None:
        """What the declared events do at these times, if any touches them."""
        own = self.preprocessor
        return self._schedule.impact(own.calendar.local(self.times), self.step, own.ids) if self._schedule else None

    @cached_property
    def _screened(self) -> Screened:
        readings, calendar = self.readings, self.preprocessor.calendar
        slots = week_slot(calendar.local(readings.times), self.step) if calendar.holidays else self.slots
        values, unscreened = readings.values, readings.unscreened
        if self.impact:
            values = self.impact.taken_out(values)
            unscreened = None if unscreened is None else self.impact.taken_out(unscreened)
        screened = Screened(self.preprocessor.rules, values, slots[: len(values)], self.step, unscreened)
        spill.release()
        return screened

    @cached_property
    def _targets(self) -> Array:
        target = self._screened.target
        return np.where(self.impact.felt[: len(target)], _as_given(self.readings), target) if self.impact else target

    @cached_property
    def usable(self) -> Array:
        """(time, sensor) True where there is a reading that hindsight finds no fault with."""
        screened, given = self._screened, _as_given(self.readings)
        usable: Array = ~np.isnan(screened.target) & ~screened.marked(FAULTY)
        if self.impact:
            taken_out = self.impact.felt[: len(given)] & np.isnan(self.impact.taken_out(self.readings.values)[..., 0])
            usable |= taken_out & ~np.isnan(given) & ~self.preprocessor.rules.impossible(given)
        return usable if self.preprocessor.scores_zeros else usable & (screened.target != 0)

    def cutoffs(self, first_target: int, end: int) -> Array:
        """The listed rows with enough history whose horizon lies within rows ``first_target`` to ``end − 1``."""
        rows = np.arange(max(first_target, self.encoder.lookback) - 1, end - self.encoder.steps[-1])
        return rows[self.listed[rows]]

    def at(self, cutoffs: Array, outage: Outage | None = None) -> Cutoffs:
        """These cutoffs on the device."""
        return Cutoffs.of(cutoffs, self.device, outage)

    def batch(self, cutoffs: Array, outage: Outage | None = None) -> Batch:
        """The network's input at these cutoffs."""
        return self.encoder(self.series, self.at(cutoffs, outage))

    def actual(self, cutoffs: Array, steps: Sequence[int]) -> Array:
        """(cutoff, step, sensor) in the user's units, NaN where missing or faulty."""
        rows = cutoffs[:, None] + np.array(steps)
        return np.where(self.usable[rows], self._targets[rows], np.nan)

    def with_events(self, forecast: Forecast, cutoffs: Array, steps: Sequence[int]) -> Forecast:
        """A forecast of ordinary traffic, with what the declared events do to it."""
        if self.impact is None:
            return forecast
        rules, whole = self.preprocessor.rules, self.preprocessor.has_whole_quantiles
        return self.impact.put_into(forecast, cutoffs[:, None] + np.array(steps), rules.possible, whole)

    def left_out(self, cutoffs: Array, steps: Sequence[int]) -> Array:
        """(cutoff, step, sensor) the values that the file has where ``actual`` has none, and otherwise NaN."""
        rows = cutoffs[:, None] + np.array(steps)
        return np.where(self.usable[rows], np.nan, _as_given(self.readings)[rows])

    def values_given(self, rows: Array) -> Array:
        """How many values the file has in these rows: at the model's sensors, and at others."""
        counts = [np.count_nonzero(~np.isnan(_as_given(one)[rows])) for one in (self.readings, self.given)]
        return np.diff(counts, prepend=0)

    def cleaned(self) -> Array:
        """(time, sensor) the readings, NaN where missing or found in hindsight to be faulty."""
        return np.where(self._screened.marked(FAULTY), np.nan, self._screened.target)

    def as_read(self, cells: Any = ...) -> Array:
        """(time, sensor) the readings, or an index's part of them. NaN where missing or known then to be faulty."""
        return np.where(self._screened.marks[cells] & PROVEN, np.nan, self._screened.target[cells])

    def counting_nothing(self) -> Array:
        """Which sensors end in zeros that may be an outage or a closure."""
        return (self._screened.marks[-1] & (SUDDEN | NIGHTLY)) > 0

    @cached_property
    def series(self) -> DeviceSeries:
        """All that inputs are gathered from, on the device."""
        preprocessor, encoder, times = self.preprocessor, self.encoder, self._all_times
        profiles = Profiles.stored(preprocessor, self.step)
        if self._training_rows and encoder.profiles(preprocessor.target):
            slots = slot_at(self._clock, self.step)
            profiles = Profiles.held_out(preprocessor, encoder, self.readings, self._training_rows, slots)
        covariates = [rule.scaled(self.readings, times) for rule in preprocessor.covariates]
        if preprocessor.flags_holidays:
            covariates.append(preprocessor.calendar.is_holiday(times).astype(np.float32)[:, None])
        changes, tables = preprocessor.calendar.has_clock_change(times), (self._screened, self._clock, covariates)
        series = to_device(preprocessor, encoder, *tables, profiles, changes, self.device, not self._training_rows)
        if not encoder.memory:
            return series
        local = preprocessor.calendar.local(continued(self.readings.times, self.step, len(self.past), encoder.ahead))
        days = preprocessor.calendar.almanac(local[0].year, local[-1].year)
        return with_memory(series, self.past, seconds_of(local), *days)


def with_memory(
    series: DeviceSeries, earlier: Cells | DistantPast, local_times: Cells, almanac: Cells, first_day: int
) -> DeviceSeries:
    """The series with a memory of its readings and of the ``earlier`` ones, whose local times run on past the last."""
    send, values = partial(on, series.values.device), series.observed[..., 0]
    distant = earlier if isinstance(earlier, DistantPast) else None
    values = values.contiguous() if distant or not len(earlier) else torch.cat([send(cast(Cells, earlier)), values])
    times = send(local_times), int(series.step.total_seconds()), send(almanac), first_day
    return replace(series, memory=Memory.of(values, len(earlier), *times, series.proven_at, distant))


def to_device(
    preprocessor: Preprocessor,
    encoder: Encoder,
    screened: Screened,
    clock: Cells,
    covariates: Sequence[Cells],
    profiles: Profiles,
    clock_changes: bool,
    device: torch.device = _CPU,
    finds_habits: bool = True,
) -> DeviceSeries:
    """Send a target's tables to a device. The clock and the scaled covariates start a reach before the readings."""
    step, lead, values = encoder.step, encoder.reach - 1, screened.for_network()
    slots, profile = slot_at(clock[lead : lead + len(values)], step), preprocessor.profile[..., 0]
    optional: dict[str, Cells] = {
        "marks": screened.telling_marks(),
        "proven_at": screened.proven_at(),
        "tomorrow": screened.tomorrow(profile, slots, steps_per_day(step)) if finds_habits else None,
        "fold": profiles.fold,
    }
    ahead = [*(rule.ahead for rule in preprocessor.covariates), True]  # the last is for the holidays
    return DeviceSeries(
        preprocessor,
        step,
        lead,
        values=(sent := on(device, values)),
        observed=sent[..., :1] if values is screened.values else on(device, screened.values[..., :1]),
        clock=on(device, clock),
        covariates=[(on(device, table), known) for table, known in zip(covariates, ahead, strict=False)],
        profiles={name: (on(device, table), on(device, rows)) for name, (table, rows) in profiles.tables.items()},
        clock_changes=clock_changes,
        memory=None,
        **{name: on(device, table) for name, table in optional.items() if table is not None},
    )


def _as_given(readings: Readings) -> Array:
    return (readings.values if readings.unscreened is None else readings.unscreened)[..., 0]


def input_channels(preprocessor: Preprocessor, encoder: Encoder) -> int:
    """How many channels a network is given, as found by making an input from no readings."""
    times, rows, step = pd.DatetimeIndex(["2001-01-01"]), np.ones(1, bool), encoder.step
    empty = np.full((1, len(preprocessor.ids), len(preprocessor.channels)), np.nan, np.float32)
    covariates = (
        Covariate(rule.name, empty[:, :, 0], times, step, None if rule.ids is None else preprocessor.ids)
        for rule in preprocessor.covariates
    )
    nothing = Readings(empty, times, step, preprocessor.ids, preprocessor.channels, rows, tuple(covariates))
    return Windows(preprocessor, encoder, nothing).batch(np.zeros(1, int)).x.shape[-1]
