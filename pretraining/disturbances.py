"""What befalls a city and its sensors: lockdowns, roadworks, closures, events and outages."""

import numpy as np

from citycast.core.data import Array
from pretraining.city import DAY, HOUR, Draws


def changes(random: Draws, shape: tuple[int, int], step: int) -> Array:
    """(time, sensor) what the traffic is multiplied by."""
    (rows, sensors), day = shape, DAY / step
    factors, days = np.ones(shape, np.float32), min(rows / day, rows / 2)

    def span(shortest: float, longest: float) -> tuple[slice, Array]:
        """Some rows, from lengths in days, and their positions."""
        length = max(1, round(random.between(shortest, longest) * day))
        start = int(random.integers(rows))
        return slice(start, start + length), np.arange(min(length, rows - start))[:, None]

    def nearby() -> Array:
        """How much each sensor feels something that happens at one of them."""
        return np.exp(-np.abs(np.arange(sensors) - random.integers(sensors)) / random.between(0.15, 2.5))

    for _ in range(random.poisson(random.pick({0: 4, 1: 1}) * min(days / 45, 1 + days / 200))):  # the whole city shifts
        part, since = span(10, 1500)
        size = (
            random.pick({-1: 1, 1: 1})
            * random.between(0.15, 1.3)
            * (1 + random.uniform(0, 0.4) * random.noise(sensors))
        )
        onset = 1 - np.exp(-(since + 1) / (day * random.pick({1e-3: 1, random.between(0.3, 6): 1})))
        by_hour = 1 + random.pick({0: 1, 0.3: 1}) * np.sin(2 * np.pi * since / max(day, 1) + random.uniform(0, 7))
        factors[part] *= np.exp(size * onset * by_hour * np.exp(-since / (day * random.between(30, 3000))))
    for _ in range(random.poisson(days * random.between(0.001, 0.02))):  # a strike, a storm, a festival
        part, since = span(0.15, 2.5)
        factors[part] *= np.exp(random.normal(-0.25, 0.4) * (1 + 0.3 * random.noise(sensors)))
    for _ in range(random.poisson(days * random.between(0.0005, 0.008))):  # snow or a flood, which clears slowly
        part, since = span(6, 25)
        depth = (1 - np.exp(-(since + 1) / (day * random.between(0.03, 0.5)))) * np.exp(
            -((since / len(since) * 2.2) ** 2)
        )
        factors[part] *= np.exp(-random.between(0.3, 3) * depth * np.exp(0.3 * random.noise(sensors)))
    for _ in range(random.poisson(days * random.between(0.01, 0.25))):  # roadworks, and diversions
        factors[span(0.2, 200)[0]] *= np.exp(random.normal(-0.1, 0.5) * nearby())
    for _ in range(random.poisson(days * random.between(0.003, 0.1))):  # a closure, perhaps daily or weekly
        period = max(day, 1) * random.pick({1: 5, 7: 1})
        part, since = span(0.05, 40) if period <= max(day, 1) else span(14, 200)
        shut = since % period < period * random.pick({2: 2 * (period <= max(day, 1)), random.uniform(0.1, 0.5): 1})
        factors[part, random.integers(sensors)] *= np.where(
            shut[:, 0], random.pick({0: 2, random.between(0.01, 0.3): 1}), 1
        )
    for _ in range(random.poisson(days * random.between(0.02, 1.5))):  # a match or a concert
        part, since = span(0.7 * HOUR / DAY, 0.4)
        size = random.between(0.2, 5) * min(1, 4 * HOUR / step)
        factors[part] *= 1 + size * np.sin(np.pi * (since + 0.5) / len(since)) ** 2 * nearby()
    return factors


def with_gaps(random: Draws, values: Array, step: int) -> Array:
    """The values with single readings, sensors and the whole feed missing now and then, and a few glitches."""
    (rows, sensors), values = values.shape, values.astype(np.float32)
    if random.chance(0.15):
        values[random.random(values.shape, np.float32) < random.between(0.002, 0.3)] = np.nan
    for _ in range(random.poisson(random.pick({0: 1, 1: 1}) * random.between(1, 60))):
        start, length = random.integers(rows), round(random.between(1, rows / 4))
        values[start : start + length, slice(None) if random.chance(0.05) else random.integers(sensors)] = np.nan
    for _ in range(random.poisson(random.pick({0: 3, 1: 1}) * random.between(5, 300))):  # a feed freezes
        start, sensor = random.integers(rows), random.integers(sensors)
        values[start : start + round(random.between(2, 200)), sensor] = values[start, sensor]
    if step <= HOUR and random.chance(0.03):  # nothing is recorded for some hours of each day
        values[(np.arange(rows) * step - random.integers(5) * HOUR) % DAY < random.integers(2, 9) * HOUR] = np.nan
    if random.chance(0.15):
        cells = tuple(random.integers(size, size=1 + values.size // 3000) for size in values.shape)
        values[cells] *= random.choice([0, 2, 3], len(cells[0]))
    return values
