"""What the training part has shown of each sensor, and so where a network's forecast cannot be trusted."""

import numpy as np
import pandas as pd
from scipy import sparse

from citycast.core.data import Array
from citycast.core.target import LEVELS, Kind
from citycast.preprocessing.arrays import column_quantiles, side_by_side, some_columns
from citycast.preprocessing.profile import day_type_slots, week_slot

UNSEEN_DAY, UNSEEN_HOUR = 1, 2
_BY_CHANCE, _RARE, _MARGIN = 1e-4, 1e-4, 1.25


def fit_usual_range(values: Array, kind: Kind) -> Array:
    """(2, sensor) the bounds beyond which a reading is unlike any of these (time, sensor) ones."""
    low, high = column_quantiles(values, [0.01, 0.99])
    if kind == "count":
        bounds = np.zeros_like(high), 2 * high + 10
    elif kind == "net":
        bounds = low - (high - low) - 10, high + (high - low) + 10
    elif kind in LEVELS:
        bounds = np.fmin.reduce(values) - 0.05 * (high - low), np.fmax.reduce(values) + 0.05 * (high - low)
    else:  # all sensors jam alike, so a network learns low speeds from any of them
        bounds = np.full_like(high, 0.9 * values.min(initial=np.inf, where=values > 0)), 1.5 * high
    return np.array(bounds, np.float32)


def fit_departures(values: Array, profile: Array, slots: Array, kind: Kind) -> Array | None:
    """An offset, and ratios to the usual value that these (time, sensor) readings hardly ever went beyond.

    The ratios are the lowest and the highest for one reading, and the lowest for most sensors at once. The offset is
    added to both sides of a ratio, since small values are mostly noise. A network has not learnt what follows such
    readings.
    """
    if kind not in ("speed", "travel_time", "count"):
        return None
    values = np.where((values := some_columns(values)) > 0, values, np.nan)
    usual = some_columns(profile)[slots]
    offset, least = {"count": (10, 1.5), "travel_time": (1e-6, 1.2), "speed": (np.nan_to_num(usual).mean(), 1.12)}[kind]
    ratios = np.sort((values + offset) / (usual + offset), axis=1)  # which puts the missing last
    counts = np.count_nonzero(known := ~np.isnan(ratios), axis=1)
    low, high = np.quantile(np.r_[1, ratios[known]], [_RARE, 1 - _RARE]) ** _MARGIN
    rows = np.flatnonzero(2 * counts >= values.shape[1])
    medians = (ratios[rows, (counts[rows] - 1) // 2] + ratios[rows, counts[rows] // 2]) / 2
    city = 0.95 * medians.min(initial=0.95) if kind == "speed" else 0
    return np.array([offset, min(low, 1 / least), max(high, least), city], np.float32)


def fit_unseen(read: Array, days: pd.DatetimeIndex, step: pd.Timedelta) -> Array | None:
    """(day type slot, sensor) from where (time, sensor) readings are, or None if all would be 0.

    It is ``UNSEEN_HOUR`` at a time of day that a sensor lacks too regularly for chance, as when a metro is shut, and
    throughout for a sensor with no reading. It is ``UNSEEN_DAY`` throughout weekdays or weekends if no sensor has any.
    """
    rows = day_type_slots(step)
    slots = (rows.max() + 1) // 2
    own = rows[week_slot(days, step)]
    member = sparse.csr_array((np.ones(len(own), np.int32), (own, np.arange(len(own)))), (2 * slots, len(own)))
    by_type = side_by_side(lambda group: member @ read[:, group], read).reshape(2, slots, -1)
    unseen = UNSEEN_DAY * ~by_type.any(axis=(1, 2), keepdims=True)
    unseen = np.where(_never_read(by_type) | _never_read(by_type.sum(axis=0, keepdims=True)), UNSEEN_HOUR, unseen)
    unseen[..., ~read.any(axis=0)] = UNSEEN_HOUR
    return unseen.reshape(2 * slots, -1).astype(np.uint8) if unseen.any() else None


def _never_read(counts: Array) -> Array:
    """Where (pool, slot, sensor) numbers of readings are 0, although the sensor seldom misses its other slots."""
    days = counts.max(axis=1, keepdims=True)
    expected = days * (counts > 0).sum(axis=1, keepdims=True)
    missed = (expected - counts.sum(axis=1, keepdims=True) + 2) / (expected + 2)  # a few days may be lucky ones
    return (counts == 0) & (missed**days < _BY_CHANCE)
