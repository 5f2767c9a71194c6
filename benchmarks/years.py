"""A whole state's counts in weekly Parquet files: each command's time and peak memory.

python benchmarks/years.py FOLDER WEEKS [COMMAND]...

It writes the weeks that FOLDER lacks, 40 MB each. The commands run in the order given, starting with an empty cache.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from timing import apart, city

SENSORS, WEEK, FAULTS_A_WEEK = 8600, 7 * 288, 300


def write_weeks(folder, weeks):
    """Two rush hours on weekdays and one peak at weekends, with slow waves along each road, noise and faults."""
    places, random = city(SENSORS, 1)[1], np.random.default_rng(0)
    places.to_csv(folder / "places.csv", index=False)
    level, hour = random.uniform(40, 400, SENSORS), np.arange(288)[:, None] / 12 - random.normal(0, 0.5, SENSORS)
    weekday = (
        np.exp(-((hour - 8) ** 2) / 3) + np.exp(-((hour - 17.5) ** 2) / 5) + np.exp(-((hour - 13) ** 2) / 20) / 2.5
    )
    weekend = 0.7 * np.exp(-((hour - 14) ** 2) / 25)
    usual = (level * (0.15 + np.concatenate([weekday] * 5 + [weekend] * 2))).astype(np.float32)
    for week in (week for week in range(weeks) if not (folder / f"w{week:03}.parquet").exists()):
        random = np.random.default_rng(week + 1)
        waves = pd.DataFrame(random.normal(0, 0.01, (WEEK, SENSORS // 50)).cumsum(axis=0))
        counts = usual * (1 + (waves - waves.ewm(span=200).mean()).to_numpy(np.float32).repeat(50, axis=1))
        counts = np.rint((counts + random.standard_normal(usual.shape, np.float32) * np.sqrt(usual)).clip(0))
        for fault in range(FAULTS_A_WEEK):
            sensor, start, length = random.integers(SENSORS), random.integers(WEEK), random.integers(5, 300)
            counts[start : start + length, sensor] = (np.nan, 0, 77)[fault % 3]
        times = pd.date_range("2021-01-04", periods=WEEK, freq="5min") + pd.Timedelta(weeks=week)
        table = pa.table([pa.array(times), *map(pa.array, counts.T.copy())], names=["time", *places["id"]])
        pq.write_table(table, folder / f"w{week:03}.parquet", use_dictionary=False, write_statistics=False)


def measured(arguments, cache):
    started, environment = time.monotonic(), os.environ | {"CITYCAST_CACHE": cache}
    process = subprocess.Popen([sys.executable, "-m", "citycast", *arguments], env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert not status
    return time.monotonic() - started, usage.ru_maxrss / 1e6


if __name__ == "__main__":
    folder, weeks, model = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[1]) / "state.citycast"
    folder.mkdir(exist_ok=True)
    apart(write_weeks, folder, weeks)
    files = [folder / f"w{week:03}.parquet" for week in range(weeks)]
    commands = {
        "fit": [*files, "--locations", folder / "places.csv", "--out", model],
        "predict": [model, *files, "--out", folder / "forecast.csv"],
        "inspect": files,
    }
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        for name in sys.argv[3:] or commands:
            print("{}: {:.0f} s, {:.2f} GB".format(name, *measured([name, *commands[name]], cache)), flush=True)
