"""The readings that anomalies are looked for in, and runs of their cells as episodes."""

from dataclasses import dataclass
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

    @classmethod
    def of(cls, record: Record, first: int) -> Self:
        """From this row of the given readings on."""
        windows, values, first = record.windows, record.values.copy(), first + record.earlier
        declared = False if windows.impact is None else windows.impact.status[: len(windows.usable)] > 0
        values[record.earlier :][~windows.usable | declared] = np.nan
        own, start = windows.preprocessor, max(first - _DAYS_BEFORE * steps_per_day(windows.step), 0)
        usual = Usual(values, record.times, windows.step, own.calendar, own.target.summed)
        return cls(record, first, values, usual, np.arange(start, len(values)))

    @property
    def directions(self) -> dict[str, int]:
        """The ways in which its readings can be anomalous. A road that is clearer than usual is no incident."""
        kind = self.record.windows.preprocessor.target.kind
        return {
            name: sign
            for name, sign in (("drop", -1), ("surge", 1))
            if kind != ("travel_time" if sign < 0 else "speed")
        }


def runs_of(cells: Array) -> Array:
    """A number from 1 up for each run in time of these (row, sensor) cells, and 0 elsewhere."""
    return np.asarray(ndimage.label(cells, _ALONG_TIME)[0])


def episodes_of(cells: Array, rows: Array, kind: str, expected: Array, actual: Array) -> pd.DataFrame:
    """Each run of these cells: its ``sensor``, its ``first`` and ``last`` row, and the two tables' means."""
    at = np.nonzero(cells)
    each = pd.DataFrame({"sensor": at[1], "row": rows[at[0]], "expected": expected[at], "actual": actual[at]})
    summaries = {"sensor": ("sensor", "min"), "first": ("row", "min"), "last": ("row", "max")}
    summaries |= {name: (name, "mean") for name in ("expected", "actual")}
    return each.groupby(runs_of(cells)[at]).agg(**summaries).assign(kind=kind)
