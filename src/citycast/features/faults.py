"""Which readings are faults of the sensor, and so count as missing."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.clock import steps_per_day
from citycast.data import Array, Kind, Readings, Zeros
from citycast.features.profile import fit_profile

SENTINELS = np.array([255, 999, 999.9, 9999, 32767, 65535, 99999, 999999, 2**31 - 1, 2**32 - 1], np.float32)
NEVER = 2**31 - 1

_SHORTEST_STUCK_STEPS = 12
_SHORTEST_STUCK_TIME = pd.Timedelta(hours=5)
"""Healthy detectors repeat one free-flowing speed for most of a quiet night."""
_IMPOSSIBLE_SHORTFALL = 40
"""A run of zero counts is an outage once the sensor would usually have counted this many in it."""


def ordinary(values: Array) -> Array:
    """The values, with NaN for all that may be a fault by its size alone: zero, negative or a sentinel."""
    return np.where((values > 0) & np.isfinite(values) & ~np.isin(values, SENTINELS), values, np.nan)


def _run_sums(values: Array, amounts: Array) -> tuple[Array, Array]:
    """Sum amounts within each run of equal values along axis 0: up to each cell, and over its whole run."""
    starts = np.ones(values.shape[::-1], bool)
    starts[:, 1:] = (values[1:] != values[:-1]).T
    first = np.flatnonzero(starts)
    lengths = np.diff(first, append=starts.size)
    sums = np.concatenate([[0], np.cumsum(amounts.T, dtype=np.int64)])
    so_far = sums[1:] - np.repeat(sums[first], lengths)
    total = np.repeat(sums[first + lengths] - sums[first], lengths)
    return so_far.reshape(starts.shape).T, total.reshape(starts.shape).T


def _column_groups(values: Array) -> list[slice]:
    """Groups of columns small enough to keep the temporary arrays in the processor's cache."""
    width = max(1, 200_000 // len(values))
    return [slice(start, start + width) for start in range(0, values.shape[1], width)]


@dataclass(frozen=True)
class FaultRules:
    """Limits learnt from the training part, and applied alike to all readings."""

    zeros_missing: bool
    ceiling: float
    """Nothing above this is a reading."""
    sentinels_from: float
    """Sentinel codes from this value up lie too far above the readings to be one."""
    stuck_after: Array
    """(sensor,) the length from which a run of one non-zero value is a stuck sensor."""
    usual_counts: Array | None
    """(slot of the week, sensor) median counts, by which runs of zeros are judged."""

    def impossible(self, values: Array) -> Array:
        """Where values are negative, infinite, beyond the ceiling, or sentinels."""
        codes = SENTINELS[SENTINELS.searchsorted(self.sentinels_from) :]
        return (values < 0) | (values > self.ceiling) | np.isin(values, codes)

    def screen(self, values: Array) -> Array:
        """Where values are faults in themselves, whatever came before or after them."""
        return self.impossible(values) | ((values == 0) & self.zeros_missing)

    def runs(self, values: Array, slots: Array, sensors: Array) -> tuple[Array, Array]:
        """Find stuck runs and impossible runs of zeros in (time, column) values.

        ``slots`` (time, 1 or column) and ``sensors`` (column,) say when and where each was read. The first mask
        holds the cells known to be faulty when they were read; the second, all cells of the runs they end.
        """
        proven, faulty = np.zeros(values.shape, bool), np.zeros(values.shape, bool)
        slots = np.broadcast_to(slots, values.shape)
        for group in _column_groups(values):
            part, zero = values[:, group], values[:, group] == 0
            usual = 0 if self.usual_counts is None else self.usual_counts[slots[:, group], sensors[group]]
            # Evidence is in whole tenths, so that sums do not depend on where a series starts.
            so_far, total = _run_sums(part, np.where(zero, np.rint(10 * usual), 1).astype(np.int64))
            limit = np.where(zero, 10 * _IMPOSSIBLE_SHORTFALL, self.stuck_after[sensors[group]])
            proven[:, group], faulty[:, group] = so_far >= limit, total >= limit
        return proven, faulty


def fit_rules(training: Readings, kind: Kind, zeros: Zeros | None) -> FaultRules:
    """Learn the limits from the training part. With ``zeros`` not given, the kind of data decides."""
    values = training.values[..., 0]
    plain = ordinary(values)
    present = plain[~np.isnan(plain)]
    top = float(np.quantile(present, 0.99)) if len(present) else 0.0
    ceiling = max(3 * top, 1.0) if kind == "speed" else float(np.finfo(np.float32).max)
    usual = None
    if kind == "count" and zeros is None:
        counts = np.where(values == 0, 0, plain)
        usual = np.nan_to_num(fit_profile(counts, training.times, training.step, "median"))
    return FaultRules(
        zeros_missing=zeros == "missing" or (zeros is None and kind == "speed"),
        ceiling=ceiling,
        sentinels_from=1.5 * float(present.max(initial=0, where=present <= ceiling)),
        stuck_after=np.concatenate([_stuck_after(plain[:, group], training.step) for group in _column_groups(plain)]),
        usual_counts=usual,
    )


def _stuck_after(values: Array, step: pd.Timedelta) -> Array:
    """Three times each sensor's longest run on a usual day: coarse or capped readings repeat in good health."""
    day = max(steps_per_day(step), 24)
    lengths = _run_sums(values, ~np.isnan(values))[1]
    longest = np.maximum.reduceat(lengths, np.arange(0, len(values), day), axis=0)
    usual = pd.DataFrame(longest).where((longest > 0) & (longest < day)).median().to_numpy()
    limit = np.maximum(3 * usual, max(_SHORTEST_STUCK_STEPS, _SHORTEST_STUCK_TIME // step))
    constant = np.fmax.reduce(values) == np.fmin.reduce(values)
    return np.where(np.isnan(usual) | constant, NEVER, limit).astype(np.int64)


def dead_counters(counts: Array) -> Array:
    """Which sensors count nothing at all while nearly all others are busy. In sparse demand that is real."""
    mean = pd.DataFrame(counts).mean().to_numpy()
    others = mean[mean > 0]
    return (mean == 0) & bool(len(others) and np.quantile(others, 0.1) >= 5)
