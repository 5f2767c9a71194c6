"""Learning what events do, from how their earlier occurrences departed from the usual traffic."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array, Event, Readings
from citycast.core.errors import listing
from citycast.core.notes import warn
from citycast.core.target import Target
from citycast.preprocessing.calendar import Calendar
from citycast.preprocessing.events import PHASES, USUAL_DOUBT, Effect, Schedule, phases, step_edges
from citycast.preprocessing.usual import Usual

_MOST_OCCURRENCES, _ORDINARY_DAYS, _MOST_ROWS = 12, 14, 400
_OWN_SIGNIFICANCE, _SIGNIFICANCE = 1.5, 3.0
"""By how many standard errors a change must stand out, at an event's own sensors and at others."""


def with_closures(cleaned: Array, readings: Readings, schedule: Schedule) -> Array:
    """(time, sensor) readings without their faults, but with their zeros at the place and time of any event."""
    impact = Schedule(tuple(replace(one, factor=0) for one in schedule.events if one.ids)).impact(
        readings.local_times, readings.step, readings.ids
    )
    return cleaned if impact is None else np.where(impact.felt & (readings.values[..., 0] == 0), 0, cleaned)


def to_learn(schedule: Schedule, first: float, as_read_from: float, end: float) -> list[list[Event]]:
    """The occurrences of each event that lie between these local seconds, if they are more than its effect is from.

    Before ``as_read_from``, the readings are a model's history, out of which any known effect has been taken.
    """
    past: dict[tuple[str, tuple[str, ...]], list[Event]] = {}
    for event in sorted(schedule.events, key=lambda one: one.start):
        is_known = schedule.effect_of(event) or schedule.factor_of(event) is not None
        if (as_read_from if is_known else first) < event.start.timestamp() and event.end.timestamp() <= end:
            past.setdefault(event.key, []).append(event)

    def needed(event: Event) -> int:
        return effect.occurrences + 1 if (effect := schedule.effect_of(event)) else 1 if event.factor is None else 2

    return [own for own in past.values() if len(own) >= needed(own[0])]


def learnt(
    schedule: Schedule, readings: Readings, calendar: Calendar, target: Target, history_rows: int = 0
) -> Schedule:
    """The schedule with what these readings show of its events. Their first rows may be a model's history."""
    values, times, step, ids = readings.values[..., 0], readings.times, readings.step, readings.ids
    edges, known = step_edges(calendar.local(times), step), {(one.name, one.place): one for one in schedule.effects}
    if not (new := to_learn(schedule, edges[0], edges[history_rows], edges[-1])):
        return schedule
    ordinary = values.copy()
    for event in schedule.events:
        for _, rows, _ in phases(event, edges):
            ordinary[rows, np.isin(ids, event.ids) if event.ids else slice(None)] = np.nan
    usual = Usual(ordinary, times, step, calendar, target.summed)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # some phases have no readings
        for own in new:
            means = np.stack([_means(one, values, ordinary, usual, edges, step) for one in own[-_MOST_OCCURRENCES:]])
            if effect := _effect(own, means, np.array(ids), target):
                known[own[0].key] = effect
    return replace(schedule, effects=tuple(known.values()))


def _means(event: Event, values: Array, ordinary: Array, usual: Usual, edges: Array, step: pd.Timedelta) -> Array:
    """(4, phase, sensor): the usual value, the departure from it, and its middle and variance on ordinary days."""
    found = np.full((4, PHASES, values.shape[1]), np.nan)
    for phase, span, shares in phases(event, edges):
        if not len(rows := np.arange(span.start, span.stop)[:_MOST_ROWS]):
            continue
        expected = usual.at(rows, rows[0])
        before = rows - steps_per_day(step) * np.arange(1, _ORDINARY_DAYS + 1)[:, None]
        apart = ordinary[before.clip(min=0).ravel()] - usual.at(before.clip(min=0).ravel())
        apart = np.nanmean(np.where(before[..., None] < 0, np.nan, apart.reshape(*before.shape, -1)), axis=1)
        change = np.nanmean(values[rows] - expected, axis=0) / shares.mean()
        found[:, phase] = (
            np.nanmean(expected, axis=0),
            change,
            np.nanmedian(apart, axis=0),
            np.nanvar(apart, axis=0, ddof=1),
        )
    return found


def _effect(events: Sequence[Event], means: Array, ids: Array, target: Target) -> Effect | None:
    """From each occurrence's ``_means``. A change is shrunk by as much of it as may be chance."""
    usual, changes, bias, variance = means.swapaxes(0, 1)
    changes = np.where(np.isnan(variance), np.nan, changes - bias)
    counts = np.count_nonzero(~np.isnan(changes), axis=0)
    change = np.nanmean(changes, axis=0)
    own = np.isin(ids, events[0].ids)
    if not counts[:, own if own.any() else slice(None)].any():
        return None
    chance = np.where(own, _OWN_SIGNIFICANCE, _SIGNIFICANCE) ** 2 * np.nanmean(variance, axis=0) / counts
    real = np.nan_to_num(1 - chance / change**2).clip(0, 1) * (own | (counts > 1) | (not own.any()))
    change, usual = np.nan_to_num(change) * np.sqrt(real), np.nan_to_num(np.nanmean(usual + bias, axis=0))
    added = (target.kind == "net") | (usual <= 0) | (target.summed & (change > usual))
    factors = np.where(added, 1, 1 + change / np.where(usual > 0, usual, 1)).clip(min=0)
    # Each occurrence's size is its projection on the mean change.
    sizes = np.nansum(changes * change, axis=(1, 2)) / ((~np.isnan(changes) * change**2).sum(axis=(1, 2)))
    sizes = sizes[np.isfinite(sizes)]
    doubt = ((USUAL_DOUBT**2 + ((sizes - sizes.mean()) ** 2).sum()) / max(len(sizes), 1)) ** 0.5
    felt = own | change.any(axis=0)
    tables = (one[:, felt].astype(np.float32) for one in (factors, change * added))
    return Effect(*events[0].key, len(events), tuple(ids[felt].tolist()), *tables, float(doubt))  # type: ignore[call-arg]


def check_events(schedule: Schedule, ids: Sequence[str], local: pd.DatetimeIndex) -> None:
    """Point out the events between these local times that can have no effect."""
    coming = [one for one in schedule.events if one.end > local[0] and one.start <= local[-1]]
    if strays := sorted({name for one in coming for name in one.ids} - set(ids)):
        warn(f"Events at sensors that are not forecast are ignored there: {listing(strays)}.")
    if unknown := {one.name for one in coming if schedule.factor_of(one) is None and not schedule.effect_of(one)}:
        warn(
            f"No earlier occurrence shows what {listing(sorted(unknown))} does, so the forecast is that of ordinary "
            "traffic. List earlier ones, or give a column factor: 0 for a closure, 0.5 for half the usual value."
        )
