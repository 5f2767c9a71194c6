"""What the speed benchmarks share."""

import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # the oracles and the sample tables


def seconds(*calls, repeats=7):
    """Each call's median time. The calls take turns, after one round to warm up, so that drift hits all alike."""
    times = [[] for _ in calls]
    for _ in range(repeats + 1):
        for call, taken in zip(calls, times, strict=True):
            started = time.perf_counter()
            call()
            taken.append(time.perf_counter() - started)
    return [statistics.median(taken[1:] or taken) for taken in times]


def command(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def megabytes(key="VmHWM", process="self"):
    """A Linux process's peak memory, or with VmRSS its present one."""
    return int(re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 1e3


def apart(function, *arguments):
    """Call it in a new process, whose memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def city(nodes, steps):
    """Generated speeds every 5 minutes, and the places of their sensors along a few roads."""
    import samples

    ids, random = [f"s{index}" for index in range(nodes)], np.random.default_rng(0)
    road, along = np.divmod(np.arange(nodes), 50)
    origin, heading = (
        random.uniform(0, nodes**0.5 / 60, (road[-1] + 1, 2))[road],
        random.uniform(0, 6.3, road[-1] + 1)[road],
    )
    points = origin + np.c_[np.sin(heading), np.cos(heading)] * along[:, None] / 200
    return samples.speeds(ids, steps, "5min"), pd.DataFrame(
        {"id": ids, "lat": 34 + points[:, 0], "lon": -118 + points[:, 1]}
    )
