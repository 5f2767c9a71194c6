"""Each sensor's value, as its profiles and the other sensors at that time tell it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from citycast.core.data import Array
from citycast.filling.edges import bridged, smoothed
from citycast.filling.profiles import Days
from citycast.graphs.nearest import nearest

_NEIGHBOURS, _CLOSEST, _FACTORS, _BENDS = 20, 6, 8, 64
_MOST_ROWS = 16_000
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
    """From (time, sensor) values of about unit size. ``rows`` are those that have a reading or need one."""
    known, (typical, alike) = ~values.isnan(), days.profiles(values)
    departures = bridged(values - typical, 0.9)
    sample = _some_of(rows)
    neighbours = _most_alike(departures[sample] * known[sample])
    city = _Regressors(typical, alike, neighbours, known, rows, days.slots)
    linear = city.fitted(values, departures, bends=0)
    departures = torch.where(known, departures, linear + bridged(values - linear, 0.85) - typical)
    closest = neighbours[:, :_CLOSEST]
    weights = 1 / (2 + torch.arange(closest.shape[1]))
    support, apart = (
        sum((weight * one[:, own] for weight, own in zip(weights, closest.T, strict=True)), torch.zeros_like(one))
        for one in (known.float(), departures.abs())
    )
    return Estimates(typical, alike, linear, city.fitted(values, departures, _BENDS), support, apart)


def _some_of[T: (Tensor, Array)](series: T) -> T:
    """Evenly spaced times on the last axis, enough to fit a regression."""
    return series[..., :: -(-series.shape[-1] // _MOST_ROWS)]


def _most_alike(departures: Tensor) -> Tensor:
    """(sensor, neighbour) by the correlation of their departures, and of those departures' changes."""
    series = torch.cat([F.normalize(one, dim=0) for one in (departures, departures[2:] - departures[:-2])])
    return torch.from_numpy(nearest(series.numpy().T, _NEIGHBOURS, either_sign=True)[0])


class _Regressors:
    """What a ridge regression for each sensor is made of."""

    def __init__(self, typical: Tensor, alike: Tensor, neighbours: Tensor, known: Tensor, rows: Tensor, slots: int):
        self.typical, self.neighbours, self.rows, self.slots = typical, neighbours, rows, slots
        self.known, self.sample = self._by_sensor(known), _some_of(rows)
        own = [typical, alike, smoothed(typical, 1), smoothed(typical, 3), smoothed(alike, 2), torch.ones_like(typical)]
        self.own = np.stack([self._by_sensor(one) for one in own], axis=1)

    def _by_sensor(self, table: Tensor) -> Array:
        return np.ascontiguousarray(table[self.rows].T.numpy())

    def fitted(self, values: Tensor, departures: Tensor, bends: int) -> Tensor:
        """(time, sensor), from the others' departures with their gaps filled, and that many random bends of them."""
        sensors, targets = values.shape[1], self._by_sensor((values - self.typical).nan_to_num())
        beside = F.pad(departures, (0, 0, 1, 1))
        series = (
            departures,
            departures + self.typical,
            beside[:-2],
            beside[2:],
            smoothed(departures, 4),
            smoothed(departures, self.slots // 2),
        )
        tables, own = [self._by_sensor(one) for one in series], self.own
        counts, neighbours = (_NEIGHBOURS, _CLOSEST, *[_CLOSEST if bends else 2] * 4), self.neighbours.numpy()
        rank = min(_FACTORS, sensors // 8, len(self.sample) // 8)
        loadings = torch.svd_lowrank(departures[self.sample], min(rank + 2, sensors, len(self.sample)))[2][:, :rank]
        factors, mix = self._by_sensor(departures @ loadings), _random_bends(bends, min(_CLOSEST, sensors - 1))
        found, x = np.empty_like(targets), None
        for sensor, loading in enumerate(loadings.numpy()):  # one at a time, so that its regressors stay in the cache
            near = [table[neighbours[sensor, :count]] for table, count in zip(tables, counts, strict=True)]
            others = (factors - loading[:, None] * tables[0][sensor]) / 2  # the city's factors without the sensor
            plain = [own[sensor], *near, others, others * (own[sensor, 0] / 2)]
            x = np.empty((sum(map(len, plain)) + bends, len(self.rows)), np.float32) if x is None else x
            np.concatenate(plain, out=x[: len(x) - bends])
            mixed = np.concatenate([own[sensor, [0, -1]], near[1]])
            bent = np.matmul(mix, mixed, out=x[len(x) - bends :])
            np.maximum(bent, 0, out=bent)
            found[sensor] = self._solved(x, targets[sensor], self.known[sensor])
        return self.typical.index_add(0, self.rows, torch.from_numpy(found).T)

    def _solved(self, x: Array, targets: Array, known: Array) -> Array:
        """(time,) from (regressor, time). The targets are 0 where they are not known."""
        used, y, known = np.ascontiguousarray(_some_of(x)), _some_of(targets), _some_of(known)
        chosen = np.compress(known if (few := 2 * known.sum() < len(y)) else ~known, used, axis=1)
        products = chosen @ chosen.T if few else used @ used.T - chosen @ chosen.T
        ridge = (_RIDGE * (y @ y) / max(known.sum(), 1) + 1e-2 + 1e-6 * products.diagonal()) * np.eye(len(x))
        return np.asarray(np.linalg.solve(products + ridge, used @ y).astype(np.float32) @ x)


def _random_bends(count: int, neighbours: int) -> Array:
    """(bend, input) weights of the sensor's profile, a constant, and its neighbours, the closest most."""
    mix = F.normalize(
        torch.randn(count, 2 + neighbours) / torch.tensor([2, 1, *range(1, neighbours + 1)]) ** 0.5, dim=1
    )
    mix[:, 1] = torch.randn(count)
    return mix.numpy()
