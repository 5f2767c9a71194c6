"""A fitted model, and the events that are declared with new readings."""

from dataclasses import replace

import numpy as np

from citycast.core.clock import continued
from citycast.core.data import Readings
from citycast.features.windows import Windows
from citycast.forecasting.model import TrainedModel
from citycast.preprocessing.event_effects import learnt, to_learn, with_closures
from citycast.preprocessing.events import schedule_for, step_edges


def knowing_events(model: TrainedModel, readings: Readings) -> TrainedModel:
    """The model with these readings' events, and with the effects of any that they show more of than its fit did."""
    if (schedule := schedule_for(model.preprocessor.schedule, readings.events)) is None:
        return model
    readings = readings[-model.look_back :]
    edges, targets = step_edges(model.preprocessor.calendar.local(readings.times), model.step), []
    shows_more = bool(to_learn(schedule, edges[0] - model.memory * model.step.total_seconds(), edges[0], edges[-1]))
    if readings.events is None and not shows_more:
        return model
    history = model.history_before(readings, brought_forward=False) if shows_more else None
    for index, (target, own) in enumerate(zip(model.targets, readings.by_target(), strict=True)):
        old = target.preprocessor
        schedule = schedule_for(old.schedule, readings.events)
        if schedule and history is not None:
            windows = Windows(old, model.encoder, own)
            values = np.concatenate([history[..., index], with_closures(windows.cleaned(), windows.readings, schedule)])
            times = continued(readings.times, model.step, len(history), 0)
            whole = replace(windows.readings, values=values[..., None], times=times)
            schedule = learnt(schedule, whole, old.calendar, old.target, len(history))
        targets.append(replace(target, preprocessor=replace(old, schedule=schedule)))
    return replace(model, targets=tuple(targets))
