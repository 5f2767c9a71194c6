"""Putting times on a regular grid."""

import numpy as np
import pandas as pd

from citycast.clock import duration, show
from citycast.data import Array
from citycast.errors import CitycastError

_MOST_STEPS_PER_ROW = 20
_CELLS_ALWAYS_ALLOWED = 5_000_000
_SECOND = pd.Timedelta(seconds=1)


def _elapsed(times: pd.DatetimeIndex) -> Array:
    return np.rint(np.asarray((times - times[0]) / _SECOND)).astype(np.int64)


def _commonest(values: Array) -> int:
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def _usual_step(seconds: Array) -> int:
    """The commonest interval; or a shorter one that is also common and of which all others are multiples."""
    gaps = np.diff(seconds)
    shortest = int(np.gcd.reduce(gaps))
    return shortest if np.count_nonzero(gaps == shortest) >= max(3, 0.2 * len(gaps)) else _commonest(gaps)


def on_wall_clock(times: pd.DatetimeIndex) -> bool:
    """Whether sorted, zoned times keep to the local clock, as daily ones do, rather than to elapsed time."""
    if times.tz is None or len(times) < 2:
        return False
    wall = _elapsed(times.tz_localize(None))
    step = np.gcd.reduce(wall)
    return bool(np.diff(wall).min() > 3600 and (step >= 86_400 or step > max(3600, np.gcd.reduce(_elapsed(times)))))


def own_step(times: pd.DatetimeIndex) -> pd.Timedelta | None:
    """The step of distinct times, if they are enough to be sure of it."""
    return _usual_step(_elapsed(times.sort_values())) * _SECOND if len(times) > 24 else None


def make_grid(
    times: pd.DatetimeIndex,
    given: pd.Timedelta | None,
    fallback: pd.Timedelta | None,
    sensors: int,
    name: str,
) -> tuple[pd.DatetimeIndex, pd.Timedelta, Array]:
    """The grid from the first to the last of sorted, distinct times; its step; and each time's row in it."""
    seconds = _elapsed(times)
    if len(times) > 1 and (gaps := np.diff(seconds)).min() == 0:
        raise CitycastError(f"{name}: two times at {show(times[int(gaps.argmin())])} are under a second apart.")
    step = given or (_usual_step(seconds) * _SECOND if len(times) > 1 else fallback)
    if step is None:
        raise CitycastError(f"{name} has readings at one time only, {show(times[0])}. A series is needed.")
    rows, offsets = np.divmod(seconds, step // _SECOND)
    if offsets.any():
        stray = times[offsets != _commonest(offsets)]
        raise CitycastError(
            f"{name}: the times are irregular. {'--freq sets them' if given else 'They are mostly'} {duration(step)} "
            f"apart, but {len(stray):,} of {len(times):,} lie off that grid, the first at {show(stray[0])}. "
            "Round or remove those times, or give the right step with --freq."
        )
    if rows[-1] > _MOST_STEPS_PER_ROW * len(rows) and rows[-1] * sensors > _CELLS_ALWAYS_ALLOWED:
        gap = int(np.diff(rows).argmax())
        raise CitycastError(
            f"{name}: nothing lies between {show(times[gap])} and {show(times[gap + 1])}, so over 95% of the "
            f"{duration(step)} steps would be empty. Check those times, or remove the stray rows."
        )
    return pd.date_range(times[0], periods=rows[-1] + 1, freq=step), step, rows
