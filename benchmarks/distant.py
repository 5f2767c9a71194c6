"""What a forecast loses by holding only the last 22 days, and looking up the rest: python benchmarks/distant.py FOLDER

Each job's 16 highest places are forecast from its cutoffs by the shipped weights.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import JOBS, readings

from citycast import Forecaster
from citycast.core.notes import captured_warnings
from citycast.forecasting.new_readings import read

HELD = pd.Timedelta(days=22)


def pinball(model, windows, actual):
    (found,) = model.forecast(windows, np.array([len(windows[0].listed) - 1]), (0.1, 0.5, 0.9))
    return sum(np.nansum((actual - one) * (level - (actual < one))) for level, one in found.quantiles.items())


def run(folder, name):
    job, table = JOBS[name], readings(folder, name.partition("-")[0])
    table = table.loc[: job.last, table[: job.split].mean().nlargest(16).index]
    fitted = Forecaster(horizon=job.horizon, fine_tune=False).fit(table[: job.split].dropna(how="all")).fitted
    model, losses = replace(fitted, history=None), []
    whole, held = read(model, table), HELD // model.step
    (judge,) = model.windows(whole)
    for row in job.scored(table):
        known, actual = whole[: whole.row(table.index[row]) + 1], judge.actual(np.array([row]), model.steps)
        ways = model.windows(known), model.windows(known[-held:], known[:-held]), model.windows(known[-held:])
        losses.append([pinball(model, windows, actual) for windows in ways])
    every, looked_up, cut = np.sum(losses, axis=0)
    print(f"{name}: {looked_up / every - 1:+.2%}; with nothing looked up {cut / every - 1:+.1%}", flush=True)


if __name__ == "__main__":
    for name in ("freeway-hour", "rides-hour", "cars-day", "bicycles-day"):
        with captured_warnings():
            run(Path(sys.argv[1]), name)
