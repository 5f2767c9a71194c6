"""A model that learns from its context, widened to sensors that its fit did not have."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from citycast.core import spill
from citycast.core.data import Array, Readings
from citycast.forecasting.model import TrainedModel
from citycast.forecasting.model_parts import TargetModel
from citycast.preprocessing.faults import FaultRules


def including(model: TrainedModel, ids: Sequence[str]) -> TrainedModel:
    """The model with any of these sensors that it lacks after its own, if it can take them. Otherwise, as it is.

    Nothing is learnt of them, so a backtest knows nothing of their future. Only the fault rules that hold for any
    sensor apply, and their usual values are those of an average one.
    """
    known = set(model.preprocessor.ids)
    new = tuple(name for name in ids if name not in known)
    if not new or not model.encoder.learns_from_context or model.settings.task.protocol:
        return model
    locations = model.locations and model.locations.select(model.preprocessor.ids + new)
    return replace(model, targets=tuple(_widened(one, new) for one in model.targets), locations=locations)


def counting_sensors(readings: Readings) -> list[str]:
    """The sensors that have any reading but 0."""
    values, counts = readings.values[..., : readings.targets], np.zeros(len(readings.ids), bool)
    for rows in spill.row_blocks(values):
        if not counts.all():
            counts |= (np.abs(values[rows]) > 0).any(axis=(0, 2))
    return [readings.ids[one] for one in np.flatnonzero(counts)]


def _widened(target: TargetModel, new: tuple[str, ...]) -> TargetModel:
    old, resampler, count = target.preprocessor, target.resampler, len(new)
    preprocessor = replace(
        old,
        ids=old.ids + new,
        rules=_widened_rules(old.rules, count),
        profile=np.concatenate([old.profile, old.profile.mean(axis=1, keepdims=True).repeat(count, axis=1)], axis=1),
        typical=None if old.typical is None else _padded(old.typical, count, old.typical.mean(axis=-1, keepdims=True)),
        units=replace(old.units, top=_padded(old.units.top, count, 0)),
        usual_range=None if old.usual_range is None else _padded(old.usual_range, count, [[-np.inf], [np.inf]]),
        unseen=None if old.unseen is None else _padded(old.unseen, count, 0),
    )
    if resampler:
        unseen = None if resampler.unseen is None else _padded(resampler.unseen, count, 0)
        resampler = replace(
            resampler, ids=resampler.ids + new, rules=_widened_rules(resampler.rules, count), unseen=unseen
        )
    return replace(target, preprocessor=preprocessor, resampler=resampler)


def _widened_rules(rules: FaultRules, count: int) -> FaultRules:
    return replace(
        rules,
        stuck_after=_padded(rules.stuck_after, count, rules.stuck_after.max()),
        caps=None if rules.caps is None else _padded(rules.caps, count, np.nan),
        peaks=None if rules.peaks is None else _padded(rules.peaks, count, np.fmax.reduce(rules.peaks)),
        usual_counts=None if rules.usual_counts is None else _padded(rules.usual_counts, count, 0),
    )


def _padded(table: Array, count: int, value: object) -> Array:
    """A table whose last axis is the sensors, with that many more."""
    return np.concatenate([table, np.full((*table.shape[:-1], count), value, table.dtype)], axis=-1)
