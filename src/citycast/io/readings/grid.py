"""Putting times on a regular grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.core.clock import MONTH, duration, show
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.limits import is_nearly_empty

_SECOND = pd.Timedelta(seconds=1)
_USUAL_MINUTES = (1, 2, 3, 4, 5, 6, 10, 15, 20, 30, 60, 120, 180, 240, 360, 720, 1440)
USUAL_STEPS = (10, 15, 20, 30, *(60 * minutes for minutes in _USUAL_MINUTES))
_FURTHEST_OFF = 120
_FEWEST_EVENTS = 20
_IF_TRIPS = "If each row is a trip, count them with `citycast demand`."
_MOST_MONTHS = 2400
_STRAY_GAP = 180 * 86_400


@dataclass(frozen=True)
class Grid:
    """Regular times that start intervals, and where each of a table's times falls among them."""

    times: pd.DatetimeIndex
    step: pd.Timedelta
    rows: Array
    conclusions: list[str]


def _midnight(time: pd.Timestamp) -> pd.Timestamp:
    wall = time.tz_localize(None)
    return time - (wall - wall.normalize())


def _elapsed(times: pd.DatetimeIndex) -> Array:
    """Whole seconds since the first day's midnight."""
    instants = (times.tz_convert(None) if times.tz else times).to_numpy()  # in pandas, the year 9999 can overflow
    return np.rint((instants - _midnight(times[0]).to_datetime64()) / np.timedelta64(1, "s")).astype(np.int64)


def tolerance(step: int) -> int:
    """The seconds by which a stamp may miss its step, and still count as on the grid."""
    return min(step // 6, _FURTHEST_OFF)


def commonest(values: Array) -> int:
    """The value that occurs most often, and of several the least."""
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def phase_of(seconds: Array, step: int) -> int | None:
    """Where within each step the times cluster: on the step if they can, else on a minute. None if they do not."""
    within = seconds % step
    if within[0] % 60 == 0 and (within == within[0]).all():
        return int(within[0])
    usual = commonest(within)
    for phase in (0, round(usual / 60) * 60 % step, usual):
        if np.abs(off_grid(seconds, step, phase)).max() <= tolerance(step):
            return phase
    return None


def off_grid(seconds: Array, step: int, phase: int) -> Array:
    """The seconds by which each time lies after the nearest step, or before it if negative."""
    return (seconds - phase + step // 2) % step - step // 2


def step_of(seconds: Array, expected: int | None = None) -> int | None:
    """The interval of sorted times that may each be a little off. None if there is only one time."""
    gaps = np.diff(seconds)
    if not len(gaps := gaps[gaps > 0]):
        return expected
    shortest = int(np.gcd.reduce(gaps))
    usual = shortest if np.count_nonzero(gaps == shortest) >= max(3, 0.2 * len(gaps)) else commonest(gaps)
    if usual == shortest and gaps.mean() < 2 * usual and (len(gaps) > 3 or usual % 10 == 0):
        return usual
    for step in sorted({*USUAL_STEPS, expected or 10, max(round(usual / 60), 1) * 60}, reverse=True):
        if 2 * step > usual and (phase := phase_of(seconds, step)) is not None:
            apart = np.diff((seconds - phase + step // 2) // step)
            if usual % 60 == 0 and not apart.all() and apart.sum() < 10:
                continue  # too few intervals to take times on different minutes for one
            if (commonest(apart[apart > 0]) == 1) if apart.any() else step == expected:
                return step
    return usual


def _on_wall_clock(times: pd.DatetimeIndex) -> bool:
    """Whether sorted, zoned times keep to the local clock, as daily ones do, rather than to elapsed time."""
    if times.tz is None or len(times) < 2:
        return False
    wall, elapsed = np.diff(_elapsed(times.tz_localize(None))), np.diff(_elapsed(times))
    step = np.gcd.reduce(wall)
    return bool(wall.min() > 3600 and (step >= 86_400 or step > max(3600, np.gcd.reduce(elapsed))))


def own_step(times: pd.DatetimeIndex) -> pd.Timedelta | None:
    """The step of one file's times, if they are enough to be sure of it."""
    if len(distinct := times.unique().sort_values()) <= 24:
        return None
    if _monthly_grid(distinct, False, None):
        return MONTH
    step = step_of(_elapsed(distinct))
    return None if step is None else step * _SECOND


def make_grid(
    times: pd.DatetimeIndex,
    given: pd.Timedelta | None,
    expected: pd.Timedelta | None,
    stamp: str | None,
    sensors: int,
    name: str,
) -> Grid:
    """The grid from the first to the last of sorted times. ``stamp`` says which end of its interval a time marks."""
    if (given or expected) in (None, MONTH) and (monthly := _monthly_grid(times, MONTH in (given, expected), stamp)):
        return monthly
    is_fine = given is not None and given <= 3600 * _SECOND  # its rows may be days apart only because it has gaps
    times = times.tz_localize(None) if not is_fine and _on_wall_clock(times) else times
    seconds = _elapsed(times)
    step = given // _SECOND if given else step_of(seconds, expected // _SECOND if expected else None)
    if step is None:
        raise CitycastError(f"{name} has readings at one time only, {show(times[0])}. A series is needed.")
    _refuse_strays(times, seconds, step, sensors, name)
    if not (given or expected):
        _refuse_events(seconds, step, name)
    if (phase := phase_of(seconds, step)) is None:
        raise _irregular(times, seconds, step, bool(given), name)

    conclusions, usual, shift = [], commonest(seconds % step), 0
    last_moment = usual == step - 1 >= 59 or usual == step - 60 >= 240
    if stamp != "start" and last_moment and np.mean(seconds % step == usual) >= 0.9:
        phase, shift = usual, usual
        conclusions.append(
            f"the stamps mark the last moment of each interval, and are moved to its start ({option('stamp')})"
        )
    elif stamp == "end":
        shift = step
        conclusions.append(f"the stamps mark the end of each interval, and are moved to its start ({option('stamp')})")
    off = off_grid(seconds, step, phase)
    if off.any():
        conclusions.append(f"stamps up to {np.abs(off).max()} s off the grid are rounded to it")
    on_grid = seconds - off
    rows = (on_grid - on_grid[0]) // step
    first = _midnight(times[0]) + int(on_grid[0] - shift) * _SECOND
    grid = pd.date_range(first, periods=rows[-1] + 1, freq=step * _SECOND, unit=times.unit)
    return Grid(grid, step * _SECOND, rows, conclusions)


def _months_apart(times: pd.DatetimeIndex) -> Array | None:
    """The months between times that each have a month of their own, and are all on one day of it or on the last."""
    wall = times.tz_localize(None)
    if len(times) > _MOST_MONTHS or not (wall.day.nunique() == 1 or wall.is_month_end.all()):
        return None
    gaps = np.diff(wall.to_numpy().astype("datetime64[M]")).astype(int)
    return gaps if gaps.all() else None


def _monthly_grid(times: pd.DatetimeIndex, expected: bool, stamp: str | None) -> Grid | None:
    """For times that are mostly a calendar month apart."""
    if (gaps := _months_apart(times)) is None or not (expected or (len(gaps) >= 2 and commonest(gaps) == 1)):
        return None
    wall = times.tz_localize(None)
    months = wall.to_numpy().astype("datetime64[M]")
    moved = stamp == "end" and wall[0].day == 1
    starts = np.arange(months[0], months[-1] + (month := np.timedelta64(1, "M")), month) - int(moved) * month
    conclusions = ["each row is a calendar month, and is dated by its first day"]
    return Grid(
        pd.DatetimeIndex(starts.astype(f"datetime64[{times.unit}]")),
        MONTH,
        (months - months[0]).astype(int),
        conclusions,
    )


def _irregular(times: pd.DatetimeIndex, seconds: Array, step: int, given: bool, name: str) -> CitycastError:
    if (months := _months_apart(times)) is not None and commonest(months) > 1:
        return CitycastError(
            f"{name} has a row every {commonest(months)} months, and the longest calendar step that citycast takes is "
            "one month. Give monthly or finer readings."
        )
    span, own = duration(step * _SECOND), step_of(seconds) or step
    if given and step % own == 0 and phase_of(seconds, own) is not None:
        return CitycastError(
            f"{name} has a step of {duration(own * _SECOND)}, but {option('freq')} says {span}. "
            f"To bring it to that step, pass {option('resample', span.replace(' ', ''))} to fit or inspect."
        )
    if given and phase_of(seconds, own) is not None:
        return CitycastError(
            f"{name} has a step of {duration(own * _SECOND)}, but {option('freq')} says {span}. Leave that out."
        )
    nearest = duration(min(USUAL_STEPS, key=lambda usual: abs(np.log(usual / step))) * _SECOND).replace(" ", "")
    stray = times[np.abs(off_grid(seconds, step, commonest(seconds % step))) > tolerance(step)]
    return CitycastError(
        f"{name}: the times are irregular. They are mostly {span} "
        f"apart, but {len(stray):,} of {len(times):,} lie off that grid, the first at {show(stray[0])}. "
        f"Remove those; or give the step to round them to, as in {option('freq', nearest)}."
        f"{f' {_IF_TRIPS}' if len(stray) > max(_FEWEST_EVENTS, len(times) / 2) else ''}"
    )


def _refuse_events(seconds: Array, step: int, name: str) -> None:
    """Times that fall on any second or minute lie on a grid of those, but are no series."""
    is_sparse = step <= 60 and _FEWEST_EVENTS < len(seconds) < np.ptp(seconds) / step / 4
    if is_sparse and np.mean(np.diff(seconds) == step) < 0.5:
        raise CitycastError(
            f"{name}: the times keep to no step. Give one to round them to, as in {option('freq', '15min')}. "
            f"{_IF_TRIPS}"
        )


def _refuse_strays(times: pd.DatetimeIndex, seconds: Array, step: int, sensors: int, name: str) -> None:
    """Refuse, before the grid is made, a few times far from the rest, and a large grid that would be nearly empty."""
    if len(times) < 2:
        return
    span, at = seconds[-1] - seconds[0], int(np.diff(seconds).argmax())
    gap, fewer, steps = seconds[at + 1] - seconds[at], min(at + 1, len(times) - at - 1), span / step
    is_stray = gap > max(_STRAY_GAP, span - gap, 100 * step) and fewer <= max(1, len(times) // 100)
    if is_stray or is_nearly_empty(len(times) * sensors, steps * sensors):
        raise CitycastError(
            f"{name}: nothing lies between {show(times[at])} and {show(times[at + 1])}, so "
            f"most of the {duration(step * _SECOND)} steps would be empty. "
            "Check those times, or remove the stray rows."
        )
