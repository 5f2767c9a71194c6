"""Learning from the training part where faults begin."""

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.target import LEVELS, SUMMED, Kind, Zeros, is_percent, kind_by_name
from citycast.preprocessing.arrays import column_quantiles, columns_with, delayed, for_each_group, side_by_side
from citycast.preprocessing.faults import FaultRules
from citycast.preprocessing.kind import has_signs, tail_ratio
from citycast.preprocessing.profile import fit_profile
from citycast.preprocessing.runs import Runs, may_run_for
from citycast.preprocessing.sentinels import INPUT_SENTINELS, ordinary

_NEVER, _LARGEST = 2**31 - 1, float(np.finfo(np.float32).max)
_SHORTEST_STUCK_STEPS = 12
_SHORTEST_STUCK_TIME = pd.Timedelta(hours=5)
"""Healthy detectors repeat one free-flowing speed for most of a quiet night."""
_LONGEST_REGULAR_CLOSURE_DAYS = 4
_OVERFULL = 1.2
"""A car park may report a few more cars than it has spaces."""
_POSSIBLE_ANYWHERE = 10_000.0
"""A race or a parade can bring this many past the quietest counter."""


def no_rules(training: Readings, kind: Kind) -> FaultRules:
    """Rules that take every number from 0 up as a reading, as published protocols do."""
    never = np.full(len(training.ids), _NEVER, np.int64)
    return FaultRules(kind, False, _LARGEST, _LARGEST, _LARGEST, never, _input_range(training.values[..., 1:]))


def fit_rules(training: Readings, kind: Kind, zeros: Zeros | None) -> FaultRules:
    """Learn the limits from the training part. With ``zeros`` not given, the kind of data decides."""
    values = training.values[..., 0]
    signed = kind == "net" or (kind == "level" and has_signs(values))
    plain = ordinary(np.abs(values) if signed else values)
    peaks = column_quantiles(plain, [0.99], "lower")[0].astype(np.float32)
    ceiling, highest = _limits(plain, peaks, kind, training.channels[0])
    judges_zeros = zeros is None and not signed
    return FaultRules(
        kind=kind,
        zeros_missing=zeros == "missing" or (judges_zeros and kind in ("speed", "travel_time")),
        ceiling=ceiling,
        highest=highest,
        sentinels_from=1.5 * float(plain.max(initial=0, where=plain <= ceiling)),
        stuck_after=side_by_side(lambda group: _stuck_after(plain[:, group].copy(), training.step), plain),
        input_range=_input_range(training.values[..., 1:]),
        signed=signed,
        caps=side_by_side(lambda group: _caps(plain[:, group].copy(), peaks[group], kind), plain),
        peaks=peaks if judges_zeros and kind != "travel_time" else None,
        usual_counts=_usual_counts(training, plain) if judges_zeros and kind in ("count", *LEVELS) else None,
    )


def _limits(plain: Array, peaks: Array, kind: Kind, name: str) -> tuple[float, float]:
    """The ceiling of what a network is given, and the highest value that can be a reading."""
    if np.isnan(peaks).all():
        return _LARGEST, _LARGEST
    if kind == "share":
        whole = 100.0 if is_percent(name) or np.nanmax(peaks) > _OVERFULL else 1.0
        return whole, _OVERFULL * whole
    if kind == "speed":
        ceiling = 3 * float(np.quantile(plain[~np.isnan(plain)], 0.99, method="lower"))
        # Steady values that show no congestion may be travel times, which an incident multiplies.
        surely_speeds = kind_by_name(name) == "speed" or tail_ratio(plain) < 0.7
        return ceiling, ceiling if surely_speeds else 10 * ceiling
    ceiling = 10 * float(np.nanmax(peaks))  # places differ a thousandfold, so the busiest sets the limit
    if kind in SUMMED:
        return max(ceiling, 100.0), max(10 * ceiling, _POSSIBLE_ANYWHERE)
    return ceiling, 10 * ceiling


def _stuck_after(values: Array, step: pd.Timedelta) -> Array:
    """Well beyond each sensor's longest run on a usual day and in a usual week: coarse readings repeat in health."""
    day, least = max(steps_per_day(step), 24), max(_SHORTEST_STUCK_STEPS, _SHORTEST_STUCK_TIME // step)
    steady = columns_with(may_run_for(values, np.array(least // 3)))  # the others' runs cannot raise the limit
    days = _highest(~np.isnan(values), day).astype(np.int64)
    days[:, steady] = _highest(Runs(values[:, steady]).total(), day)
    days, weeks = (
        np.where((longest > 0) & (longest < period), longest, np.nan)
        for longest, period in ((days, day), (_highest(days, 7), 7 * day))
    )
    daily, weekly = column_quantiles(days, [0.5])[0], column_quantiles(weeks, [0.25], "lower")[0]
    weekly[np.count_nonzero(~np.isnan(weeks), axis=0) < 3] = 0
    limit = np.maximum(np.maximum(3 * daily, 1.5 * weekly), least)
    constant = np.fmax.reduce(values) == np.fmin.reduce(values)
    return np.where(np.isnan(daily) | constant, _NEVER, limit).astype(np.int64)


def _highest(values: Array, rows: int) -> Array:
    """Each column's highest value in each block of this many rows."""
    padded = np.pad(values, ((0, -len(values) % rows), (0, 0)))
    return np.asarray(padded.reshape(len(padded) // rows, rows, values.shape[1]).max(axis=1))


def _caps(values: Array, peaks: Array, kind: Kind) -> Array:
    """A sensor's highest value, or its shortest travel time, if it comes back to that often. A level may be full."""
    if kind in LEVELS:
        return np.stack([peaks, np.full_like(peaks, np.inf)])
    end = 0.002 if kind == "travel_time" else 0.998  # a stray reading may lie beyond it
    extreme = column_quantiles(values, [end], "nearest")[0].astype(np.float32)
    there = values == extreme
    returns = (there[1:] & (np.abs(np.diff(values, axis=0)) > 0)).sum(axis=0)
    often = (returns >= 3) & (there.sum(axis=0) >= 0.02 * (~np.isnan(values)).sum(axis=0))
    return np.stack([np.where(often, extreme, np.nan)] * 2)


def _usual_counts(training: Readings, plain: Array) -> Array:
    """The median profile. Days on end of zeros, as before a counter was installed, would outvote the rest.

    Those that come each week are kept, as at a market that opens on Saturdays.
    """
    counts = np.where(training.values[..., 0] == 0, 0, plain)
    day, counting = steps_per_day(training.step), counts > 0
    # Only for sensors that count step after step when they work. At a quiet place, days of zeros are normal.
    busy = (counting[1:] & counting[:-1]).sum(axis=0) >= np.maximum(max(day / 2, 12), 0.8 * counting.sum(axis=0))
    longest, week = _LONGEST_REGULAR_CLOSURE_DAYS * day, 7 * day

    def drop_long_zeros(group: slice) -> None:
        own = group.start + np.flatnonzero(busy[group] & (np.count_nonzero(counts[:, group] == 0, axis=0) > longest))
        part = counts[:, own]
        lengths = Runs(part).total() * (part == 0)
        shut = (lengths > 0) & (lengths < week)
        weekly = shut & (delayed(shut, week, False) | delayed(shut[::-1], week, False)[::-1])
        counts[:, own] = np.where((lengths > longest) & ~weekly, np.nan, part)

    for_each_group(drop_long_zeros, counts)
    return np.nan_to_num(fit_profile(counts, training.local_times, training.step, "median"))


def _input_range(values: Array) -> Array:
    plain = np.where(np.isfinite(values) & ~np.isin(values, INPUT_SENTINELS), values, np.nan)
    return np.stack([np.fmin.reduce(plain, axis=(0, 1)), np.fmax.reduce(plain, axis=(0, 1))])
