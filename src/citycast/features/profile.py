"""What each sensor usually reads at each time of the week."""

from typing import Literal

import numpy as np
import pandas as pd

from citycast.clock import steps_per_day
from citycast.data import Array

_MOST_SLOTS_A_DAY = 288
_ENOUGH_DAYS = 3


def day_fraction(times: pd.DatetimeIndex) -> tuple[Array, Array]:
    """The day of the week (Monday is 0) and the fraction of the day gone, on the local clock."""
    days, seconds = np.divmod(times.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64), 86_400)
    return (days + 3) % 7, seconds / 86_400


def _slots(step: pd.Timedelta) -> int:
    return min(steps_per_day(step), _MOST_SLOTS_A_DAY)


def week_slot(times: pd.DatetimeIndex, step: pd.Timedelta) -> Array:
    """Each time's row in a profile."""
    weekday, fraction = day_fraction(times)
    return weekday * _slots(step) + (fraction * _slots(step) + 1e-6).astype(np.int64)


def stand_in_days(times: pd.DatetimeIndex) -> Array:
    """For each day of the week, itself if these times have it; else the nearest they have, of its type if any."""
    week, seen = np.arange(7)[:, None], np.unique(day_fraction(times)[0])
    apart = np.minimum((week - seen) % 7, (seen - week) % 7)
    return seen[(apart + 7 * ((week >= 5) != (seen >= 5))).argmin(axis=1)]


def _pools(step: pd.Timedelta) -> list[tuple[Array, int]]:
    """Ever finer groupings of the week's slots, each with the number of readings that a group needs."""
    slots = _slots(step)
    week, enough = np.arange(7 * slots), _ENOUGH_DAYS * steps_per_day(step) // slots
    return [(week * 0, 1), (week % slots, 1), (week % slots + slots * (week >= 5 * slots), 2), (week, enough)]


def fit_profile(
    values: Array,
    times: pd.DatetimeIndex,
    step: pd.Timedelta,
    statistic: Literal["mean", "median"] = "mean",
    left_out: Array | None = None,
) -> Array:
    """Summarise (time, ...) values as (slot of the week, ...). Only a series with no values gives NaN.

    A slot takes its own day of the week where that has three days of readings; otherwise weekdays or
    weekends together; otherwise that time on any day; otherwise all readings. The rows that are
    ``left_out`` count towards that choice, and not towards the summary.
    """
    frame, rows = pd.DataFrame(values.reshape(len(values), -1), copy=False), week_slot(times, step)
    profile = np.full((7 * _slots(step), frame.shape[1]), np.nan, np.float32)
    for pool, least in _pools(step):
        groups = frame.groupby(pool[rows])
        used = groups if left_out is None else frame[~left_out].groupby(pool[rows[~left_out]])
        summary = (
            used.agg(statistic)
            .reindex(groups.size().index)
            .where(groups.count() >= least)
            .reindex(pool)
            .to_numpy(np.float32)
        )
        np.copyto(profile, summary, where=~np.isnan(summary))
    return profile.reshape(len(profile), *values.shape[1:])
