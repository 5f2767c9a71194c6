"""One table of readings: its layout from its first rows, and then all its rows by that layout."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.errors import CitycastError
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io import names
from citycast.io.numbers import Decimal, is_number
from citycast.io.options import ReadOptions
from citycast.io.readings.agencies import Export, recognise
from citycast.io.readings.codes import codes_of, without_words
from citycast.io.readings.columns import Columns, all_sensors, columns_by_sensor, columns_of_one_day, find_columns
from citycast.io.readings.counting import counted_times, given_ids
from citycast.io.readings.file_names import with_date, with_moment, with_own_name
from citycast.io.readings.file_readings import FileReadings, NotReadingsError
from citycast.io.readings.half_days import by_half_days
from citycast.io.readings.headings import with_one_header
from citycast.io.readings.reshaping import Reshaping
from citycast.io.readings.scan import Scan
from citycast.io.readings.sketches import Sketch, shown
from citycast.io.readings.time_columns import TimeColumns, find_time
from citycast.io.readings.time_formats import by_time_format
from citycast.io.tables import Table

_RESHAPINGS = (with_one_header, with_own_name, without_words, by_time_format, by_half_days, with_date)


def read_file_readings(pieces: Iterator[Table], options: ReadOptions, remembered: ReadOptions) -> FileReadings:
    """Conclude the layout from the first piece, and read all pieces by it. A refusal shows how the table was seen."""
    reader = _Reader((_without_blank_rows(piece, options) for piece in pieces), options, remembered)
    with shown(reader.sketch):
        return reader.read()


class _Reader:
    """A table on its way into one of the usual layouts, and what has been concluded so far."""

    def __init__(self, pieces: Iterator[Table], options: ReadOptions, remembered: ReadOptions) -> None:
        self.first, self.rest = next(pieces), pieces
        self.options, self.remembered = options, remembered
        self.sketch = Sketch(self.first.name)
        self.conclusions: list[str] = []
        self.layout: dict[str, Any] = {}

    def read(self) -> FileReadings:
        """The readings of all pieces."""
        export, numbered = self._as_exported()
        self.sketch.look_at(self.first)
        if not len(self.first.cells):
            raise NotReadingsError(f"{self.first.name} has a header but no readings.")
        if skipped := _skipped(self.first, self.options, self.remembered):
            kept = {"skip_col": self.first.names_of(skipped)}
            self._reshape(Reshaping(lambda piece: piece.without_columns(skipped), remembers=kept))
        for find in _RESHAPINGS:
            self._reshape(find(self.first, self.options, self.remembered))
        try:
            time, columns = _header_layout(self.first, self.options, self.remembered)
        except NotReadingsError:
            if not self._reshape(with_moment(self.first, self.options, self.remembered)):
                raise
            time, columns = _header_layout(self.first, self.options, self.remembered)
        file, columns = self._scanned(time, columns, export)
        file = replace(
            file,
            layout=file.layout.model_copy(update=self.layout),
            conclusions=[*file.conclusions, *self.conclusions],
            sketch=self.sketch,
        )
        if self.options.start and not (columns.slots and not time.columns):
            file = replace(file, stamps=counted_times(file.stamps, file.name, self.options, self.remembered))
        return given_ids(file, self.options) if numbered and columns.wide and not columns.ids else file

    def _as_exported(self) -> tuple[Export | None, bool]:
        """Apply what is known of the table's format. Gives that, and whether the columns are only numbered."""
        first, options = self.first, self.options
        export = None if options.wide else recognise(first)
        if numbered := not export and (options.no_header or bool(options.start and _starts_with_readings(first))):
            export = Export("", header=tuple(map(str, range(len(first.header)))))
        if export:
            self.layout |= {"stamp": "end"} if export.has_end_stamps(self.remembered) else {}
            self.first = export.prepared(first.headerless() if export.header else first)
            self.rest, self.remembered = map(export.prepared, self.rest), export.under(self.remembered, self.first)
        return export, numbered

    def _reshape(self, reshaping: Reshaping | None) -> bool:
        if reshaping:
            self.first, self.rest = reshaping.apply(self.first), map(reshaping.apply, self.rest)
            self.options = self.options.model_copy(update=reshaping.settles)
            self.conclusions += filter(None, [reshaping.conclusion])
            self.layout |= reshaping.remembers
            self.sketch.look_at(self.first)
        return reshaping is not None

    def _scanned(
        self, time: TimeColumns, columns: Columns | None, export: Export | None
    ) -> tuple[FileReadings, Columns]:
        options, remembered, pieces = self.options, self.remembered, itertools.chain([self.first], self.rest)
        self.first = table = replace(self.first, cells=pd.DataFrame())  # frees a piece
        self.sketch.mark("id?", table.names_of(table.find_all(options.id_col) or table.matching(names.ID)))
        self.sketch.mark("time", table.names_of(time.columns))
        decimal, codes = _decimal(table, options, remembered), codes_of(options, remembered)
        scan = Scan(table.name, options.model_copy(update={"decimal": decimal, "missing": codes}))
        for piece in pieces:
            piece, stamps = scan.without_remarks(piece, time)
            if len(piece.cells):
                columns = columns or find_columns(piece, time, options, remembered)
                self.sketch.roles, self.sketch.otherwise = columns.roles(table), "not used"
                scan.add(piece, columns, stamps)
        if columns is None or not scan.blocks:
            raise NotReadingsError(f"{table.name} has a header but no readings.")
        if (columns.wide or columns.slots) and (options.value_col or options.input_col):
            raise CitycastError(
                f"{table.name} has a column for each {'sensor' if columns.wide else 'time'}, so it holds one measure. "
                f"Leave out {option('value_col' if options.value_col else 'input_col')}."
            )
        return scan.file_readings(table, columns, export), columns


def _decimal(table: Table, options: ReadOptions, remembered: ReadOptions) -> Decimal:
    """A model's decimal comma says nothing of a table that commas separate, or whose cells are typed."""
    may_be_european = table.unit == "line" and table.separator != ","
    return options.decimal or (remembered.decimal if may_be_european or remembered.decimal == "." else None)


def _header_layout(table: Table, options: ReadOptions, remembered: ReadOptions) -> tuple[TimeColumns, Columns | None]:
    """The columns of the time; and all the others too, where the header shows what they are."""
    if columns := all_sensors(table, options) if options.wide else columns_by_sensor(table, options, remembered):
        return columns.time, columns
    try:
        time = find_time(table, options, remembered)
    except NotReadingsError:
        if not (columns := columns_of_one_day(table, options, remembered)):
            raise
        return columns.time, columns
    return time, None if time.columns else columns_of_one_day(table, options, remembered)


def _skipped(table: Table, options: ReadOptions, remembered: ReadOptions) -> list[int]:
    """The columns to leave out. Those that a model left out of its own tables say nothing of a tidy one."""
    known = () if table.header[:3] == ("id", "time", "value") else remembered.skip_col
    return sorted(set(table.find_all([*options.skip_col, *known])))


def _without_blank_rows(table: Table, options: ReadOptions) -> Table:
    """Where rows are dated by counting them, an empty one is a step."""
    kept = table.without_blank_rows(only_last=bool(options.start))
    if options.start and len(kept.without_blank_rows().cells) < len(kept.cells):
        warn(f"{table.name}: rows of empty cells are counted as steps that have no readings.")
    if options.start and len(table.header) == 1 and len(set(gaps := np.diff(table.cells.index))) > 1:
        line = table.cells.index[int(gaps.argmax())] + gaps.min()
        raise CitycastError(
            f"{table.name}, line {line}: a blank line may be a step without a reading, which moves all later times. "
            "Write NaN there, or remove the line."
        )
    return kept


def _starts_with_readings(table: Table) -> bool:
    """A first line of numbers holds ids if they are whole and all different."""
    if not table.separator or not all(is_number(name) for name in table.header[:20] if name):
        return False
    return not all(name.isdigit() for name in table.header) or len(set(table.header)) < len(table.header)
