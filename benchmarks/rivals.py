"""The pinball loss and coverage of citycast or of Chronos-2 on the jobs of docs/benchmarks.md.

python benchmarks/rivals.py FOLDER fit|forecast|chronos [JOB]... [--weights FILE]
"""

import argparse
import time
from functools import cache
from pathlib import Path

import numpy as np
from jobs import JOBS, readings

import citycast
from citycast.core.notes import captured_warnings

LEVELS = np.array([0.1, 0.5, 0.9])


def _bands(forecast, ids):
    return np.stack([forecast[forecast["id"] == name][["q0.1", "q0.5", "q0.9"]].to_numpy() for name in ids])


def fit(table, job, settings):
    model = citycast.Forecaster(horizon=job.horizon, **settings).fit(table[table.index < job.split].dropna(how="all"))
    return lambda known, ids: _bands(model.predict(known.dropna(how="all")), ids)


def forecast(table, job, settings):
    return lambda known, ids: _bands(citycast.forecast(known.dropna(how="all"), horizon=job.horizon, **settings), ids)


@cache
def _chronos():
    import torch

    from citycast.forecasting.chronos import Chronos

    return Chronos.load("chronos", torch.device("cpu"))


def chronos(table, job, settings):
    def bands(known, ids):
        return _chronos().quantiles(known[ids].tail(2048).to_numpy(np.float32), job.horizon, LEVELS.tolist()).T.clip(0)

    return bands


def run(folder, name, method, settings):
    job, started = JOBS[name], time.monotonic()
    table = readings(folder, name.partition("-")[0]).loc[job.first : job.last]
    bands, misses, busy = method(table, job, settings), [], []
    seconds, sizes = time.monotonic() - started, table[: job.split].mean()
    for row, ids in job.scored(table).items():
        actual = table[ids].iloc[row + 1 : row + 1 + job.horizon].to_numpy().T
        misses.append(actual[..., None] - bands(table.iloc[: row + 1], ids))
        busy.append(np.broadcast_to((sizes[ids] >= sizes.quantile(0.9)).to_numpy()[:, None], actual.shape))
    misses, busy = np.concatenate(misses), np.concatenate(busy)
    known = ~np.isnan(misses[..., 0])
    pinball, held = np.nanmean(misses * (LEVELS - (misses < 0))), (misses[..., 0] >= 0) & (misses[..., 2] <= 0)
    print(
        f"{name}: pinball loss {pinball:.4f}; the band held {held[known].mean():.0%}, and "
        f"{held[known & busy].mean():.0%} at the busiest tenth; ready in {seconds:.0f} s",
        flush=True,
    )


if __name__ == "__main__":
    methods = {one.__name__: one for one in (fit, forecast, chronos)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("method", choices=methods)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--weights", help="Pretrained weights in place of those shipped.")
    options = parser.parse_args()
    for name in options.jobs or JOBS:
        with captured_warnings():
            run(options.folder, name, methods[options.method], {"weights": options.weights})
