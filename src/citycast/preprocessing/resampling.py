"""Readings at a coarser step: sums of counts and net flows, and means of all else."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import duration, fits_days
from citycast.core.data import Array, Readings, positions
from citycast.core.errors import CitycastError
from citycast.core.periods import A_MONDAY
from citycast.core.target import SUMMED, kind_by_name
from citycast.preprocessing.arrays import for_each_group
from citycast.preprocessing.experience import UNSEEN_HOUR
from citycast.preprocessing.faults import FAULTY, PROVEN, FaultRules
from citycast.preprocessing.profile import day_type_slots, week_slot

_HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Intervals:
    """The coarse intervals that readings span from start to end. One still under way is not among them."""

    times: pd.DatetimeIndex
    step: pd.Timedelta
    edges: Array
    """The row at which each starts, and the row after the last."""
    listed: Array

    @classmethod
    def of(cls, readings: Readings, step: pd.Timedelta) -> Self:
        """Intervals start at midnight on the local clock, and weeks on Monday."""
        if step % readings.step or not fits_days(step):
            raise CitycastError(
                f"To resample to {duration(step)}, that must be a whole number of the readings' steps of "
                f"{duration(readings.step)}, and divide a day or be a whole number of days."
            )
        times = pd.date_range(readings.times[0] - readings.step, periods=len(readings.times) + 2, freq=readings.step)
        wall = times.tz_localize(None)
        starts = (times if step <= _HOUR else wall) - (wall - A_MONDAY) % step
        edges = np.flatnonzero(starts[1:] != starts[:-1])
        if len(edges) < 2:
            raise CitycastError(f"The readings do not cover one whole interval of {duration(step)}.")
        listed = np.add.reduceat(readings.listed[: edges[-1]], edges[:-1], dtype=int) > 0
        return cls(starts[edges[:-1] + 1], step, edges, listed)

    def sums(self, values: Array, dtype: type) -> Array:
        """Add up (time, ...) values within each interval."""
        return np.add.reduceat(values[: self.edges[-1]], self.edges[:-1], dtype=dtype)


@dataclass(frozen=True)
class Resampler:
    """Brings readings of one step to a coarser one. Faults are taken out first, by rules for that finer step."""

    step: pd.Timedelta
    ids: tuple[str, ...]
    channels: tuple[str, ...]
    rules: FaultRules
    unseen: Array | None = None
    """From ``fit_unseen``. An interval is whole without the times of day that a sensor never has."""

    def select(self, ids: Sequence[str], channels: Sequence[str]) -> Self:
        """A resampler for fewer sensors and channels."""
        rules = self.rules.select(positions(ids, self.ids))
        rules = replace(rules, input_range=rules.input_range[:, positions(channels[1:], self.channels[1:])])
        unseen = None if self.unseen is None else self.unseen[:, positions(ids, self.ids)]
        return replace(self, ids=tuple(ids), channels=tuple(channels), rules=rules, unseen=unseen)

    def __call__(self, readings: Readings, step: pd.Timedelta) -> Readings:
        """An interval needs half of its readings. A count is scaled up for what it lacks, which is an hour at most."""
        intervals, slots = Intervals.of(readings, step), week_slot(readings.local_times, readings.step)
        summed = np.array([self.rules.kind in SUMMED, *(kind_by_name(name) in SUMMED for name in self.channels[1:])])

        def combined(values: Array, shut: Array | None) -> Array:
            whole, sums = np.diff(intervals.edges)[:, None, None], summed[: values.shape[-1]]
            whole = whole if shut is None else whole - intervals.sums(shut[..., None] & np.isnan(values), int)
            needed = np.maximum(np.maximum(whole, 1) / 2, (whole - _HOUR / readings.step) * sums)
            present = intervals.sums(~np.isnan(values), int)
            mean = intervals.sums(np.nan_to_num(values, posinf=0, neginf=0), float) / np.maximum(present, 1)
            return np.where(present >= needed, mean * np.where(sums, whole, 1), np.nan)

        result = spill.empty((len(intervals.times), *readings.values.shape[1:]))
        unscreened, sensors = spill.empty((*result.shape[:2], 1)), positions(readings.ids, self.ids)
        rules, day_slots = self.rules.select(sensors), day_type_slots(self.step)[slots]
        blackout = rules.blackouts(readings.values[..., 0])

        def of_group(values: Array, sensors: Array, group: slice) -> Array:
            given, own = values[:, group].copy(), sensors[group]
            shut = None if self.unseen is None else self.unseen[:, own][day_slots] == UNSEEN_HOUR
            usable = self._usable(given, self.rules.select(own), slots, blackout, intervals)
            return np.concatenate([combined(usable, shut), combined(given[..., :1], shut)], axis=-1, dtype=np.float32)

        for band, values in spill.column_bands(readings.values):
            both = np.concatenate(for_each_group(partial(of_group, values, sensors[band]), values), axis=1)
            for rows in spill.row_blocks(result):
                result[rows, band], unscreened[rows, band] = both[rows, :, :-1], both[rows, :, -1:]
        times, listed = intervals.times, intervals.listed
        return replace(readings, values=result, times=times, step=step, listed=listed, unscreened=unscreened)

    def _usable(self, values: Array, rules: FaultRules, slots: Array, blackout: Array, intervals: Intervals) -> Array:
        """Without the faults that are known by each interval's end, so that no later reading changes an interval."""
        values = rules.screened(values, blackout)
        marks = rules.marks(values[..., 0], slots, self.step, blackout)
        proven, faulty = (marks & PROVEN) > 0, (marks & FAULTY) > 0
        known = np.repeat(intervals.sums(proven, int) > 0, np.diff(intervals.edges), axis=0)
        rows = slice(intervals.edges[0], intervals.edges[-1])
        values[rows][faulty[rows] & known] = np.nan
        return values


def resample(readings: Readings, resamplers: Sequence[Resampler], step: pd.Timedelta) -> Readings:
    """Bring each target to a coarser step with its own resampler."""
    first, *further = (resampler(own, step) for resampler, own in zip(resamplers, readings.by_target(), strict=True))
    return first.with_targets(further)
