"""Whole fits, from hundreds of sensors to tens of thousands, each in a process of its own."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import apart, city, megabytes

from citycast import Forecaster
from citycast.core.notes import captured_warnings
from citycast.io.output import write_table

WEEK = 7 * 288


def measured_fit(folder, name, settings, report=False):
    """Its seconds with reading and scoring, its peak MB, the MB held after the imports, and the files that it makes."""
    imported, started = megabytes("VmRSS"), time.monotonic()
    with captured_warnings():
        model = Forecaster(name, **settings).fit(folder / "all.parquet", locations=folder / "places.csv")
        found = time.monotonic() - started, megabytes(), imported
        if report:
            model.save(folder / "m"), model.report(folder / "all.parquet", folder / "r.html")
    return found


def fit_at(nodes, steps, name, report=False, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        for table, file in zip(city(nodes, steps), ("all.parquet", "places.csv"), strict=True):
            write_table([table], Path(scratch) / file)
        found = apart(measured_fit, Path(scratch), name, settings, report)
        sizes = [
            f"{label} {(Path(scratch) / file).stat().st_size / 1e6:.1f} MB"
            for label, file in (("model", "m"), ("report", "r.html"))
            if report
        ]
    return *found, sizes


def state(_):
    """A week of 8,600 sensors with default settings, and two days of 50,000 with a minute to train."""
    for nodes, steps, settings in ((8600, WEEK, {}), (50_000, 2 * 288, {"time_limit": 60})):
        for name in ("citynet", "stgcn"):
            taken, peak, _, sizes = fit_at(nodes, steps, name, report=nodes == 8600, **settings)
            print(f"  {name}, {nodes:,} sensors: {taken:.0f} s, {peak:,.0f} MB", *sizes, sep="; ", flush=True)


def growth(_):
    """A whole fit of one epoch with ten times the sensors, or the history. Memory is that beyond the imports."""
    for name, settings in (("citynet", {}), ("stgcn", {})):
        sizes = (200, WEEK), (2000, WEEK), (200, 10 * WEEK)
        base, *larger = (fit_at(*size, name, epochs=1, **settings) for size in sizes)
        ratios = (
            f"{one[0] / base[0]:.1f} times the time and {(one[1] - one[2]) / (base[1] - base[2]):.1f} the memory"
            for one in larger
        )
        print(
            "  {}: {:.1f} s, {:.0f} MB; sensors {}; history {}".format(name, base[0], base[1] - base[2], *ratios),
            flush=True,
        )


def together(_):
    """Two fits of two epochs from the shell: one after the other, and side by side."""
    with tempfile.TemporaryDirectory() as scratch:
        write_table([city(200, WEEK)[0]], readings := Path(scratch) / "all.parquet")
        for name in ("citynet", "stgcn"):
            command = [sys.executable, "-m", "citycast", "fit", readings, "--model", name, "--epochs", "2", "--out"]
            times = []
            for count in (1, 2):
                started, quiet = time.monotonic(), {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                runs = [subprocess.Popen([*command, Path(scratch) / f"m{index}"], **quiet) for index in range(count)]
                assert [run.wait() for run in runs] == [0] * count
                times.append((time.monotonic() - started) * 2 / count)
            print(
                f"  {name}: {times[0]:.1f} s and {times[1]:.1f} s, {times[1] / times[0]:.2f} times as long", flush=True
            )
