"""The series by which CityNet tells which sensors move together."""

import numpy as np
from scipy import sparse

from citycast.core.data import Array, Readings
from citycast.preprocessing.profile import DAY_SECONDS, seconds_of

MOST_ROWS = 2016
"""How many of the latest rows with readings the sensors are compared over."""
_SENSORS_AT_ONCE = 128


def latest_departures(readings: Readings) -> Array:
    """The ``departures`` of the latest rows that have readings."""
    rows = np.flatnonzero(readings.listed)[-MOST_ROWS:]
    return departures(
        readings.values[rows, :, 0], seconds_of(readings.local_times)[rows], readings.step.total_seconds()
    )


def departures(values: Array, local_times: Array, step: float) -> Array:
    """(time, sensor) readings less their mean at that time of weekdays or of weekends, given a few days of them.

    All sensors share the rush hour, so it tells nothing of which are neighbours. Times and the step are in seconds.
    """
    if len(values) * step < 4 * DAY_SECONDS:
        return values
    weekend = ((local_times // DAY_SECONDS + 3) % 7 >= 5) & (step <= DAY_SECONDS)
    slots = np.unique(local_times % DAY_SECONDS // step * 2 + weekend, return_inverse=True)[1]
    member = sparse.csr_array((np.ones(len(slots), np.float32), (slots, np.arange(len(slots)))))
    present = ~np.isnan(values)
    means = (member @ np.where(present, values, np.float32(0))) / (member @ present.astype(np.float32)).clip(min=1)
    return np.asarray(values - means[slots])


def likeness(departures: Array) -> Array:
    """Series that correlate as the departures and their changes do on average. Only near sensors share changes."""
    return np.concatenate([standardised(one).T for one in (departures, departures[2:] - departures[:-2])])


def standardised(series: Array) -> Array:
    """(sensor, time) of length 1 and mean 0, from (time, sensor). A missing value counts as the mean."""
    unit = np.empty(series.shape[::-1], np.result_type(series, np.float32))
    for start in range(0, len(unit), _SENSORS_AT_ONCE):
        own = slice(start, start + _SENSORS_AT_ONCE)
        present = ~np.isnan(series[:, own])
        values = np.where(present, series[:, own], np.float32(0))
        values = (values - values.sum(axis=0) / np.maximum(present.sum(axis=0), 1, dtype=np.float32)) * present
        unit[own] = (values / (np.sqrt(np.einsum("tn,tn->n", values, values)) + 1e-12)).T
    return unit
