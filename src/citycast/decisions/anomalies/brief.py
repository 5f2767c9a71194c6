"""Drops and surges of minutes or hours: incidents, crowds and bad weather."""

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array
from citycast.core.target import LEVELS
from citycast.decisions.anomalies.episodes import DAYS_THAT_SHOW_THE_NOISE, Watched, runs_of
from citycast.preprocessing.arrays import column_quantiles, delayed

_MATERIAL, _GRAVE, _JUMP = 0.2, 0.5, 0.37
"""By what share a reading is off the usual in any episode and in a gradual one; and off the last in a jump."""
_SUDDEN, _FAR = 3.5, 6.5
"""How many times the usual noise a jump must be, and a gradual departure."""
_NOISE_LEVEL, _PARTS_OF_A_DAY, _FEWEST_VALUES = 0.8, 12, 6
_CONFIRMED, _SUSTAINED = pd.Timedelta(minutes=10), pd.Timedelta(minutes=20)


def brief_episodes(watched: Watched, lasting: pd.DataFrame) -> pd.DataFrame:
    """Runs of readings unlike the usual that began with a jump or went very far, outside ``lasting`` episodes."""
    rows = np.arange(max(watched.first - 1, 0), len(watched.values))  # a run goes on over one gap
    actual, usual = watched.values[rows], watched.usual.at(rows)
    off = [_beyond(watched, actual, usual, sign, _MATERIAL) for sign in watched.directions.values()]
    watched = watched.only(np.concatenate(off))
    step, judged, start = watched.record.windows.step, len(watched.rows), watched.rows[0]
    rows = np.arange(max(start - (DAYS_THAT_SHOW_THE_NOISE + 1) * steps_per_day(step), 0), len(watched.values))
    actual, usual = watched.values[rows], watched.usual.at(rows)
    departures = _evened(watched, actual) - _evened(watched, usual)
    far, sudden = (
        _in_noise(watched, rows, one)[-judged:] for one in (departures, departures - delayed(departures, 1, np.nan))
    )
    before, actual, usual, found = delayed(actual, 1, np.nan)[-judged:], actual[-judged:], usual[-judged:], []
    for kind, sign in watched.directions.items():
        departed = _beyond(watched, actual, usual, sign, _MATERIAL)
        taken_in = lasting[lasting["kind"] == f"lasting {kind}"]
        for sensor, first, last in taken_in[["sensor", "first", "last"]].to_numpy():
            departed[max(first - start, 0) : max(last + 1 - start, 0), watched.sensors == sensor] = False
        jumped = departed & (sign * sudden > _SUDDEN) & _beyond(watched, actual, before, sign, _JUMP)
        grave = departed & (sign * far > _FAR) & _beyond(watched, actual, usual, sign, _GRAVE)
        confirming = max(_CONFIRMED // step, 1)
        jumped = delayed(jumped, confirming - 1, False) if confirming > 1 else jumped & (sign * far > _SUDDEN)
        begins = (jumped & _held(departed, confirming)) | _held(grave, max(_SUSTAINED // step, 1))
        runs = runs_of(departed | (np.isnan(actual) & delayed(departed, 1, False)))  # one gap does not end a run
        found.append(watched.episodes(np.isin(runs, runs[begins]), watched.rows, kind, usual, actual))
    return pd.concat(found)


def _held(cells: Array, steps: int) -> Array:
    """Where cells have been true for this many steps running."""
    return np.asarray(np.all([cells, *(delayed(cells, back, False) for back in range(1, steps))], axis=0))


def _beyond(watched: Watched, values: Array, others: Array, sign: int, share: float) -> Array:
    """Where values lie below others by this share of those, or above them by this share of their own."""
    sizes = np.maximum(np.abs(values), np.abs(others))
    if watched.record.windows.preprocessor.target.kind in LEVELS:  # a level has no natural zero
        sizes = np.maximum(sizes, 0.5 * watched.tops)
    return np.asarray(sign * (values - others) > share * sizes)


def _evened(watched: Watched, values: Array) -> Array:
    """On a scale where noise is about alike at all levels."""
    target = watched.record.windows.preprocessor.target
    if target.summed:
        return np.asarray(np.sign(values) * np.sqrt(np.abs(values)))
    return values if target.kind in LEVELS else np.log(values.clip(min=1e-2))


def _in_noise(watched: Watched, rows: Array, values: Array) -> Array:
    """Values over a high quantile of their sizes on the days before, in their part of the day and those beside it."""
    usual = watched.usual
    slots, days = usual.cube.shape[1], usual.days[rows] - usual.days[rows[0]]
    parts = usual.slots[rows] * min(slots, _PARTS_OF_A_DAY) // slots
    sizes, noise = np.abs(values), np.full(values.shape, np.nan, np.float32)
    starts = np.maximum.accumulate(days).searchsorted(np.arange(days.max() + 2))
    for day in range(days[-len(watched.rows)], days.max() + 1):
        own = slice(starts[day], starts[day + 1])
        earlier = np.arange(starts[max(day - DAYS_THAT_SHOW_THE_NOISE, 0)], starts[day])
        for part in np.unique(parts[own]):
            is_near = np.isin((parts[earlier] - part) % _PARTS_OF_A_DAY, (0, 1, _PARTS_OF_A_DAY - 1))
            near = sizes[earlier[is_near]]
            enough = np.count_nonzero(~np.isnan(near), axis=0) >= _FEWEST_VALUES
            noise[own][parts[own] == part] = np.where(enough, column_quantiles(near, [_NOISE_LEVEL])[0], np.nan)
    return np.asarray(values / np.maximum(noise, _least_noise(watched)))


def _least_noise(watched: Watched) -> Array | float:
    """For whole counts, what chance alone moves their root by; and otherwise a fiftieth of the readings."""
    preprocessor = watched.record.windows.preprocessor
    if preprocessor.has_whole_quantiles:
        return 0.7
    by_logarithm = preprocessor.target.kind in ("speed", "travel_time")
    return 0.02 if by_logarithm else 0.02 * np.abs(_evened(watched, watched.tops)) + 1e-9
