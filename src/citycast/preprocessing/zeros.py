"""Telling zeros that traffic explains from those of an outage. Tables are (time, sensor).

What is found for a reading never depends on a later one.
"""

import math

import numpy as np

from citycast.core import spill
from citycast.preprocessing.arrays import Cells, cells_with, column_groups, columns_with, delayed, library, may_have
from citycast.preprocessing.runs import Runs

_LOOKED_BACK = 5
_SLOWED, _SLOW, _CRAWLING = 0.75, 0.35, 0.15
_BLACKOUT_SHARE, _FEWEST_IN_A_BLACKOUT = 0.3, 3


def blackouts(values: Cells, peaks: Cells) -> Cells:
    """The rows at which many sensors drop straight from a high value to 0, as when a whole feed fails."""

    def of(own: Cells) -> Cells:
        drops = ((own == 0) & delayed(own > peaks / 2, 1, False)).sum(axis=1)
        return drops >= max(_FEWEST_IN_A_BLACKOUT, _BLACKOUT_SHARE * values.shape[1])

    def of_block(rows: slice) -> Cells:
        return of(values[max(rows.start - 1, 0) : rows.stop])[rows.start - rows.stop :]

    return spill.by_rows(of_block, values) if isinstance(values, np.ndarray) else of(values)


def standstills(values: Cells, full: Cells, blackout: Cells) -> Cells:
    """The runs of zeros that were reached by slowing, as in a jam or a car park that fills.

    The readings before such a run lie well below the ``full`` value, and either head for 0 or are nearly there.
    Where ``full`` is 0, no run is one.
    """
    xp, zero = library(values), values == 0
    onsets = zero & ~delayed(zero, 1, False) & (full > 0) & ~blackout[:, None]
    cells = cells_with(onsets)
    level = xp.broadcast_to(full, values.shape)[cells]
    last = second = third = xp.full_like(level, math.nan)
    for back in range(_LOOKED_BACK, 0, -1):
        missing = xp.isnan(earlier := delayed(values, back, math.nan)[cells])
        last, second, third = (xp.where(missing, *two) for two in ((last, earlier), (second, last), (third, second)))
    falling = (last < second) & (second < third) & (last <= _SLOW * level)
    heading_for_zero = falling | (last <= 2 * (second - last)) | (last <= _CRAWLING * level)
    onsets[cells] &= (last > 0) & (second <= _SLOWED * level) & heading_for_zero
    if may_have(onsets):
        own = columns_with(onsets)
        onsets[:, own] = Runs(values[:, own]).total(onsets[:, own]) > 0
    return onsets


def recurring(runs: Runs, shut: Cells, day: int) -> Cells:
    """The zeros that come a day or a week after a ``shut`` reading, whose run was shorter than a day and has ended.

    A run of up to two days also recurs a week later, if it begins at the same time.
    """
    zero, so_far, lengths, week = runs.values == 0, (runs.values > 0).cumsum(0), runs.total(), 7 * day
    brief, long = shut & (lengths < day), shut & zero & (lengths >= day) & (lengths <= 2 * day)
    daily, weekly = (delayed(brief, back, False) & (so_far > delayed(so_far, back, 0)) for back in (day, week))
    if day > 1 and may_have(long):
        onsets = zero & (runs.so_far() == 1)
        before, then, after = (delayed(onsets & long, week + shift, False) for shift in (-1, 0, 1))
        weekly = weekly | (delayed(long, week, False) & (runs.total(onsets & (before | then | after)) > 0))
    return zero & (daily | weekly)


def all_but_shut(values: Cells, usual: Cells) -> Cells:
    """Counts of a tenth of the usual or less, as where a closed road has a few works vehicles."""
    return (usual >= 10) & (values <= usual / 10)


def from_the_start(values: Cells) -> Cells:
    """The zeros that no other reading comes before, so that nothing shows how they began."""
    found = values == 0
    for group in column_groups(values):
        if may_have(found[:, group]):
            found[:, group] &= (values[:, group] > 0).cumsum(0) == 0
    return found
