"""A complete table from one with gaps, or its totals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from citycast.core.clock import DAY, continued
from citycast.core.data import Array, Forecast
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import note, warn
from citycast.core.periods import Periods
from citycast.core.wording import interface, option
from citycast.decisions.totals import group_sums
from citycast.features.windows import Windows
from citycast.filling.gaps import Guesses, guessed
from citycast.filling.profiles import Days
from citycast.filling.settings import FillSettings
from citycast.filling.totals import Sums, filled_totals
from citycast.models.citynet.distribution import LEVELS, MEDIAN, NORMAL_SCORES
from citycast.preprocessing.experience import UNSEEN_HOUR
from citycast.preprocessing.profile import day_type_slots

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
        filled = _Filled.of(own)
        table = filled.totals(periods, groups, settings) if periods or groups else filled.cells(settings.quantiles)
        if windows[1:]:
            table.insert(1, "target", own.preprocessor.target.name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


@dataclass(frozen=True)
class _Filled:
    """One target. Tables are (time, sensor)."""

    windows: Windows
    read: Array
    """The usable readings, and NaN elsewhere."""
    unseen: Array
    """Above 0 at the times of day or types of day that a sensor never has. Those are no gaps."""
    gaps: Guesses
    trial: Guesses

    @classmethod
    def of(cls, windows: Windows) -> Self:
        own, rows = windows.preprocessor, np.arange(len(windows.listed))
        read, slots = windows.actual(rows, [0])[:, 0], day_type_slots(windows.step)[windows.slots[rows]]
        unseen = (np.zeros(read.shape, np.uint8) if own.unseen is None else own.unseen[slots]) * np.isnan(read)
        if (dead := np.isnan(read).all(axis=0)).any():
            warn(f"Not filled, with no usable reading: {listing(np.array(own.ids)[dead])}.")
        if never := np.count_nonzero(unseen[:, ~dead]):
            note(f"Not filled, as the sensor never has that time of day or type of day: {counted(never, 'value')}.")
        unseen[:, dead], ordinary = 1, windows.cleaned()
        wanted = np.isnan(read) & (unseen == 0)
        none = Guesses((rows[:0], rows[:0]), np.zeros((0, len(LEVELS)), np.float32))
        if not wanted.any():
            note("There is no gap to fill.")
            return cls(windows, read, unseen, none, none)
        days = Days.of(windows.readings.times, windows.step, own.calendar)
        gaps, trial = guessed(ordinary, wanted, days, own.target.kind == "count", own.has_whole_quantiles)
        found = cls(windows, read, unseen, _with_events(gaps, windows), trial)
        found._announce()
        return found

    @cached_property
    def _tried(self) -> Array:
        return self.windows.cleaned()[self.trial.cells]

    def _announce(self) -> None:
        count = len(self.gaps.quantiles)
        faults = np.count_nonzero(~np.isnan(self.windows.left_out(np.arange(len(self.read)), [0])))
        share = count / np.count_nonzero(self.unseen == 0)
        text = f"Filled {counted(count, 'value')} ({share:.1%}), of which {faults:,} were faults."
        if len(self._tried):
            value, low, high = self._values(self.trial, (0.1, 0.9))
            held = np.mean((low <= self._tried) & (self._tried <= high))
            text += (
                f" On {len(value):,} readings that were hidden in like gaps to learn from, the MAE was "
                f"{np.abs(value - self._tried).mean():.3g} and the 80% band held {held:.0%}."
            )
        note(text)

    def _values(self, guesses: Guesses, levels: Sequence[float]) -> list[Array]:
        """The median, and then these quantiles. Whole ones are rounded inwards, or a band would hold too much."""
        own = self.windows.preprocessor
        weights = np.stack(
            [np.interp(ndtri(levels), NORMAL_SCORES, one) for one in np.eye(len(LEVELS))], dtype=np.float32
        )
        median, found = (
            one.clip(*own.rules.possible) for one in (guesses.quantiles[:, MEDIAN], (guesses.quantiles @ weights).T)
        )
        if not own.has_whole_quantiles:
            return [median, *found]
        median = np.rint(median) + 0.0
        inward = (
            np.minimum(np.ceil(one), median) if level < 0.5 else np.maximum(np.floor(one), median)
            for level, one in zip(levels, found, strict=True)
        )
        return [median, *inward]

    def cells(self, levels: Sequence[float]) -> pd.DataFrame:
        """A row for each sensor and time. A reading is its own band."""
        kept, tables = (self.unseen == 0).T, [self.read.copy() for _ in range(1 + len(levels))]
        for table, values in zip(tables, self._values(self.gaps, levels), strict=True):
            table[self.gaps.cells] = values
        return _frame(
            pd.Index(self.windows.preprocessor.ids),
            self.windows.readings.times,
            kept,
            tables,
            np.isnan(self.read),
            levels,
        )

    def totals(
        self, periods: Periods | None, groups: Mapping[str, Sequence[str]] | None, settings: FillSettings
    ) -> pd.DataFrame:
        """A row for each place and whole period. ``filled`` is the share of its values that were."""
        own = self.windows.preprocessor
        more: dict[str, Array] = {}
        lacking = (self.unseen > 0) & ((self.unseen != UNSEEN_HOUR) | (not own.target.summed))
        times, by_time = self._periods(periods, lacking.all(axis=1))
        if settings.aadt:
            times, by_time, more = _years(times, by_time, own.calendar.local(times))
        ids, sensors, weights = group_sums(groups, own)
        sums = Sums(by_time, weights @ sparse.eye_array(len(own.ids), format="csr")[sensors])
        added = filled_totals(sums, self.gaps, self.trial, self._tried, settings.quantiles, own.target.summed)
        lowest, read = own.rules.possible[0], sums(np.nan_to_num(self.read))
        tables = [(read + (one if lowest else one.clip(min=0))).astype(np.float32) for one in added]
        share = sums((np.isnan(self.read) & (self.unseen == 0)).astype(np.float32)) / sums(
            (self.unseen == 0).astype(np.float32)
        ).clip(min=1e-9)
        kept = (sums(lacking.astype(np.float32)) == 0).T
        table = _frame(ids, times, kept, tables, share.round(4).astype(np.float32), settings.quantiles)
        return table.assign(**{name: np.broadcast_to(values, kept.shape)[kept] for name, values in more.items()})

    def _periods(self, periods: Periods | None, absent: Array) -> tuple[pd.DatetimeIndex, sparse.csr_array[np.float64]]:
        """The starts of the periods that the readings span with no ``absent`` row, and their rows' weights."""
        readings, rows = self.windows.readings, len(absent)
        firsts, ends = np.arange(rows), np.arange(1, rows + 1)
        if periods:
            times = continued(readings.times, readings.step, 1, 1)
            firsts, ends = (one - 1 for one in periods.rows(self.windows.preprocessor.calendar.local(times), times))
        before = np.r_[0, absent.cumsum()]
        whole = (firsts >= 0) & (ends <= rows) & (before[ends.clip(0, rows)] == before[firsts.clip(0, rows)])
        if not whole.any():
            raise CitycastError(
                f"The readings do not have every day of one whole period. Give more, or a shorter {option('per')}."
            )
        firsts, lengths = firsts[whole], (ends - firsts)[whole]
        starts = np.r_[0, lengths.cumsum()]
        weights = (np.ones(len(lengths)) if self.windows.preprocessor.target.summed else 1 / lengths).repeat(lengths)
        columns = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        return readings.times[firsts], sparse.csr_array((weights, columns, starts), shape=(len(firsts), rows))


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


def _with_events(gaps: Guesses, windows: Windows) -> Guesses:
    if windows.impact is None:
        return gaps
    own = type(windows.impact)(*(one[gaps.cells] for one in windows.impact))
    ordinary = Forecast(gaps.quantiles[:, MEDIAN], dict(zip(LEVELS, gaps.quantiles.T, strict=True)))
    found = own.put_into(ordinary, np.arange(len(gaps.quantiles)), windows.preprocessor.rules.possible, False)
    return gaps._replace(quantiles=np.stack(list(found.quantiles.values()), axis=1))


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
