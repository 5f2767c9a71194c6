"""The distribution of each missing value of one target, and a trial on readings that are hidden."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from citycast.core.data import Array
from citycast.core.devices import seeded
from citycast.filling.profiles import Days
from citycast.filling.regression import estimates
from citycast.filling.stacking import Inputs, Stacker, inputs_at
from citycast.models.citynet.distribution import HIGH, LOW, MEDIAN

_HIDDEN_SHARE, _MOST_HIDDEN, _MOST_COPIES, _BLOCKS = 0.12, 250_000, 3000, 24
_VALUES_TRIED, _MOST_TRIALS = 1_000_000, 10
"""A small table is tried several times, with other readings hidden, lest the stacker learn its gaps by heart."""
_CHECKED_SHARE, _FEWEST_TO_LEARN, _CELLS_AT_ONCE = 0.15, 200, 1_000_000


class Guesses(NamedTuple):
    """Some cells, and for each its quantiles at CityNet's levels."""

    cells: tuple[Array, Array]
    """Rows and sensors."""
    quantiles: Array
    """(cell, level). A whole number stands for all that rounds to it."""


@dataclass(frozen=True)
class _Scale:
    """Between the user's units and values of about unit size. Counts go by their root."""

    counts: bool
    half: float
    centre: Tensor
    unit: Tensor

    @classmethod
    def of(cls, values: Tensor, counts: bool, whole: bool) -> Self:
        roots = cls(counts, whole / 2, torch.zeros(1), torch.ones(1))(values, slice(None))
        centre = roots.nanmean(dim=0).nan_to_num()
        unit = (roots - centre).square().nanmean(dim=0).sqrt().nan_to_num()
        return cls(counts, whole / 2, centre, (unit + unit.mean()) / 2 + 1e-4 * centre.abs() + 1e-12)

    def __call__(self, values: Tensor, sensors: Tensor | slice) -> Tensor:
        roots = (values + self.half).clamp(min=0).sqrt() if self.counts else values
        return (roots - self.centre[sensors]) / self.unit[sensors]

    def undone(self, scaled: Tensor, sensors: Tensor) -> Tensor:
        roots = scaled * self.unit[sensors] + self.centre[sensors]
        return roots.clamp(min=0).square() - self.half if self.counts else roots


class _Trial(NamedTuple):
    """The stacker's inputs at hidden cells, and then those cells, the regression's errors, and what each is worth."""

    x: Tensor
    base: Tensor
    size: Tensor
    cells: Tensor
    errors: Tensor
    weights: Tensor


def guessed(values: Array, wanted: Array, days: Days, counts: bool, whole: bool) -> tuple[Guesses, Guesses]:
    """For the ``wanted`` cells of (time, sensor) values, and for the trial's. The same values give the same guesses."""
    with seeded(0, torch.device("cpu")):
        given, gaps = torch.tensor(values), torch.nonzero(torch.tensor(wanted))
        rows = torch.tensor(np.flatnonzero((wanted | ~np.isnan(values)).any(axis=1)))
        scale = _Scale.of(given, counts, whole)
        scaled = scale(given, slice(None))

        def tried() -> _Trial:
            cells = torch.nonzero(hidden := _hidden(~given.isnan(), gaps, days.slots))
            known, (row, sensor) = scaled.masked_fill(hidden, torch.nan), cells.T
            x, base, size = next(inputs_at(known, estimates(known, days, rows), days.slots, [cells]))
            actual = scale(given[row, sensor] + whole * (torch.rand(len(cells)) - 0.5), sensor)
            worth = scale.undone(base + size, sensor) - scale.undone(base, sensor)
            return _Trial(x, base, size, cells, (actual - base) / size, worth.sqrt())

        trial, *more = (tried() for _ in range(np.clip(_VALUES_TRIED // given.numel(), 1, _MOST_TRIALS)))
        stacker = _learnt(_Trial(*map(torch.cat, zip(trial, *more, strict=True))), days.slots)

        def quantiles(inputs: Inputs | _Trial, sensors: Tensor) -> Array:
            return scale.undone(
                inputs.base[:, None] + inputs.size[:, None] * stacker.quantiles(inputs.x), sensors[:, None]
            ).numpy()

        parts = gaps.split(_CELLS_AT_ONCE)
        each = zip(inputs_at(scaled, estimates(scaled, days, rows), days.slots, parts), parts, strict=True)
        found = np.concatenate([quantiles(inputs, part[:, 1]) for inputs, part in each])
        row, sensor = trial.cells.T
        return Guesses(np.nonzero(wanted), found), Guesses((row.numpy(), sensor.numpy()), quantiles(trial, sensor))  # type: ignore[arg-type]


def _hidden(known: Tensor, gaps: Tensor, slots: int) -> Tensor:
    """Readings to hide: copies of the table's own (cell, 2) gaps, moved to other days and sensors."""
    (rows, sensors), most = known.shape, min(_HIDDEN_SHARE * int(known.sum()), _MOST_HIDDEN)
    if len(gaps) > most:
        blocks = gaps[:, 0] * _BLOCKS // rows
        order = torch.randperm(_BLOCKS)
        before = (sizes := blocks.bincount(minlength=_BLOCKS)[order]).cumsum(dim=0) - sizes
        gaps = gaps[torch.isin(blocks, order[before < most])]
    copies, day = int(np.clip(most // len(gaps), 1, _MOST_COPIES)), slots if rows >= 4 * slots else 1
    later = day * torch.randint(1, max(rows // day, 2), (copies, 1))
    hidden = torch.zeros_like(known)
    hidden[(gaps[:, 0] + later) % rows, (gaps[:, 1] + torch.randint(sensors, (copies, 1))) % sensors] = True
    return hidden & known


def _learnt(trial: _Trial, slots: int) -> Stacker:
    """A stacker that has learnt from most of the hidden cells, with its bands stretched to hold on the others."""
    stacker, (cells, errors, weights) = Stacker(trial.x.shape[1]), trial[3:]
    if len(cells) < _FEWEST_TO_LEARN:
        return stacker
    sensor_days = torch.unique(cells[:, 0] // slots * (cells[:, 1].max() + 1) + cells[:, 1], return_inverse=True)[1]
    checked = (torch.rand(int(sensor_days.max()) + 1) < _CHECKED_SHARE)[sensor_days]
    checked &= bool(checked.float().mean() < 0.5)
    stacker.learn(trial.x[~checked], errors[~checked], (weights / weights.mean().clamp(min=1e-12))[~checked])
    if checked.sum() >= _FEWEST_TO_LEARN / 4:
        low, median, high = stacker.quantiles(trial.x[checked])[:, [LOW, MEDIAN, HIGH]].T
        misses = errors[checked] - median
        stacker.stretch = float((misses / (torch.where(misses > 0, high, low) - median)).nanquantile(0.8).clamp(0.5, 3))
    return stacker
