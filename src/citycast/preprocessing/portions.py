"""How much of some readings is worked on at once, where they are too many for memory. See docs/large.md."""

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import DAY
from citycast.core.data import Readings

_FEWEST_DAYS = 22
"""The last two weeks' analogues need three, and so does a profile for each day of the week."""
_TOO_EMPTY, _NEARLY_FULL = 0.5, 0.9
"""Shares of the rows that the fullest portion has readings in."""


def rows_at_once(series: int, step: pd.Timedelta) -> int:
    """As many steps as fit in memory, and at least three weeks."""
    return max(spill.MOST_IN_MEMORY // series, _FEWEST_DAYS * DAY // step, 1)


def latest_portion(readings: Readings) -> Readings:
    """All of the readings or, if they are too many, the latest; and if those are mostly a gap, the last before it."""
    rows = rows_at_once(len(readings.ids) * readings.targets, readings.step)
    if len(readings.times) <= rows:
        return readings
    if (latest := readings[-rows:]).counts().any(axis=1).mean() >= _TOO_EMPTY:
        return latest
    so_far = np.r_[0, readings.counts().any(axis=1).cumsum()]
    filled = so_far[rows:] - so_far[:-rows]
    if filled[-1] >= _TOO_EMPTY * filled.max():
        return latest
    first = int(np.flatnonzero(filled >= _NEARLY_FULL * filled.max())[-1])
    return readings[first : first + rows]
