"""Small generated tables, and settings that train in a moment."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.testing import assert_array_equal

from citycast import Forecaster
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings
from citycast.models import MODELS

IDS = ["007", "12", "a", "b", "s2", "s10"]
HOSTILE = [
    "</script><script>document.title='run'</script>",
    '<img src=x onerror="document.title=1">',
    "{{ 7 * 7 }}",
    "$x^$",
]
TINY = {
    "widths": (8, 4, 8),
    "head_width": 8,
    "epochs": 1,
    "learning_rate": 0.02,
    "horizon": 3,
    "precision": "float32",
    "device": "cpu",
}
OTHER_MODELS = {
    "stsgcn": {"width": 6, "input_width": 6, "head_width": 8},
    "stmgcn": {"width": 8},
    "lstm": {"width": 8},
    "digestnet": {"width": 16, "members": 2},
    "citynet": {"learning_rate": 3e-4},
}
NETWORKS = [name for name in MODELS if name != "lightgbm"]
SPLIT = {"val_from": "2024-01-09", "test_from": "2024-01-11"}


def wide(values, ids=IDS, freq="30min", start="2024-01-01"):
    times = pd.date_range(start, periods=len(values), freq=freq, name="time")
    return pd.DataFrame(values, times, list(ids)).reset_index()


def speeds(ids=IDS, steps=12 * 48, freq="30min", seed=0):
    """Free flow near 60, a rush hour each morning, and noise."""
    random = np.random.default_rng(seed)
    times = pd.date_range("2024-01-01", periods=steps, freq=freq)
    hour = np.asarray(times.hour + times.minute / 60)[:, None]
    rush = random.uniform(15, 30, len(ids)) * np.exp(-(((hour - 8) / 1.5) ** 2))
    return wide((60 - rush + random.normal(0, 1.5, rush.shape)).round(1), ids, freq)


def counts(ids=IDS, steps=12 * 48, peak=200, seed=0):
    """Poisson counts every half hour, with almost nothing at night."""
    hour = (np.arange(steps) % 48 / 2)[:, None]
    rate = 0.2 + peak * np.exp(-(((hour - 13) / 5) ** 4)) * np.ones(len(ids))
    return wide(np.random.default_rng(seed).poisson(rate).astype(float), ids)


def long(table, value="value", seed=0):
    """The same readings as shuffled rows."""
    return table.melt("time", var_name="id", value_name=value).sample(frac=1, random_state=seed).reset_index(drop=True)


def speeds_and_flows(steps=12 * 48):
    return long(speeds(steps=steps), "speed").merge(long(counts(steps=steps), "flow"))


def chain(ids=IDS):
    return pd.DataFrame({"source": ids[:-1], "target": ids[1:], "weight": 1.0})


def fit(table, graph=None, locations=None, *, files=None, **settings):
    """A tiny model. With none named it is CityNet, trained only if ``epochs`` are given. ``files`` go to fit."""
    settings = settings if "model" in settings else {"model": "citynet", "fine_tune": "epochs" in settings} | settings
    model = settings["model"].partition(":")[0]
    tiny = {key: value for key, value in TINY.items() if model == "stgcn" or key not in ("widths", "head_width")}
    forecaster = Forecaster(**tiny | OTHER_MODELS.get(model, {}) | settings)
    return forecaster.fit(table, graph=graph, locations=locations, **files or {})


def places(ids=IDS):
    return pd.DataFrame({"id": ids, "lat": 34 + np.arange(len(ids)) / 100, "lon": -118 + np.arange(len(ids)) % 3 / 100})


def model_bytes(forecaster, folder):
    forecaster.save(folder / "compared.citycast")
    return (folder / "compared.citycast").read_bytes()


def write(path, text):
    path.write_text(text, encoding="utf-8", newline="")
    return path


def read(source, **options):
    return read_readings(source, ReadOptions(**options)).readings


def assert_holds(readings, table):
    table = table.set_index("time")
    assert sorted(readings.ids) == sorted(table.columns)
    assert readings.times.tolist() == table.index.tolist()
    assert_array_equal(readings.select(list(table.columns)).values[..., 0], table.to_numpy(np.float32))


def weights(nodes, density):
    """A directed graph in which node 3 is isolated. w[i, j]: i receives from j."""
    random = np.random.default_rng(0)
    w = random.uniform(0.1, 2, (nodes, nodes)) * (random.random((nodes, nodes)) < density) * (1 - np.eye(nodes))
    w[3] = w[:, 3] = 0
    return w


def outputs_and_gradients(network, oracle, x):
    """For each, its output and the gradients of its input and its weights, under one random loss."""
    found, probe = [], None
    for module in (network, oracle):
        output = module(own := x.clone().requires_grad_())
        probe = torch.randn_like(output) if probe is None else probe
        (output * probe).sum().backward()
        found.append({"output": output, "input": own.grad} | {name: p.grad for name, p in module.named_parameters()})
    return found


def assert_same_tensors(ours, theirs):
    """To within the float32 rounding of the product's stored graph."""
    assert ours.keys() == theirs.keys() and ours["input"].any()
    for name, expected in theirs.items():
        torch.testing.assert_close(ours[name], expected, rtol=0, atol=1e-5 * expected.abs().max().item(), msg=name)


LA = "America/Los_Angeles"


def commuters(first, last, zone=None, quiet=lambda times: times.day_of_week >= 5):
    """Hourly counts with a sharp peak at 08:00 on the local clock, and a small one on quiet days."""
    times = pd.date_range(first, last, freq="1h", tz=zone, name="time")
    rate = 5 + np.where(quiet(times), 20, 200) * np.exp(-(((np.asarray(times.hour) - 8) / 1.2) ** 2))
    return pd.DataFrame(np.random.default_rng(0).poisson(rate[:, None], (len(times), 6)), times, IDS)


def daily(shape, noise, steps=12 * 48, seed=0):
    """A table that follows a function of the hour."""
    hour = (np.arange(steps) % 48 / 2)[:, None]
    return wide(shape(hour) + np.random.default_rng(seed).normal(0, noise, (steps, len(IDS))))


def net_flow():
    return daily(lambda hour: 80 * np.sin(hour * np.pi / 12), 5).round(dict.fromkeys(IDS, 0))


def occupancy():
    return daily(lambda hour: 2 + 30 * np.exp(-(((hour - 13) / 4) ** 2)), 0.3)


def travel_times():
    return daily(lambda hour: 5 + 4 * np.exp(-(((hour - 8) / 1.5) ** 2)), 0.1)


def car_park():
    table = daily(lambda hour: 200 + 150 * np.cos(hour * np.pi / 12), 9).round(dict.fromkeys(IDS, 0))
    table.loc[~table["time"].dt.hour.between(7, 19), IDS] = np.nan
    return table.ffill().bfill()


NOON = 11 * 48 + 24


def changed(table, first, values, sensor="a"):
    table = table.copy()
    table.loc[first : first + len(values) - 1, sensor] = values
    return table


def forecast(model, table, cutoff, sensor="a"):
    return model.predict(table.loc[:cutoff]).query("id == @sensor")


def steady_counts(days=20):
    return wide(np.random.default_rng(0).poisson(counts(steps=days * 48).iloc[:, 1:] + 40.0) * 1.0)


STORED = Path(__file__).parent / "stored"
