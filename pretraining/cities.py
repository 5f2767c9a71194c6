"""Making the cities to learn from, on all cores."""

import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial

import torch

from pretraining.city import City
from pretraining.corpus import Prepared
from pretraining.real import SETS, varied
from pretraining.simulation import simulate


def _simulated(seed: int) -> Prepared:
    return Prepared.of(simulate(seed), seed)


def _varied(city: City, seed: int) -> Prepared:
    return Prepared.of(varied(city, seed), seed)


def make_cities(real: dict[str, tuple[City, int]], count: int, seed: int) -> dict[str, list[Prepared]]:
    """The simulated cities, and each real set's variations."""
    total, first = sum(one.weight for one in SETS.values()), seed * 1_000_000
    with ProcessPoolExecutor(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        cities = {"simulated": pool.map(_simulated, range(first, first + count), chunksize=8)}
        for name, (city, rows) in real.items():
            seeds = range(first, first + math.ceil(count / 2 * SETS[name].weight / total))
            cities[name] = pool.map(partial(_varied, replace(city, values=city.values[:rows])), seeds, chunksize=16)
        return {name: list(own) for name, own in cities.items()}
