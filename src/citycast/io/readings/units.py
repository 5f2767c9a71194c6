"""Noticing files in different units, without mistaking snow, a holiday or a season for one.

A change of unit starts exactly where a file does, and scales the readings by a factor that is known.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.clock import DAY, duration
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.preprocessing.kind import infer_kind

_SPEED_UNITS = {1.609: "km/h and mph", 2.237: "mph and m/s", 3.6: "km/h and m/s"}
_OTHER_UNITS = {60: "seconds and minutes", 100: "percentages and fractions"}
_EXACTLY, _NEARLY, _ROUGHLY = 1.022, 1.07, 1.2
"""Free-flowing speeds change so little from day to day that snow at 0.6 of usual can be told from 1 / 1.609."""
_BEYOND_A_HOLIDAY = 10
"""A smaller factor between counts has to last for a week."""
_WEEK, _HOUR = 7 * DAY, pd.Timedelta(hours=1)
_MOST_SENSORS, _FEWEST_READINGS = 40, 12


@dataclass(frozen=True)
class Share:
    """The rows and the sensors of the joined readings that one file gave."""

    name: str
    rows: Array
    sensors: Array


def check_units(readings: Readings, shares: Sequence[Share]) -> None:
    """Refuse a file that is in another unit than those before it."""
    shares = sorted(shares, key=lambda share: share.rows[0])
    _refuse_rates_among_counts(readings, shares)
    latest, names = np.full(len(readings.ids), -1), [share.name for share in shares]
    listed, week = np.flatnonzero(readings.listed), max(_WEEK // readings.step, _FEWEST_READINGS)
    minutes = np.asarray(readings.times.hour * 60 + readings.times.minute)
    for index, share in enumerate(shares):
        sensors, start = _spread(share.sensors[latest[share.sensors] >= 0]), np.searchsorted(listed, share.rows[0])
        if len(sensors) and start:
            seam = _Seam(readings, minutes, sensors, listed[:start][-week:], share.rows[:week], listed[start:][:week])
            if suspect := seam.suspect():
                ratio, units = suspect
                _refuse(f"{share.name} reads {ratio:.3g} times what {names[latest[sensors].max()]} does", units)
        latest[share.sensors] = index
        spill.release()


@dataclass(frozen=True)
class _Seam:
    """Some sensors' readings in the week before a file starts, and in its first week."""

    readings: Readings
    minutes: Array
    """Each row's minute of the day."""
    sensors: Array
    before: Array
    after: Array
    ahead: Array
    """The week from the file's start, which may run on into later files."""

    def suspect(self) -> tuple[float, str] | None:
        """The factor between the two sides and the units that would explain it, if there are such."""
        if not (ratios := self._ratios(self.after)):
            return None
        top, middle = ratios
        sign = 1 if top > 1 else -1
        for factor, units in _SPEED_UNITS.items():
            change = factor**sign
            fits = _near(top, change, _EXACTLY) or (_near(top, change, _NEARLY) and self._lasts(change))
            if fits and self._jumps(top) and self._are_speeds():
                return top, units
        step = self.readings.step
        for factor, units in (_OTHER_UNITS | {_HOUR / step: _rates(step)}).items():
            if not (factor > 2 and _near(top, factor**sign) and _near(middle, factor**sign)):
                continue
            if (factor >= _BEYOND_A_HOLIDAY or (self._follows(DAY) and self._lasts(top))) and self._jumps(top):
                return top, units
        return None

    def _sizes(self, rows: Array) -> Array:
        """(row, sensor) without signs, and NaN for 0, which has no unit."""
        sizes = np.abs(self.readings.values[rows[:, None], self.sensors, 0])
        return np.where((sizes > 0) & np.isfinite(sizes), sizes, np.nan)

    def _ratios(self, later: Array) -> tuple[float, float] | None:
        """The usual sensor's later readings over its earlier ones at the same times of day: high ones, and medians."""
        early, late = self.minutes[self.before], self.minutes[later]
        sides = [self._sizes(self.before[np.isin(early, late)]), self._sizes(later[np.isin(late, early)])]
        counts = [np.count_nonzero(~np.isnan(side), axis=0) for side in sides]
        if not len(enough := np.flatnonzero(np.minimum(*counts) >= _FEWEST_READINGS)):
            return None
        before, after = (
            np.sort(side, axis=0)[np.outer([0.9, 0.5], count[enough]).astype(int), enough]
            for side, count in zip(sides, counts, strict=True)
        )
        top, middle = np.median(after / before, axis=1)
        return float(top), float(middle)

    def _jumps(self, ratio: float) -> bool:
        """Whether the change comes all at once. Where the readings run on smoothly into the file, it is real."""
        if not self._follows(_HOUR):
            return True
        last, first = self._sizes(np.array([self.before[-1], self.after[0]]))
        jumps = (first / last)[~np.isnan(first + last)]
        return not len(jumps) or bool(np.median(np.log(jumps)) / np.log(ratio) > 0.5)

    def _follows(self, within: pd.Timedelta) -> bool:
        """Whether the file starts soon after the earlier readings end, so that no season lies between them."""
        return bool((self.after[0] - self.before[-1] - 1) * self.readings.step <= within)

    def _lasts(self, factor: float) -> bool:
        """Whether the lower level holds for a week, which that of snow or a holiday does not."""
        if len(self.before if factor > 1 else self.ahead) * self.readings.step < _WEEK:
            return False
        ratios = self._ratios(self.ahead)
        return ratios is not None and _near(ratios[0], factor)

    def _are_speeds(self) -> bool:
        earlier = self.readings[self.before[0] : self.before[-1] + 1]
        ids = tuple(earlier.ids[sensor] for sensor in self.sensors)
        return infer_kind(replace(earlier, values=earlier.values[:, self.sensors], ids=ids))[0] == "speed"


def _refuse_rates_among_counts(readings: Readings, shares: Sequence[Share]) -> None:
    """An hourly rate that was worked out from a count is a multiple of the steps in an hour, for any sensor."""
    if readings.step >= _HOUR or _HOUR % readings.step:
        return
    factor, found = _HOUR // readings.step, {}
    for share in shares:
        values = np.unique(readings.values[_spread(share.rows, 500)[:, None], _spread(share.sensors), 0])
        spill.release()
        values = values[(values > 0) & np.isfinite(values)]
        if len(values) * np.log2(factor) > 30 and not (values % 1).any():  # by chance, once in a billion
            multiples = np.mean(values % factor == 0)
            found["rates" if multiples > 0.95 else "counts" if multiples < 0.75 else "unclear"] = share.name
    if "rates" in found and "counts" in found:
        evidence = f"The readings of {found['rates']} are multiples of {factor}, and those of {found['counts']} are not"
        _refuse(evidence, _rates(readings.step))


def _rates(step: pd.Timedelta) -> str:
    return f"rates per hour and counts per {duration(step)}"


def _spread(positions: Array, most: int = _MOST_SENSORS) -> Array:
    return positions[:: len(positions) // most + 1]


def _near(ratio: float, factor: float, tolerance: float = _ROUGHLY) -> bool:
    return factor / tolerance < ratio < factor * tolerance


def _refuse(evidence: str, units: str) -> NoReturn:
    raise CitycastError(
        f"{evidence}, so the files seem to be in different units ({units}?). "
        f"Bring them to one unit, or pass {option('unit_check', False)} if they are right."
    )
