"""What kind of day each date is, and which earlier dates were like it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from itertools import pairwise

import numpy as np

from citycast.core.data import Array

WEEKDAY, HOLIDAY, EVE, DAY_AFTER, DAYS_BACK = range(5)
"""The columns of an almanac. ``DAYS_BACK`` is the first of four."""
USUAL_DAYS_BACK = (364, 728, 63, 70)
"""Whole weeks that stand for the four earlier dates."""
LONGEST_LOOK_BACK = 770
"""No earlier date lies more days back than this. Easter moves by up to five weeks."""

_WEDNESDAY, _THURSDAY = 2, 3
_EPOCH = date(1970, 1, 1).toordinal()
_SAME_FEAST, _A_YEAR_AT_MOST = 30, 400


def almanac(
    days: range, holidays: Mapping[date, str], working: Collection[date] = (), week: Sequence[int] = range(7)
) -> Array:
    """(day, column) for days counted from 1970, given the holidays' names and the weekend days that are worked.

    The weekday is a day's place in the standard ``week``. The first two earlier dates are the same date one and two
    years before; on a holiday or beside one, they go by that holiday's earlier occurrences. For a holiday, the other
    two are the latest holidays of any name.
    """
    numbers = np.array(days)
    named = {day.toordinal() - _EPOCH: name for day, name in sorted(holidays.items())}
    worked = np.isin(numbers, [day.toordinal() - _EPOCH for day in working])
    weekdays = np.where(worked, _WEDNESDAY, np.array(week)[(numbers + _THURSDAY) % 7])
    flags = [np.isin(numbers + shift, list(named)) for shift in (0, 1, -1)]
    back = np.tile(USUAL_DAYS_BACK, (len(numbers), 1))
    for years in (1, 2):
        back[:, years - 1] = numbers - _years_before(numbers, years)

    before, dates = _occurrences_before(named), list(named)
    for shift in (2, -2, 1, -1, 0):  # the nearest holiday has the last word
        for day, last in before.items():
            if day + shift in days:
                row = back[day + shift - days.start]
                row[:2] = day - last, day - before[last] if last in before else row[1]
    for index, day in enumerate(dates):
        for column, earlier in enumerate(reversed(dates[max(index - 2, 0) : index]) if day in days else (), 2):
            back[day - days.start, column] = day - earlier
    return np.column_stack([weekdays, *flags, back.clip(max=LONGEST_LOOK_BACK)]).astype(np.int64)


def _years_before(days: Array, years: int) -> Array:
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return np.asarray(
        ((months - np.timedelta64(12 * years, "M")).astype("datetime64[D]") + (dates - months)).astype(np.int64)
    )


def _occurrences_before(named: Mapping[int, str]) -> dict[int, int]:
    """For each holiday, its occurrence of the year before. The days of a longer feast are matched in their order."""
    feasts: dict[str, list[list[int]]] = {}
    for day, name in named.items():
        own = feasts.setdefault(name, [])
        if not own or day - own[-1][0] > _SAME_FEAST:
            own.append([])
        own[-1].append(day)
    pairs = (pair for own in feasts.values() for old, new in pairwise(own) for pair in zip(new, old, strict=False))
    return {day: last for day, last in pairs if day - last <= _A_YEAR_AT_MOST}
