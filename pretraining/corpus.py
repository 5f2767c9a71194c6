"""Many cities in one table on the device, and batches of windows that mix them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from citycast.core.data import Array, numbered
from citycast.features.context import Sampling
from citycast.features.gathering import rows_of, take
from citycast.graphs.correlation import most_alike
from citycast.models.citynet.neighbours import NEIGHBOURS, Neighbours
from citycast.preprocessing.almanac import EVE, LONGEST_LOOK_BACK, almanac
from citycast.preprocessing.likeness import MOST_ROWS, departures, likeness
from pretraining.city import DAY, SENSORS, City, Draws


class Prepared(NamedTuple):
    """A city as arrays of a common width."""

    values: Array
    almanac: Array
    facts: tuple[int, int, int]
    """The first row's time, the first row that may be a cutoff, and the almanac's first day."""
    error: float
    """The mean error of a naive forecast, by which the city's loss is scaled."""
    tables: tuple[Array, ...]
    """Its sampling, and then its neighbours."""

    @classmethod
    def of(cls, city: City, seed: int, first_cutoff: int = 0) -> Self:
        """Neighbours come from a random span, or from the rows before the first cutoff if that is given."""
        random, values, times = Draws(seed), city.values.astype(np.float32), city.times
        values = np.pad(values, ((0, 0), (0, SENSORS - values.shape[1])), constant_values=np.nan)
        read = np.flatnonzero(np.isfinite(values[: first_cutoff or None]).any(axis=1))
        count = min(
            len(read), MOST_ROWS if first_cutoff or random.chance(0.6) else round(random.between(24, MOST_ROWS))
        )
        rows = read[-count:] if first_cutoff else read[random.integers(len(read) - count + 1) :][:count]
        apart = departures(values[rows], times[rows], city.step)
        neighbours = Neighbours.of([most_alike(likeness(apart), numbered(SENSORS), NEIGHBOURS, 0)]).described(apart)
        days = range(
            city.start // DAY - LONGEST_LOOK_BACK - 30, times[-1] // DAY + 60 if city.step <= DAY else city.start // DAY
        )
        lags = [max(1, min(length * DAY // city.step, len(values) // 2)) for length in (1, 7)]
        error = min(_mean(np.abs(values[lag:] - values[:-lag])) for lag in lags)
        sampling = Sampling.of(city.step, city.kind, city.whole, city.kind == "net")
        tables = tuple(one[0].numpy() for one in (*sampling, *neighbours))
        return cls(
            values, almanac(days, city.holidays).astype(np.int16), (city.start, first_cutoff, days.start), error, tables
        )


def _mean(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) + 1e-6 if len(known) else math.inf


class Windows(NamedTuple):
    """A batch of cutoffs, each in its own city. It is the ``Past`` that the context is gathered from."""

    values: Tensor
    days: Tensor
    row: Tensor
    """(window, 1), as the next four are."""
    time: Tensor
    day_offset: Tensor
    first: Tensor
    """The first step that is forecast."""
    rows_left: Tensor
    steps: int
    sensors: Tensor
    """(window, 1, sensor) the columns that are read."""
    kept: Tensor
    """(window, 1, sensor) how many steps of history there are."""
    gap: Tensor
    """(window, 2, sensor) the steps back from which and up to which readings are hidden."""
    error: Tensor
    sampling: Sampling
    neighbours: Neighbours

    def read(self, steps: Tensor) -> Tensor:
        back = -steps.flatten(1).unsqueeze(-1)
        hidden = (back < 0) | (back >= self.kept) | ((back >= self.gap[:, :1]) & (back < self.gap[:, 1:]))
        values = self._cells(steps.flatten(1))
        return values.masked_fill(hidden, math.nan).unflatten(1, steps.shape[1:])

    def local_time(self, steps: Tensor) -> Tensor:
        return self.time + steps * self.sampling.seconds

    def steps_to(self, local_time: Tensor) -> Tensor:
        seconds = self.sampling.seconds
        return ((local_time.flatten(1) - self.time + seconds // 2) // seconds).view(local_time.shape)

    def almanac(self, local_time: Tensor) -> Tensor:
        rows = (local_time.flatten(1) // DAY + self.day_offset).view(local_time.shape)
        return rows_of(self.days, rows).long()

    def actual(self) -> Tensor:
        """(window, step, sensor) what followed, at the sensors that have any history."""
        steps = self.first + torch.arange(self.steps, device=self.first.device)
        unknown = (steps > self.rows_left).unsqueeze(-1) | (self.kept == 0)
        return self._cells(steps).masked_fill(unknown, math.nan)

    def _cells(self, steps: Tensor) -> Tensor:
        rows = (self.row + steps).clamp(0, len(self.values) - 1)
        return take(self.values.view(-1), rows.unsqueeze(-1) * SENSORS + self.sensors)


@dataclass(frozen=True)
class Corpus:
    """The cities end to end. Each table but the first three has a row for each city."""

    values: Tensor
    days: Tensor
    cutoffs: Tensor
    """The rows with a reading soon after them."""
    facts: Tensor
    """The first row, the rows, the first time, the day offset, and the first and the number of its ``cutoffs``."""
    errors: Tensor
    tables: tuple[Tensor, ...]

    @classmethod
    def of(cls, cities: Sequence[Prepared], device: torch.device) -> Self:
        """Join the cities on a device."""
        facts, cutoffs, row, day, taken = [], [], 0, 0, 0
        for city in cities:
            (start, first_cutoff, first_day), rows = city.facts, len(city.values)
            own = first_cutoff + np.flatnonzero(np.isfinite(city.values[first_cutoff + 1 :, ::3]).any(axis=1))
            own = own if len(own) else np.zeros(1, int)
            if city.tables[0][0] <= DAY:  # holidays are rare, and matter
                flags = city.almanac[(start + own * int(city.tables[0][0])) // DAY - first_day]
                own = np.r_[own, own[flags[:, EVE] > 0].repeat(3 * (not first_cutoff))]
            facts.append((row, rows, start, day - first_day, taken, len(own)))
            cutoffs.append(own)
            row, day, taken = row + rows, day + len(city.almanac), taken + len(own)

        def joined(arrays: Sequence[Array]) -> Tensor:
            return torch.cat([torch.as_tensor(one).to(device) for one in arrays])

        tables = tuple(joined([np.stack(same)]) for same in zip(*(city.tables for city in cities), strict=True))
        values, days = joined([city.values for city in cities]), joined([city.almanac for city in cities])
        errors = joined([np.array([city.error for city in cities], np.float32)])
        return cls(values, days, joined(cutoffs), joined([np.array(facts)]), errors, tables)

    def windows(self, cities: Tensor, sensors: int, steps: int, hardship: bool = True) -> Windows:
        """A random cutoff in each of these cities, for that many adjacent sensors and consecutive steps.

        With ``hardship``, some windows lose history, sensors or neighbours.
        """
        count, device = len(cities), cities.device

        def draw(*shape: int) -> Tensor:
            return torch.rand(count, *shape, device=device)

        def between(low: Tensor | float, high: Tensor, *shape: int) -> Tensor:
            return (low * (high / low) ** draw(*shape)).long()

        def some(share: float, *shape: int) -> Tensor:
            return draw(*shape) < share * hardship

        start, rows, time, day_offset, taken, offered = self.facts[cities].unsqueeze(-1).unbind(dim=1)
        sampling = Sampling(*(one[cities] for one in self.tables[:-2]))
        neighbours = Neighbours(*(one[cities] for one in self.tables[-2:]))
        row = self.cutoffs[taken + (draw(1) * offered).long().minimum(offered - 1)]
        day = (DAY / sampling.seconds).clamp(min=2)
        choice = draw(1)
        reach = torch.where(choice < 0.45, 12, day * torch.where(choice < 0.82, 1, torch.where(choice < 0.98, 7, 28)))
        first = 1 + (draw(1) * (reach - steps / 2).minimum(rows - row - 1).clamp(min=0) * (choice > 0.33)).long()

        day, history = day.unsqueeze(-1), row.unsqueeze(-1) + 1
        kept = torch.where(some(0.22, 1, 1), between(0.8 * day, 40 * day, 1, 1), history)
        kept = torch.where(some(0.03, 1, 1), between(1.0, day, 1, 1), kept)
        kept = torch.where(some(0.1, 1, 1) & some(0.25, 1, sensors), between(1.0, 14 * day, 1, sensors), kept).minimum(
            history
        )
        kept = kept * ~(
            some(0.2, 1, 1) & (torch.arange(sensors, device=device) >= between(1.0, 0 * day + sensors, 1, 1))
        )
        dark = between(1.0, 10 * day, 1, sensors) * (some(0.12, 1, 1) & (draw(1, sensors) < 0.5 * draw(1, 1)))
        stale, given = some(0.04, 1, 1), between(1.0, day, 1, 1)  # the latest readings, and an older stored history
        gap = torch.cat(
            [(given * stale).expand_as(dark), torch.where(stale, given + between(1.0, 10 * day, 1, 1), dark)], dim=1
        )

        offset = (draw(1, 1) * (SENSORS // sensors)).long() * sensors
        own = offset + torch.arange(sensors, device=device)
        senders, edges = (
            one.gather(1, own.view(count, -1, *[1] * (one.ndim - 2)).expand(-1, -1, *one.shape[2:]))
            for one in neighbours
        )
        inside = (senders >= offset) & (senders < offset + sensors)
        neighbours = Neighbours((senders - offset) * inside, edges * inside.unsqueeze(-1))
        linked = (kept[:, 0] > 0) & ~some(0.05, 1) & ~some(0.04, sensors)
        linked = linked.unsqueeze(-1) & neighbours.gathered(linked)
        neighbours = neighbours._replace(edges=neighbours.edges * linked.unsqueeze(-1))
        where = start + row, time + row * sampling.seconds, day_offset, first, rows - row - 1
        return Windows(self.values, self.days, *where, steps, own, kept, gap, self.errors[cities], sampling, neighbours)
