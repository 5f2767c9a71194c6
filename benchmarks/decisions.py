"""How totals, travel times, chances, anomalies and filled gaps hold on test spans, as docs/benchmarks.md gives them.

python benchmarks/decisions.py FOLDER [totals|routes|anomalies|fill]...
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from jobs import readings

import citycast
from citycast import Forecaster
from citycast.core.notes import captured_warnings

TEST_FROM = "2012-06-11"
GAPS = {"freeway": (24, 288), "junctions": (96,), "cars": (24,), "rides": (8,)}
"""The steps of the blocks that are hidden."""


def held(table):
    table = table.dropna(subset="actual")
    return f"{table['actual'].between(table['q0.1'], table['q0.9']).mean():.1%} of {len(table):,}"


def totals(folder):
    """Daily totals, forecast at midnight: groups of ten of Münster's lanes, and Uber's pickups by borough."""
    cars = readings(folder, "cars").dropna(how="all")
    groups = {f"lanes {first}": cars.columns[first : first + 10] for first in range(0, cars.shape[1], 10)}
    model = Forecaster(horizon=24).fit(cars[:"2016-06-30"])
    yield f"lanes: the band held {held(model.backtest(cars, groups=groups, per='1d', stride='1d'))}"
    zones = folder / "nyc-uber-2014/taxi_zones.geojson"
    with tempfile.TemporaryDirectory() as scratch:
        citycast.count_trips(sorted(zones.parent.glob("uber-raw-*")), Path(scratch, "zones"), freq="1h", zones=zones)
        rides = citycast.inspect(Path(scratch, "zones")).to_frame()
    places = (one["properties"] for one in json.loads(zones.read_text(encoding="utf-8"))["features"])
    boroughs = pd.DataFrame([(str(one["locationid"]), one["borough"]) for one in places], columns=["id", "group"])
    model = Forecaster(horizon=24).fit(rides[rides["time"] < "2014-06-10"])
    found = model.backtest(
        rides, groups=boroughs[boroughs["id"].isin(model.fitted.preprocessor.ids)], per="1d", stride="1d"
    )
    yield f"boroughs: the band held {held(found)}"
    yield from (
        f"  {name}: {held(own)}, forecast {own['forecast'].mean():.0f} for {own['actual'].mean():.0f}"
        for name, own in found.groupby("id")
    )


def _freeway(folder, **settings):
    speeds = readings(folder, "freeway").dropna(how="all")
    places = pd.read_csv(folder / "pemsd7m/PeMSD7_M_Station_Info.csv")
    return speeds, places, Forecaster(**settings).fit(speeds[speeds.index < TEST_FROM], locations=places)


def routes(folder):
    """The three carriageways of PeMSD7(M) with the most sensors, and the chance of a speed under 35 mph."""
    speeds, places, model = _freeway(folder)
    ways = sorted(places.groupby(["Fwy", "Dir"]), key=lambda one: -len(one[1]))[:3]
    driven = {
        f"{road} {way}": own.sort_values("Latitude" if way in "NS" else "Longitude", ascending=way in "NE")["ID"]
        for (road, way), own in ways
    }
    for name, scores in model.evaluation(speeds, routes=driven, stride=5, by="place").by["place"].items():
        ours, present = scores["citynet"], scores["last value"]
        yield f"{name}: MAE {ours.mae:.2f} min, at present speeds {present.mae:.2f}; held {ours.coverage:.0f}%"
    for fifth in model.evaluation(speeds, below=35, stride=3).chances[0].to_json()["fifths"]:
        yield f"mean chance {fifth['chance']:.3f}, observed {fifth['observed']:.3f}"


def anomalies(folder):
    """Half-hour drops to 55% in free-flowing speeds, each judged on the readings up to its tenth minute."""
    speeds, _, model = _freeway(folder, fine_tune=False)
    started, untouched = time.monotonic(), model.anomalies(speeds, TEST_FROM)
    first, seconds = speeds.index.searchsorted(TEST_FROM), time.monotonic() - started
    yield f"untouched: {len(untouched) / speeds[first:].size * 288:.3f} episodes a sensor-day, in {seconds:.1f} s"
    random, found = np.random.default_rng(0), []
    for row in random.integers(first, len(speeds) - 6, 40):
        free = speeds.columns[(speeds[row - 1 : row + 6] > 55).all()]
        slowed, known = random.choice(free, 10, replace=False), speeds[: row + 2].copy()
        known.loc[known.index[row:], slowed] *= 0.55
        found += np.isin(slowed, model.anomalies(known, known.index[-1]).query("kind == 'drop'")["id"]).tolist()
    yield f"reported within 10 minutes: {np.mean(found):.1%} of {len(found)}"
    spring = citycast.anomalies(readings(folder, "bicycles")[:"2020-06-30"].dropna(how="all"), "2020-03-16")
    yield spring.query("kind == 'lasting drop' and '2020-03-10' < start < '2020-03-25'").to_string()


def fill(folder):
    """A tenth of each set is hidden in blocks. The totals are those of the days with a gap."""
    for name, steps in ((name, one) for name, own in GAPS.items() for one in own):
        table = readings(folder, name)["2016-01":"2016-06"] if name == "cars" else readings(folder, name)
        blocks = np.random.default_rng(0).random((-(-len(table) // steps), table.shape[1])) < 0.1
        hidden = blocks.repeat(steps, axis=0)[: len(table)] & table.notna()
        given, started = table.mask(hidden).dropna(how="all"), time.monotonic()
        cells, seconds = citycast.fill(given), time.monotonic() - started
        cells = cells.join(table.where(hidden).stack().rename("actual"), on=["time", "id"])
        whole = table.notna().resample("D").mean() == 1
        daily = (
            table.resample("D").agg("mean" if name == "freeway" else "sum").where(whole & hidden.resample("D").max())
        )
        days = citycast.fill(given, per="1d").join(daily.stack().rename("actual"), on=["time", "id"])
        error = (cells["value"] - cells["actual"]).abs().mean()
        yield f"{name}, {steps} steps: MAE {error:.3f} in {seconds:.0f} s; held {held(cells)}, of days {held(days)}"


if __name__ == "__main__":
    for part in (one for one in (totals, routes, anomalies, fill) if one.__name__ in (sys.argv[2:] or [one.__name__])):
        print(part.__doc__)
        with captured_warnings():
            for line in part(Path(sys.argv[1])):
                print(f"  {line}", flush=True)
