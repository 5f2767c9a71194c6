"""Episodes in which a sensor, and not the traffic, was at fault."""

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.decisions.anomalies.episodes import Watched, runs_of

_SHORTEST_SILENCE = pd.Timedelta(minutes=30)
_DAYS_TO_BE_LOST = 7
"""A silence that is longer begins to wear away the sensor's usual values."""


def fault_episodes(watched: Watched) -> pd.DataFrame:
    """Runs of readings that the fault rules take out, and silences at times when the sensor usually reports."""
    record, windows = watched.record, watched.record.windows
    own = (rows := watched.rows[watched.rows >= record.earlier]) - record.earlier
    unusable = ~windows.usable[own] & (True if windows.impact is None else windows.impact.status[own] == 0)
    watched = watched.only(unusable[rows >= watched.first])
    unusable, given = (one.take(watched.sensors, axis=1) for one in (unusable, windows.left_out(own, [0])[:, 0]))
    usual, rules = watched.usual.at(rows), windows.preprocessor.rules.select(watched.sensors)
    due = ~np.isnan(usual) | (_lost(watched, rows) & ~record.never_read(own)[:, watched.sensors])
    shortest = max(_SHORTEST_SILENCE // windows.step, 2 if windows.step < pd.Timedelta(days=1) else 1)
    silent = _silences(unusable & np.isnan(given), due & _expected_rows(watched, rows)[:, None], shortest)
    zeros, impossible = unusable & (given == 0), unusable & rules.wrong_here(given)
    kinds = {
        "dark": silent,
        "zeros": zeros,
        "stuck": unusable & ~np.isnan(given) & ~zeros & ~impossible,
        "impossible": impossible,
    }
    given = np.where(np.isfinite(given), given, np.nan)
    return pd.concat(watched.episodes(cells, rows, f"fault: {kind}", usual, given) for kind, cells in kinds.items())


def _silences(missing: Array, due: Array, shortest: int) -> Array:
    """Runs of missing cells from their first to their last that was due, if at least that many were."""
    runs, missed = runs_of(missing), missing & due
    begun = np.maximum.accumulate(runs * missed) == runs
    unfinished = np.minimum.accumulate(np.where(missed, runs, runs.size + 1)[::-1])[::-1] == runs
    return np.asarray(begun & unfinished & (np.bincount(runs.ravel(), missed.ravel())[runs] >= shortest))


def _lost(watched: Watched, rows: Array) -> Array:
    """Where a sensor has had readings, but none for a long time."""
    every = np.arange(len(watched.values), dtype=np.int32)[:, None]
    last = np.maximum.accumulate(np.where(np.isnan(watched.values), -1, every))[rows]
    longest = _DAYS_TO_BE_LOST * steps_per_day(watched.record.windows.step)
    return np.asarray((last >= 0) & (rows[:, None] - last > longest))


def _expected_rows(watched: Watched, rows: Array) -> Array:
    """False on a type of day that has never had a reading, as where only weekdays are published."""
    usual = watched.usual
    return np.isin(usual.types[usual.days[rows]], usual.types_read)
