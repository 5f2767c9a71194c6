"""Views whose places are made of several sensors, so that their bands need sample paths."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from citycast.core.data import Array, Forecast, positions
from citycast.core.errors import CitycastError, listing
from citycast.forecasting.views import View


class Aggregate(View):
    """Its methods take values of its ``sensors`` at its ``sensor_steps``, as (..., step, sensor)."""

    @abstractmethod
    def of(self, cutoff: int, values: Array) -> Array:
        """(..., its step, place)."""

    @abstractmethod
    def status(self, cutoff: int, status: Array) -> Array:
        """(its step, place) the gravest status among each one's parts."""

    @abstractmethod
    def sampled(self, cutoff: int, point: Array, paths: Array, doubtful: Array) -> tuple[Array, Array]:
        """Its point forecast and its paths, from the sensors'. Nearly half the paths may be 0 in ``doubtful`` cells."""

    def usually(self, cutoff: int, usual: Array) -> Array:
        """(its step, place) from the usual values at the steps to come."""
        return self.of(cutoff, usual)

    def without_events(self, cutoff: int, values: Array) -> Array:
        """As ``of``, but as if no declared event had changed what was read."""
        return self.of(cutoff, values)

    def of_points(self, cutoffs: Array, forecast: Forecast) -> Forecast:
        pairs = zip(cutoffs.tolist(), forecast.point[..., self.sensors], strict=True)
        return Forecast(np.stack([self.of(cutoff, values) for cutoff, values in pairs]))


def members_of(named: Mapping[str, Sequence[str]], ids: Sequence[str], what: str) -> tuple[Array, list[Array]]:
    """The positions of all sensors that are named, and each name's positions among those."""
    every = [one for own in named.values() for one in own]
    if ((found := positions(every, ids)) < 0).any():
        strays = list(dict.fromkeys(np.array(every)[found < 0]))
        raise CitycastError(
            f"The {what} have sensors that are not known: {listing(strays)}. Those that are include "
            f"{listing(ids, 3)}, and ids are compared as text. Take the others out."
        )
    sensors, among = np.unique(found, return_inverse=True)
    return sensors, np.split(among, np.cumsum([len(own) for own in named.values()])[:-1])
