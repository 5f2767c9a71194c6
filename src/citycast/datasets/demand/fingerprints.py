"""Numbers by which a trip is known again, in whatever format it is saved."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.datasets.demand.regions import in_ticks, whole
from citycast.io.trips import Stops

KEPT = 2_000_000
"""A folder keeps the fingerprints of this many trips, the latest."""
_HALF = np.uint64(32)


def of_places(stops: Stops) -> Array:
    """A number for each stop's place."""
    if stops.zone:
        return pd.util.hash_array(np.array(list(map(whole, stops.zone[1])), object))[stops.zone[0]]
    assert stops.lon is not None and stops.lat is not None
    return ((in_ticks(stops.lon, 0, 1e5) << 32) + in_ticks(stops.lat, 0, 1e5)).view(np.uint64)


def of_trips(places: Sequence[Array], seconds: Sequence[Array]) -> Array:
    """From each end's places and times. The pickup's time is in the upper half, so that they sort by it."""
    mixed = np.zeros(len(places[0]), np.uint64)
    for place, time in zip(places, seconds, strict=True):
        mixed = pd.util.hash_array(mixed + place + np.nan_to_num(time).view(np.uint64))
    time = np.nan_to_num(np.where(np.isnan(seconds[0]), seconds[-1], seconds[0])).clip(0, 2**32 - 1)
    return time.astype(np.uint64) << _HALF | mixed >> _HALF


def seconds_of(fingerprints: Array) -> Array:
    """The time in each trip's fingerprint."""
    return (fingerprints >> _HALF).astype(np.int64)


def during(ordered: Array, others: Array) -> Array:
    """Those of some sorted fingerprints whose times lie from the first to the last of the others'."""
    first, last = others.min() >> _HALF << _HALF, others.max() | np.uint64(2**32 - 1)
    return ordered[ordered.searchsorted(first) : ordered.searchsorted(last, "right")]


def repeats_before(fingerprints: Array) -> Array:
    """For each, how many earlier ones are equal to it."""
    return pd.Series(fingerprints).groupby(fingerprints, sort=False).cumcount().to_numpy()
