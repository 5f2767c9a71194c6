"""Taking a batch of trips: into the log, and from there into the readings of the intervals that are complete."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import warn
from citycast.datasets.demand.binning import Binner
from citycast.io.formats import Source
from citycast.io.formats.files import File
from citycast.io.limits import check_values
from citycast.io.tallies.coverage import SHORTEST_OUTAGE, interval_starts
from citycast.io.trips import TripOptions
from citycast.serve.demand_tables import Counted, channels_of
from citycast.serve.intake import check_room
from citycast.serve.service import Service
from citycast.serve.store import END
from citycast.serve.trips.log import DROPOFFS, PICKUPS, TripLog
from citycast.serve.trips.placing import Placer, stops_of
from citycast.serve.trips.watermark import Heard, Watermark

_ENDS: dict[Counted, int] = {"pickups": PICKUPS, "dropoffs": DROPOFFS}
_TRIPS_THAT_SHOW_A_PLACE = 20


def take_trips(
    service: Service,
    source: Source | File | None,
    options: TripOptions,
    until: str | None = None,
    withdraw: bool = False,
) -> dict[str, Any]:
    """Count trips or withdraw them, all or none. With no ``source``, only say ``until`` when they are complete."""
    placer = service.cache.lasting("placer", lambda: Placer.of(service))
    timeline, store = service.timeline, service.store
    mark = earlier = Watermark(**store.fact("trips") or {})
    if until:
        mark = replace(mark, until=timeline.second(until, "until"))
        if mark.until > timeline.latest_possible() - timeline.step:
            raise CitycastError(f"?until={show(timeline.time(mark.until))} is in the future. Check the sender's clock.")
    outcome = dict.fromkeys(("counted", "repeated", "withdrawn", "outside_area", "in_the_future", "unreadable"), 0)
    ends: list[pd.DataFrame] = []
    if source is not None:
        trips = placer.bin(source, options)
        ends, has_offsets = _ends(service, trips, outcome), bool(trips["pickup_offset"].notna().any())
        mark = replace(mark, has_offsets=has_offsets, has_dropoffs=mark.has_dropoffs or bool(len(ends[DROPOFFS])))
    with service.transaction():
        ids = _regions(service, placer.binner, [] if withdraw else ends)
        changes = [TripLog(store).enter(end, stops, withdraw) for end, stops in enumerate(ends)]
        if ends:
            mark = mark.having_seen(ends[PICKUPS]["time"].to_numpy()[changes[PICKUPS] > 0], timeline.step)
            outcome |= _fates(ends[PICKUPS], changes[PICKUPS], withdraw)
        touched = [stops.assign(change=own)[own != 0] for stops, own in zip(ends, changes, strict=True)]
        oldest = min((int(stops["interval"].min()) for stops in touched if len(stops)), default=earlier.complete)
        if withdraw:
            mark, starts = _advanced(service, placer, replace(mark, newest=-END), -END)
        else:
            mark, starts = _advanced(service, placer, mark, min(oldest, earlier.complete))
        _write_counts(service, ids, starts, touched, mark.has_dropoffs)
        if withdraw and mark.complete < earlier.complete:
            since = mark.complete if mark.until < earlier.until else max(mark.complete, oldest - SHORTEST_OUTAGE)
            _reopen(service, ids, since, earlier.complete)
        store.remember(trips=asdict(mark))
    complete = mark.complete - (mark.complete - timeline.phase) % timeline.step
    return service.count("trips", **outcome) | {
        "complete_until": timeline.time(complete).isoformat() if mark.complete > -END else None
    }


def _ends(service: Service, trips: pd.DataFrame, outcome: dict[str, int]) -> list[pd.DataFrame]:
    """The pickups and the drop-offs that can be counted. The others are added to the outcome."""
    timeline = service.timeline
    pickups, dropoffs = (stops_of(trips, end, timeline) for end in ("pickup", "dropoff"))
    if not len(pickups):
        raise CitycastError("No row has a readable time and place.")
    ahead = pickups.index[pickups["time"] > timeline.latest_possible() - timeline.step]
    if len(ahead) == len(pickups):
        timeline.check_not_future(int(pickups["time"].max()) + timeline.step)
    known = pickups["region"].isin([*service.model.preprocessor.ids, *service.store.ids])
    if len(pickups) > _TRIPS_THAT_SHOW_A_PLACE and not known.any():
        raise CitycastError(
            f"None of the {len(pickups):,} trips is in the model's regions, which are "
            f"{listing(service.model.preprocessor.ids, 3)}. Check the columns of their places."
        )
    outcome |= {"in_the_future": len(ahead), "unreadable": len(trips) - len(pickups)}
    if len(ahead):
        warn(f"In the future, and so not counted: {counted(len(ahead), 'trip')}. Check the sender's clock.")
    if "dropoffs" in channels_of(service.model) and not len(dropoffs) and len(pickups) > _TRIPS_THAT_SHOW_A_PLACE:
        warn("These trips have no drop-offs, which the model reads.")
    return [stops.drop(ahead, errors="ignore") for stops in (pickups, dropoffs)]


def _fates(pickups: pd.DataFrame, changes: Array, withdraw: bool) -> dict[str, int]:
    inside, trips = pickups["region"].notna().to_numpy(), pickups["trips"].to_numpy()
    changed = int((-changes if withdraw else changes.clip(min=0))[inside].sum())
    repeated = 0 if withdraw else int(trips[inside].sum()) - changed
    return {
        "withdrawn" if withdraw else "counted": changed,
        "repeated": repeated,
        "outside_area": int(trips[~inside].sum()),
    }


def _regions(service: Service, binner: Binner, ends: Sequence[pd.DataFrame]) -> list[str]:
    """The regions to count in, each with its series. A new station has had no trips so far."""
    store, stored, ids = service.store, service.stored, list(binner.regions.ids)
    if binner.regions.shapes is None:
        ids = list(dict.fromkeys([*store.ids, *service.model.preprocessor.ids, *ids]))
        named = {name for stops in ends for name in stops["region"].dropna().unique()}
        if new := sorted(named.difference(ids)):
            check_room(stored, new)
            warn(f"New stations, which are counted too: {listing(new)}.")
            held = store.times()
            _put(service, held, new, np.zeros((len(held), len(new), len(service.model.channels)), np.float32))
            ids += new
    store.enrol(ids, stored.channels)
    return ids


def _advanced(service: Service, placer: Placer, mark: Watermark, since: int) -> tuple[Watermark, Array]:
    """The watermark after the log's trips from a time on, and the intervals that are complete and have no row yet."""
    store, timeline, step = service.store, service.timeline, service.timeline.step
    anchor = service.stored.newest_before(since)
    first = -END if anchor is None else anchor - SHORTEST_OUTAGE - step
    held, zone = store.times(first), placer.binner.clock.zone
    heard = Heard.of(TripLog(store).pickups(first), held, mark.until, placer.usual, step)
    mark = replace(mark, newest=max(mark.newest, heard.newest()))
    starts = np.setdiff1d(heard.covered(step, timeline.phase), held)
    starts = starts[(starts + step <= mark.complete) & (starts >= (-END if anchor is None else anchor))]
    if len(starts) and zone and not mark.has_offsets:  # the hours that the clocks skip or repeat
        wall = timeline.times(starts).tz_localize(None).as_unit("s").astype("int64").to_numpy()
        starts = starts[np.isin(wall, interval_starts([(one, one) for one in wall.tolist()], step, zone))]
    return mark, starts


def _write_counts(
    service: Service, ids: list[str], complete: Array, touched: Sequence[pd.DataFrame], has_dropoffs: bool
) -> None:
    """Count the newly complete intervals, and again those with readings whose trips have changed.

    Counts that were posted as readings may hold the same trips, so where one is above the log's, it stays.
    """
    store, channels = service.store, service.stored.channels
    changed = {start for stops in touched for start in stops["interval"].unique().tolist()}
    starts = np.union1d(complete, [start for start in changed if store.oldest(start) == start]).astype(np.int64)
    if not len(starts):
        return
    check_values("The trips", len(starts), len(ids), len(channels))
    values = np.full((len(starts), len(ids), len(channels)), np.nan, np.float32)
    for row, start in zip(values, starts.tolist(), strict=True):
        row[:] = next(iter(store.get(start, start, ids, channels)[1]), np.nan)
    for name, channel in channels_of(service.model).items():
        held, end = values[..., channel], _ENDS[name]
        if end == DROPOFFS and not has_dropoffs:
            continue
        counts = before = TripLog(store).counts(end, starts, ids)
        if touched:
            changes = touched[end].groupby(["interval", "region"])["change"].sum().unstack(fill_value=0)
            before = counts - changes.reindex(index=starts, columns=ids, fill_value=0).to_numpy(np.float32)
        held[:] = np.where(held > before, np.maximum(held, counts), counts)
    _put(service, starts, ids, values)


def _reopen(service: Service, ids: list[str], since: int, until: int) -> None:
    """Erase the counts of the intervals that end between these times, unless they are more than the log's."""
    step, channels = service.timeline.step, channels_of(service.model)
    starts, values = service.store.get(since - step + 1, until - step, ids, service.stored.channels)
    log = TripLog(service.store)
    own = ~np.any(
        [values[..., at] > log.counts(_ENDS[name], starts, ids) for name, at in channels.items()], axis=(0, 2)
    )
    _put(service, starts[own], ids, values[own], erase=True)


def _put(service: Service, starts: Array, ids: Sequence[str], values: Array, erase: bool = False) -> None:
    if len(starts):
        model, times = service.model, service.timeline.times(starts)
        readings = Readings(values, times, model.step, tuple(ids), model.channels, np.ones(len(starts), bool))
        service.put(starts, readings, np.full(values.shape, erase))
