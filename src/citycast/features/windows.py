"""The one way in which readings become a network's inputs, in training and in every forecast."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from citycast.clock import steps_per_day
from citycast.data import Array, Readings
from citycast.features.held_out import HeldOut
from citycast.features.needs import Needs
from citycast.features.pipeline import Pipeline
from citycast.features.profile import day_fraction, week_slot
from citycast.features.runs import run_sums


class Windows:
    """Gathers inputs and targets for cutoffs, which are rows of the readings. Nothing is stacked in advance.

    Inputs use only what was known at the cutoff. Targets also use hindsight to leave out faults.
    """

    def __init__(self, pipeline: Pipeline, needs: Needs, readings: Readings, training_rows: int = 0) -> None:
        """The first ``training_rows`` made the profile, so their windows get one that is made without them."""
        self.pipeline, self.needs, self.step = pipeline, needs, readings.step
        self.listed = readings.listed
        ahead = pd.date_range(readings.times[-1], periods=needs.steps[-1] + 1, freq=self.step)
        self.times = pd.DatetimeIndex(readings.times.append(ahead[1:]))
        """The readings' times, continued to the last step of a forecast from the last row."""
        self.slots = week_slot(self.times, self.step)
        self._calendar = _calendar(self.times, needs, pipeline.weekdays)

        self._values = pipeline.rules.screened(readings.values)
        self._proven, faulty = pipeline.rules.runs(self._values[..., 0], self.slots[: len(readings.times)])
        self.usable = ~np.isnan(self._values[..., 0]) & ~faulty
        """(time, sensor) True where there is a reading that hindsight finds no fault with."""
        by_kind = "last" if pipeline.kind == "speed" else "profile"
        self._anchor = by_kind if needs.anchor == "auto" else needs.anchor
        self._held_out = None
        if training_rows and (needs.profile or self._anchor == "profile"):
            self._held_out = HeldOut.fit(readings, training_rows, needs, pipeline.profile[..., 0], pipeline.mean[0])
        if not pipeline.scores_zeros:
            self.usable &= self._values[..., 0] != 0

    def cutoffs(self, first_target: int, end: int) -> Array:
        """The listed rows with enough history whose horizon lies within rows ``first_target`` to ``end − 1``."""
        rows = np.arange(max(first_target, self.needs.lookback(self.step)) - 1, end - self.needs.steps[-1])
        return rows[self.listed[rows]]

    def inputs(self, cutoffs: Array) -> Array:
        """(cutoff, lag, sensor, channel), scaled and without gaps: the readings, then the known channels."""
        rows = cutoffs[:, None] - np.array(self.needs.lags)
        return np.concatenate([self._scaled(rows), self._known(cutoffs, rows)], axis=-1)

    def anchor(self, cutoffs: Array, inputs: Array) -> Array:
        """The scaled values that the network's outputs for these inputs are added to."""
        if self._anchor == "profile":
            return self._usual(cutoffs, cutoffs[:, None] + np.array(self.needs.steps))
        return inputs[:, -1:, :, 0] if self._anchor == "last" else np.zeros(1, np.float32)

    def future(self, cutoffs: Array) -> Array:
        """The known channels at the steps that a rollout feeds back."""
        return self._known(cutoffs, cutoffs[:, None] + np.arange(1, self.needs.steps[-1]))

    def actual(self, cutoffs: Array, steps: Sequence[int]) -> Array:
        """(cutoff, step, sensor) in the user's units, NaN where missing or faulty."""
        rows = cutoffs[:, None] + np.array(steps)
        return np.where(self.usable[rows], self._values[rows, :, 0], np.nan)

    def as_read(self) -> Array:
        """(time, sensor) the readings, NaN where missing or known at the time to be faulty."""
        return np.where(self._proven, np.nan, self._values[..., 0])

    def _usual(self, cutoffs: Array, rows: Array) -> Array:
        """(cutoff, row, sensor) the scaled profile."""
        if (held_out := self._held_out) is None:
            return self.pipeline.scale(self.pipeline.usual(self.slots[rows]))
        return self.pipeline.scale(held_out.profiles[held_out.fold[cutoffs, None], self.slots[rows]])

    def _known(self, cutoffs: Array, rows: Array) -> Array:
        """The channels that are known ahead of time: the calendar, yesterday's value and the profile."""
        calendar = self._calendar[rows][:, :, None]
        calendar = np.broadcast_to(calendar, (*rows.shape, len(self.pipeline.ids), calendar.shape[-1]))
        channels = [calendar]
        if self.needs.yesterday:
            channels.append(self._scaled(rows - steps_per_day(self.step))[..., :1])
        if self.needs.profile:
            channels += [self._usual(cutoffs, rows + ahead)[..., None] for ahead in (0, self.needs.steps[-1])]
        return np.concatenate(channels, axis=-1) if channels[1:] else calendar

    def _scaled(self, rows: Array) -> Array:
        stretches = np.split(rows, np.flatnonzero(np.diff(rows[0]) != 1) + 1, axis=1)
        values = np.concatenate([self._stretch(stretch) for stretch in stretches], axis=1)
        return (values - self.pipeline.mean) / self.pipeline.deviation

    def _stretch(self, rows: Array) -> Array:
        """Gather consecutive rows, drop what is known by their end to be faulty, and fill the gaps.

        Each stretch is filled by itself, so that older rows change a forecast only by proving a run faulty.
        """
        values = self._values[rows]
        window, sensor = np.nonzero((np.isnan(values).any(axis=-1) | self._proven[rows]).any(axis=1))
        if not len(window):
            return values
        series, slots = values[window, :, sensor].swapaxes(0, 1), self.slots[rows[window].T]
        series[run_sums(series[..., 0], self._proven[rows[window].T, sensor])[1] > 0] = np.nan
        values[window, :, sensor] = _fill(series, self.pipeline.profile[slots, sensor]).swapaxes(0, 1)
        return values


def _fill(series: Array, usual: Array) -> Array:
    """Fill (time, ...) gaps with the usual value, moved by the latest departure from it, if there is one."""
    departure = np.zeros_like(series[0])
    for now, usual_now in zip(series, usual, strict=True):
        gap = np.isnan(now)
        departure = np.where(gap, departure, now - usual_now)
        np.copyto(now, usual_now + departure, where=gap)
    np.maximum(series[..., 0], 0, out=series[..., 0])
    return series


def _calendar(times: pd.DatetimeIndex, needs: Needs, weekdays: Array) -> Array:
    """(time, channel): the time of day on a circle; the day of the week on a circle, and a weekend flag."""
    weekday, fraction = day_fraction(times)
    weekday, channels = weekdays[weekday], []
    if needs.time_of_day:
        channels += [np.sin(2 * np.pi * fraction), np.cos(2 * np.pi * fraction)]
    if needs.day_of_week:
        channels += [np.sin(2 * np.pi * weekday / 7), np.cos(2 * np.pi * weekday / 7), weekday >= 5]
    return np.array(channels, np.float32).reshape(len(channels), len(times)).T
