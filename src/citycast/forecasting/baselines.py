"""Forecasts that need no training. Each uses only what was known at the cutoff."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from citycast.core.clock import DAY
from citycast.core.data import Array, Forecast, Predictor
from citycast.features.windows import Windows
from citycast.io.names import plain
from citycast.preprocessing.arrays import previous

NAMES = ("last value", "same time yesterday", "same time last week", "seasonal average")


def is_baseline(name: str) -> bool:
    """Whether this is a baseline's name, however it is spelt."""
    return plain(name) in map(plain, NAMES)


def baselines(
    windows: Windows, cutoffs: Array, steps: Sequence[int], names: Collection[str] | None = None
) -> dict[str, Predictor]:
    """Those with these ``names``, or else those that the readings allow. No value is read until one forecasts.

    Where one lacks a reading, it takes the seasonal average.
    """
    ahead = np.array(steps)

    def seasonal(cutoffs: Array) -> Forecast:
        return Forecast(windows.preprocessor.usual(windows.slots[cutoffs[:, None] + ahead]))

    def or_seasonal(read: Callable[[Array], Array], rows_for: Callable[[Array], Array]) -> Predictor:
        def method(cutoffs: Array) -> Forecast:
            rows = rows_for(cutoffs)
            lacking = np.isnan(past := read(rows)) | (rows < 0)[..., None]
            return Forecast(np.where(lacking, seasonal(cutoffs).point, past))

        return method

    methods = {NAMES[0]: or_seasonal(partial(_last_values, windows), lambda cutoffs: cutoffs[:, None] + 0 * ahead)}
    for name, period in zip(NAMES[1:3], (DAY, 7 * DAY), strict=True):
        length, remainder = divmod(period, windows.step)
        if length < 2 or remainder:
            continue
        rows_for = _periods_before(windows, ahead, length)
        rows = rows_for(cutoffs)[:, 0]
        if names is not None or np.mean((rows >= 0) & windows.listed[rows]) >= 0.5:
            methods[name] = or_seasonal(windows.as_read, rows_for)

    def with_events(method: Predictor) -> Predictor:
        return lambda cutoffs: windows.with_events(method(cutoffs), cutoffs, steps)

    methods[NAMES[3]] = seasonal
    return {name: with_events(method) for name, method in methods.items() if names is None or name in names}


def _last_values(windows: Windows, rows: Array) -> Array:
    """(..., sensor) the latest reading up to each row. Only sensors that lack one are looked up, ever further back."""
    distinct, places = np.unique(rows, return_inverse=True)
    found, start, span = windows.as_read(distinct), distinct[0] + 1, 16
    while start and len(lacking := np.flatnonzero(np.isnan(found).any(axis=0))):
        start, span = max(distinct[0] - span, 0), 8 * span
        earlier = windows.as_read((slice(start, distinct[-1] + 1), lacking))
        found[:, lacking] = np.where(np.isnan(earlier), previous(earlier), earlier)[distinct - start]
    return found[places]


def _periods_before(windows: Windows, ahead: Array, length: int) -> Callable[[Array], Array]:
    """For cutoffs, the rows that lie whole periods of the local clock before each target, and not after the cutoff.

    It is -1 where none does.
    """
    local = windows.preprocessor.calendar.local(windows.times)
    ticks = np.asarray((local - local[0]) // windows.step)
    distinct, first_rows = np.unique(ticks, return_index=True)  # the clocks repeat an hour each year

    def rows_for(cutoffs: Array) -> Array:
        targets = ticks[cutoffs[:, None] + ahead]
        wanted = targets - length * -(-np.maximum(targets - ticks[cutoffs, None], ahead) // length)
        found = distinct.searchsorted(wanted)
        return np.where(distinct[found] == wanted, first_rows[found], -1)

    return rows_for
