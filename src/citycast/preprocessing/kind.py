"""Telling what the readings are: speeds, travel times, counts, net flows, shares, or other levels."""

import re

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, steps_per_day
from citycast.core.data import Array, Readings, whole_numbers
from citycast.core.target import Kind, is_percent, kind_by_name
from citycast.preprocessing.arrays import column_quantiles, some_columns, thinned
from citycast.preprocessing.sentinels import ordinary

_SHARE_NAME = r"occupa|belegung|ocupaci|(?<![a-z])(occ|share|fraction|ratio)(?![a-z])"
_FASTEST, _FULL, _LONG_TAIL = 200, 100, 2.5


def infer_kind(training: Readings, given: Kind | None = None) -> tuple[Kind, str]:
    """The kind of the readings and the reason for it."""
    if given:
        return given, "as given"
    values, named = training.values[..., 0], kind_by_name(training.channels[0])
    if named in (None, "count") and has_signs(values):
        if named or whole_numbers(values[np.isfinite(values)]):
            return "net", "the values go below 0 as readings do, and not as codes"
        return "level", "the values have decimals and go below 0"
    if named in (None, "level") and _is_share(values, training.channels[0]):
        return "share", f"the column is named {training.channels[0]!r}, and no value is over the whole"
    if named:
        return named, f"the column is named {training.channels[0]!r}"
    return _kind_by_values(ordinary(thinned(values)), training.step)


def _is_share(values: Array, name: str) -> bool:
    """Whether the name speaks of a part of a whole, and the values lie from 0 to 1, or to 100 for a percentage."""
    if not (is_percent(name) or re.search(_SHARE_NAME, name.lower())) or has_signs(values):
        return False
    return bool(0 < np.fmax.reduce(ordinary(values), axis=None) <= (_FULL if is_percent(name) else 1))


def _kind_by_values(values: Array, step: pd.Timedelta) -> tuple[Kind, str]:
    """From (time, sensor) values without their zeros, which may be outages."""
    present = values[~np.isnan(values)]
    if not len(present):
        return "count", "no value is above 0"
    # Speeds stay near their free-flowing level most of the time; counts fall far below their peak each night.
    low, high = column_quantiles(values, [0.2, 0.9])
    steadiness, top = np.nanmedian(low / high), np.quantile(present, 0.99)
    if np.mean(present == np.rint(present)) > 0.5:  # a few counts may have been filled in or corrected
        if step >= DAY / 2:
            return "count", "the values are whole numbers, at steps too long to show a night"
        if steadiness >= 0.55 and np.nanmedian(high) >= 15 and top <= _FASTEST:
            if tail_ratio(values) > _LONG_TAIL:
                return "travel_time", "the values rise from a steady floor"
            return "speed", "the values stay near a free-flowing level"
        smooth, repeats = _smoother_than_counts(some_columns(values)), _repeats(some_columns(values), step)
        if repeats > 0.2 or (smooth and (top <= _FULL or repeats > 0.1)):
            return "level", "the values change far less from step to step than counts do"
        return "count", "the values are whole numbers, and small, large or far from steady"
    if steadiness >= 0.3 and tail_ratio(values) > _LONG_TAIL:
        return "travel_time", "the values have decimals and rise from a steady floor"
    if steadiness >= 0.3 and 1 < top <= _FASTEST:
        return "speed", "the values have decimals and stay near a free-flowing level"
    if (top > _FASTEST and steadiness < 0.55) or (top > _FULL and steadiness < 0.15):
        return "count", "the values are too large for shares, and fall far below their peaks"
    return "level", "the values have decimals, and are like neither speeds nor counts"


def tail_ratio(values: Array) -> float:
    """How many times further (time, sensor) values reach above their median than below it.

    Congestion takes speeds down and travel times up, so it is well under 1 for the first and over 1 for the second.
    """
    low, middle, high = column_quantiles(some_columns(values), [0.01, 0.5, 0.99])
    return float(np.nansum(high - middle) / max(np.nansum(middle - low), 1e-9))


def _smoother_than_counts(values: Array) -> bool:
    """Whether whole numbers move by much less than chance would move a count, as an occupancy in percent does."""
    middle = values[1:-1]
    bends = np.abs(values[2:] - 2 * middle + values[:-2])
    large = (middle >= 5) & ~np.isnan(bends)
    if large.sum() < 200:
        return False
    # It is 1 for Poisson counts, and more for real ones. Made-up values with no noise at all say nothing.
    roughness = np.minimum(bends[large] / np.sqrt(6 * middle[large]) / 0.8, 2).mean()
    return bool(0.15 < roughness < 0.5)


def _repeats(values: Array, step: pd.Timedelta) -> float:
    """The share of large values that equal the one before on a usual day, as in a car park. 0 if it may be chance."""
    large = (values[1:] >= 20) & ~np.isnan(values[:-1])
    if large.sum() < 100 or len(np.unique(values[1:][large][:10_000])) < 20:
        return 0.0
    days = np.arange(0, len(large), steps_per_day(step))
    pairs, repeats = (np.add.reduceat(one, days, dtype=int) for one in (large, large & (values[1:] == values[:-1])))
    by_chance = np.mean((4 * np.pi * values[1:][large]) ** -0.5)  # for two Poisson counts at one rate
    paired = pairs > 0
    shares = repeats[paired] / pairs[paired]
    share = float(np.median(shares))
    return share if share > 4 * by_chance else 0.0


def has_signs(values: Array) -> bool:
    """Whether the negative ones of (time, sensor) values are readings. Codes are few, and are reached by a jump."""
    below = values < 0
    negative = -values[below]
    negative = negative[~np.isnan(ordinary(negative))]
    distinct = len(np.unique(negative))
    if distinct < 2 or len(negative) < 0.01 * np.count_nonzero(~np.isnan(values)):
        return False
    positive = values[values > 0]
    if len(positive) >= len(negative) and np.median(negative) > 3 * np.quantile(positive, 0.99):
        return False  # as where a counter's running total is reset
    if distinct >= 8:
        return True
    if len(negative) < len(positive) / 2:  # a few small codes among small counts make no jump either
        return False
    changes = np.abs(np.diff(values, axis=0))
    known = np.isfinite(changes)
    jumps, others = changes[known & (below[1:] != below[:-1])], changes[known & ~below[1:] & ~below[:-1]]
    return not len(jumps) or not len(others) or bool(np.median(jumps) <= 2 + 3 * others.mean())
