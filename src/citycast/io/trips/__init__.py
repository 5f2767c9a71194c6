"""Trip records, piece by piece. A row that cannot be read is no error: it has no time or no place."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io.formats import Source, table_sources, tables
from citycast.io.formats.files import File
from citycast.io.readings.stamps import DateOrder
from citycast.io.tables import Table
from citycast.io.trips.columns import TripColumns, find_columns, time_rewritings
from citycast.io.trips.counts import trips_in
from citycast.io.trips.ends import End, Stops
from citycast.io.trips.options import TripOptions

__all__ = ["Piece", "Stops", "TripOptions", "Trips"]


@dataclass(frozen=True)
class Piece:
    """Some rows of one source, whose cells are not yet parsed."""

    source: int
    table: Table
    columns: TripColumns
    order: DateOrder

    @property
    def ends(self) -> tuple[End, ...]:
        """The columns of the pickups, and of the drop-offs if there are any."""
        return self.columns.ends

    def stops(self) -> Stops:
        """The times and places of the pickups."""
        return self.ends[0].stops(self.table, self.order)

    def places(self) -> Stops:
        """The places of the pickups without their times, which take longer to read."""
        return self.ends[0].at(self.table, *np.full((2, len(self.table.cells)), np.nan))

    def both_ends(self) -> list[Stops]:
        """The pickups, and any drop-offs. One that has the pickup's date and an earlier time is the next day's."""
        ends = [end.stops(self.table, self.order) for end in self.ends]
        if durations := self.columns.durations:
            ends[1] = replace(ends[1], seconds=ends[0].seconds + durations.seconds(self.table))
        elif len(ends) > 1 and self.ends[0].time.columns[0] == self.ends[1].time.columns[0]:
            ends[1] = replace(ends[1], seconds=ends[1].seconds + 86_400 * (ends[1].seconds < ends[0].seconds))
        return ends

    def trips(self) -> Array:
        """How many trips each row stands for; -1 where that is unreadable."""
        column = self.columns.count
        return np.ones(len(self.table.cells), np.int64) if column is None else trips_in(self.table, column)

    def first_cells(self) -> str:
        """What the first row has for its pickup, for a message."""
        row, end, count = self.table.rows(slice(1)), self.ends[0], self.columns.count
        columns = [*end.time.columns, *end.place, *([] if count is None else [count])]
        return ", ".join(f"{row.text(column)[0][:60]!r} in {row.header[column]!r}" for column in columns)

    def zone_names(self) -> list[str]:
        """The zones in which these trips start or end."""
        return [name for end in self.ends if end.zone is not None for name in end.zones(self.table)[1]]

    def stations(self) -> pd.DataFrame:
        """What each end of these trips says of its zones, as ``End.stations`` gives it."""
        return pd.concat(end.stations(self.table) for end in self.ends)

    def pickup_zones(self, rows: Array | slice) -> tuple[Array, list[str]] | None:
        """Each chosen pickup's position in a list of zone ids, and that list. None if the table names no zones."""
        column = self.ends[0].zone
        return None if column is None else self.table.with_columns([column]).rows(rows).labels(0)

    @property
    def has_stations(self) -> bool:
        """Whether the table names the stations at which trips start."""
        return self.ends[0].zone in self.table.matching(".*station.*")


@dataclass(frozen=True)
class Trips:
    """Sources of trips, which can be read more than once."""

    sources: Sequence[File | pd.DataFrame]
    options: TripOptions
    by_zone: bool
    """Whether a zone id comes before coordinates, in a table that has both."""
    remembered: tuple[str, ...] = ()
    """The options that an earlier folder was counted with."""
    order: DateOrder = None

    @classmethod
    def open(
        cls,
        given: Source | File | Sequence[Source],
        options: TripOptions,
        by_zone: bool,
        remembered: tuple[str, ...] = (),
    ) -> Self:
        """Find the files, and read on until a date shows whether the day or the month comes first."""
        if not (sources := table_sources(given)):
            raise CitycastError("No trips were given.")
        trips = cls(sources, options, by_zone, remembered, options.date_order)
        for piece in trips.pieces() if trips.order is None else []:
            written = piece.ends[0].written(piece.table.rows(slice(None, None, len(piece.table.cells) // 1000 + 1)))[1]
            if written and written.has_order():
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
            with closing(tables(source, self.options.encoding, lenient=True)) as read:
                pieces = map(Table.without_blank_rows, itertools.islice(read, 1 if only_first else None))
                yield from self._pieces_of(index, (table for table in pieces if len(table.cells)))

    def _pieces_of(self, source: int, pieces: Iterator[Table]) -> Iterator[Piece]:
        """The first of a source's tables shows how all are read."""
        columns, rewritings = None, None
        for table in pieces:
            options = self.options.over(self.remembered, table)
            rewritings = time_rewritings(table, options) if rewritings is None else rewritings
            for rewriting in rewritings:
                table = rewriting.apply(table)
            columns = columns or find_columns(table, options, self.by_zone)
            yield Piece(source, table, columns, self.order)
