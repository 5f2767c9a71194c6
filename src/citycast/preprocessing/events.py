"""What declared events do to the traffic: closures, roadworks, matches and the like. docs/events.md has the method.

Their effect is taken out of the readings before a model sees them, and put into its forecast afterwards.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

from citycast.core.data import STATUSES, Array, Event, Forecast, positions
from citycast.preprocessing.profile import seconds_of

PHASES, DURING = 7, slice(2, 5)
"""The two hours before an event, its three thirds, and the two hours after it."""
_HOUR = 3600
_ALL_BUT_SHUT = 0.2
"""A reading of less than this share of the traffic tells too little of what the traffic would have been."""
USUAL_DOUBT = 0.3


@dataclass(frozen=True)
class Effect:
    """What the earlier events of one name and place did, at the sensors that felt them."""

    name: str
    place: tuple[str, ...]
    occurrences: int
    ids: tuple[str, ...]
    factors: Array
    """(phase, sensor) what the traffic was multiplied by."""
    crowds: Array
    """(phase, sensor) what was added to it, where that was more than the usual flow itself."""
    doubt: float
    """How much the change differs from one occurrence to the next, as a share of it."""


class Impact(NamedTuple):
    """What events do at some times. Each is (time, sensor)."""

    factors: Array
    crowds: Array
    doubts: Array
    status: Array

    @property
    def felt(self) -> Array:
        """Where readings are not those of ordinary traffic."""
        return np.asarray((self.factors != 1) | (self.crowds != 0))

    def taken_out(self, values: Array) -> Array:
        """(time, sensor, channel) readings from the first time on, as they would have been. NaN where none can tell."""
        factors, crowds = self.factors[: len(values)], self.crowds[: len(values)]
        values = np.where(((factors < _ALL_BUT_SHUT) | (crowds != 0))[..., None], np.float32("nan"), values)
        values[..., 0] /= np.maximum(factors, _ALL_BUT_SHUT)
        return values

    def put_into(self, forecast: Forecast, rows: Array, possible: tuple[float, float], whole: bool) -> Forecast:
        """A forecast of ordinary traffic at these (cutoff, step) rows, with the events. Their doubt widens its band."""
        factors, crowds, doubts, status = (one[rows] for one in self)
        point = (forecast.point * factors + crowds).clip(*possible)
        doubt, quantiles = doubts * np.abs(point - forecast.point), {}
        for level, ordinary in forecast.quantiles.items():
            apart, more = (ordinary - forecast.point) * factors, NormalDist().inv_cdf(level) * doubt
            moved = point + apart + np.sign(more) * (np.hypot(apart, more) - np.abs(apart))
            moved = moved.clip(*possible).astype(np.float32)
            quantiles[level] = np.where((factors == 1) & (crowds == 0), ordinary, np.rint(moved) if whole else moved)
        return Forecast(point, quantiles, None if forecast.status is None else np.maximum(forecast.status, status))


@dataclass(frozen=True)
class Schedule:
    """The events that are declared, past and to come, and the effects that have been learnt of them."""

    events: tuple[Event, ...]
    effects: tuple[Effect, ...] = ()

    @cached_property
    def _learnt(self) -> dict[tuple[str, tuple[str, ...]], Effect]:
        return {(one.name, one.place): one for one in self.effects}

    @cached_property
    def _elsewhere(self) -> dict[str, float]:
        """For each name, the middle factor at the sensors where it took place."""
        own: dict[str, list[float]] = {}
        for effect in (one for one in self.effects if one.place):
            own.setdefault(effect.name, []).append(
                float(effect.factors[DURING][:, np.isin(effect.ids, effect.place)].mean())
            )
        return {name: float(np.median(factors)) for name, factors in own.items()}

    def effect_of(self, event: Event) -> Effect | None:
        """What was learnt of its name and place."""
        return self._learnt.get(event.key)

    def factor_of(self, event: Event) -> float | None:
        """What it does to its own sensors, as the user says, or else as its namesakes did elsewhere."""
        if event.factor is not None or event.key in self._learnt or not event.ids:
            return event.factor
        return self._elsewhere.get(event.key[0])

    def impact(self, local: pd.DatetimeIndex, step: pd.Timedelta, ids: Sequence[str]) -> Impact | None:
        """At these times of the local clock, or None if no event touches them. An event may cover part of a step."""
        edges, shape = step_edges(local, step), (len(local), len(ids))
        found = Impact(
            np.ones(shape, np.float32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.float32),
            np.zeros(shape, np.int8),
        )
        for event in self.events:
            if event.end.timestamp() + 2 * _HOUR <= edges[0] or event.start.timestamp() - 2 * _HOUR >= edges[-1]:
                continue
            effect, factor = self.effect_of(event), self.factor_of(event)
            own = np.flatnonzero(np.isin(ids, event.ids)) if event.ids else np.arange(len(ids))
            for phase, rows, shares in phases(event, edges) if effect else ():
                assert effect
                columns = positions(effect.ids, ids)
                kept = (columns >= 0) & ~(
                    np.isin(columns, own) & (factor is not None) & (phase in range(PHASES)[DURING])
                )
                _add(
                    found,
                    rows,
                    shares,
                    columns[kept],
                    effect.factors[phase, kept],
                    effect.crowds[phase, kept],
                    effect.doubt,
                )
            rows, shares = _covered(edges, event.start.timestamp(), event.end.timestamp())
            if factor is not None:
                _add(found, rows, shares, own, np.float32(factor), np.float32(0), USUAL_DOUBT * (event.factor is None))
            status = STATUSES.index("closure" if factor == 0 else "event")
            found.status[rows, own] = np.maximum(found.status[rows, own], status)
        np.maximum(found.status, np.int8(STATUSES.index("event")) * found.felt, out=found.status)
        shut = found.factors == 0
        found.crowds[shut], found.doubts[shut] = 0, 0
        return found if found.status.any() else None


def schedule_for(stored: Schedule | None, given: Sequence[Event] | None) -> Schedule | None:
    """A model's schedule, with any events that are given in place of those that start with their first or later."""
    if given is None:
        return stored
    stored, first = stored or Schedule(()), min((one.start for one in given), default=None)
    return replace(stored, events=(*(one for one in stored.events if first is not None and one.start < first), *given))


def _add(
    found: Impact,
    rows: slice,
    shares: Array,
    columns: Array,
    factors: Array | np.float32,
    crowds: Array | np.float32,
    doubt: float,
) -> None:
    found.factors[rows, columns] *= 1 + shares[:, None] * (factors - 1)
    found.crowds[rows, columns] += shares[:, None] * crowds
    found.doubts[rows, columns] = np.maximum(found.doubts[rows, columns], doubt)


def step_edges(local: pd.DatetimeIndex, step: pd.Timedelta) -> Array:
    """The seconds at which these steps start, and at which the last ends. They stand still while the clocks go back."""
    seconds = np.maximum.accumulate(seconds_of(local))
    return np.r_[seconds, seconds[-1] + step.total_seconds()]


def phases(event: Event, edges: Array) -> Iterator[tuple[int, slice, Array]]:
    """Each phase's rows, and the share of each row that it covers. Steps of over an hour have none before or after."""
    start, end = event.start.timestamp(), event.end.timestamp()
    borders = np.r_[start - 2 * _HOUR, start - _HOUR, np.linspace(start, end, 4), end + _HOUR, end + 2 * _HOUR]
    if edges[-1] - edges[-2] > _HOUR:
        yield 3, *_covered(edges, start, end)
        return
    middles = borders - (edges[-1] - edges[-2]) / 2
    firsts = edges[:-1].searchsorted(middles)
    for phase in range(PHASES):
        yield phase, slice(firsts[phase], firsts[phase + 1]), np.ones(firsts[phase + 1] - firsts[phase], np.float32)


def _covered(edges: Array, start: float, end: float) -> tuple[slice, Array]:
    first, stop = max(int(edges.searchsorted(start, "right")) - 1, 0), min(int(edges.searchsorted(end)), len(edges) - 1)
    own = edges[first : max(first, stop) + 1]
    lengths = np.diff(own)
    return slice(first, max(first, stop)), np.where(lengths > 0, np.diff(own.clip(start, end)) / lengths.clip(min=1), 1)
