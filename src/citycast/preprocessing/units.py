"""Noticing readings in another unit than a model's, without mistaking a jam, snow, a crowd or a holiday for one."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import Array, whole_numbers
from citycast.preprocessing.arrays import column_quantiles, thinned
from citycast.preprocessing.faults import FaultRules
from citycast.preprocessing.sentinels import ordinary

LONGEST_EVENT = pd.Timedelta(days=3)
_VALUES_THAT_SHOW_A_UNIT = 4_000_000
_SUDDEN, _HOUR = pd.Timedelta(minutes=10), pd.Timedelta(hours=1)
_BEYOND_SEASONS = 100
_SLOWER_UNITS = {0.621: ("mph for km/h", True), 0.447: ("m/s for mph", False), 0.278: ("m/s for km/h", True)}
"""For each factor, the units, and whether the model's is km/h."""
FASTEST_IN_MPH = 85


@dataclass(frozen=True)
class UnitReference:
    """What the training readings looked like, beyond their profile."""

    top: Array
    """(sensor,) the 99th percentile."""
    whole: bool


def fit_unit_reference(values: Array) -> UnitReference:
    """Summarise the (time, sensor) training readings."""
    top = column_quantiles(values, [0.99])[0].astype(np.float32)
    return UnitReference(
        np.nan_to_num(top, nan=np.nanmedian(top)), whole_numbers((some := thinned(values))[np.abs(some) > 0])
    )


@dataclass(frozen=True)
class _Suspicion:
    """Another unit that would explain some readings."""

    unit: str
    certain: bool = False
    """Whether no traffic could explain them."""
    likely: bool = False
    """Whether many sensors agree, on a unit that the model's own may be mistaken for."""


def unit_doubt(
    values: Array, usual: Array, reference: UnitReference, rules: FaultRules, step: pd.Timedelta, judged: slice
) -> str | None:
    """Say why the ``judged`` rows of (time, sensor) readings are in another unit than their ``usual`` values.

    The other rows show how they came about. Gives None where traffic can explain them.
    """
    if (every := values[judged].size // _VALUES_THAT_SHOW_A_UNIT + 1) > 1:
        values, usual, reference = values[:, ::every], usual[:, ::every], replace(reference, top=reference.top[::every])
    usable = ~np.isnan(ordinary(values[judged])) & (usual[judged] > 0) & (reference.top > 0)
    if rules.signed or not usable.any():
        return None
    seen, expected = values[judged][usable], usual[judged][usable]
    ratio, of_top = float(np.median(seen / expected)), seen / np.broadcast_to(reference.top, usable.shape)[usable]
    # One jam or crowd can move a few sensors for a few hours, but not many sensors alike, nor any for a day.
    broad = bool(usable.any(axis=0).sum() >= 5 or len(usable) * step >= DAY)
    if rules.kind == "speed":
        in_kmh = bool(np.nanmedian(reference.top) >= FASTEST_IN_MPH)
        suspicion = _of_speeds(ratio, of_top, broad, in_kmh, surely_speeds=rules.highest == rules.ceiling)
    elif rules.kind == "count":
        suspicion = _of_counts(ratio, of_top, broad, seen, bool(np.median(expected) >= 5), reference.whole, step)
    else:
        suspicion = _of_others(ratio, of_top, broad)
    if not suspicion or not (suspicion.certain or _unlike_traffic(values, usual, ratio, step, suspicion.likely)):
        return None
    return (
        f"are about {ratio:.2g} times what the model's sensors usually read at these times, so they seem to be in "
        f"another unit ({suspicion.unit})"
    )


def _unlike_traffic(values: Array, usual: Array, ratio: float, step: pd.Timedelta, likely: bool) -> bool:
    """Weather and crowds take some minutes to set in, and are over within days."""
    ratios = pd.DataFrame(ordinary(values) / np.where(usual > 0, usual, np.nan)).median(axis=1).dropna().to_numpy()
    progress = np.log(ratios) / np.log(ratio)
    normal, changed = progress < 0.3, progress > 0.75
    if int(changed.sum()) * step >= LONGEST_EVENT:
        return True
    at_once = (step <= _SUDDEN or ratio > 1) and (normal[:-1] & changed[1:]).any()
    return likely and bool(at_once or (changed[0] and not normal.any()))


def _of_speeds(ratio: float, of_top: Array, broad: bool, in_kmh: bool, surely_speeds: bool) -> _Suspicion | None:
    if ratio > 1.35 and np.quantile(of_top, 0.75) > 1.25:
        return _Suspicion("km/h for mph?" if ratio < 1.9 else "not speeds?", surely_speeds, broad)
    for factor, (unit, from_kmh) in _SLOWER_UNITS.items():
        if broad and abs(ratio / factor - 1) < 0.12 and np.quantile(of_top, 0.98) < 1.08 * factor:
            return _Suspicion(f"{unit}?", likely=in_kmh == from_kmh)
    if of_top.max() < (0.22 if broad else 0.02):
        return _Suspicion("scaled values?", certain=broad and of_top.max() < 0.02, likely=True)
    return None


def _of_counts(
    ratio: float, of_top: Array, broad: bool, seen: Array, busy: bool, whole: bool, step: pd.Timedelta
) -> _Suspicion | None:
    """In sparse counts any non-zero value is many times the mean, and says nothing about the unit.

    A summer can bring many times a winter's counts, so a rise alone is no sign of a unit either.
    """
    multiples = len(np.unique(seen)) > 5 and whole_numbers(seen) and np.gcd.reduce(seen.astype(np.int64)) > 2
    fractions, hourly = whole and not whole_numbers(seen), 3 / 4 < ratio * (step / _HOUR) < 4 / 3
    risen = busy and np.quantile(of_top, 0.75) > 2
    if ratio > 3 and (multiples or (risen and (hourly or fractions or ratio > _BEYOND_SEASONS))):
        unit = "a rate per hour for a count per step?" if step < _HOUR else "scaled values?"
        return _Suspicion(unit, bool(multiples), broad)
    if busy and (ratio < 0.02 or (ratio < 0.3 and fractions)):
        return _Suspicion("a rate, or a count over a shorter time?", fractions, broad)
    return None


def _of_others(ratio: float, of_top: Array, broad: bool) -> _Suspicion | None:
    if ratio > 30 and np.quantile(of_top, 0.75) > 3:
        return _Suspicion("seconds for minutes, or percent for a share?", certain=True)
    if ratio < 1 / 30 and of_top.max() < 1 / 30:
        return _Suspicion("minutes for seconds, or a share for percent?", likely=broad)
    return None
