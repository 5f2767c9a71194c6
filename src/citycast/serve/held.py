"""The store's readings, taken out again for a forecast or for retraining."""

import numpy as np
import pandas as pd

from citycast.clock import show
from citycast.data import Readings
from citycast.errors import CitycastError
from citycast.features.pipeline import Pipeline
from citycast.serve.store import TARGET, Store
from citycast.serve.timeline import Timeline

_COMPARED_STEPS = 3
_VALUES_IN_A_PART = 500_000


class NotReadyError(CitycastError):
    """The request is sound, but the service lacks what it needs to answer."""


def stored_channels(pipeline: Pipeline) -> tuple[str, ...]:
    """The store's names for a model's channels."""
    return TARGET, *pipeline.channels[1:]


def _latest(store: Store) -> list[tuple[int, int]]:
    if not (latest := store.newest(4 * _COMPARED_STEPS)):
        raise NotReadyError("The store holds no readings yet. Send some with POST /readings.")
    return latest


def usual_cutoff(store: Store) -> int:
    """The newest step with half as many values as those before it. One still coming in would leave sensors dark."""
    times, counts = zip(*_latest(store), strict=True)
    return int(next(time for at, time in enumerate(times) if 2 * counts[at] >= max(counts[at:][: _COMPARED_STEPS + 1])))


def readings_up_to(store: Store, timeline: Timeline, pipeline: Pipeline, last: int, behind: int) -> Readings:
    """A model's sensors, from ``behind`` seconds before the ``last`` step, or from the oldest reading."""
    seconds, values = store.get(last - behind, last, pipeline.ids, stored_channels(pipeline))
    if not len(seconds) or seconds[-1] != last:
        raise CitycastError(f"The store has no readings of {show(timeline.time(last))}.")
    step = timeline.step
    first = seconds[0] if seconds[0] == store.oldest() else last - behind // step * step
    grid, rows = np.arange(first, last + 1, step), (seconds - first) // step
    table, listed = np.full((len(grid), *values.shape[1:]), np.nan, np.float32), np.zeros(len(grid), bool)
    table[rows], listed[rows] = values, True
    return Readings(table, timeline.times(grid), pd.Timedelta(seconds=step), pipeline.ids, pipeline.channels, listed)


def part_from(store: Store, timeline: Timeline, pipeline: Pipeline, first: int) -> tuple[pd.DataFrame, int | None]:
    """Some of all sensors' readings from a second on, as a table that ``fit`` reads, and where the next part starts."""
    (newest, _), ids = _latest(store)[0], store.ids
    first = max(first, store.oldest())
    last = first + timeline.step * max(1, _VALUES_IN_A_PART // len(ids)) - 1
    seconds, values = store.get(first, last, ids, stored_channels(pipeline))
    rows, sensors = np.nonzero(~np.isnan(values).all(axis=-1))
    # Named so, the times are not taken for the ends of intervals, as those of the model's own feed may be.
    keys = {"start_time": timeline.times(seconds)[rows], "id": pd.Index(ids)[sensors]}
    table = pd.DataFrame(keys | dict(zip(pipeline.channels, values[rows, sensors].T, strict=True)))
    return table, last + 1 if last < newest else None
