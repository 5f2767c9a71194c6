"""The one axis of time along which trips are cut into intervals."""

import math
from dataclasses import dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from citycast.core.clock import parse_time
from citycast.core.data import Array
from citycast.core.wording import option
from citycast.io.trips import Stops

_A_MONDAY = 4 * 86_400
_YEARS = -2.2e9, 7.2e9
"""About 1900 to 2200, in seconds since 1970."""
_LONGEST_SLOT = 300


@dataclass(frozen=True)
class Clock:
    """Turns times as written into seconds on the one axis along which intervals are cut."""

    step: int
    zone: tzinfo | None
    """The local clock, if it is known before the trips are read."""
    until: str | None

    def place(self, stops: Stops) -> tuple[Array, Array, Array]:
        """Each stop's time, its interval's start, and its UTC offset. Zoned steps of up to an hour run in UTC."""
        local = np.where((stops.seconds > _YEARS[0]) & (stops.seconds < _YEARS[1]), stops.seconds, np.nan)
        offsets = stops.offsets
        zoned = ~(np.isnan(offsets) | np.isnan(local))
        if zoned.any() and self.zone:
            utc = local - offsets
            quarter, distinct = pd.factorize(np.nan_to_num(utc) // 900 * 900)
            there = pd.to_datetime(distinct, unit="s", utc=True).tz_convert(self.zone).tz_localize(None)
            ahead = there.to_numpy().astype("datetime64[s]").astype(float) - distinct
            offsets = np.where(zoned, ahead[quarter], np.nan)
            local = np.where(zoned, utc + offsets, local)
        start = np.floor((local - _A_MONDAY) / self.step) * self.step + _A_MONDAY
        if zoned.any() and self.step <= 3600:
            return local - offsets, start - offsets, offsets
        return local, start, offsets

    def in_time(self, seconds: Array, offsets: Array) -> Array:
        """Which of the times that ``place`` gives are readable, and before the user's last time."""
        if self.until is None:
            return ~np.isnan(seconds)
        local = seconds + np.nan_to_num(offsets) if self.step <= 3600 else seconds
        return local < parse_time(self.until, self.zone, option("until")).tz_localize(None).timestamp()

    def slots(self, seconds: Array) -> Array:
        """The start of each time's slot: a few minutes that lie within one interval."""
        return seconds - seconds % math.gcd(self.step, _LONGEST_SLOT)
