"""The data model over time: readings, covariates and forecasts, and the sensor ids that they go by."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from citycast.core import spill
from citycast.core.clock import local_times

type Array = NDArray[Any]

type Flows = Callable[[], list[pd.DataFrame]]
"""Reads the trips between places: for each demand folder, a table of time, origin, destination and trips."""

STATUSES = ("ok", "short history", "dark", "unusual", "unseen time", "zeros", "event", "closure")
"""What limits a row of a forecast. docs/status.md explains each."""


def sorted_ids(ids: Sequence[str]) -> tuple[str, ...]:
    """Order ids as a person would, with 's2' before 's10'."""

    def key(name: str) -> tuple[str, str]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name), name

    return tuple(sorted(ids, key=key))


def numbered(count: int, first: int = 0) -> tuple[str, ...]:
    """The ids of sensors that have none."""
    return tuple(map(str, range(first, first + count)))


def positions(ids: Sequence[str], among: Sequence[str]) -> Array:
    """The place of each id in ``among``, or -1 where it has none."""
    if ids == among:
        return np.arange(len(ids))
    place = {name: index for index, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in ids], dtype=np.intp)


def target_channels(targets: int, channels: int) -> list[list[int]]:
    """The positions of each target's channels. The further inputs, which follow all targets, go with the first."""
    return [[0, *range(targets, channels)], *([index] for index in range(1, targets))]


def whole_numbers(values: Array) -> bool:
    """Whether nearly all of these values are whole numbers."""
    return bool(len(values) and np.mean(values == np.rint(values)) > 0.9)


@dataclass(frozen=True)
class Covariate:
    """One of the user's own columns, at its own step. Its times may go on past the readings'."""

    name: str
    values: Array
    """(time, id) in float32, NaN where missing. One that is for the whole city has a single column."""
    times: pd.DatetimeIndex
    step: pd.Timedelta
    ids: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Event:
    """Something that the user declares, such as a closure or a match. Its times are those of the local clock."""

    name: str
    start: pd.Timestamp
    end: pd.Timestamp
    ids: tuple[str, ...] = ()
    """The sensors where it takes place. With none, it is the whole city's."""
    factor: float | None = None
    """What it multiplies their values by, if the user knows that. It is 0 for a closure."""

    @property
    def key(self) -> tuple[str, tuple[str, ...]]:
        """What its occurrences have in common."""
        return self.name.casefold(), self.ids


@dataclass(frozen=True)
class Readings:
    """Sensor values on a regular time grid. Time that the source skipped is there, and missing."""

    values: Array
    """(time, sensor, channel) in float32, NaN where missing. The first ``targets`` channels are to be forecast.

    A large one is on the disk, as ``core.spill`` describes.
    """
    times: pd.DatetimeIndex
    step: pd.Timedelta
    ids: tuple[str, ...]
    channels: tuple[str, ...]
    listed: Array
    """(time,) True where the source has a row. Forecasts are made from these times."""
    covariates: tuple[Covariate, ...] = ()
    zone: str | None = None
    """The local clock that traffic follows, where the times are on another, such as UTC."""
    unscreened: Array | None = None
    """(time, sensor, target) for resampled readings: the values as they would be with the faults left in."""
    targets: int = 1
    events: tuple[Event, ...] | None = None
    """Those that were declared with the readings. They may lie before them or after."""
    flows: Flows | None = None
    """Where the trips that are counted here went. Only those at these times may be used."""

    @property
    def local_times(self) -> pd.DatetimeIndex:
        """The times as the local clock shows them."""
        return local_times(self.times, self.zone)

    @property
    def mask(self) -> Array:
        """(time, sensor) True where channel 0 has a value."""
        return ~np.isnan(self.values[..., 0])

    def counts(self) -> Array:
        """(time, target) how many sensors have a value."""
        return spill.by_rows(lambda rows: (~np.isnan(self.values[rows, :, : self.targets])).sum(axis=1), self.values)

    def __getitem__(self, rows: slice | Array) -> Self:
        values, unscreened = self.values[rows], None if self.unscreened is None else self.unscreened[rows]
        return replace(self, values=values, times=self.times[rows], listed=self.listed[rows], unscreened=unscreened)

    def by_target(self) -> list[Self]:
        """The readings of each target by itself, as its first channel."""
        if self.targets == 1:
            return [self]
        return [
            replace(
                self,
                values=_channels(self.values, group),
                channels=tuple(self.channels[index] for index in group),
                unscreened=None if self.unscreened is None else self.unscreened[..., group[:1]],
                covariates=() if group[0] else self.covariates,
                targets=1,
            )
            for group in target_channels(self.targets, len(self.channels))
        ]

    def with_targets(self, further: Sequence[Self]) -> Self:
        """One target's readings joined by those of further ones, which undoes ``by_target``."""
        if not further:
            return self
        values = _stacked([self.values[..., :1], *(one.values for one in further), self.values[..., 1:]])
        channels = self.channels[0], *(one.channels[0] for one in further), *self.channels[1:]
        unscreened = [one.unscreened for one in (self, *further) if one.unscreened is not None]
        joined = _stacked(unscreened) if unscreened else None
        return replace(self, values=values, channels=channels, unscreened=joined, targets=1 + len(further))

    def with_channel(self, name: str, other: Self) -> Self:
        """These readings, with the first channel of other readings as a further one."""
        places = other.times.get_indexer(self.times)

        def added(rows: slice) -> Array:
            return np.where(places[rows, None, None] < 0, np.nan, other[places[rows]].select(self.ids).values[..., :1])

        values = _stacked([self.values, spill.by_rows(added, self.values)])
        return replace(self, values=values, channels=(*self.channels, name))

    def joined(self) -> Self:
        """Only the listed rows, end to end, as published protocols take them. The times are then not regular."""
        return self[np.flatnonzero(self.listed)]

    def row(self, time: pd.Timestamp) -> int:
        """The first row at or after a time."""
        return int((self.times < time).sum())

    def select(self, ids: Sequence[str], channels: Sequence[str] | None = None) -> Self:
        """These sensors and channels, in this order. A sensor that is absent comes out missing."""
        channels = self.channels if channels is None else tuple(channels)
        if tuple(ids) == self.ids and channels == self.channels:
            return self
        columns = positions(ids, self.ids)

        def of_sensors(values: Array) -> Array:
            def of_rows(rows: slice) -> Array:
                (own := values[rows].take(columns, axis=1))[:, columns < 0] = np.nan
                return own

            return spill.by_rows(of_rows, values)

        values = of_sensors(self.values)
        if channels != self.channels:
            values = _channels(values, positions(channels, self.channels).tolist())
        unscreened = None if self.unscreened is None else of_sensors(self.unscreened)
        return replace(self, values=values, ids=tuple(ids), channels=channels, unscreened=unscreened)


def _channels(values: Array, chosen: list[int]) -> Array:
    """These channels. One channel of a large array is a view of it, so that only what is used of it is read."""
    if spill.is_large(values.size) and not chosen[1:]:
        return values[..., chosen[0], None]
    return spill.by_rows(lambda rows: values[rows].take(chosen, axis=2), values)


def _stacked(parts: Sequence[Array]) -> Array:
    """The channels of several arrays, in one."""
    return spill.by_rows(lambda rows: np.concatenate([one[rows] for one in parts], axis=-1), parts[0])


class Forecast(NamedTuple):
    """Each array is (cutoff, step, sensor), in the user's units."""

    point: Array
    quantiles: Mapping[float, Array] = {}
    """By rising level. Empty for a method without intervals."""
    status: Array | None = None
    """Positions in ``STATUSES``. None for a baseline."""
    more: Mapping[str, Array] = {}
    """Further columns of its table, such as chances."""
    paths: Array | None = None
    """(cutoff, path, step, sensor) if sample paths were asked for."""

    def at(self, steps: Array, sensors: Array | slice = slice(None)) -> Forecast:
        """Only the steps and the sensors at these positions."""
        quantiles = {level: values[:, steps][..., sensors] for level, values in self.quantiles.items()}
        status = None if self.status is None else self.status[:, steps][..., sensors]
        return Forecast(self.point[:, steps][..., sensors], quantiles, status)


type Predictor = Callable[[Array], Forecast]
"""Anything that forecasts from a batch of cutoffs: a model or a baseline."""
