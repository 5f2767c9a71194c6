"""What CityNet is trained on where the readings are too many for memory: some neighbourhoods, over all the time.

None of its weights belongs to a sensor, and an update sees only a few neighbourhoods anyway.
"""

from dataclasses import replace

import numpy as np

from citycast.core import spill
from citycast.core.clock import show
from citycast.core.errors import counted
from citycast.core.notes import captured_warnings, note
from citycast.features.windows import Windows
from citycast.models.citynet.neighbours import neighbourhoods
from citycast.models.citynet.network import CityNet
from citycast.preprocessing.cleaning import without_events, without_faults
from citycast.preprocessing.portions import rows_at_once
from citycast.training.preparation import TrainingData, with_cutoffs


def excerpt(network: CityNet, data: TrainingData, seed: int) -> tuple[CityNet, TrainingData]:
    """The network among some sensors, which shares its weights; and their training and validation parts."""
    assert data.whole
    first, targets, readings = data.windows[0], len(data.windows), data.whole
    ids, values, val_row = (
        first.preprocessor.ids,
        spill.MOST_IN_MEMORY // 2 // targets,
        readings.row(data.split.val_from),
    )
    count = min(max(values // len(readings.times), network.most_sensors), len(ids))
    rows = max(values // count, rows_at_once(len(ids) * targets, readings.step))
    end = len(readings.times) if len(readings.times) <= rows else min(len(readings.times), val_row + rows // 3)
    gap = val_row - 1 - readings.row(first.given.times[-1])  # between the portion that was learnt from and validation
    sensors = np.sort(neighbourhoods(network.senders[0].cpu().numpy(), count, np.random.default_rng(seed)))
    readings = readings[max(end - rows - gap, 0) : end].select([ids[sensor] for sensor in sensors])
    note(f"Training takes {count:,} of the {counted(len(ids), 'sensor')}, from {show(readings.times[0])} on.")

    windows, val_row = [], readings.row(data.split.val_from)
    for whole, own in zip(data.windows, readings.by_target(), strict=True):
        preprocessor = whole.preprocessor.select(sensors)
        own = without_events(own.select(own.ids, preprocessor.channels), preprocessor.schedule)
        with captured_warnings():  # the faults of the latest readings have been noted, at all sensors
            own = without_faults(own, preprocessor.rules)
        windows.append(Windows(preprocessor, first.encoder, own, val_row, first.device))
    return network.among(sensors), with_cutoffs(
        replace(data, windows=tuple(windows), training_rows=val_row, whole=None)
    )
