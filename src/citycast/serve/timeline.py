"""A model's times as the store's whole seconds, and which times a feed may send."""

import time
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.clock import MONTH, duration, parse_time, parse_zone, show
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.forecasting.model import TrainedModel

_CLOCK_ERROR, _EASTERNMOST = 300, 14 * 3600
_LONGEST_LEAP, _STEPS_THAT_SHOW_A_DATE = 28 * 86_400, 12


@lru_cache(16)
def _time(second: int, zone: tzinfo | None) -> pd.Timestamp:
    return pd.Timestamp(second, unit="s", tz=zone)


@dataclass(frozen=True)
class Timeline:
    """Seconds count from 1970: in UTC where the model has a zone, and otherwise on the readings' own clock."""

    step: int
    """The step of the readings that come in, which a model may resample."""
    phase: int
    zone: tzinfo | None

    @classmethod
    def of(cls, model: TrainedModel) -> Self:
        """The timeline of a model's training readings."""
        if model.step == MONTH:
            raise CitycastError("The service does not take monthly readings. Use `citycast predict`.")
        step, known = int((model.targets[0].resampler or model).step.total_seconds()), model.trained.split.val_from
        zone = parse_zone(model.layout.timezone) if model.layout.timezone and known.tz else None
        return cls(step, int(known.timestamp()) % step, zone)

    @cached_property
    def freq(self) -> str:
        """The step in words."""
        return duration(pd.Timedelta(seconds=self.step))

    def description(self) -> dict[str, Any]:
        """What a store's readings must share with a model."""
        return {
            "step": self.freq,
            "offset": self.phase,
            "clock": "UTC" if self.zone else "local",
        }

    def seconds(self, times: pd.DatetimeIndex) -> Array:
        """The store's seconds for the model's times. Times that are whole days apart come without their zone."""
        if self.zone and not times.tz:
            times = times.tz_localize(self.zone, np.ones(len(times), bool), "shift_forward")
        if times.tz:
            times = times.tz_convert(None) if self.zone else times.tz_localize(None)
        return times.to_numpy().astype("datetime64[s]").astype(np.int64)

    def second(self, text: str, name: str) -> int:
        """The store's second for the time in the query parameter of this name."""
        return int(self.seconds(pd.DatetimeIndex([parse_time(text, self.zone, name)]))[0])

    def times(self, seconds: Array) -> pd.DatetimeIndex:
        """The store's seconds as times on the model's clock."""
        times = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        return times.tz_localize("UTC").tz_convert(self.zone) if self.zone else times

    def time(self, second: int) -> pd.Timestamp:
        """One of the store's seconds as a time on the model's clock."""
        return _time(second, self.zone)

    def now(self) -> float:
        """Without a zone, the readings are taken to be on this machine's clock."""
        return time.time() + (0 if self.zone else time.localtime().tm_gmtoff)

    def second_pass(self, seconds: Array, newest_stored: int) -> Array:
        """Times that start in an hour that the clocks repeat, moved to its second pass if the store is nearer that."""
        first = self.zone and datetime.fromtimestamp(int(seconds[0]), self.zone)
        if not first or first.utcoffset() == first.replace(fold=1).utcoffset():
            return seconds
        wall = self.times(seconds).tz_localize(None)
        later = self.seconds(wall.tz_localize(self.zone, ambiguous=np.zeros(len(wall), bool)))
        if later[0] == seconds[0] or (np.diff(later) <= 0).any():
            return seconds
        last = np.flatnonzero(later != seconds)[-1]
        return later if abs(later[last] - newest_stored) <= abs(seconds[last] - newest_stored) else seconds

    def latest_possible(self) -> float:
        """Any later reading is in the future. Without a zone, it may be from anywhere on Earth."""
        return time.time() + self.step + (_CLOCK_ERROR if self.zone else _EASTERNMOST)

    def check_not_future(self, newest: int) -> None:
        """Refuse a time that has not come."""
        if newest > self.latest_possible():
            raise CitycastError(f"The reading of {show(self.time(newest))} is in the future. Check the sender's clock.")

    def check_steps(self, seconds: Array) -> None:
        """Refuse times off the grid."""
        if len(off := seconds[seconds % self.step != self.phase]):
            raise CitycastError(f"{show(self.time(off[0]))} is not on the model's steps of {self.freq}.")

    def check_dates(self, seconds: Array, newest_stored: int | None) -> None:
        """Refuse sorted times in the future, and a mistyped date in a replay: a few steps far beyond the store."""
        self.check_not_future(newest := int(seconds[-1]))
        leap = max(_LONGEST_LEAP, 100 * self.step)
        if newest_stored is None or newest >= self.now() - leap:
            return
        if (
            np.diff(seconds[seconds > newest_stored], prepend=newest_stored)[1 - _STEPS_THAT_SHOW_A_DATE :] > leap
        ).any():
            raise CitycastError(
                f"The reading of {show(self.time(newest))} is far in the future of the newest one held, of "
                f"{show(self.time(newest_stored))}, and not of the last {duration(pd.Timedelta(seconds=leap))} either. "
                f"Check its date. If it is right, send at least {_STEPS_THAT_SHOW_A_DATE} steps from there at once."
            )
