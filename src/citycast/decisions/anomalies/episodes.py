"""The readings that anomalies are looked for in, and runs of their cells as episodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy import ndimage

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.decisions.record import Record
from citycast.preprocessing.usual import Usual

KINDS = (
    "drop",
    "surge",
    "lasting drop",
    "lasting surge",
    "fault: dark",
    "fault: zeros",
    "fault: stuck",
    "fault: impossible",
)
DAYS_THAT_SHOW_THE_NOISE = 14
_DAYS_BEFORE = 3
"""An episode that began this long before the span is still found whole."""
_ALONG_TIME = np.array([[0, 1, 0]] * 3)


@dataclass(frozen=True)
class Watched:
    """One target. Rows are those of the record's values, and tables are (row, sensor)."""

    record: Record
    first: int
    values: Array
    """NaN where missing, faulty, or in a declared event."""
    usual: Usual
    rows: Array
    """Those that are judged: from some days before the first to the last."""
    sensors: Array
    """The position of each column among the model's sensors."""

    @classmethod
    def of(cls, record: Record, first: int) -> Self:
        """From this row of the given readings on."""
        windows, values, first = record.windows, record.values.copy(), first + record.earlier
        declared = False if windows.impact is None else windows.impact.status[: len(windows.usable)] > 0
        values[record.earlier :][~windows.usable | declared] = np.nan
        own, start = windows.preprocessor, max(first - _DAYS_BEFORE * steps_per_day(windows.step), 0)
        usual = Usual(values, record.times, windows.step, own.calendar, own.target.summed)
        return cls(record, first, values, usual, np.arange(start, len(values)), np.arange(values.shape[1]))

    def only(self, suspects: Array) -> Self:
        """The sensors that have any of these (row, sensor) cells. An episode of the last rows can be at few."""
        if len(own := np.flatnonzero(suspects.any(axis=0))) == len(self.sensors):
            return self
        values, usual = self.values.take(own, axis=1), self.usual.of_sensors(own)
        return replace(self, values=values, usual=usual, sensors=self.sensors[own])

    @property
    def tops(self) -> Array:
        """Each sensor's usual peak."""
        return np.asarray(self.record.windows.preprocessor.units.top[self.sensors])

    @property
    def directions(self) -> dict[str, int]:
        """The ways in which its readings can be anomalous. A road that is clearer than usual is no incident."""
        kind = self.record.windows.preprocessor.target.kind
        return {
            name: sign
            for name, sign in (("drop", -1), ("surge", 1))
            if kind != ("travel_time" if sign < 0 else "speed")
        }

    def episodes(self, cells: Array, rows: Array, kind: str, expected: Array, actual: Array) -> pd.DataFrame:
        """Each run of these cells: its ``sensor``, its ``first`` and ``last`` row, and the two tables' means."""
        at = np.nonzero(cells)
        runs = runs_of(cells)[at]
        first, last = (np.unique(one, return_index=True)[1] for one in (runs, runs[::-1]))
        means = pd.DataFrame({"expected": expected[at], "actual": actual[at]}).groupby(runs).mean()
        spans = {"sensor": self.sensors[at[1][first]], "first": rows[at[0][first]], "last": rows[at[0][::-1][last]]}
        return pd.DataFrame(
            {**spans, **{name: means[name].to_numpy() for name in ("expected", "actual")}, "kind": kind}
        )


def runs_of(cells: Array) -> Array:
    """A number from 1 up for each run in time of these (row, sensor) cells, and 0 elsewhere."""
    return np.asarray(ndimage.label(cells, _ALONG_TIME)[0])
