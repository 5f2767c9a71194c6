"""Simulated demand: how busy each sensor is at each time, through days, weeks, seasons, holidays and weather."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
from scipy.ndimage import gaussian_filter1d

from citycast.core.data import Array
from pretraining.city import DAY, HOUR, SENSORS, Draws, sigmoid

_EPOCH = date(1970, 1, 1)
_WEEKDAY, _FRIDAY, _SATURDAY, _SUNDAY, _MONDAY = range(5)


@dataclass(frozen=True)
class Days:
    """A simulated calendar, with a row for each day."""

    first: int
    holidays: dict[date, str]
    types: Array
    """(day, 5) how much it is like a weekday, a Friday, a Saturday, a Sunday and a Monday."""
    effect: Array
    """How much the holidays and vacations take from or add to its traffic, as a logarithm."""

    @classmethod
    def draw(cls, random: Draws, count: int) -> Days:
        """Holidays on fixed dates, on fixed weekdays and around a moving feast, each with its own effect."""
        first = int(random.integers(11_000, 21_000))
        weekdays = (np.arange(first, first + count) + 3 + (random.integers(1, 3) if random.chance(0.06) else 0)) % 7
        week = [_MONDAY, _WEEKDAY, _WEEKDAY, _WEEKDAY, _FRIDAY, _SATURDAY, _SUNDAY]
        types, effect, holidays = np.eye(5)[np.array(week)[weekdays]], np.zeros(count), {}
        years = range(1968 + first // 365, 1972 + (first + count) // 365)
        feast = {year: _next_weekday(date(year, 3, 22) + timedelta(int(random.integers(29))), 6) for year in years}
        strength, bridges = random.uniform(0.3, 1.3), random.uniform(0, 0.6)

        def mark(day: date, like: int, share: float, change: float) -> None:
            if 0 <= (row := (day - _EPOCH).days - first) < count:
                share *= 1 if like == _SUNDAY else types[row, _SATURDAY : _SUNDAY + 1].sum() < 0.5
                types[row] += share * (np.eye(5)[like] - types[row])
                effect[row] += change

        for name in range(random.integers(5, 16)):
            rule, base = random.pick({"date": 5, "weekday": 2, "feast": 3}), timedelta(int(random.integers(365)))
            length, weekday = random.pick({1: 14, 2: 3, 3: 1, 5: 0.4}), random.pick({0: 4, 3: 1, 4: 1})
            after_feast = timedelta(random.pick({-48: 1, -2: 2, 1: 2, 39: 1, 50: 1, 60: 1}))
            listed = random.chance(0.85)
            rest = random.pick({1.0: 6, random.uniform(0.5, 1): 3, random.uniform(0, 0.5): 1.5})
            changes = strength * rest * (random.normal(-0.1, 0.22) + random.normal(0, 0.1, length))
            if random.chance(0.22):  # a great feast empties the streets, or fills them
                changes = changes + random.pick({-1: 6, 0.5: 1}) * random.between(0.25, 1.3)
            eve, lull = random.normal(0, 0.12), random.pick({0: 5, int(random.integers(2, 9)): 1})
            for year in years:
                day = date(2001, 1, 1) + base
                day = day.replace(year=year)
                day = {"date": day, "weekday": _next_weekday(day, weekday), "feast": feast[year] + after_feast}[rule]
                mark(day - timedelta(1), _FRIDAY, rest * 0.8, eve)
                for index, change in enumerate(changes):
                    mark(day + timedelta(index), _SUNDAY, rest, change + random.normal(0, 0.03))
                    holidays |= {day + timedelta(index): f"{name}.{index}"} if listed else {}
                for index in range(length, length + lull):
                    mark(day + timedelta(index), _SATURDAY, 0.4, -0.2 * strength)
                for bridge in (day - timedelta(1), day + timedelta(length)):
                    if bridge.weekday() == (0 if bridge < day else 4):
                        mark(bridge, _SATURDAY, bridges * rest, -0.1 * bridges)
        for _ in range(random.integers(0, 5)):  # school vacations
            begins = int(random.integers(330))
            weeks = random.pick({1: 3, 2: 3, 6: 2})
            change = random.normal(-0.08, 0.08)
            for year in years:
                monday = _next_weekday(date(year, 1, 1) + timedelta(begins + int(random.integers(8))), 0)
                for index in range(7 * weeks):
                    mark(monday + timedelta(index), _SATURDAY, 0.15, change)
        for _ in range(random.poisson(random.pick({0: 2, 1: 1}) * (1 + count / 500))):
            _keep_at_home(random, types, effect)
        return cls(first, holidays, types, effect)


def _keep_at_home(random: Draws, types: Array, effect: Array) -> None:
    """For weeks or months, working days grow quieter and more like days of rest, which change in their own way."""
    start = int(random.integers(len(types)))
    part = slice(start, start + round(random.between(10, 400)))
    since = np.arange(1, len(effect[part]) + 1)
    depth = (1 - np.exp(-since / random.between(0.2, 6))) * np.exp(-since / random.between(25, 600))
    working = 1 - types[part, _SATURDAY : _SUNDAY + 1].sum(axis=1)
    effect[part] += depth * (random.normal(-0.2, 0.4) + working * random.normal(-0.2, 0.2))
    rest = np.eye(5)[random.pick({_SATURDAY: 1, _SUNDAY: 1})]
    types[part] += (depth * working * random.uniform(0.1, 0.8))[:, None] * (rest - types[part])


def _next_weekday(day: date, weekday: int) -> date:
    return day + timedelta((weekday - day.weekday()) % 7)


def demand(random: Draws, days: Days, step: int, unrest: float) -> Array:
    """(time, sensor) rates whose mean is about 1. ``unrest`` scales all that cannot be foreseen."""
    count, slots = len(days.types), DAY // step
    rows, shapes = count * slots, _day_shapes(random, slots)
    rates = (days.types.astype(np.float32) @ shapes.reshape(5, -1)).reshape(rows, SENSORS)
    if random.chance(0.5):  # the day's shape changes with the season, or from some date on
        turn = np.arange(count)[:, None]
        turn = (
            0.5 + 0.5 * np.sin(turn / 58.13 + random.uniform(0, 7))
            if random.chance(0.7)
            else turn > random.integers(count)
        )
        other = (days.types * turn).astype(np.float32) @ (_day_shapes(random, slots) - shapes).reshape(5, -1)
        rates += random.between(0.05, 0.6) * other.reshape(rates.shape) * (rates > 0)
    if slots >= 24:  # peaks come a little earlier or later each day
        slopes = np.gradient(rates, axis=0) * (HOUR / step)
        rates += (slopes * random.drift(rows, 1, slots / 3) * (unrest * random.between(0.03, 0.25))).clip(
            -rates / 2, rates
        )

    def each(spread: float) -> Array:
        return 1 + spread * random.noise(SENSORS)

    angle = (days.first + np.arange(count)[:, None]) * (2 * np.pi / 365.25)
    seasons = sum(np.sin(turns * angle + random.uniform(0, 7)) * random.normal() / turns**1.7 for turns in range(1, 7))
    daily = seasons * min(0.9, unrest * random.between(0.02, 0.3)) * each(0.25) + days.effect[:, None] * each(0.4)
    daily += (
        (np.arange(count)[:, None] - count / 2)
        * each(0.7)
        * random.normal()
        * random.between(0.02, 0.5)
        / max(365, count / 3)
    )
    daily += random.drift(count, 1, random.between(3, 90)) * unrest * random.between(0.01, 0.1) * each(0.3)
    daily += random.drift(count, SENSORS, random.between(3, 200), random.between(0.2, 4)) * random.between(0.01, 0.15)
    daily += random.drift(count, SENSORS, 0.7, random.between(0.2, 4)) * unrest * random.between(0.005, 0.06)
    moods = np.repeat(daily.astype(np.float32), slots, axis=0)

    def memory(low: float, high: float) -> tuple[float, float]:
        """In steps, and what is left of such noise in the mean over a step."""
        steps = random.between(low, high) * HOUR / step
        return steps, unrest * min(1.0, 2 * steps) ** 0.5

    (long, left), (short, little), (local, some) = memory(5, 48), memory(0.3, 4), memory(0.3, 8)
    city = left * random.between(0.01, 0.1) * random.drift(rows, 1, long)
    city *= 1 + random.uniform(0, 1.2) * np.repeat(days.types[:, _SATURDAY : _SUNDAY + 1].sum(axis=1), slots)[:, None]
    city += little * random.between(0.005, 0.07) * random.drift(rows, 1, short)
    if random.chance(0.6):  # rain keeps cyclists at home, and fills taxis
        rain = (0.7 * random.drift(rows, 1, 3 * short) + 0.7 * random.drift(rows, 1, long) - 1).clip(min=0)
        city += rain * random.pick({-1: 3, 0.7: 1}) * min(0.9, unrest * random.between(0.05, 0.3))
    moods += city.astype(np.float32) * each(0.25)
    moods += (
        some
        * random.between(0.01, 0.12)
        * np.exp(0.4 * random.noise(SENSORS))
        * random.drift(rows, SENSORS, local, random.between(0.3, 6))
    )
    if slots > 1 and random.chance(0.5):  # quiet hours vary more
        moods *= (1 + random.uniform(0, 0.7) * (1 - 2 * rates).clip(min=0)).astype(np.float32)
    return rates * np.exp(moods.clip(-4, 3))


def _day_shapes(random: Draws, slots: int) -> Array:
    """(type of day, slot, sensor). Each sensor has its own mix of the city's rush hours, day and night life."""
    points = slots if slots >= 96 else 96 if 96 % slots == 0 else 288
    hours = (np.arange(points)[:, None] + 0.5) * 24 / points
    variety, early = random.between(0.15, 0.9), random.normal(0, 0.8)

    def own(spread: float) -> Array:
        return spread * (0.6 * random.drift(1, SENSORS, 1, 4)[0] + 0.8 * random.noise(SENSORS))

    def peak(hour: float, width: float) -> Array:
        apart = (hours - hour - early - own(0.5 * variety) + 12) % 24 - 12
        widths = width * np.exp(own(0.3 * variety) + np.sign(apart) * random.normal(0, 0.2))
        return np.exp(-0.5 * np.abs(apart / widths) ** random.uniform(1.4, 2.3))

    def plateau(begins: float, ends: float, edge: float) -> Array:
        since = (hours - 3.5 - early) % 24 + 3.5
        return sigmoid((since - begins - own(variety)) / edge) * sigmoid(
            (ends + own(variety) - since) / random.uniform(0.6, 2.2)
        )

    inbound, commuting = own(1.2 * variety), random.between(0.2, 3)
    rushes = np.exp(inbound) * peak(random.normal(7.9, 0.5), random.between(0.45, 1.4))
    rushes += np.exp(-inbound) * peak(random.normal(17.3, 0.6), random.between(0.8, 2.2)) * random.between(0.6, 1.6)
    for _ in range(random.integers(0, 4)):
        rushes += peak(random.uniform(5, 23), random.between(0.2, 1.5)) * random.between(0.05, 0.5) * np.exp(own(1))
    work = commuting * rushes + plateau(random.normal(6.7, 0.6), random.normal(20.5, 1.3), random.between(0.3, 1))
    leisure = plateau(random.normal(9.3, 0.8), random.normal(20.5, 1.3), random.between(0.7, 1.6))
    leisure = (leisure + peak(random.normal(14, 1.5), 2.5) * random.between(0.1, 1)) * np.exp(own(0.5 * variety))
    leisure *= random.between(0.4, 1.5)
    night = (
        peak(random.normal(23.5, 1), random.between(1.3, 3)) * random.between(0.03, 1.2) * np.exp(own(1.3 * variety))
    )
    evening, small_hours = night * (hours > 12), night * (hours <= 12)
    friday, saturday, sunday = random.uniform(0, 0.3), random.uniform(0, 0.5) ** 1.5, random.uniform(0.55, 1)
    shapes = np.stack(
        [
            work + 0.35 * night,
            (work + friday * (np.roll(work, -points // 24, axis=0) * (hours > 11) + work * (hours <= 11) - work))
            * random.normal(1, 0.06)
            + evening
            + 0.45 * small_hours,
            leisure + saturday * (work - leisure) + 1.1 * evening + small_hours,
            sunday * np.roll(leisure, points // 30, axis=0) + 0.25 * evening + 1.15 * small_hours,
            work * random.normal(0.97, 0.03) + 0.22 * night,
        ]
    )
    if random.chance(0.07):  # no weekly rhythm
        shapes[:] = shapes[0]
    shapes = shapes / shapes.mean(axis=(0, 1)) + random.between(0.01, 0.3) * np.exp(own(0.5))
    texture = gaussian_filter1d(
        random.noise(2, points, SENSORS), random.between(0.1, 1.2) * points / 24, axis=1, mode="wrap"
    )
    texture = texture / texture.std() + random.uniform(0, 1) ** 2 * random.noise(2, points, SENSORS)
    shapes *= np.exp(random.between(0.015, 0.2) * (texture + 0.5 * texture[..., :1])[[0, 0, 1, 1, 0]])
    if random.chance(0.15):  # shut at night, as a metro is
        shapes *= (hours > random.uniform(4, 7)) & (hours < random.uniform(21.5, 24.5))
    shapes = shapes.reshape(5, slots, -1, SENSORS).mean(axis=2)
    return (shapes / shapes.mean(axis=(0, 1))).astype(np.float32)
