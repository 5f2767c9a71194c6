"""Episodes in which a sensor, and not the traffic, was at fault."""

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.decisions.anomalies.episodes import Watched, runs_of

_SHORTEST_SILENCE = pd.Timedelta(minutes=30)


def fault_episodes(watched: Watched) -> pd.DataFrame:
    """Runs of readings that the fault rules take out, and silences at times when the sensor usually reports."""
    record, windows = watched.record, watched.record.windows
    own = (rows := watched.rows[watched.rows >= record.earlier]) - record.earlier
    unusable = ~windows.usable[own] & (True if windows.impact is None else windows.impact.status[own] == 0)
    watched = watched.only(unusable[rows >= watched.first])
    unusable, given = (one.take(watched.sensors, axis=1) for one in (unusable, windows.left_out(own, [0])[:, 0]))
    usual, rules = watched.usual.at(rows), windows.preprocessor.rules.select(watched.sensors)
    silent = unusable & np.isnan(given) & ~np.isnan(usual) & _expected_rows(watched, rows)[:, None]
    runs = runs_of(silent)
    silent &= np.bincount(runs.ravel())[runs] >= max(
        _SHORTEST_SILENCE // windows.step, 2 if windows.step < pd.Timedelta(days=1) else 1
    )
    zeros, impossible = unusable & (given == 0), unusable & rules.wrong_here(given)
    kinds = {
        "dark": silent,
        "zeros": zeros,
        "stuck": unusable & ~np.isnan(given) & ~zeros & ~impossible,
        "impossible": impossible,
    }
    given = np.where(np.isfinite(given), given, np.nan)
    return pd.concat(watched.episodes(cells, rows, f"fault: {kind}", usual, given) for kind, cells in kinds.items())


def _expected_rows(watched: Watched, rows: Array) -> Array:
    """False on a type of day that has never had a reading, as where only weekdays are published."""
    usual = watched.usual
    return np.isin(usual.types[usual.days[rows]], usual.types_read)
