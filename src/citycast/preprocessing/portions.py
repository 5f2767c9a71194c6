"""How much of some readings is worked on at once, where they are too many for memory. See docs/large.md."""

import pandas as pd

from citycast.core import spill
from citycast.core.clock import DAY
from citycast.core.data import Readings
from citycast.preprocessing.almanac import LONGEST_LOOK_BACK

_DAYS_WORTH_REACHING = (LONGEST_LOOK_BACK + 7, 385, 77)
"""Where the analogues of two years, of one year and of the last weeks end, with the week that leads up to each."""
_FEWEST_DAYS = 22
"""The last two weeks' analogues need three, and so does a profile for each day of the week."""


def rows_at_once(series: int, step: pd.Timedelta) -> int:
    """As many steps as fit in memory; or up to twice that many, if that reaches a further group of analogues."""
    reaches = (days * DAY // step for days in _DAYS_WORTH_REACHING)
    worthwhile = (rows for rows in reaches if not spill.is_large(rows * series / 2))
    return max(spill.MOST_IN_MEMORY // series, next(worthwhile, _FEWEST_DAYS * DAY // step), 1)


def latest_portion(readings: Readings) -> Readings:
    """All of the readings or, if they are too many, the latest."""
    rows = rows_at_once(len(readings.ids) * readings.targets, readings.step)
    return readings if len(readings.times) <= rows else readings[-rows:]
