"""Each feature through the command line and Python, on generated data."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from timing import city, command, seconds

import citycast
from citycast import Forecaster
from citycast.core.notes import captured_warnings
from citycast.forecasting.chronos import Chronos
from citycast.io.output import write_table
from oracle_stgcn import DenseSTGCN

run = partial(command, "-m", "citycast")
SPLIT = {"val_from": "2024-01-03", "test_from": "2024-01-04"}
"""Of ten days, that leaves a week to backtest."""


def briefly_trained(name, table, places):
    """Of the size that it has by default. How well it is trained does not change its speed."""
    size = {"members": 4 if len(places) < 1000 else 1} if name == "digestnet" else {}
    with captured_warnings():
        return Forecaster(name, time_limit=4, **size, **SPLIT).fit(table, locations=places)


def commands(_):
    """Start-up, a graph, one forecast, a week's backtest, its scores and its report."""
    help_, torch_ = seconds(partial(run, "--help"), partial(command, "-c", "import torch"))
    print(f"  citycast --help {help_:.2f} s; import torch {torch_:.2f} s")
    for nodes in (207, 2000):
        table, places = city(nodes, 10 * 288)
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name, one in {"all": table, "recent": table.tail(12), "places": places}.items():
                write_table([one], folder / f"{name}.csv")
            graphs = (
                partial(citycast.edge_list, locations=places),
                partial(run, "graph", "--locations", folder / "places.csv"),
            )
            print(
                "  {} sensors: a graph in {:.2f} s, or {:.2f} s from the shell".format(
                    nodes, *seconds(*graphs, repeats=1)
                )
            )
            for name in ("citynet", "digestnet", "stgcn"):
                time_model(briefly_trained(name, table, places), table, folder)


def time_model(model, table, folder):
    model.save(path := folder / "m")
    hour, week = seconds(partial(model.predict, table.tail(12)), repeats=200) + seconds(
        partial(model.predict, table.tail(2016))
    )
    calls = {
        "backtest": partial(model.backtest, table),
        "backtest to CSV from the shell": partial(run, "backtest", path, folder / "all.csv", "--out", folder / "b.csv"),
        "evaluate": partial(model.evaluate, table),
        "report": partial(model.report, table, folder / "r.html"),
    }
    if is_stgcn := model.settings.task.model == "stgcn":
        oracle = DenseSTGCN(model.network, model.graphs[0].weights.toarray()).eval()
        calls["oracle"] = partial(torch.no_grad()(oracle), torch.randn(32, *model.network.input_shape))
    small = table.shape[1] < 1000
    times = dict(zip(calls, seconds(*calls.values(), repeats=3 * small), strict=True))
    if is_stgcn:
        times["oracle"] *= len(model.test_result.cutoffs) / 32
    cold, torch_ = seconds(
        partial(run, "predict", path, folder / "recent.csv"), partial(command, "-c", "import torch"), repeats=3
    )
    print(
        f"    {model.settings.task.model}: predict {hour * 1e3:.1f} ms from an hour, {week * 1e3:.1f} ms from a week, "
        f"{cold:.2f} s from the shell ({cold - torch_:.2f} s over import torch); "
        + "; ".join(f"{name} {taken:.2f} s" for name, taken in times.items())
        + (f" ({times['oracle'] / times['backtest']:.1f} times the backtest)" if is_stgcn else "")
    )


def pretrained(options):
    """A forecast with no fit: 228 sensors with a month of readings, an hour ahead. With --chronos, that one's too."""
    table = city(228, 30 * 288)[0]
    with tempfile.TemporaryDirectory() as folder:
        write_table([table], path := Path(folder) / "month.csv")
        (cold,), (warm,) = (
            seconds(partial(run, "forecast", path), repeats=3),
            seconds(partial(citycast.forecast, table)),
        )
    model = Forecaster(fine_tune=False, test_from=str(table["time"].iloc[-24])).fit(table)
    (fitted,) = seconds(partial(model.predict, table.tail(12)), repeats=50)
    print(f"  {cold:.2f} s from the shell; {warm * 1e3:.0f} ms in Python; a model's predict {fitted * 1e3:.0f} ms")
    if options.chronos:
        rival, values = Chronos.load("chronos", torch.device("cpu")), table.iloc[:, 1:].to_numpy(np.float32)
        rival.quantiles(values[-64:, :2], 12, [0.5])
        for rows in (2048, 8192):  # its time goes with the sensors, so a twelfth of them are timed
            started = time.perf_counter()
            rival.quantiles(values[-rows:, :19], 12, [0.1, 0.5, 0.9])
            print(f"  Chronos-2 from {rows} steps: {12 * (time.perf_counter() - started):.0f} s")
