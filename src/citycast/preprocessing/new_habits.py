"""Counts that have come to differ from training's at one time of day: a road shut each night, or one open again."""

import math
from itertools import chain

import numpy as np

from citycast.preprocessing.arrays import Cells, columns_with, delayed, for_each_group, library, may_have
from citycast.preprocessing.runs import Runs
from citycast.preprocessing.zeros import all_but_shut


def expected_tomorrow(values: Cells, nightly: Cells, profile: Cells, slots: Cells, day: int) -> Cells | None:
    """(time, sensor) the count to expect a day after each reading, where a new habit tells. Otherwise NaN.

    ``nightly`` marks the zeros that are known to recur. It gives None if there is no habit anywhere. Nothing in a row
    depends on a later one.
    """
    xp, expected = library(values), None

    def habits(group: slice) -> list[tuple[slice, Cells, Cells]]:
        part, usual, each = values[:, group], profile[:, group][slots], []
        for changed in (all_but_shut(part, usual) | nightly[:, group], part >= 4 * usual + 15):
            if not may_have(repeated := _comes_again(changed, day)):
                continue
            own = columns_with(repeated)
            if may_have(~xp.isnan(found := _habit(part[:, own], changed[:, own], day))):
                each.append((group, own, found))
        return each

    for group, own, found in chain.from_iterable(for_each_group(habits, values) if len(values) > 2 * day else ()):
        expected = xp.full_like(values, math.nan) if expected is None else expected
        so_far = expected[:, group][:, own]
        expected[:, group][:, own] = xp.where(xp.isnan(so_far) | (found < so_far), found, so_far)
    return expected


def _comes_again(changed: Cells, day: int) -> Cells:
    """True at least in the columns that have a habit, which takes a change at one time of day on three days."""
    if not isinstance(changed, np.ndarray):
        return changed
    by_day = np.pad(changed, ((0, -len(changed) % day), (0, 0))).reshape(-1, day, changed.shape[1])
    return by_day.sum(axis=0, dtype=np.uint16) >= 3


def _habit(values: Cells, changed: Cells, day: int) -> Cells:
    """A habit is three days running, unless a week ago the next day was an exception; or it is a week's pattern."""
    xp, brief = library(values), changed & (Runs(values).so_far() < day)  # days on end of one value are no habit
    today, *earlier = [changed, *(delayed(brief, days * day, False) for days in range(1, 8))]
    next_a_week_ago, a_week_ago = earlier[5:]
    daily = today & earlier[0] & earlier[1] & (next_a_week_ago | ~a_week_ago)
    goes_on = (today | ~a_week_ago) & (today | earlier[0] | earlier[1])
    weekly = next_a_week_ago & goes_on & (xp.stack([today, *earlier[:6]]).sum(axis=0) >= 3)
    return xp.where(daily, values, xp.where(weekly, delayed(values, 6 * day, math.nan), math.nan))
