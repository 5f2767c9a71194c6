"""Each feature at a usual size and at ten times that, each run in a process of its own."""

import os
import sqlite3
import tempfile
import time
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from timing import apart, city, megabytes

from citycast import Forecaster, write_table
from citycast.cli import main
from citycast.core.notes import captured_warnings

SENSORS, DAYS, TRIPS = 200, 14, 300_000
COMMANDS = {
    "forecast": "forecast wide.parquet --out out.csv",
    "a day ahead": "forecast wide.parquet --horizon 1d --out out.csv",
    "two targets": "forecast long.parquet --value-col speed --value-col flow --out out.csv",
    "predict": "predict model wide.parquet --out out.csv",
    "totals": "predict model wide.parquet --groups groups.csv --per 1h --out out.csv",
    "routes": "predict model wide.parquet --routes routes.csv --out out.csv",
    "evaluate": "evaluate model wide.parquet --stride 6h",
    "report": "report model wide.parquet --stride 6h --out out.html",
    "fill": "fill wide.parquet --out out.parquet",
    "anomalies": "anomalies model wide.parquet --out out.csv",
    "inspect": "inspect wide.parquet",
    "SQLite in and out": "forecast city.db::readings --out out.db::forecast",
    "trips": "demand trips.csv --freq 30min --grid 14x10 --out demand",
}


def write_inputs(folder, times):
    """That many times the usual sensors and trips. A twentieth of the readings is missing, in gaps of an hour."""
    (table, places), random = city(SENSORS * times, DAYS * 288), np.random.default_rng(times)
    gaps = (random.random((len(table) // 12, len(places))) < 0.05).repeat(12, axis=0)
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(gaps)
    long, roads = table.melt("time", var_name="id", value_name="speed"), np.arange(len(places)) // 20
    began = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, DAYS * 86_400, TRIPS * times), "s")
    tables = {
        "wide.parquet": table,
        "long.parquet": long.assign(flow=(40 * (70 - long["speed"])).round()),
        "groups.csv": pd.DataFrame({"id": places["id"], "group": roads}),
        "routes.csv": pd.DataFrame({"route": roads, "id": places["id"], "length": 0.4}),
        "trips.csv": pd.DataFrame({"time": began, "lat": random.normal(40.7, 0.03, len(began))}).assign(
            lon=random.normal(-74, 0.03, len(began))
        ),
    }
    for name, one in tables.items():
        write_table(one, folder / name)
    with closing(sqlite3.connect(folder / "city.db")) as database:
        long[long["time"] >= "2024-01-12"].to_sql("readings", database, index=False)
    with captured_warnings():
        Forecaster(fine_tune=False, score="validation").fit(table, locations=places).save(folder / "model")


def measured(folder, command):
    """The seconds and the MB that a command takes beyond the imports."""
    os.chdir(folder)
    import_module("citycast.api.forecaster")
    imported, started = megabytes("VmRSS"), time.monotonic()
    with Path("log").open("w") as log, redirect_stdout(log), redirect_stderr(log), suppress(SystemExit):
        main(command.split())
    assert "Error" not in Path("log").read_text(), Path("log").read_text()
    return time.monotonic() - started, megabytes() - imported


def tenfold(_):
    """Two weeks of 200 sensors, or 300,000 trips; and ten times as many."""
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
        write_inputs(Path(usual), 1), write_inputs(Path(large), 10)
        for name, command in COMMANDS.items():
            (seconds, memory), (longer, more) = (apart(measured, folder, command) for folder in (usual, large))
            print(
                f"  {name}: {seconds:.1f} s, {memory:.0f} MB; {longer:.1f} s, {more:.0f} MB; "
                f"{longer / seconds:.1f} and {more / memory:.1f} times",
                flush=True,
            )
