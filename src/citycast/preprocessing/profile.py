"""What each sensor usually reads at each time of the week."""

from typing import Literal

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.core.target import Kind

DAY_SECONDS = 86_400
_MOST_SLOTS_A_DAY = 288
_ENOUGH_DAYS = 3
_SMOOTHED_FROM = pd.Timedelta(minutes=5)


def seconds_of(times: pd.DatetimeIndex) -> Array:
    """The seconds since 1970, as the times' own clock shows them."""
    return np.asarray(times.tz_localize(None).to_numpy().astype("datetime64[s]").astype(np.int64))


def week_clock(times: pd.DatetimeIndex) -> Array:
    """The seconds since Monday 00:00, on the local clock."""
    return (seconds_of(times) + 3 * DAY_SECONDS) % (7 * DAY_SECONDS)


def _slots(step: pd.Timedelta) -> int:
    return min(steps_per_day(step), _MOST_SLOTS_A_DAY)


def slot_at[Whole](clock: Whole, step: pd.Timedelta) -> Whole:
    """The row in a profile, for an array or a tensor of the week's clock."""
    return clock * _slots(step) // DAY_SECONDS  # type: ignore[operator, return-value]


def week_slot(times: pd.DatetimeIndex, step: pd.Timedelta) -> Array:
    """Each time's row in a profile."""
    return slot_at(week_clock(times), step)


def day_type_slots(step: pd.Timedelta) -> Array:
    """For each slot of the week, its row among those of a weekday and then those of a weekend day."""
    slots = _slots(step)
    week = np.arange(7 * slots)
    return week % slots + slots * (week >= 5 * slots)


def stand_in_days(times: pd.DatetimeIndex) -> Array:
    """For each day of the week, itself if these times have it; else the nearest they have, of its type if any."""
    week, seen = np.arange(7)[:, None], np.unique(week_clock(times) // DAY_SECONDS)
    apart = np.minimum((week - seen) % 7, (seen - week) % 7)
    return seen[(apart + 7 * ((week >= 5) != (seen >= 5))).argmin(axis=1)]


def _pools(step: pd.Timedelta) -> list[tuple[Array, int]]:
    """Ever finer groupings of the week's slots, each with the number of readings that a group needs."""
    slots = _slots(step)
    week, enough = np.arange(7 * slots), _ENOUGH_DAYS * steps_per_day(step) // slots
    return [(week * 0, 1), (week % slots, 1), (day_type_slots(step), 2), (week, enough)]


def fit_profile(
    values: Array,
    times: pd.DatetimeIndex,
    step: pd.Timedelta,
    statistic: Literal["mean", "median", "std"] = "mean",
    left_out: Array | None = None,
    by_day_type: bool = False,
) -> Array:
    """Summarise (time, ...) values as (slot of the week, ...). Only a series with no values gives NaN.

    A slot takes its own day of the week where that has three days of readings; otherwise weekdays or
    weekends together; otherwise that time on any day; otherwise all readings. The rows that are
    ``left_out`` count towards that choice, and not towards the summary. ``by_day_type`` never takes
    the first of these, and gives the rows of ``day_type_slots``.
    """
    frame, rows = pd.DataFrame(values.reshape(len(values), -1), copy=False), week_slot(times, step)
    kept = slice(None) if left_out is None else ~left_out
    used, pools = frame.iloc[kept], _pools(step)[: 3 if by_day_type else 4]
    slots = np.unique(pools[-1][0], return_index=True)[1]
    profile = np.full((len(slots), frame.shape[1]), np.nan, np.float32)
    for pool, least in reversed(pools):
        counts = frame.groupby(pool[rows]).count()
        summary = used.groupby(pool[rows[kept]]).agg(statistic).reindex(counts.index).where(counts >= least)
        np.copyto(profile, summary.reindex(pool[slots]).to_numpy(np.float32), where=np.isnan(profile))
        if not np.isnan(profile).any():
            break
    return profile.reshape(len(profile), *values.shape[1:])


def fit_typical(
    values: Array, times: pd.DatetimeIndex, step: pd.Timedelta, kind: Kind, left_out: Array | None = None
) -> Array:
    """(2, day type slot, sensor): the mean of (time, sensor) counts or else the median, and their deviation."""
    centre = fit_profile(values, times, step, "mean" if kind == "count" else "median", left_out, by_day_type=True)
    spread = np.nan_to_num(fit_profile(values, times, step, "std", left_out, by_day_type=True))
    days = np.stack([centre, spread]).reshape(4, -1, values.shape[1])
    if step <= _SMOOTHED_FROM:
        days = (np.roll(days, 1, axis=1) + days + np.roll(days, -1, axis=1)) / 3
    return days.reshape(2, -1, values.shape[1])
