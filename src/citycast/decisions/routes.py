"""The minutes that it takes to drive a route, through the speeds as they will be when each part is reached."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.target import Target
from citycast.decisions.aggregates import Aggregate, members_of
from citycast.decisions.lengths import Legs
from citycast.features.windows import Windows

_MINUTE = pd.Timedelta(minutes=1)
_CRAWL = 0.02
"""No part of a route takes longer than at this share of its usual speed, so that a standstill has an end."""
_SLOWEST_FORESEEN, _MOST_STEPS = 3, 288


def steps_to_drive(legs: Legs, usual: Array, ids: Sequence[str], step: pd.Timedelta) -> int:
    """How many more steps a slow trip needs, after the one in which it leaves, at these usual readings."""
    sensors, members = members_of(legs.sensors, ids, "routes")
    each = zip(members, legs.lengths.values(), strict=True)
    longest = max(legs.minutes(lengths, np.maximum(usual[sensors[own]], 1e-3)).sum() for own, lengths in each)
    return min(math.ceil(_SLOWEST_FORESEEN * longest * _MINUTE / step) - 1, _MOST_STEPS)


class Trips(Aggregate):
    """Its steps are departures. A trip that outlasts the forecast goes on at the last step's speeds."""

    def __init__(self, windows: Windows, steps: tuple[int, ...], legs: Legs, departures: int) -> None:
        super().__init__(windows, steps)
        self.ids, self.steps, self.legs = pd.Index(list(legs.sensors)), steps[:departures], legs
        self.target = Target("travel time", "travel_time", "minutes")
        self.sensors, self._members = members_of(legs.sensors, windows.preprocessor.ids, "routes")
        self._floors = _CRAWL * np.maximum(windows.preprocessor.levels[self.sensors], 1e-3)

    def of(self, cutoff: int, values: Array) -> Array:
        readings = np.moveaxis(np.maximum(values, self._floors), -1, 0)
        routes = zip(self._members, self.legs.lengths.values(), strict=True)
        return np.stack(
            [self._drive(self.legs.minutes(lengths, readings[own].T).T) for own, lengths in routes], axis=-1
        )

    def _drive(self, minutes: Array) -> Array:
        """(..., departure) from (leg, ..., step): the minutes that each leg would take at each step's speed."""
        steps, length = minutes.shape[-1], self.step / _MINUTE
        starts = np.arange(math.prod(minutes.shape[1:-1])).repeat(len(self.steps)) * steps
        leaving = np.tile(np.arange(len(self.steps), dtype=float), len(starts) // len(self.steps))
        now = leaving.copy()
        for leg in (minutes / length).reshape(len(minutes), -1):
            driving = np.flatnonzero(~np.isnan(now))
            left = np.ones(len(driving))
            while len(driving):
                step = np.minimum(now[driving], steps - 1).astype(int)
                whole, room = leg[starts[driving] + step], np.where(step < steps - 1, step + 1 - now[driving], np.inf)
                goes_on = left * whole > room
                now[driving] = np.where(goes_on, step + 1, now[driving] + left * whole)
                driving, left = driving[goes_on], left[goes_on] - room[goes_on] / whole[goes_on]
        return ((now - leaving) * length).reshape(*minutes.shape[1:-1], -1).astype(np.float32)

    def sampled(self, cutoff: int, point: Array, paths: Array, doubtful: Array) -> tuple[Array, Array]:
        """The forecast is the median trip, which is slower than one through the median speeds.

        It goes by the forecast of each doubtful speed, since most paths would stand still at one of several.
        """
        trips = self.of(cutoff, paths)
        likely = self.of(cutoff, np.where(doubtful, point, paths)) if doubtful.any() else trips
        return np.median(likely, axis=0), trips

    def status(self, cutoff: int, status: Array) -> Array:
        """The gravest on the route, from the departure for as long as a trip usually takes."""
        found = []
        for own, lengths in zip(self._members, self.legs.lengths.values(), strict=True):
            usual = self.legs.minutes(lengths, self._floors[own] / _CRAWL).sum() * _MINUTE / self.step
            by_step = status[:, own].max(axis=1)
            found.append([by_step[start : start + int(usual) + 1].max() for start in range(len(self.steps))])
        return np.array(found).T

    def actual(self, cutoffs: Array) -> Array:
        """A trip goes on through the readings after the horizon, and has no actual time if those end first."""
        count = len(self.windows.listed)
        rows = cutoffs[:, None] + np.arange(1, len(self.sensor_steps) + _MOST_STEPS + 2)
        readings = np.stack([self.windows.actual(own.clip(max=count - 1), [0])[:, 0, self.sensors] for own in rows])
        readings[rows >= count], readings[:, -1] = np.nan, np.nan
        return self.of(0, readings)
