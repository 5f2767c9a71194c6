"""A small network that weighs the estimates and both sides of a gap. It learns on hidden readings."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.filling.edges import nearest_rows
from citycast.filling.regression import Estimates
from citycast.forecasting.recipe import Recipe
from citycast.models.citynet.distribution import LEVELS, MEDIAN, NORMAL_SCORES
from citycast.training.optimizer import make_optimizers

_WIDTH, _BATCH, _UPDATES, _EPOCHS = 64, 512, 700, 12
_REACHES = (1, 3, 12)


class Inputs(NamedTuple):
    """What the network is given for some missing cells."""

    x: Tensor
    """(cell, feature)."""
    base: Tensor
    """The regression's estimate."""
    size: Tensor
    """The mean size of its errors at the sensor."""


def inputs_at(values: Tensor, found: Estimates, slots: int, batches: Iterable[Tensor]) -> Iterator[Inputs]:
    """For each batch of (cell, 2) rows and sensors that are missing in these (time, sensor) values."""
    known, errors = ~values.isnan(), values - found.bent
    running = (errors.nan_to_num(), errors.nan_to_num().abs(), known)
    sums, sizes, counts = (F.pad(one.cumsum(dim=0, dtype=torch.float64), (0, 0, 1, 0)) for one in running)
    usual_sizes, lowest = errors.abs().nanmean(dim=0).nan_to_num(1) + 0.01, values.nan_to_num(torch.inf).amin(dim=0)
    tables = _Tables(errors, sums, sizes, counts, nearest_rows(known), usual_sizes, lowest)
    return (_inputs(values, found, tables, slots, (batch[:, 0], batch[:, 1])) for batch in batches)


class _Tables(NamedTuple):
    """The regression's errors at the readings; their running sums, sizes and counts; and facts of each sensor."""

    errors: Tensor
    sums: Tensor
    sizes: Tensor
    counts: Tensor
    nearest: tuple[Tensor, Tensor]
    usual_sizes: Tensor
    lowest: Tensor


def _inputs(values: Tensor, found: Estimates, tables: _Tables, slots: int, cells: tuple[Tensor, Tensor]) -> Inputs:
    (row, sensor), (errors, sums, sizes, counts, *_) = cells, tables
    base, scale, last = found.bent[cells], tables.usual_sizes[sensor], len(values) - 1

    def mean(totals: Tensor, first: Tensor, end: Tensor) -> Tensor:
        first, end = first.clamp(0, last + 1), end.clamp(0, last + 1)
        return (
            (totals[end, sensor] - totals[first, sensor]) / (counts[end, sensor] - counts[first, sensor] + 0.3)
        ).float()

    signed = [one[cells] - base for one in found[:3]]
    plain = [base, found.support[cells], (found.departure[cells] + 0.01).log(), scale.log()]
    for sign, side in zip((-1, 1), (one[cells] for one in tables.nearest), strict=True):
        distance, edge = (side - row).abs().float() + 1e4 * ((side < 0) | (side > last)), side.clamp(0, last)
        near = [(-distance / one).exp() for one in (2, 8)]
        spans = [
            (side + 1 - one, side + 1) if sign < 0 else (side, side + one)
            for one in (*_REACHES, max(slots, 24), 7 * max(slots, 6))
        ]
        signed += [mean(sums, *one) for one in spans] + [mean(sums, *spans[0]) * one for one in near]
        signed += [(values[edge, sensor] - base).nan_to_num() * one for one in (1, near[1])]
        plain += [distance.log() / 2, *near, (mean(sizes, *spans[2]) / scale + 0.1).log()]
    for days in ((-1, 1), (-2, 2, -3, 3), (-7, 7)):  # the errors at this time on the days around
        around = torch.stack([errors[(row + day * slots).clamp(0, last), sensor] for day in days])
        signed.append(around.nan_to_num().sum(dim=0) / len(days))
    plain += [(base - tables.lowest[sensor]).clamp(0, 9).div(scale).log1p()]
    x = torch.cat([(torch.stack(signed, dim=1) / scale[:, None] / 2).asinh(), torch.stack(plain, dim=1)], dim=1)
    return Inputs(x, base, scale)


class Stacker(nn.Module):
    """Gives the quantiles at CityNet's ``LEVELS``, as errors of the regression in units of their usual size."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU())
        self.output, self.direct = nn.Linear(_WIDTH, len(LEVELS) + 3), nn.Linear(inputs, 1)
        for weight in (*self.output.parameters(), *self.direct.parameters()):
            nn.init.zeros_(weight)
        self.stretch = 1.0
        """What the quantiles' distances from the median are multiplied by."""

    def forward(self, x: Tensor) -> Tensor:
        shift, gates, gaps = self.output(self.layers(x)).split([1, 3, len(LEVELS) - 1], dim=1)
        steps = F.pad((gaps.clamp(-8, 5).exp() * torch.tensor(NORMAL_SCORES).diff()).cumsum(dim=1), (1, 0))
        median = shift + self.direct(x) + (gates * x[:, :3].sinh()).sum(dim=1, keepdim=True)
        return median + self.stretch * (steps - steps[:, MEDIAN : MEDIAN + 1])

    @torch.no_grad()
    def quantiles(self, x: Tensor) -> Tensor:
        """(cell, level)."""
        return self(x)

    @torch.enable_grad()
    def learn(self, x: Tensor, errors: Tensor, weights: Tensor) -> None:
        """By the pinball loss, in which the median counts most."""
        updates, levels = min(_UPDATES, max(_EPOCHS * len(x) // _BATCH, 60)), torch.tensor(LEVELS)
        (optimizer,) = make_optimizers(self, Recipe(optimizer="adamw", weight_decay=0.1))
        emphasis = 1 + 3 * (levels == 0.5)
        for update in range(updates):
            optimizer.param_groups[0]["lr"] = 1e-2 * min(1, (update + 1) / 20) * (1 - update / updates)
            batch = torch.randint(len(x), (_BATCH,))
            misses = errors[batch, None] - self(x[batch])
            (misses * (levels - (misses < 0).float()) * emphasis * weights[batch, None]).mean().backward()
            with torch.no_grad():
                optimizer.step()
            self.zero_grad()
