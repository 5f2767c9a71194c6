"""What each sensor usually reads at each time of the week."""

from functools import cache, partial
from typing import Literal

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.core.target import Kind
from citycast.preprocessing.arrays import side_by_side

type Statistic = Literal["mean", "median", "std"]

DAY_SECONDS = 86_400
_MOST_SLOTS_A_DAY = 288
_ENOUGH_DAYS = 3
_FEW_TO_SORT = 8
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
    statistic: Statistic = "mean",
    left_out: Array | None = None,
    by_day_type: bool = False,
) -> Array:
    """Summarise (time, ...) values as (slot of the week, ...). Only a series with no values gives NaN.

    A slot takes its own day of the week where that has three days of readings; otherwise weekdays or
    weekends together; otherwise that time on any day; otherwise all readings. The rows that are
    ``left_out`` count towards that choice, and not towards the summary. ``by_day_type`` never takes
    the first of these, and gives the rows of ``day_type_slots``.
    """
    table, rows = values.reshape(len(values), -1), week_slot(times, step)
    pools = _pools(step)[: 3 if by_day_type else 4]
    slots = np.unique(pools[-1][0], return_index=True)[1]
    members = [cache(partial(_members, pool[rows], pool.max() + 1)) for pool, _ in pools]

    def of_group(group: slice) -> Array:
        own = np.pad(table[:, group].astype(np.float32), ((0, 1), (0, 0)), constant_values=np.nan)
        profile = np.full((len(slots), own.shape[1]), np.nan, np.float32)
        for (pool, least), rows_of in zip(reversed(pools), reversed(members), strict=True):
            if len(rows_of()) < least:
                continue
            lacking = np.isnan(profile).any(axis=0)
            grouped = own.compress(lacking, axis=1)[rows_of()]
            enough = (~np.isnan(grouped)).sum(axis=0, dtype=np.int32) >= least
            if left_out is not None:
                grouped[np.r_[left_out, True][rows_of()]] = np.nan
            found = np.where(enough, _summary(grouped, statistic), np.nan)[pool[slots]]
            profile[:, lacking] = np.where(np.isnan(so_far := profile.compress(lacking, axis=1)), found, so_far)
            if not np.isnan(profile).any():
                break
        return profile

    return side_by_side(of_group, table).reshape(len(slots), *values.shape[1:])


def _members(groups: Array, count: int) -> Array:
    """(member, group) the rows of each of that many groups, and -1 where one has no more."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=count)
    members = np.full((sizes.max(), count), -1)
    members[np.arange(len(order)) - (sizes.cumsum() - sizes)[groups[order]], groups[order]] = order
    return members


def _summary(values: Array, statistic: Statistic) -> Array:
    """Along the first axis, without the NaNs. The values are used up."""
    present = ~np.isnan(values)
    counts = present.sum(axis=0, dtype=np.int32)
    if statistic == "median":
        ordered = _sorted(values)
        low, high = (np.take_along_axis(ordered, middle[None] // 2, axis=0)[0] for middle in (counts - 1, counts))
        return np.asarray((low + high) / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(present, values, 0).sum(axis=0, dtype=np.float64) / counts
        if statistic == "mean":
            return np.asarray(mean)
        return np.asarray(np.sqrt(np.where(present, (values - mean) ** 2, 0).sum(axis=0) / (counts - 1).clip(min=0)))


def _sorted(values: Array) -> Array:
    """Along the first axis, with NaN last. A few rows are exchanged whole, which is far quicker than a sort of each."""
    if len(values) > _FEW_TO_SORT:
        return np.sort(values, axis=0)
    for turn in range(len(values)):
        earlier, later = values[turn % 2 : -1 : 2], values[turn % 2 + 1 :: 2]
        earlier[:], later[:] = np.fmin(earlier, later), np.maximum(earlier, later)
    return values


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
