"""Small generated tables, and settings that train in a moment."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from citycast import Forecaster
from citycast.io.options import ReadOptions
from citycast.io.readings import read_readings

IDS = ["007", "12", "a", "b", "s2", "s10"]
TINY = {
    "widths": (8, 4, 8),
    "head_width": 8,
    "epochs": 1,
    "learning_rate": 0.02,
    "horizon": 3,
    "precision": "float32",
    "device": "cpu",
}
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


def chain(ids=IDS):
    return pd.DataFrame({"source": ids[:-1], "target": ids[1:], "weight": 1.0})


def fit(table, graph=None, locations=None, **settings):
    return Forecaster(**TINY | settings).fit(table, graph=graph, locations=locations)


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
