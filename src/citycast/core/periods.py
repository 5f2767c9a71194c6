"""Periods that readings are totalled over: whole hours, days, weeks, months or years, or the same hours of each day."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, MONTH, duration, fits_days, parse_step
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option

A_MONDAY = pd.Timestamp("1970-01-05")
_HOURS = r"([01]?\d|2[0-3])(?::([0-5]\d))? ?[-\u2013] ?([01]?\d|2[0-4])(?::([0-5]\d))?"
_ZERO, _HOUR = pd.Timedelta(0), pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Periods:
    """They go by the local clock: days start at midnight, weeks on Monday, and years in January."""

    length: pd.Timedelta
    """How often they come."""
    hours: tuple[tuple[pd.Timedelta, pd.Timedelta], ...] = ()
    """Each one's time of day and its length, where they do not fill the day."""

    @classmethod
    def of(cls, text: str, step: pd.Timedelta) -> Self:
        """From a duration such as '1d', or hours such as '07:00-10:00,16:00-19:00', for readings of this step."""
        ranges = [re.fullmatch(_HOURS, part.strip()) for part in text.split(",")]
        if all(ranges):
            found = cls(DAY, tuple(sorted(_hours(one) for one in ranges if one)))
            starts, ends = zip(*((start, start + length) for start, length in found.hours), strict=True)
            if any(end > start for end, start in zip(ends, [*starts[1:], starts[0] + DAY], strict=True)):
                raise CitycastError(f"{option('per', text)} has hours that overlap. Ask for them one at a time.")
            fits = not any(one % step for one in (*starts, *ends))
        elif re.fullmatch(r"(?i) *([1-9]? ?y|([1-9]\d{0,2})? ?(mo|w|d|h|min|s)) *", text):
            found = cls(parse_step(re.sub(r"(?i)(\d*) ?y", lambda years: f"{12 * int(years[1] or 1)}mo", text), "per"))
            by_months = not found.length % MONTH
            fits = (
                (step == MONTH or not DAY % step) if by_months else not found.length % step and fits_days(found.length)
            )
        else:
            raise CitycastError(f"{option('per')} {text!r} is no period. Write 1h, 1d, 1w, 1mo, 1y or 07:00-10:00.")
        if not fits:
            raise CitycastError(
                f"{option('per', text)} must be made of whole steps of {duration(step)}, and divide a day or be a "
                "whole number of days."
            )
        return found

    def most_steps(self, step: pd.Timedelta, clock_changes: bool) -> int:
        """How many steps a period and the wait for it take at most, with long months allowed for."""
        months, rest = divmod(self.length, MONTH)
        if step == MONTH:
            return months
        return -(
            -((self.length if rest else months * 31 * DAY) + (_HOUR if clock_changes and step < DAY else _ZERO)) // step
        )

    def starts(self, local: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """The start of each local time's period. NaT where it is in none."""
        if self.hours:
            found = local.where(np.zeros(len(local), bool))
            for start, length in self.hours:
                since = (local - (A_MONDAY + start)) % DAY
                found = found.where(since >= length, local - since)
            return pd.DatetimeIndex(found)
        if self.length % MONTH:
            return local - (local - A_MONDAY) % self.length
        months = local.to_numpy().astype("datetime64[M]").astype(int)
        firsts = (months - months % (self.length // MONTH)).astype("datetime64[M]")
        return pd.DatetimeIndex(firsts.astype(local.to_numpy().dtype))

    def rows(self, local: pd.DatetimeIndex, instants: pd.DatetimeIndex) -> tuple[Array, Array]:
        """The first row of each period among these times, and the row after its last."""
        starts = self.starts(local)
        codes = pd.factorize(starts)[0]
        changes = np.diff(codes, prepend=-2, append=-2) != 0
        if self.length <= _HOUR:  # an hour that the clocks repeat is two hours
            changes[1:-1] |= np.diff((instants.tz_convert(None) if instants.tz else instants) - local) != _ZERO
        edges = np.flatnonzero(changes)
        inside = codes[edges[:-1]] >= 0
        return edges[:-1][inside], edges[1:][inside]


def _hours(match: re.Match[str]) -> tuple[pd.Timedelta, pd.Timedelta]:
    start, end = (pd.Timedelta(hours=int(match[at]), minutes=int(match[at + 1] or 0)) for at in (1, 3))
    return start, (end - start) % DAY or DAY
