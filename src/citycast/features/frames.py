"""The input of a model that reads frames: one for each of its lags, with the readings and what is known ahead."""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor

from citycast.clock import steps_per_day
from citycast.features.series import Batch, Cutoffs, Series


def frames(series: Series, at: Cutoffs) -> Batch:
    """(window, lag, sensor, channel), scaled and without gaps: the readings, then the known channels."""
    needs, pipeline = series.needs, series.pipeline
    offsets = [-lag for lag in needs.lags]
    values = _readings(series, at, offsets)
    x = torch.cat([series.scaled(values), known(series, at, offsets)], dim=-1)

    choice = needs.anchor_for(pipeline.kind)
    mean, unit = (0.0, 1.0) if needs.original_units else (float(pipeline.mean[0]), float(pipeline.deviation[0]))
    anchor = values[:, -1:, :, 0] if choice == "last" else series.constant([mean])
    if choice == "profile":
        anchor = series.usual("weekly", at, needs.steps)
    return Batch(x, anchor, series.constant([unit]))


def known(series: Series, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
    """The channels after the readings: the calendar, yesterday's value, the profile and the covariates."""
    needs, shape = series.needs, (len(at.rows), len(offsets), len(series.pipeline.ids))
    channels = [one.unsqueeze(-1) for one in series.calendar(at, offsets)]
    if needs.yesterday:
        yesterday = _readings(series, at, [offset - steps_per_day(series.step) for offset in offsets])
        channels.append(series.scaled(yesterday)[..., 0])
    later = [offset + needs.trained_steps[-1] for offset in offsets]
    if needs.profile:
        channels += [series.scaled(series.usual("weekly", at, one)[..., None])[..., 0] for one in (offsets, later)]
    for table, ahead in series.covariates:
        channels += [series.timed(table, at, one) for one in (offsets, later)[: 1 + ahead]]
    if not channels:
        return series.values.new_empty(*shape, 0)
    if all(one.shape[-1] == 1 for one in channels):
        return torch.stack(channels, dim=-1).expand(*shape, -1)
    return torch.stack([one.expand(shape) for one in channels], dim=-1)


def _readings(series: Series, at: Cutoffs, offsets: Sequence[int]) -> Tensor:
    """Each stretch is filled by itself, so that older rows change a forecast only by proving a run faulty."""
    stretches = groupby(enumerate(offsets), key=lambda pair: pair[1] - pair[0])
    parts = [series.filled(at, [offset for _, offset in stretch])[1] for _, stretch in stretches]
    return torch.cat(parts, dim=1) if parts[1:] else parts[0]
