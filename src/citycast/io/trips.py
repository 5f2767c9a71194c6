"""Trip records, piece by piece. A row that cannot be read is no error: it has no time or no place."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.settings import SettingsGroup, setting
from citycast.core.wording import option
from citycast.io.formats import Source, contents, data_files, tables
from citycast.io.formats.files import File
from citycast.io.locations import decimal_of
from citycast.io.names import LATITUDE, LONGITUDE, plain
from citycast.io.numbers import numbers
from citycast.io.options import Encoding, ReadOptions
from citycast.io.readings.file_readings import NotReadingsError
from citycast.io.readings.stamps import DateOrder, Written
from citycast.io.readings.time_columns import TimeColumns, find_time
from citycast.io.tables import Table, one_or_many

_STARTS = r"(.*_)?(pick_?up|pu|start|started|starting|begin|origin|from|departure)_?"
_ENDS = r"(.*_)?(drop_?off|do|end|ended|ending|stop|dest|destination|to|arrival)_?"
_TIME = r"(date_?time|time_?stamp|time|date|at|dt)(_.*)?"
_ZONE = r"(location|zone|region|taz|community_area|station)_?(id|no|number|code)?"


class TripOptions(SettingsGroup):
    """What a user can say about a table of trips, described in docs/demand.md."""

    time_col: str | None = setting(None, "The column of pickup times.", "NAME")
    lat_col: str | None = setting(None, "The column of pickup latitudes.", "NAME")
    lon_col: str | None = setting(None, "The column of pickup longitudes.", "NAME")
    zone_col: str | None = setting(None, "The column of pickup zone ids.", "NAME")
    no_dropoffs: bool = setting(False, "Count only pickups.", True)
    date_order: DateOrder = setting(None, "How to read 03/04/2016.", True)
    encoding: Encoding = setting(None, "For text that is not UTF-8, UTF-16 or Windows-1252.", "NAME")


@dataclass(frozen=True)
class Stops:
    """One end of each of some trips."""

    seconds: Array
    """The time as written, in seconds since 1970; NaN where unreadable."""
    offsets: Array
    """Seconds ahead of UTC; NaN where the time has none."""
    lon: Array | None = None
    lat: Array | None = None
    zone: tuple[Array, list[str]] | None = None
    """Each trip's position in a list of zone ids, and that list."""

    @cached_property
    def placed(self) -> Array:
        """Which have a place. Coordinates of 0, 0 are what a meter writes when it has none."""
        if self.zone:
            return np.array([name != "" for name in self.zone[1]], bool)[self.zone[0]]
        assert self.lon is not None and self.lat is not None
        return np.isfinite(self.lon + self.lat) & ((self.lon != 0) | (self.lat != 0))


@dataclass(frozen=True)
class _End:
    """The columns of pickups or of drop-offs."""

    time: TimeColumns
    point: tuple[int, int] | None
    """Longitude and latitude."""
    zone: int | None

    def written(self, table: Table) -> tuple[Array | slice, Written | None]:
        """The stamps, cut up, and each row's position among them. None for a column that holds times already."""
        cells = table.cells[self.time.columns[0]]
        if len(self.time.columns) > 1 or not isinstance(cells.dtype, pd.StringDtype):
            if len(self.time.columns) == 1 and cells.dtype.kind == "M":
                return slice(None), None
            codes, stamps = self.time.stamps(table)
            return codes, Written.of(pa.array(stamps), table.name)
        return slice(None), Written.of(pa.array(cells.str.strip()), table.name)

    def stops(self, table: Table, order: DateOrder) -> Stops:
        rows, written = self.written(table)
        if written:
            if (own := written.evident_order()) and order not in (None, own):
                raise CitycastError(f"{table.name} has dates in the order {own}, but the other trips have {order}.")
            seconds, offsets = written.since_1970(order or own)[rows], written.offsets[rows]
        else:
            times = pd.DatetimeIndex(table.cells[self.time.columns[0]])
            seconds = _seconds(times.tz_localize(None))
            offsets = seconds - (_seconds(times.tz_convert(None)) if times.tz else np.nan)
        if self.point is None:
            return Stops(seconds, offsets, zone=table.labels(self.zone or 0))
        decimal = decimal_of(table.rows(slice(1000)), self.point[0])
        return Stops(seconds, offsets, *numbers(table, self.point, decimal, strict=False).T)


def _seconds(times: pd.DatetimeIndex) -> Array:
    return np.where(times.isna(), np.nan, times.to_numpy().astype("datetime64[s]").astype(np.int64))


@dataclass(frozen=True)
class Piece:
    """Some rows of one source, whose cells are not yet parsed."""

    source: int
    table: Table
    ends: tuple[_End, ...]
    """Pickups, and drop-offs if there are any."""
    order: DateOrder

    def stops(self) -> Stops:
        """The times and places of the pickups."""
        return self.ends[0].stops(self.table, self.order)

    def both_ends(self) -> list[Stops]:
        """The pickups, and any drop-offs. One that has the pickup's date and an earlier time is the next day's."""
        ends = [end.stops(self.table, self.order) for end in self.ends]
        if len(ends) > 1 and self.ends[0].time.columns[0] == self.ends[1].time.columns[0]:
            ends[1] = replace(ends[1], seconds=ends[1].seconds + 86_400 * (ends[1].seconds < ends[0].seconds))
        return ends

    def zone_names(self) -> list[str]:
        """The zones in which these trips start or end."""
        return [name for end in self.ends if end.zone is not None for name in self.table.labels(end.zone)[1]]

    def pickup_zones(self, rows: Array | slice) -> tuple[Array, list[str]] | None:
        """Each chosen pickup's position in a list of zone ids, and that list. None if the table names no zones."""
        column = self.ends[0].zone
        return None if column is None else self.table.with_columns([column]).rows(rows).labels(0)

    @property
    def has_stations(self) -> bool:
        """Whether the table names the stations at which trips start."""
        return self.ends[0].zone in self.table.matching(".*station.*")

    @property
    def description(self) -> str:
        """The columns that are read, in words."""
        columns = [[*end.time.columns, *(end.point or [end.zone or 0])] for end in self.ends]
        return " and ".join(
            f"{what} from {listing(self.table.names_of(one))}"
            for what, one in zip(("pickups", "drop-offs"), columns, strict=False)
        )


@dataclass(frozen=True)
class Trips:
    """Sources of trips, which can be read more than once."""

    sources: Sequence[File | pd.DataFrame]
    options: TripOptions
    by_zone: bool
    """Whether a zone id comes before coordinates, in a table that has both."""
    order: DateOrder = None

    @classmethod
    def open(cls, given: Source | File | Sequence[Source], options: TripOptions, by_zone: bool) -> Self:
        """Find the files, and read on until a date shows whether the day or the month comes first."""
        sources = [
            file
            for one in one_or_many(given)
            for file in ([one] if isinstance(one, pd.DataFrame) else data_files(contents(one)))
        ]
        if not sources:
            raise CitycastError("No trips were given.")
        trips = cls(sources, options, by_zone, options.date_order)
        for piece in trips.pieces() if trips.order is None else []:
            written = piece.ends[0].written(piece.table)[1]
            if not (written and written.has_order()) or written.evident_order():
                return replace(trips, order=written.evident_order() if written else None)
        return trips

    @cached_property
    def first(self) -> Piece:
        """The first piece that has any trips."""
        if (piece := next(self.pieces(), None)) is None:
            raise CitycastError("The trips have a header but no rows.")
        return piece

    @cached_property
    def first_pickups(self) -> Stops:
        """The pickups of the first rows, by which the regions are chosen and checked."""
        return self.first.stops()

    def pieces(self, only_first: bool = False) -> Iterator[Piece]:
        """All pieces, or the first of each source."""
        for index, source in enumerate(self.sources):
            ends: tuple[_End, ...] = ()
            with closing(tables(source, self.options.encoding, lenient=True)) as read:
                for table in itertools.islice(read, 1 if only_first else None):
                    if len((table := table.without_blank_rows()).cells):
                        ends = ends or self._ends(table)
                        yield Piece(index, table, ends, self.order)

    def _ends(self, table: Table) -> tuple[_End, ...]:
        options = self.options

        def column(pattern: str, given: str | None, flag: str) -> int | None:
            others = (one for one in table.matching(pattern) if one not in table.matching(f"{_ENDS}({pattern})"))
            if given:
                return table.column(given, flag)
            exact = table.matching(pattern.removeprefix("(.*_)?"))
            return next(itertools.chain(table.matching(f"{_STARTS}({pattern})"), exact, others), None)

        def last(pattern: str) -> int | None:
            return next(iter(table.matching(f"{_ENDS}({pattern})")), None)

        point = (
            column(LONGITUDE, options.lon_col, option("lon_col")),
            column(LATITUDE, options.lat_col, option("lat_col")),
        )
        zone = column(_ZONE, options.zone_col, option("zone_col"))
        use_zone = zone is not None and (
            None in point or bool(options.zone_col) or (self.by_zone and not options.lat_col)
        )
        if None in point and zone is None:
            raise CitycastError(
                f"{table.name} has no pickup position; its columns are {listing(table.header, 20)}. "
                f"Name them with {option('lat_col')} and {option('lon_col')}, or with {option('zone_col')}."
            )
        start = _time(table, options.time_col, _STARTS, _ENDS)
        stop = _time(table, None, _ENDS, _STARTS) if last(_TIME) is not None else start
        ends = [
            (start, point, zone),
            (stop, (last(LONGITUDE), last(LATITUDE)), _counterpart(table, zone, last(_ZONE))),
        ]
        usable: list[Any] = [end for end in ends if (end[2] is not None if use_zone else None not in end[1])]
        usable = usable[:1] if options.no_dropoffs else usable
        return tuple(_End(time, None if use_zone else at, one) for time, at, one in usable)


def _counterpart(table: Table, start: int | None, usual: int | None) -> int | None:
    """The drop-offs' column that is named like this one of the pickups, so that names are not set beside ids."""
    match = None if start is None else re.fullmatch(f"{_STARTS}(?P<rest>.+)", plain(table.header[start]))
    alike = table.matching(_ENDS + re.escape(match["rest"])) if match else []
    return next((column for column in alike if column != start), usual)


def _time(table: Table, given: str | None, own: str, other: str) -> TimeColumns:
    """The time of one end of a trip, found among the columns that are not the other end's."""
    named = table.matching(own + _TIME)
    rest = table.other_columns(table.matching(other + _TIME))
    kept = named if named and not given else [table.column(given, option("time_col")), *rest] if given else rest
    kept = list(dict.fromkeys([*kept, *(table.matching("date") if named else [])]))
    sample = table.rows(slice(1000)).with_columns(kept)
    only = sample.header[0] if given or len(named) == 1 else None
    try:
        found = find_time(sample, ReadOptions(time_col=only), ReadOptions())
    except NotReadingsError:
        raise CitycastError(
            f"{table.name} has no pickup time; its columns are {listing(table.header, 20)}. Name it with "
            f"{option('time_col')}."
        ) from None
    return TimeColumns(tuple(kept[at] for at in found.columns), found.glue)
