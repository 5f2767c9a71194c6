"""Simulated cities of every kind of reading, at steps from a minute to a month."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from citycast.core.data import Array
from pretraining.city import DAY, HOUR, MINUTE, MONTH, SENSORS, WEEK, City, Draws, sigmoid
from pretraining.demand import Days, demand
from pretraining.disturbances import changes, with_gaps

_MINUTES = {
    "count": {1: 0.5, 2: 0.3, 5: 7, 10: 3, 15: 12, 20: 0.7, 30: 10, 60: 26, 120: 1, 180: 1, 360: 1, 720: 0.3, 1440: 18},
    "freeway": {1: 0.7, 2: 0.7, 5: 17, 10: 2, 15: 4, 30: 1, 60: 1.5},
    "street": {2: 0.3, 5: 2, 10: 2, 15: 2, 30: 1, 60: 2, 1440: 0.4},
    "level": {5: 1.5, 10: 2, 15: 3.5, 30: 5, 60: 4, 1440: 0.5},
    "net": {15: 0.5, 30: 0.7, 60: 1.3, 1440: 0.2},
}
"""How often each kind of city is drawn at each step."""


def simulate(seed: int) -> City:
    """One city, the same for the same seed."""
    random = Draws(seed)
    what, minutes = random.pick({(what, one): share for what, own in _MINUTES.items() for one, share in own.items()})
    step, coarse = minutes * MINUTE, minutes == 1440 and random.chance(0.4)
    rows = random.between(3000, 12_000) if minutes != 60 or random.chance(0.55) else random.uniform(13_000, 24_000)
    count = round(random.uniform(1200, 6000) if coarse else min(rows * step / DAY + 2, random.uniform(500, 2200)))
    days = Days.draw(random, count)
    unrest = random.between(0.3, 1.1) if what == "freeway" else random.between(0.35, 3.2)
    rates = demand(random, days, step, unrest)
    rates *= changes(random, rates.shape, step) ** (0.25 if what == "freeway" else 1)
    city = City(rates, days.first * DAY, step, "count", False, days.holidays if random.chance(0.5) else {})
    city = {"count": _counts, "freeway": _freeway, "street": _streets, "level": _levels, "net": _net}[what](
        random, city
    )
    city = _in_weeks_or_months(random, city) if coarse else city
    values = with_gaps(random, city.values, city.step)
    if what == "freeway" and random.chance(0.15):  # some agencies publish only weekdays
        values[(city.times // DAY + 3) % 7 >= 5] = np.nan
    return replace(city, values=values)


def _sampled(random: Draws, rates: Array, step: int) -> Array:
    """Counts at these rates, for sensors from the very quiet to the very busy."""
    hourly = random.between(0.5, 2500) * np.exp(random.uniform(0.2, 1.4) * random.drift(1, SENSORS, 1, 1))
    hourly *= random.pick({1: 15, random.between(0.002, 0.1): 1})  # in some regions a trip is a rare thing
    rates = rates * hourly * (step / HOUR) * np.exp(random.between(0.005, 0.13) * random.noise(*rates.shape))
    groups = random.pick({1: 3, random.between(1, 5): 2})  # people travel together
    if groups > 1:
        rates = random.gamma(rates / (groups - 1) + 1e-9, groups - 1)
    counts = random.poisson(rates)
    if groups == 1 and random.chance(0.25):  # dense traffic is more even than chance
        counts = np.where(rates > 15, np.rint(rates + random.uniform(0.6, 1) * (counts - rates)), counts)
    return counts


def _counts(random: Draws, city: City) -> City:
    counts = _sampled(random, city.values, city.step)
    if random.chance(0.08):  # as rates an hour, or in another unit
        factor = random.pick({max(2, HOUR // city.step): 1, random.between(0.01, 10): 1})
        return replace(city, values=counts * factor, whole=isinstance(factor, int))
    return replace(city, values=counts, whole=True)


def _net(random: Draws, city: City) -> City:
    """What arrives, less what leaves some hours later."""
    later = np.roll(city.values, round(random.uniform(1, 9) * HOUR / city.step), axis=0)
    rates = np.concatenate([city.values, later + random.uniform(0, 0.9) * (city.values - later)])
    arriving, leaving = np.split(_sampled(random, rates, city.step), 2)
    return replace(city, values=(arriving - leaving) * random.choice([-1, 1], SENSORS), kind="net", whole=True)


def _freeway(random: Draws, city: City) -> City:
    """Queues grow upstream of bottlenecks and incidents while demand exceeds what they let through."""
    rows, hours = len(city.values), city.step / HOUR
    load = (city.values / np.quantile(city.values[:, ::4], 0.93)).clip(max=1.6) ** random.uniform(0.4, 0.9)
    road = np.sort(random.integers(random.integers(1, 5), size=SENSORS))
    place = np.cumsum(random.gamma(2, random.between(0.15, 0.8), SENSORS)) + 1000 * road  # in kilometres
    slowed, crowding = np.zeros((rows, SENSORS), np.float32), random.uniform(0.7, 1.05)

    def queue(part: slice, head: int, excess: Array, depth: float) -> None:
        total = np.cumsum(excess * hours * random.between(12, 60))
        length = (total - np.minimum.accumulate(total.clip(max=0)))[:, None]
        behind = place[head] - place
        felt = np.flatnonzero((behind >= 0) & (behind < 25))
        edge = random.between(0.15, 1)
        inside = sigmoid((length - behind[felt] - edge) / (edge * 0.6)) * (1 - np.exp(-length / edge))
        deep = depth * np.exp(0.15 * random.noise(len(felt))) * (0.65 + 0.35 * np.tanh(length / 4))
        slowed[part, felt] = np.maximum(slowed[part, felt], inside * deep.clip(max=0.93))

    for head in random.choice(SENSORS, random.integers(3, 13), replace=False):
        own = load[:, max(head - 2, 0) : head + 1].mean(axis=1)
        capacity = np.quantile(own, random.uniform(0.72, 0.97)) * (0.5 + crowding / 1.8)
        capacity = capacity * (
            1 + random.between(0.02, 0.1) * random.drift(rows, 1, random.between(0.15, 2) / hours)[:, 0]
        )
        queue(slice(None), head, (own - capacity).clip(-0.3, 0.2), random.uniform(0.45, 0.9))
    incidents = random.poisson(rows * hours / 24 * random.between(0.4, 4))
    for start in random.choice(
        rows, min(incidents, 500), p=(chance := load.mean(axis=1, dtype=float) + 0.15) / chance.sum()
    ):
        part, head = slice(start, start + round(5 / hours) + 1), random.integers(SENSORS)
        blocked = np.arange(len(own := load[part, head])) * hours < random.between(0.15, 2.5)
        queue(
            part,
            head,
            (own - np.where(blocked, random.uniform(0.2, 0.9), 1.15)).clip(-0.4, 0.4),
            random.uniform(0.4, 1),
        )

    waves = random.drift(rows + 200, 1, random.between(0.05, 0.3) / hours)[:, 0]  # stop and go travels upstream
    waves = waves[np.arange(rows)[:, None] + np.rint(place % 1000 / 18 / hours).astype(int) % 200]
    waves = 0.7 * waves + 0.7 * random.drift(rows, SENSORS, random.between(0.08, 0.6) / hours, random.between(0.3, 2))
    speeds = (1 - slowed) * np.exp(waves * slowed * random.between(0.12, 0.45) * min(1, 0.1 / hours) ** 0.3)
    speeds *= 1 - random.between(0.03, 0.2) * np.exp(0.5 * random.noise(SENSORS)) * load.clip(
        max=1.2
    ) ** random.uniform(1.5, 4)
    jitter = (
        random.between(0.006, 0.04)
        * np.exp(0.4 * random.noise(SENSORS))
        * (1 + random.uniform(0, 1.5) * (1 - 2 * load).clip(min=0))
    )
    speeds *= 1 + jitter * random.drift(rows, SENSORS, random.between(0.02, 0.25) / hours, random.between(0.1, 1.5))
    speeds *= 1 + random.between(0.003, 0.02) * random.drift(rows, SENSORS, random.between(1, 100) / hours, 1)
    if random.chance(0.6):  # detectors smooth what they report
        kept = np.exp(-hours / random.between(0.02, 0.12))
        speeds = 1 + lfilter([1 - kept], [1, -kept], speeds - 1, axis=0)
    speeds = speeds.clip(0.04, random.pick({2: 3, 1.0: 1})) * (1 + 0.05 * random.noise(SENSORS))
    return _as_speeds(random, city, speeds[:, :: random.pick({1: 1, -1: 1})] * random.uniform(55, 125))


def _streets(random: Draws, city: City) -> City:
    """Speeds that fall smoothly with the load, as probe vehicles report them."""
    rows, load = len(city.values), city.values / np.quantile(city.values[:, ::4], 0.95)
    delay = random.between(0.2, 1.5) * np.exp(0.6 * random.noise(SENSORS)) * load.clip(max=2) ** random.uniform(1, 4)
    delay *= np.exp(
        random.between(0.1, 0.5) * random.drift(rows, SENSORS, random.between(0.2, 2) * HOUR / city.step, 1.5)
    )
    noise = (
        random.between(0.01, 0.15) * (1 + random.uniform(0, 1) * (1 - load).clip(min=0)) * random.noise(rows, SENSORS)
    )
    return _as_speeds(random, city, random.uniform(20, 70) * np.exp(0.25 * random.noise(SENSORS) + noise) / (1 + delay))


def _as_speeds(random: Draws, city: City, speeds: Array) -> City:
    if random.chance(0.13):
        return replace(
            city, values=random.between(100, 10_000) * np.exp(0.5 * random.noise(SENSORS)) / speeds, kind="travel_time"
        )
    if random.chance(0.07):  # the share of the time that a detector is covered
        return replace(
            city, values=city.values.clip(max=2) * (1 + 0.08 * random.noise(*speeds.shape)) / speeds, kind="share"
        )
    return replace(city, values=np.rint(speeds) if random.chance(0.2) else speeds, kind="speed")


def _levels(random: Draws, city: City) -> City:
    """Car parks and bicycle docks, which fill and empty by degrees."""
    rows, stay = len(city.values), random.between(0.5, 5) * HOUR / city.step
    kept = np.exp(-1 / stay)
    parked = lfilter([1 - kept], [1, -kept], city.values ** random.uniform(1, 1.8), axis=0)
    parked /= np.quantile(parked[:, ::4], 0.95) * np.exp(random.normal(0.15, 0.3, SENSORS)) + 1e-6
    spaces = np.rint(random.between(15, 800) * np.exp(0.5 * random.noise(SENSORS)))
    parked += random.drift(rows, SENSORS, stay) * np.sqrt(parked / spaces) + random.uniform(0, 0.3, SENSORS)
    docks = random.chance(0.35)
    wander = random.drift(rows, SENSORS, random.between(4, 100) * HOUR / city.step)
    if docks:
        wander = np.take_along_axis(
            wander, np.maximum.accumulate(np.arange(rows)[:, None] * (random.random(wander.shape) < city.values / 2)), 0
        )
        parked = 0.5 + (parked - parked.mean(axis=0)) * random.uniform(-1, 1, SENSORS)
    parked += wander * (random.between(0.1, 0.35) if docks else random.between(0.005, 0.08))
    values = np.rint(parked.clip(0, 1) * spaces)
    values = spaces - values if random.chance(0.5) else values
    if not docks and random.chance(0.3):  # no spaces are reported while it is shut
        hour = city.times[:, None] % DAY / HOUR
        shut = (hour < random.uniform(5, 8, SENSORS)) | (hour > random.uniform(20, 25, SENSORS))
        values[shut & (random.random(SENSORS) < 0.5) & (city.step < DAY)] = 0
    days = city.times // DAY - city.start // DAY
    if not docks and random.chance(0.3):  # from some day on, it is shut once a week
        late = city.times[:, None] - random.uniform(0, 8, SENSORS) * HOUR
        values[(late // DAY % 7 == 3) & (days[:, None] > random.uniform(-1, 2, SENSORS) * days[-1])] = 0
    for sensor in np.flatnonzero(random.random(SENSORS) < random.pick({0: 1, 0.2: 1})):  # unused for days or weeks
        idle = random.drift(days[-1] + 1, 1, random.between(0.5, 60))[days, 0] > random.uniform(0, 1.5)
        values[idle, sensor] = random.pick({0: 1, 1: 1}) * spaces[sensor] * (values[idle, sensor] > 0)
    return replace(city, values=values / spaces if random.chance(0.25) else values, kind="level")


def _in_weeks_or_months(random: Draws, city: City) -> City:
    days = city.times.astype("datetime64[s]")
    step, periods = random.pick({(WEEK, "W"): 1, (MONTH, "M"): 1.3})
    starts = np.unique(days.astype(f"datetime64[{periods}]"), return_index=True)[1][1:]
    sums = np.add.reduceat(city.values.astype(float), starts)[:-1]
    values = sums if city.kind in ("count", "net") else sums / np.diff(starts)[:, None]
    return replace(city, values=values, start=int(city.times[starts[0]]), step=step, holidays={})
