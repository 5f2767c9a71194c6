"""One end of a table's trips: its columns, and the times and places in them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io.locations import decimal_of
from citycast.io.numbers import is_missing, numbers
from citycast.io.readings.stamps import DateOrder, Written
from citycast.io.readings.time_columns import TimeColumns
from citycast.io.tables import Table

_FRACTION = r"(:\d\d:\d\d)[.,]\d+"
_ROUNDS_UP = r":\d\d:\d(\d[.,]([6-9]|5\d*[1-9])|[13579][.,]5)"
"""A half goes to the even second, as it does in a column of times."""


@dataclass(frozen=True)
class Stops:
    """One end of each of some trips."""

    seconds: Array
    """The time as written, in seconds since 1970; NaN where unreadable. It is rounded, but not into the next minute."""
    offsets: Array
    """Seconds ahead of UTC; NaN where the time has none."""
    lon: Array | None = None
    lat: Array | None = None
    zone: tuple[Array, list[str]] | None = None
    """Each trip's position in a list of zone ids, and that list."""

    @property
    def zoned(self) -> bool:
        """Whether the times have UTC offsets."""
        return not np.isnan(self.offsets).all()

    @cached_property
    def placed(self) -> Array:
        """Which have a place."""
        if self.zone:
            return np.array([name != "" for name in self.zone[1]], bool)[self.zone[0]]
        assert self.lon is not None and self.lat is not None
        return _are_points(self.lon, self.lat)


@dataclass(frozen=True)
class End:
    """The columns of pickups or of drop-offs."""

    time: TimeColumns
    point: tuple[int, int] | None
    """Longitude and latitude."""
    zone: int | None
    name: int | None
    """What people call the zone."""
    by_zone: bool
    """Whether the zone is the place, and not the point."""

    @property
    def place(self) -> tuple[int, ...]:
        """The columns that a stop's place is read from, if the table has them."""
        return (() if self.zone is None else (self.zone,)) if self.by_zone else self.point or ()

    def written(self, table: Table) -> tuple[Array | slice, Written | None]:
        """The stamps, cut up, and each row's position among them. None for a column that holds times already."""
        cells = table.cells[self.time.columns[0]]
        if len(self.time.columns) > 1 or not isinstance(cells.dtype, pd.StringDtype):
            if len(self.time.columns) == 1 and cells.dtype.kind == "M":
                return slice(None), None
            codes, stamps = self.time.stamps(table)
            return codes, _cut_up(pa.array(stamps), table.name)
        return slice(None), _cut_up(pa.array(cells.str.strip()), table.name)

    def stops(self, table: Table, order: DateOrder) -> Stops:
        """The time and the place in each row."""
        rows, written = self.written(table)
        if written:
            if (own := written.evident_order()) and order not in (None, own):
                raise CitycastError(f"{table.name} has dates in the order {own}, but the other trips have {order}.")
            seconds, offsets = written.since_1970(order or own)[rows], written.offsets[rows]
        else:
            times = pd.DatetimeIndex(table.cells[self.time.columns[0]])
            seconds = _seconds(times.tz_localize(None))
            offsets = seconds - (_seconds(times.tz_convert(None)) if times.tz else np.nan)
        return self.at(table, seconds, offsets)

    def milliseconds(self, table: Table) -> Array:
        """The fraction of a second in each row's time, which ``stops`` rounds away. It is 0 where there is none."""
        cells = table.cells[self.time.columns[-1]]
        if cells.dtype.kind == "M":
            return np.asarray(cells.dt.microsecond.fillna(0) // 1000, np.uint64)
        digits = cells.astype("str").str.extract(r":\d\d:\d\d[.,](\d{1,3})", expand=False)
        return np.asarray(digits.fillna("").str.ljust(3, "0").astype(int), np.uint64)

    def at(self, table: Table, seconds: Array, offsets: Array) -> Stops:
        """The place in each row, with these times."""
        if self.by_zone:
            return Stops(seconds, offsets, zone=self.zones(table))
        return Stops(seconds, offsets, *self._points(table))

    def zones(self, table: Table) -> tuple[Array, list[str]]:
        """Each row's position in a list of zone ids, and that list. A cell such as NULL gives ''."""
        assert self.zone is not None
        codes, names = table.labels(self.zone)
        return codes, ["" if is_missing(name) or name == r"\N" else name for name in names]

    def stations(self, table: Table) -> pd.DataFrame:
        """A row for each zone: its ``id``, its last ``name``, its median point, and the ``trips`` that have a point."""
        codes, ids = self.zones(table)
        lon, lat = self._points(table) if self.point else np.full((2, len(codes)), np.nan)
        points = pd.DataFrame({"latitude": lat, "longitude": lon})[has_point := _are_points(lon, lat)]
        groups = points.groupby(codes[has_point])
        found = groups.quantile(0.5, interpolation="lower").assign(trips=groups.size()).reindex(range(len(ids)))
        names = np.full(len(ids), "", object)
        if self.name is not None:
            which, texts = table.labels(self.name)
            named = np.array([text != "" for text in texts])[which]
            last = pd.Series(which[named]).groupby(codes[named]).last()
            names[last.index] = np.array(texts, object)[last]
        return found.assign(id=ids, name=names).query("id != ''")

    def _points(self, table: Table) -> Array:
        assert self.point is not None
        decimal = decimal_of(table.rows(slice(1000)), self.point[0])
        return numbers(table, self.point, decimal, strict=False).T


def _are_points(lon: Array, lat: Array) -> Array:
    """Coordinates of 0, 0 are what a meter writes when it has none."""
    return np.isfinite(lon + lat) & ((lon != 0) | (lat != 0))


def _cut_up(texts: pa.Array, name: str) -> Written:
    """Fractions of a second are rounded here, which leaves far fewer distinct times to parse.

    A trip at 08:59:59.7 belongs to the hour from 08:00, so that second is not rounded up.
    """
    texts = texts.cast(pa.large_string())
    if not pc.any(pc.match_substring_regex(texts[:: len(texts) // 200 + 1], _FRACTION)).as_py():
        return Written.of(texts, name)
    written = Written.of(pc.replace_substring_regex(texts, _FRACTION, r"\1"), name)
    rounds_up = np.asarray(pc.match_substring_regex(texts, _ROUNDS_UP).fill_null(False))
    return replace(written, seconds=written.seconds + (rounds_up & (written.seconds % 60 != 59)))


def _seconds(times: pd.DatetimeIndex) -> Array:
    exact = times.to_numpy().astype("datetime64[us]").astype(np.int64) / 1e6
    return np.where(times.isna(), np.nan, np.minimum(np.rint(exact), exact // 60 * 60 + 59))
