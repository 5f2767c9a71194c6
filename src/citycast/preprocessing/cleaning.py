"""Readings as a model is to learn from them: without events, faults, surges and closures."""

from dataclasses import replace

import numpy as np

from citycast.core.data import Readings
from citycast.core.errors import counted, listing
from citycast.core.notes import note
from citycast.preprocessing.events import Schedule
from citycast.preprocessing.faults import FaultRules


def without_events(readings: Readings, schedule: Schedule | None) -> Readings:
    """One target's readings as they would have been without these events."""
    if impact := schedule and schedule.impact(readings.local_times, readings.step, readings.ids):
        return replace(readings, values=impact.taken_out(readings.values), events=None)
    return readings


def without_faults(readings: Readings, rules: FaultRules) -> Readings:
    """The readings to learn from: without faults, surges and closures. It gives a note of each kind."""
    values, set_apart = rules.cleaned(readings)
    values[set_apart["unusual"]] = np.nan
    for name, cells in set_apart.items():
        if cells.any():
            sensors = np.array(readings.ids)[cells.any(axis=0)]
            fate = "Real, but too unusual to learn from" if name == "unusual" else f"Taken as missing ({name})"
            note(f"{fate}: {counted(cells.sum(), 'reading')} at {listing(sensors, 3)}.")
    return replace(readings, values=values, unscreened=None)
