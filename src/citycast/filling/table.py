"""A complete table from one with gaps, or its totals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from citycast.core.clock import DAY, continued, steps_per_day
from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.periods import Periods
from citycast.core.wording import interface, option
from citycast.decisions.totals import group_sums
from citycast.features.windows import Windows
from citycast.filling.filled import Filled
from citycast.filling.settings import FillSettings
from citycast.filling.totals import Sums, filled_totals
from citycast.preprocessing.experience import UNSEEN_HOUR
from citycast.preprocessing.profile import day_type_slots, week_slot

_MOST_VALUES, _MOST_VALUES_OF_A_REPLY = 60_000_000, 3_000_000
_DAYS_OF_A_YEAR = 360


def filled_table(
    windows: Sequence[Windows], settings: FillSettings, groups: Mapping[str, Sequence[str]] | None
) -> pd.DataFrame:
    """Each target's table. Rows go by target, place and time."""
    if settings.aadt and (settings.per or DAY % windows[0].step):
        raise CitycastError(f"{option('aadt', True)} needs steps of a day or less, and no {option('per')}.")
    most = _MOST_VALUES_OF_A_REPLY if interface.get() == "service" else _MOST_VALUES
    if (size := windows[0].usable.size) > most:
        raise CitycastError(f"These are {size:,} values, and fill takes {most:,}. Give it fewer sensors or months.")
    periods = Periods.of(per, windows[0].step) if (per := "1d" if settings.aadt else settings.per) else None
    tables = []
    for own in windows:
        filled = Filled.of(own)
        table = _totals(filled, periods, groups, settings) if periods or groups else _cells(filled, settings.quantiles)
        if windows[1:]:
            table.insert(1, "target", own.preprocessor.target.name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _cells(filled: Filled, levels: Sequence[float]) -> pd.DataFrame:
    """A row for each sensor and time. A reading is its own band."""
    kept, tables = (filled.unseen == 0).T, [filled.read.copy() for _ in range(1 + len(levels))]
    for table, values in zip(tables, filled.values_of(filled.gaps, levels), strict=True):
        table[filled.gaps.cells] = values
    return _frame(
        pd.Index(filled.windows.preprocessor.ids),
        filled.windows.readings.times,
        kept,
        tables,
        np.isnan(filled.read),
        levels,
    )


def _totals(
    filled: Filled, periods: Periods | None, groups: Mapping[str, Sequence[str]] | None, settings: FillSettings
) -> pd.DataFrame:
    """A row for each place and whole period. ``filled`` is the share of its values that were."""
    own = filled.windows.preprocessor
    more: dict[str, Array] = {}
    lacking = (filled.unseen > 0) & (filled.unseen != UNSEEN_HOUR)
    times, by_time = _periods(filled, periods, lacking.all(axis=1))
    if settings.aadt:
        times, by_time, more = _years(times, by_time, own.calendar.local(times))
    ids, sensors, weights = group_sums(groups, own)
    by_place = weights @ sparse.eye_array(len(own.ids), format="csr")[sensors]
    counted = by_time @ ((filled.unseen != UNSEEN_HOUR) | own.target.summed)
    sums = Sums(by_time, by_place, 1.0 if own.target.summed else 1 / counted.clip(min=1e-9))
    added = filled_totals(sums, filled.gaps, filled.trial, filled.tried, settings.quantiles, own.target.summed)
    lowest, read = own.rules.possible[0], sums(np.nan_to_num(filled.read))
    tables = [(read + (one if lowest else one.clip(min=0))).astype(np.float32) for one in added]
    share = sums((np.isnan(filled.read) & (filled.unseen == 0)).astype(np.float32)) / sums(
        (filled.unseen == 0).astype(np.float32)
    ).clip(min=1e-9)
    kept = by_place @ ((by_time @ lacking > 0) | (counted == 0)).T == 0
    if groups and not (some := kept.any(axis=1)).all():
        warn(f"No totals of {listing(ids[~some])}, for lack of usable readings of some of their sensors.")
    table = _frame(ids, times, kept, tables, share.round(4).astype(np.float32), settings.quantiles)
    return table.assign(**{name: np.broadcast_to(values, kept.shape)[kept] for name, values in more.items()})


def _periods(
    filled: Filled, periods: Periods | None, absent: Array
) -> tuple[pd.DatetimeIndex, sparse.csr_array[np.float64]]:
    """The starts of the periods that the readings span with no ``absent`` row, and their rows' weights.

    A period may reach past the readings into hours that are never read, as a metro's first day begins at night.
    """
    readings, rows = filled.windows.readings, len(absent)
    own, margin = filled.windows.preprocessor, steps_per_day(readings.step) + 1
    times = continued(readings.times, readings.step, margin, margin)
    firsts, ends = np.arange(len(times)), np.arange(1, len(times) + 1)
    if periods:
        firsts, ends = periods.rows(own.calendar.local(times), times)
    unknown = np.ones(len(times), bool)
    if own.unseen is not None:
        slots = day_type_slots(readings.step)[week_slot(own.calendar.days(times[1:-1]), readings.step)]
        unknown[1:-1] = (own.unseen != UNSEEN_HOUR).any(axis=1)[slots]
    unknown[margin:-margin] = absent
    before, begins = np.r_[0, unknown.cumsum()], times[firsts]
    whole = before[ends] == before[firsts]
    firsts, ends = ((one - margin).clip(0, rows) for one in (firsts, ends))
    whole &= ends > firsts
    if not whole.any():
        raise CitycastError(
            f"The readings do not have every day of one whole period. Give more, or a shorter {option('per')}."
        )
    firsts, lengths = firsts[whole], (ends - firsts)[whole]
    starts = np.r_[0, lengths.cumsum()]
    weights = (np.ones(len(lengths)) if own.target.summed else 1 / lengths).repeat(lengths)
    columns = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
    return begins[whole], sparse.csr_array((weights, columns, starts), shape=(len(firsts), rows))


def _years(
    days: pd.DatetimeIndex, by_day: sparse.csr_array[np.float64], local: pd.DatetimeIndex
) -> tuple[pd.DatetimeIndex, sparse.csr_array[np.float64], dict[str, Array]]:
    """Each calendar year's first day, the weights that give the mean of its days, and how many it has."""
    years, firsts, codes, counts = np.unique(local.year, return_index=True, return_inverse=True, return_counts=True)
    if (counts < _DAYS_OF_A_YEAR).any():
        warn(
            f"The readings lack days of {listing(years[counts < _DAYS_OF_A_YEAR])}. The average is of the days "
            "that they have, with no factor for the season."
        )
    return (
        days[firsts],
        sparse.csr_array((1 / counts[codes], (codes, np.arange(len(codes))))) @ by_day,
        {"days": counts},
    )


def _frame(
    ids: pd.Index[str],
    times: pd.DatetimeIndex,
    kept: Array,
    tables: Sequence[Array],
    filled: Array,
    levels: Sequence[float],
) -> pd.DataFrame:
    """From (time, place) tables of the values and their quantiles, at the (place, time) cells that are ``kept``."""
    place, row = np.nonzero(kept)
    value, *quantiles = (one.T[kept] for one in tables)
    columns: dict[str, Any] = {"id": ids.take(place), "time": times.take(row), "value": value, "filled": filled.T[kept]}
    return pd.DataFrame(
        columns | {f"q{level:g}": one for level, one in zip(levels, quantiles, strict=True)}, copy=False
    )
