"""How much of some readings is worked on at once, where they are too many for memory. See docs/large.md."""

import pandas as pd

from citycast.core import spill
from citycast.core.clock import DAY
from citycast.core.data import Readings

_FEWEST_DAYS = 22
"""The last two weeks' analogues need three, and so does a profile for each day of the week."""


def rows_at_once(series: int, step: pd.Timedelta) -> int:
    """As many steps as fit in memory, and at least three weeks."""
    return max(spill.MOST_IN_MEMORY // series, _FEWEST_DAYS * DAY // step, 1)


def latest_portion(readings: Readings) -> Readings:
    """All of the readings or, if they are too many, the latest."""
    rows = rows_at_once(len(readings.ids) * readings.targets, readings.step)
    return readings if len(readings.times) <= rows else readings[-rows:]
