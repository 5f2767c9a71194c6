"""Fit STGCN with default settings to public data, and print its test scores.

python benchmarks/accuracy.py FOLDER [pemsd7m] [los-loop]

docs/benchmarks.md says what FOLDER holds.
"""

import sys
import time
from pathlib import Path

import citycast

# The readings; how to date them; the graph; the settings; and the first cutoff that other toolkits score.
SETS = {
    "pemsd7m": (
        "speed.csv.gz",
        {},
        {"locations": "PeMSD7_M_Station_Info.csv"},
        {"horizon": 12, "val_from": "2012-06-04", "test_from": "2012-06-11", "time_limit": 300},
        "2012-06-11 00:55",
    ),
    "los-loop": (
        "los_speed.csv",
        {"start": "2012-03-01", "freq": "5min"},
        {"graph": "los_adj.csv"},
        {"horizon": 3, "val_from": "2012-03-06", "test_from": "2012-03-06 14:20", "time_limit": 60},
        "2012-03-06 15:15",
    ),
}


def run(folder, readings, dating, files, settings, first_cutoff):
    started = time.monotonic()
    files = {role: folder / name for role, name in files.items()}
    model = citycast.Forecaster("stgcn", **settings).fit(folder / readings, **files, **dating)
    print(f"\n{folder.name}: read, fitted and scored in {time.monotonic() - started:.0f} s")
    print(model.evaluation(folder / readings, first_cutoff, **dating))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for name in sys.argv[2:] or SETS:
        run(Path(sys.argv[1]) / name, *SETS[name])
