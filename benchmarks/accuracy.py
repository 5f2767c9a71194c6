"""Fit models with default settings to public data, and print their test scores.

python benchmarks/accuracy.py FOLDER [RUN]...

RUN is a key of RUNS, or `ablations`. docs/benchmarks.md says what FOLDER holds.
"""

import statistics
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import citycast

SCRATCH = tempfile.TemporaryDirectory()


def pemsd7m(data):
    files = {"locations": data / "pemsd7m/PeMSD7_M_Station_Info.csv"}
    task = {"horizon": 12, "val_from": "2012-06-04", "test_from": "2012-06-11"}
    return data / "pemsd7m/speed.csv.gz", {}, files | task, "2012-06-11 00:55"


def los_loop(data):
    files, dating = {"graph": data / "los-loop/los_adj.csv"}, {"start": "2012-03-01", "freq": "5min"}
    task = {"horizon": 3, "val_from": "2012-03-06", "test_from": "2012-03-06 14:20"}
    return data / "los-loop/los_speed.csv", dating, files | task, "2012-03-06 15:15"


def scats(data):
    task = {"horizon": 4, "val_from": "2006-10-22", "test_from": "2006-10-26"}
    return data / "scats-boroondara/Scats Data October 2006.csv", {}, task, None


@cache
def uber(data):
    nyc = data / "nyc-uber-2014"
    area = {"freq": "30min", "bbox": "-74.03,40.68,-73.91,40.82", "grid": "14x10"}
    layers = {"poi": nyc / "Point_Of_Interest.csv", "transport": nyc / "subway-lines.geojson"}
    folder = citycast.count_trips(sorted(nyc.glob("uber-raw-data-*")), SCRATCH.name, **area, **layers).folder
    return folder, {}, {"horizon": 1, "val_from": "2014-06-03", "test_from": "2014-06-17"}, None


# Each set gives its readings, how to date them, fit's arguments, and the first cutoff that other toolkits score.
RUNS = {
    "stgcn-pemsd7m": ("stgcn", pemsd7m, 300),
    "stgcn-los-loop": ("stgcn", los_loop, 60),
    "stsgcn-pemsd7m": ("stsgcn", pemsd7m, 900),
    "stsgcn-scats": ("stsgcn", scats, None),
    "stmgcn-uber": ("stmgcn", uber, 300),
}


def run(data, name):
    model, source, time_limit = RUNS[name]
    (readings, dating, arguments, first_cutoff), started = source(data), time.monotonic()
    fitted = citycast.Forecaster(model, time_limit=time_limit).fit(readings, **arguments, **dating)
    print(f"\n{name}: read, fitted and scored in {time.monotonic() - started:.0f} s")
    print(fitted.evaluation(readings, first_cutoff, **dating))
    if source is uber:
        totals = fitted.backtest(readings)[["forecast", "actual"]].astype(float).sum()
        print(f"The forecasts add up to {totals['forecast'] / totals['actual']:.1%} of the trips.")


def ablations(data):
    """ST-MGCN on the Uber pickups with one part taken out, for two seeds each."""
    folder, _, task, _ = uber(data)
    graphs = {name: folder / f"{name}.csv" for name in ("neighbourhood", "similarity", "transport")}
    variants = {"all of it": {}}
    variants |= {f"no {name}": {"graph": [path for path in graphs.values() if path.stem != name]} for name in graphs}
    variants |= {"no graph at all": {"degree": 0, "context_degree": 0}, "no gate": {"gate": "off"}}
    citycast.quiet()
    for form, settings in {"default": {}, "paper's network": {"preset": "paper", "recipe": "default"}}.items():
        for name, changes in variants.items():
            fits = (citycast.Forecaster("stmgcn", epochs=4, seed=seed, **settings) for seed in (0, 1))
            results = (fit.fit(folder, **task, **changes).test_result for fit in fits)
            scores = [result.overall[result.models[0]].rmse for result in results]
            print(f"{form}, {name}: RMSE {statistics.mean(scores):.3f} ({scores[0]:.3f}, {scores[1]:.3f})", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for chosen in sys.argv[2:] or RUNS:
        ablations(Path(sys.argv[1])) if chosen == "ablations" else run(Path(sys.argv[1]), chosen)
