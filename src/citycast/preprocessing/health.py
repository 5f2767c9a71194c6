"""What is wrong with each sensor, by the rules that a fit would use."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.data import Array, Readings
from citycast.core.target import Kind
from citycast.preprocessing.arrays import column_major, column_quantiles, for_each_group
from citycast.preprocessing.faults import FaultRules

_FAULTS = {"outages": "zeros", "impossible": "sentinel or impossible", "stuck": "stuck"}
_SMALLEST_SPIKE = 10


def sensor_health(readings: Readings, training_rows: int, rules: FaultRules) -> pd.DataFrame:
    """A row for each sensor, with the columns that docs/commands.md lists."""
    blackout, found = rules.blackouts(readings.values[..., 0]), []
    for band, values in spill.column_bands(readings.values):
        own = replace(readings, values=values, ids=readings.ids[band])
        found += for_each_group(partial(_of_group, own, training_rows, rules.select(band), blackout), values)
    table = pd.concat(found)
    return table.assign(dead=rules.dead(table.pop("training_mean").to_numpy()[None]))


def _of_group(readings: Readings, training_rows: int, rules: FaultRules, blackout: Array, group: slice) -> pd.DataFrame:
    part = replace(readings, values=readings.values[:, group].copy(), ids=readings.ids[group])
    raw, (cleaned, faults) = part.values[..., 0], rules.select(group).cleaned(part, blackout)
    values = column_major(cleaned[..., 0])
    usable, spikes = ~np.isnan(values), _spikes(values, rules.kind)
    last = len(values) - 1 - usable[::-1].argmax(axis=0)
    raw = column_major(raw)
    columns = {
        "readings": np.count_nonzero(~np.isnan(raw), axis=0),
        "total": raw.sum(axis=0, dtype=np.float64, where=np.isfinite(raw) & ~faults["sentinel or impossible"]),
        "zeros": np.count_nonzero(raw == 0, axis=0),
        **{
            column: np.bincount(faults[name].ravel().nonzero()[0] % raw.shape[1], minlength=raw.shape[1])
            for column, name in _FAULTS.items()
        },
        "spikes": np.count_nonzero(spikes, axis=0),
        "highest_spike": np.fmax.reduce(values, initial=np.nan, where=spikes),
        "constant": (np.fmax.reduce(values) == np.fmin.reduce(values)) & (np.count_nonzero(usable, axis=0) > 1),
        "last_usable": readings.times[last].where(usable.any(axis=0)),
        "training_mean": pd.DataFrame(values[:training_rows]).mean().to_numpy(),
    }
    return pd.DataFrame(columns, pd.Index(part.ids, name="id"))


def _spikes(values: Array, kind: Kind) -> Array:
    """Lone (time, sensor) readings far above both those beside them and the sensor's usual peak."""
    around = np.full_like(values, np.nan)
    around[1:] = values[:-1]
    around[:-1] = np.fmax(around[:-1], values[1:])
    peak = column_quantiles(values, [0.99], "lower")[0].astype(np.float32)
    level = np.fmax(around, peak)
    return (values > (1.5 if kind == "speed" else 3) * level) & (values > level + _SMALLEST_SPIKE)
