"""Drops and surges of days or weeks: roadworks, a lockdown, or a detector that has begun to miscount."""

import warnings

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.decisions.anomalies.episodes import Watched
from citycast.preprocessing.arrays import column_quantiles

_ONSET, _REFERENCE, _LONGEST, _YEAR = 5, 28, 120, 364
"""In days: how long a change takes to show, what it is measured against, and after how long it is the new normal."""
_LEAST_CHANGE, _NOISES = 0.26, 2.5
"""The logarithm of the ratio by which the middle day must depart, and how many times the days' usual noise."""
_FEWEST_DAYS = 10


def lasting_episodes(watched: Watched) -> pd.DataFrame:
    """Runs of days that lay far from the four weeks before them, once the season is allowed for."""
    usual, first = watched.usual, watched.usual.days[watched.rows[0]]
    days = usual.days[len(watched.values) - 1] + 1
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # some days have no readings
        means = _daily_means(usual.cube[:days])
        signs, expected = _followed(np.log(means), usual.types[:days], max(first - _LONGEST, 0))
    edges = np.maximum.accumulate(usual.days[: len(watched.values)]).searchsorted(np.arange(days + 1))
    found = pd.concat(
        watched.episodes(signs == sign, np.arange(days), f"lasting {kind}", np.exp(expected), means)
        for kind, sign in watched.directions.items()
    )
    return found.assign(first=edges[found["first"]], last=edges[found["last"] + 1] - 1)


def _daily_means(cube: Array) -> Array:
    """(day, sensor), NaN for a day that lacks over a tenth of the readings that the sensor's fullest days have."""
    counts = np.count_nonzero(~np.isnan(cube), axis=1)
    means = np.nansum(np.abs(cube), axis=1) / counts
    return np.where((counts >= 0.9 * np.quantile(counts, 0.9, axis=0)) & (means > 0), means, np.nan)


def _followed(logs: Array, types: Array, start: int) -> tuple[Array, Array]:
    """(day, sensor) the sign of each day's episode or 0, and its expected logarithm."""
    signs, expected = np.zeros(logs.shape, np.int8), np.full(logs.shape, np.nan)
    sign, began = np.zeros(logs.shape[1], np.int8), np.zeros(logs.shape[1], int)
    ordinary = logs.copy()
    frozen = _Reference(logs, ordinary, types, 0)
    for day in range(max(start, _ONSET + _FEWEST_DAYS), len(logs)):
        latest, fresh = np.arange(day + 1 - _ONSET, day + 1), _Reference(logs, ordinary, types, day + 1 - _ONSET)
        frozen.take(fresh, sign == 0)
        plain, seasonal = frozen.expected(latest)
        departures = np.stack([logs[latest] - plain, logs[latest] - seasonal])
        least = np.maximum(_LEAST_CHANGE, _NOISES * frozen.noise)
        onset, going_on = _onset(departures, least) * (sign == 0), sign * departures[1] > least / 2
        is_old = day - began >= _LONGEST
        ends = (sign != 0) & (~(_middle(sign * departures[1]) > least / 2) | is_old)
        after_its_last_day = np.cumsum(going_on[::-1], axis=0)[::-1] == 0
        signs[latest] *= ~(ends & after_its_last_day)
        for sensor in np.flatnonzero(ends & ~is_old):  # or the return to normal would be an episode too
            own = slice(began[sensor] + 1 - _ONSET, day)
            mended = np.where(signs[own, sensor] != 0, expected[own, sensor], logs[own, sensor])
            ordinary[own, sensor] = mended
        sign, began = (onset + sign * ~ends).astype(np.int8), np.where(onset != 0, day, began)
        signs[latest] = np.where(sign != 0, sign, signs[latest])
        expected[latest] = np.where(sign != 0, seasonal, expected[latest])
    return signs, np.where(np.isnan(logs), np.nan, expected)


def _middle(values: Array) -> Array:
    """Each sensor's median of (day, sensor) values, NaN if it has none."""
    return column_quantiles(values, [0.5])[0]


def _onset(departures: Array, least: Array) -> Array:
    """(sensor,) the sign of a change that the latest days show from their first on, or 0.

    The departures are (2, day, sensor): from the plain reference, and from the one with the season.
    """
    middles = np.nanmedian(departures, axis=1)
    sign = np.sign(middles[1])
    agreeing = np.count_nonzero((sign * departures > least / 2).all(axis=0), axis=0)
    shown = (np.abs(middles) > least).all(axis=0) & (agreeing >= _ONSET - 1) & (sign * departures[0, 0] > least)
    return np.where(shown, sign, 0)


class _Reference:
    """What the four weeks before some day say of each sensor's later days."""

    def __init__(self, logs: Array, ordinary: Array, types: Array, day: int) -> None:
        """The ``ordinary`` logarithms have what was expected in place of each episode that is over."""
        self.logs, self.types = logs, types
        days = np.arange(max(day - _REFERENCE, 0), day)
        kinds = np.maximum(types[days], 2)  # all working days count as one type
        values = ordinary[days]
        self.levels = np.stack([_middle(values[kinds == one]) for one in range(2, 5)])
        apart = np.abs(values - self.levels[kinds - 2])
        enough = np.count_nonzero(~np.isnan(apart), axis=0) >= _FEWEST_DAYS
        self.noise = np.where(enough, 1.5 * _middle(apart), np.nan)
        self.year_before = self._working_level(days - _YEAR)

    def _working_level(self, days: Array) -> Array:
        days = days[days >= 0]
        working = days[self.types[days] <= 2]
        return _middle(self.logs[working])

    def take(self, other: _Reference, sensors: Array) -> None:
        """Take another's figures for these sensors."""
        for name in ("levels", "noise", "year_before"):
            getattr(self, name)[..., sensors] = getattr(other, name)[..., sensors]

    def expected(self, days: Array) -> tuple[Array, Array]:
        """(day, sensor) with no change, and with the change that those weeks saw up to this time a year before."""
        plain = self.levels[np.maximum(self.types[days], 2) - 2]
        season = self._working_level(np.arange(days[0] - 3, days[-1] + 4) - _YEAR) - self.year_before
        return plain, plain + np.nan_to_num(season)
