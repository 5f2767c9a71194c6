"""How long trips took, for tables that give that in place of the time at which they ended."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.names import containing, plain
from citycast.io.numbers import numbers
from citycast.io.tables import Table
from citycast.io.trips.options import DurationUnit, TripOptions

_SECONDS: dict[DurationUnit, float] = {"ms": 0.001, "s": 1, "min": 60, "h": 3600}
_UNITS: dict[DurationUnit, str] = {
    "ms": "ms|millis|milliseconds",
    "s": "s|secs?|seconds?|tripduration",
    "min": "mins?|minutes?",
    "h": "h|hrs?|hours?",
}
_USUAL: dict[DurationUnit, tuple[float, float]] = {"min": (4, 60), "s": (240, 3600)}
"""The middle trip of a city takes from a few minutes to an hour."""
_FEWEST_TO_TELL = 30
_NAME = (
    r"((trip|ride|rental|journey|total)_?)?duration(_in)?(_?(ms|s|secs?|seconds|mins?|minutes|h|hours))?"
    r"|(trip|ride)_((time_(in_)?)?(secs?|seconds|mins?|minutes))"
)
_WITH_UNITS = r"\d:\d\d|\d ?(?![eE][-+]?\d)[a-zA-Z]"


@dataclass(frozen=True)
class Durations:
    """A column of durations."""

    column: int
    unit: DurationUnit | None
    """None where the cells say it themselves, as 0:12:30 and 12m 30s do."""

    @classmethod
    def find(cls, table: Table, options: TripOptions) -> Self | None:
        """The column that is given or has a usual name. Its unit is given, in its name, or plain from its values."""
        given = options.duration_col
        found = [table.column(given, option("duration_col"))] if given else table.matching(_NAME)
        if not found:
            return None
        column, sample = found[0], table.rows(slice(5000))
        texts = [text for text in sample.labels(column)[1] if re.search(r"\d", text)]
        if table.cells[column].dtype.kind == "m" or 2 * sum(bool(re.search(_WITH_UNITS, t)) for t in texts) > len(
            texts
        ):
            return cls(column, None)
        name = plain(table.header[column])
        named = (unit for unit, words in _UNITS.items() if re.fullmatch(containing(f"(duration)?({words})"), name))
        return cls(column, options.duration_unit or next(named, None) or _evident_unit(sample, column))

    def seconds(self, table: Table) -> Array:
        """Each trip's, to the second. NaN where it is unreadable or negative."""
        if unit := self.unit:
            seconds = numbers(table, [self.column], strict=False)[:, 0] * _SECONDS[unit]
        else:
            codes, texts = table.labels(self.column)
            if unclear := next((text for text in texts if re.fullmatch(r"\d+:\d\d", text)), None):
                raise CitycastError(
                    f"{table.name}: the duration {unclear!r} may be hours and minutes, or minutes and seconds. Write "
                    "durations as H:MM:SS, or as numbers."
                )
            spelt = [text if re.search(_WITH_UNITS, text) else "" for text in texts]
            seconds = pd.to_timedelta(spelt, errors="coerce").total_seconds().to_numpy()[codes]
        return np.where(seconds >= 0, np.rint(seconds), np.nan)

    def describe(self, table: Table) -> str:
        """The column and its unit, for a note."""
        return f"{table.header[self.column]!r}{f' in {self.unit}' if self.unit else ''}"


def _evident_unit(table: Table, column: int) -> DurationUnit:
    values = numbers(table, [column], strict=False)[:, 0]
    values = values[np.isfinite(values)]
    for unit, (low, high) in _USUAL.items():
        if len(values) >= _FEWEST_TO_TELL and low <= np.median(values) <= high:
            return unit
    raise CitycastError(
        f"{table.name}: the unit of the durations in {table.header[column]!r} is not clear. Give it, as in "
        f"{option('duration_unit', 's')} or {option('duration_unit', 'min')}."
    )
