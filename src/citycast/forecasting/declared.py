"""A fitted model, and the events that are declared with new readings."""

from dataclasses import replace

import numpy as np

from citycast.core.clock import continued
from citycast.core.data import Readings
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.event_effects import learnt, with_closures
from citycast.preprocessing.events import schedule_for


def knowing_events(model: TrainedModel, readings: Readings) -> TrainedModel:
    """The model with these readings' events, and with the effects of any that they show more of than its fit did."""
    if readings.events is None:
        return model
    targets, history = [], np.moveaxis(model.history_before(readings, brought_forward=False), -1, 0)
    for target, own, earlier in zip(model.targets, readings.by_target(), history, strict=True):
        old = target.preprocessor
        schedule, windows = schedule_for(old.schedule, readings.events), Windows(old, model.encoder, own)
        assert schedule
        earlier = earlier[:0] if old.schedule else earlier  # a fit with events has taken them out of its history
        values = np.concatenate([earlier, with_closures(windows.cleaned(), windows.readings, schedule)])
        times = continued(readings.times, model.step, len(earlier), 0)
        schedule = learnt(schedule, values, times, model.step, old.ids, old.calendar, old.target)
        targets.append(replace(target, preprocessor=replace(old, schedule=schedule)))
    return replace(model, targets=tuple(targets))
