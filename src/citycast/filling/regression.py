"""Each sensor's value, as its profiles and the other sensors at that time tell it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from citycast.filling.edges import bridged, smoothed
from citycast.filling.profiles import Days

_NEIGHBOURS, _CLOSEST, _FACTORS, _BENDS = 20, 6, 8, 64
_MOST_ROWS, _VALUES_AT_ONCE = 10_000, 3_000_000
_RIDGE = 30.0


class Estimates(NamedTuple):
    """Each is (time, sensor). None uses the cell's own reading."""

    typical: Tensor
    alike: Tensor
    linear: Tensor
    bent: Tensor
    """By a regression that can follow a neighbour in a queue otherwise than in free flow."""
    support: Tensor
    """How much of the closest neighbours was read."""
    departure: Tensor
    """How far those lay from their profiles."""


def estimates(values: Tensor, days: Days, rows: Tensor) -> Estimates:
    """From (time, sensor) values of about unit size. ``rows`` are those that have any reading."""
    known, (typical, alike) = ~values.isnan(), days.profiles(values)
    departures = bridged(values - typical, 0.9)
    sample = rows[:: -(-len(rows) // _MOST_ROWS)]
    neighbours = _most_alike(departures[sample] * known[sample])
    city = _Regressors(typical, alike, neighbours, known, sample, days.slots)
    linear = city.fitted(values, departures, bends=0)
    departures = torch.where(known, departures, linear + bridged(values - linear, 0.85) - typical)
    closest = neighbours[:, :_CLOSEST]
    weights = 1 / (2 + torch.arange(closest.shape[1]))
    support, apart = (
        sum((weight * one[:, own] for weight, own in zip(weights, closest.T, strict=True)), torch.zeros_like(one))
        for one in (known.float(), departures.abs())
    )
    return Estimates(typical, alike, linear, city.fitted(values, departures, _BENDS), support, apart)


def _most_alike(departures: Tensor) -> Tensor:
    """(sensor, neighbour) by the correlation of their departures, and of those departures' changes."""
    series = torch.cat([F.normalize(one, dim=0) for one in (departures, departures[2:] - departures[:-2])])
    found = []
    for own in torch.arange(series.shape[1]).split(1024):
        likeness = (series[:, own].T @ series).abs().scatter_(1, own[:, None], -1)
        found.append(likeness.topk(min(_NEIGHBOURS, series.shape[1] - 1)).indices)
    return torch.cat(found)


class _Regressors:
    """What a ridge regression for each sensor is made of."""

    def __init__(self, typical: Tensor, alike: Tensor, neighbours: Tensor, known: Tensor, sample: Tensor, slots: int):
        self.typical, self.neighbours, self.known, self.sample, self.slots = typical, neighbours, known.T, sample, slots
        own = [typical, alike, smoothed(typical, 1), smoothed(typical, 3), smoothed(alike, 2), torch.ones_like(typical)]
        self.own = torch.stack([one.T for one in own], dim=1)

    def fitted(self, values: Tensor, departures: Tensor, bends: int) -> Tensor:
        """(time, sensor), from the others' departures with their gaps filled, and that many random bends of them."""
        sensors, targets = values.shape[1], (values - self.typical).T.nan_to_num()
        beside = F.pad(departures, (0, 0, 1, 1))
        series = (
            departures,
            departures + self.typical,
            beside[:-2],
            beside[2:],
            smoothed(departures, 4),
            smoothed(departures, self.slots // 2),
        )
        tables = [one.T.contiguous() for one in series]
        counts = (_NEIGHBOURS, _CLOSEST, *[_CLOSEST if bends else 2] * 4)
        rank = min(_FACTORS, sensors // 8, len(self.sample) // 8)
        loadings = torch.svd_lowrank(departures[self.sample], min(rank + 2, sensors, len(self.sample)))[2][:, :rank]
        factors, found = (departures @ loadings).T, []
        mix = _random_bends(bends, min(_CLOSEST, sensors - 1))
        for own in torch.arange(sensors).split(max(1, _VALUES_AT_ONCE // (len(values) * 120))):
            near = [table[self.neighbours[own, :count]] for table, count in zip(tables, counts, strict=True)]
            others = (
                factors - loadings[own, :, None] * tables[0][own, None]
            )  # the city's factors without the sensor itself
            bent = (mix @ torch.cat([self.own[own][:, [0, -1]], near[1]], dim=1)).relu()
            x = torch.cat([self.own[own], *near, others / 2, others * self.own[own, :1] / 4, bent], dim=1)
            found.append(self._solved(x, targets[own], self.known[own]))
        return self.typical + torch.cat(found).T

    def _solved(self, x: Tensor, targets: Tensor, known: Tensor) -> Tensor:
        """(sensor, time) from (sensor, regressor, time)."""
        rows = slice(None) if len(self.sample) == x.shape[2] else self.sample
        used, y = x[..., rows] * known[:, None, rows], targets[:, rows, None]
        products = torch.from_numpy(np.stack([one @ one.T for one in used.numpy()]))  # NumPy uses their symmetry
        variance = y.square().sum(dim=1, keepdim=True) / known[:, rows].sum(dim=1).clamp(min=1)[:, None, None]
        ridge = (_RIDGE * variance + 1e-2) * torch.eye(x.shape[1])
        return (torch.linalg.solve(products.double() + ridge, (y.mT @ used.mT).mT.double()).float().mT @ x)[:, 0]


def _random_bends(count: int, neighbours: int) -> Tensor:
    """(bend, input) weights of the sensor's profile, a constant, and its neighbours, the closest most."""
    mix = F.normalize(
        torch.randn(count, 2 + neighbours) / torch.tensor([2, 1, *range(1, neighbours + 1)]) ** 0.5, dim=1
    )
    mix[:, 1] = torch.randn(count)
    return mix
