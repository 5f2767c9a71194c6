"""Taking readings into the store: which times they are of, and whether they can be stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import captured_warnings, warn
from citycast.forecasting.new_readings import doubt_of_unit, read_as_given, unit_refusal
from citycast.io.readings import Sources
from citycast.serve.demand_tables import Counted, demand_table
from citycast.serve.service import Service
from citycast.serve.stored_readings import Front, StoredReadings

_SPARE_SENSORS = 1000
_STEPS_THAT_SHOW_A_UNIT = 24


@dataclass(frozen=True)
class Terms:
    """What a sender says of its readings."""

    allow_unknown: bool | None = False
    """None allows them beside some that are known, so that a new sensor stops no feed and a wrong file is refused."""
    unit_check: bool = True
    withdraw: bool = False
    counts: Counted | None = None
    """Which of a demand folder's tables they are, if they are one."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """How to read them, where the model's layout does not say."""


def take(service: Service, sources: Sources, terms: Terms) -> dict[str, Any]:
    """Store readings or withdraw them, all or none. Gives how many values there were of each sort."""
    stored = service.stored
    options = {**terms.options, "freq": stored.timeline.freq}
    table = demand_table(stored, sources, terms.counts, options)
    readings, shows_clock = (table, False) if table else service.clock.read(sources, **options)
    readings = readings if readings.listed.all() else readings.joined()
    check_ids(stored, readings, terms.allow_unknown)
    check_room(stored, readings.ids)
    front = service.news.front or stored.front()
    seconds = _seconds_of(stored, front, readings, None if table else sources, options)
    given = ~np.isnan(readings.values)
    erased = given if terms.withdraw else stored.withdrawn(readings.values)
    _check_dates(stored, front, seconds, given & ~erased)
    is_of_most = 2 * len(readings.ids) >= len(stored.model.preprocessor.ids)  # a few sensors say nothing of a unit
    if terms.unit_check and is_of_most and not (terms.withdraw or table):
        _check_unit(service, _shared_rows(readings))
    with service.transaction():
        if shows_clock and not terms.withdraw:
            service.clock.learn(readings.times)
        counts, kept = service.put(seconds, readings, erased)
    if front := service.news.front:
        front.warn_of_those_ahead()
    new, corrected = counts[kept].sum(axis=0).tolist()
    repeated, too_old = int(given[kept].sum()) - new - corrected, int(given[~kept].sum())
    return service.count("readings", new=new, corrected=corrected, repeated=repeated, too_old=too_old)


def check_ids(stored: StoredReadings, readings: Readings, allowed: bool | None) -> None:
    """A sensor that an earlier model had stays welcome, so that replacing a model fails no request."""
    if not allowed and (strays := _strays(stored, readings.ids)):
        if allowed is not None:
            raise CitycastError(f"Unknown ids: {listing(sorted(strays))}. To accept them, add ?allow_unknown=true.")
        if len(strays) == len(readings.ids):
            raise CitycastError(f"None of its ids is the model's or the store's: {listing(sorted(strays))}.")
        warn(f"New sensors, which are stored too: {listing(sorted(strays))}.")


def check_room(stored: StoredReadings, ids: Sequence[str]) -> None:
    """Refuse further unknown ids once the store has many. Those that it or the model has are always taken."""
    most = 2 * len(stored.model.preprocessor.ids) + _SPARE_SENSORS
    if _strays(stored, ids) and len({*stored.store.ids, *ids}) > most:
        raise CitycastError(f"With these the store would hold over {most:,} ids, which is past the limit.")


def _strays(stored: StoredReadings, ids: Sequence[str]) -> set[str]:
    """The ids that neither the store nor the model has."""
    new = set(compress(ids, stored.store.places(ids) < 0))
    return new and new.difference(stored.model.preprocessor.ids)


def _seconds_of(
    stored: StoredReadings, front: Front | None, readings: Readings, sources: Sources | None, options: Mapping[str, Any]
) -> Array:
    """The store's seconds for the times that were read from these sources."""
    timeline = stored.timeline
    timeline.check_steps(seconds := timeline.seconds(readings.times))
    if sources is None or not front or np.array_equal(later := timeline.second_pass(seconds, front.second), seconds):
        return seconds
    with captured_warnings():
        as_utc = read_as_given(stored.model, sources, **options, timezone="UTC")
    has_offsets = as_utc.times[0] == readings.times[0]
    return seconds if has_offsets else later


def _check_dates(stored: StoredReadings, front: Front | None, seconds: Array, cells: Array) -> None:
    """Refuse dates that the sender has wrong, by the (time, sensor, channel) mask of the cells to store.

    Where only a few of the sensors are ahead, their own clocks are wrong, and a refusal would lose the other readings.
    """
    is_reached = front and seconds[-1] <= front.second
    if is_reached or not (given := cells.max(axis=-1)).any():
        return
    newest = np.sort(seconds[-1 - given[::-1].argmax(axis=0)][given.any(axis=0)])[::-1]
    shared = newest[min(len(newest) - 1, len(stored.model.preprocessor.ids) // 2)]
    stored.timeline.check_dates(seconds[(seconds <= shared) & given.any(axis=1)], front.second if front else None)


def _shared_rows(readings: Readings) -> Readings:
    """Up to the last step that has half as many values as the fullest, which leaves out a few fast clocks."""
    counts = np.count_nonzero(~np.isnan(readings.values[..., : readings.targets]), axis=(1, 2))
    return readings[: np.flatnonzero(2 * counts >= counts.max())[-1] + 1]


def _check_unit(service: Service, readings: Readings) -> None:
    """Slow steps may be a snowstorm that the store saw set in."""
    model = service.model
    readings, rows = readings.select(model.preprocessor.ids), min(len(readings.times), _STEPS_THAT_SHOW_A_UNIT)
    for index, (target, own) in enumerate(zip(model.targets, readings.by_target(), strict=True)):
        learnt = target.preprocessor
        if (target.resampler and learnt.target.summed) or not (doubt := doubt_of_unit(learnt, own, rows)):
            continue
        if rows < _STEPS_THAT_SHOW_A_UNIT and np.nanmedian(own.values[..., 0]) <= learnt.mean[0]:
            warn(f"Stored, since so few steps may be real. {model.readings_of(target)} {doubt}.")
            continue
        with_earlier = service.stored.continued_by(readings, service.behind).by_target()[index]
        if doubt := doubt_of_unit(learnt, with_earlier, rows):
            raise unit_refusal(model, target, doubt)
