"""Putting the rows of a table of forecasts beside the readings that they forecast."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from citycast.core.clock import continued, duration, show
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note, warn
from citycast.core.wording import option
from citycast.io.forecasts import ForecastRows, Series
from citycast.io.names import plain

_MOST_STEPS = 20_000
_KEY = ["target", "cutoff", "step", "sensor"]


@dataclass(frozen=True)
class PlacedForecasts:
    """Forecasts in the order of their cutoffs, with one for each target, cutoff, step and sensor at most."""

    readings: Readings
    """With empty rows before and after them, so that every cutoff and each step from it is a row."""
    cells: pd.DataFrame
    """``target``, ``cutoff`` and ``sensor`` as positions in the readings; ``step``, ``status`` and ``in_sample``."""
    values: dict[Series, Array]


def placed(files: Iterable[ForecastRows], readings: Readings, end_stamps: bool) -> PlacedForecasts:
    """Keep the forecasts that can be scored, and say how many cannot.

    With ``end_stamps``, another tool's times mark the ends of intervals, as those in the file of readings do.
    """
    grid = continued(readings.times, readings.step, _MOST_STEPS, _MOST_STEPS)
    parts, values, strangers, spans = [], [], set(), []
    for file in files:
        parts.append(_cells(file, readings, grid, int(end_stamps and not file.is_own)))
        values.append(file.values)
        strangers |= set(file.keys["id"][parts[-1]["sensor"] < 0].unique())
        spans += [file.keys["time"].min(), file.keys["time"].max()]
        if file.values.keys() != values[0].keys():
            raise CitycastError(f"{file.name} has other models or quantiles than the first table. Score it by itself.")
    if not parts:
        raise CitycastError(f"{option('forecasts')} holds no table.")
    cells, table = (
        pd.concat(parts, ignore_index=True),
        np.concatenate([np.c_[*map(one.get, values[0])] for one in values]),
    )
    rows, names = cells["cutoff"] + cells["step"], listing(sorted(strangers), 3)
    reasons = {
        f"at ids that the readings lack ({names})": cells["sensor"] < 0,
        "of other targets": cells["target"] < 0,
        f"outside the readings, which run from {show(readings.times[0])} to {show(readings.times[-1])}": ~rows.between(
            0, len(readings.times) - 1
        ),
        "for a time that is not after their cutoff": cells["step"] < 1,
        "with an empty cell": pd.Series(~np.isfinite(table).all(axis=1)),
    }
    kept = _without(reasons, f"The forecasts run from {show(min(spans))} to {show(max(spans))}.")
    cells, table = _distinct(cells[kept].astype(dict.fromkeys(_KEY, int)), table[kept], readings)
    before = max(0, -int(cells["cutoff"].min()))
    after = max(0, int(cells["cutoff"].max() + cells["step"].max()) + 1 - len(readings.times))
    cells["cutoff"] += before
    return PlacedForecasts(_padded(readings, before, after), cells, dict(zip(values[0], table.T, strict=True)))


def _cells(file: ForecastRows, readings: Readings, grid: pd.DatetimeIndex, late: int) -> pd.DataFrame:
    """Rows are NaN for times that are far from the readings."""
    keys, targets = file.keys, list(map(plain, readings.channels[: readings.targets]))
    rows, given = _rows(file, "time", grid, readings.step) - late, keys.get("step")
    if "cutoff" in keys:
        steps = rows - (_rows(file, "cutoff", grid, readings.step) - late)
    elif given is not None:
        steps = given
    else:
        steps = rows - rows.groupby(keys["id"]).transform("min") + 1
        note(f"{file.name} has no column cutoff or step, so it is taken as one forecast, from just before its start.")
    if given is not None and (wrong := steps.notna() & ((steps != given) | (given % 1 != 0) | (given < 1))).any():
        raise _other_step(f"{file.name}: the step in row {keys['line'][wrong].iloc[0]} is not", readings.step)
    apart = np.diff(np.unique(steps.dropna().astype(int)))
    if given is None and len(apart) and np.gcd.reduce(apart) > 1:
        raise _other_step(f"{file.name}: the times of a forecast are not", readings.step)
    if "target" in keys and (targets[1:] or keys["target"].nunique() > 1):
        codes, labels = pd.factorize(keys["target"])
        target = pd.Index(targets).get_indexer(labels.map(plain))[codes]
        if (target < 0).all():
            raise CitycastError(f"{file.name} forecasts {listing(labels)}. Name those with {option('value_col')}.")
    elif targets[1:]:
        raise CitycastError(f"{file.name} has no column target. Name the one that it forecasts: {option('value_col')}.")
    else:
        target = np.zeros(len(keys), int)
    sensor = pd.Index(readings.ids).get_indexer(pd.Index(keys["id"]))
    more = {"status": keys.get("status", -1), "in_sample": keys.get("in_sample", False)}
    return pd.DataFrame({"target": target, "cutoff": rows - steps, "step": steps, "sensor": sensor, **more})


def _rows(file: ForecastRows, key: str, grid: pd.DatetimeIndex, step: pd.Timedelta) -> pd.Series[float]:
    times = file.keys[key]
    rows = grid.get_indexer(pd.Index(times))
    if (between := (rows < 0) & times.between(grid[0], grid[-1])).any():
        raise CitycastError(
            f"{file.name}: the {key} {show(times[between].iloc[0])} lies between the readings, which are "
            f"{duration(step)} apart. Give forecasts at their times."
        )
    return pd.Series(rows - _MOST_STEPS).where(rows >= 0)


def _other_step(start: str, step: pd.Timedelta) -> CitycastError:
    return CitycastError(
        f"{start} counted in the readings' steps of {duration(step)}. For forecasts of longer intervals, bring the "
        f"readings to those with {option('resample')}. Otherwise give a column step, with 1 for the first."
    )


def _without(reasons: dict[str, pd.Series[bool]], span: str) -> Array:
    """Which rows none of the reasons holds for."""
    kept, found = np.ones(len(next(iter(reasons.values()))), bool), []
    for reason, holds in reasons.items():
        found += [f"{count:,} {reason}"] if (count := np.count_nonzero(kept & holds)) else []
        kept &= ~holds.to_numpy()
    if not kept.any():
        raise CitycastError(f"No forecast can be scored: {'; '.join(found)}. {span}")
    if found:
        warn(f"Of {counted(len(kept), 'forecast')}, these are not scored: {'; '.join(found)}.")
    return kept


def _distinct(cells: pd.DataFrame, table: Array, readings: Readings) -> tuple[pd.DataFrame, Array]:
    """In order, and with a forecast that is given twice counted once."""
    keys = cells[_KEY].to_numpy()
    order = np.lexsort(keys.T[::-1])
    keys, table = keys[order], table[order]
    repeats = np.flatnonzero((keys[1:] == keys[:-1]).all(axis=1)) + 1
    if (differs := (table[repeats] != table[repeats - 1]).any(axis=1)).any():
        _, cutoff, step, sensor = keys[repeats[differs.argmax()]]
        raise CitycastError(
            f"{readings.ids[sensor]!r} has different forecasts for {show(readings.times[cutoff + step])} from one "
            "cutoff. Give each forecast's cutoff in a column of that name, and each model a column of its own."
        )
    return cells.iloc[np.delete(order, repeats)].reset_index(drop=True), np.delete(table, repeats, axis=0)


def _padded(readings: Readings, before: int, after: int) -> Readings:
    def pad(values: Array) -> Array:
        return np.pad(values, ((before, after), (0, 0), (0, 0)), constant_values=np.nan)

    return replace(
        readings,
        values=pad(readings.values),
        times=continued(readings.times, readings.step, before, after),
        listed=np.pad(readings.listed, (before, after)),
        unscreened=None if readings.unscreened is None else pad(readings.unscreened),
    )
