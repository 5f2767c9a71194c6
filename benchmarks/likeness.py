"""Finding like sensors in a large network: the time, and how many of the very best are found.

python benchmarks/likeness.py FOLDER [SENSORS]...

No public set has so many sensors. So the network is of copies of PeMSD7(M), each with a week of its departures in
stretches of two hours that are drawn anew. With weather, all sensors also share three random series.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from citycast.graphs.kernel import USUAL_NEIGHBOURS
from citycast.graphs.nearest import nearest
from citycast.preprocessing.likeness import MOST_ROWS, departures, likeness, standardised
from citycast.preprocessing.profile import seconds_of

CHECKED, STRETCH = 1000, 24


def network(real, sensors, weather):
    random, copies = np.random.default_rng(0), []
    shared = weather * random.standard_normal((MOST_ROWS, 3), np.float32)
    for _ in range(-(-sensors // real.shape[1])):
        starts = random.integers(len(real) - STRETCH, size=MOST_ROWS // STRETCH)
        own = real[(starts[:, None] + np.arange(STRETCH)).ravel()]
        own += own.std(axis=0) * (shared @ random.normal([[1], [0], [0]], 0.5, (3, real.shape[1])))
        copies.append(standardised(likeness(own)))
    return np.concatenate(copies)[random.permutation(sensors)]


def measure(unit, label):
    started = time.perf_counter()
    found = nearest(unit, USUAL_NEIGHBOURS)[1][:CHECKED]
    searched = time.perf_counter()
    cosines = unit[:CHECKED] @ unit.T
    np.fill_diagonal(cosines, -1)
    best = -np.sort(np.partition(-cosines, USUAL_NEIGHBOURS)[:, :USUAL_NEIGHBOURS])
    all_pairs = (time.perf_counter() - searched) * len(unit) / CHECKED
    print(
        f"{label}: {searched - started:.1f} s, where all pairs would take {all_pairs:.0f} s. "
        f"Found {(found > best[:, -1:] - 1e-5).mean():.1%} of the best {USUAL_NEIGHBOURS}, "
        f"and the very best for {(found[:, 0] > best[:, 0] - 1e-5).mean():.1%}; "
        f"the correlations sum to {found.sum() / best.sum():.1%} of theirs.",
        flush=True,
    )


if __name__ == "__main__":
    table = pd.read_csv(Path(sys.argv[1]) / "pemsd7m/speed.csv.gz", index_col=0, parse_dates=True)
    real = departures(table.to_numpy(np.float32), seconds_of(table.index), 300)
    for weather in (0, 0.2):
        for sensors in map(int, sys.argv[2:] or (5000, 12_500, 50_000)):
            measure(network(real, sensors, weather), f"{sensors:,} sensors{', with weather' * bool(weather)}")
