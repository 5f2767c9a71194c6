"""Which columns of a table hold the time, and their cells as one text for each distinct time."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from citycast.data import Array
from citycast.errors import CitycastError, listing
from citycast.io import names
from citycast.io.options import ReadOptions
from citycast.io.readings.parts import NotReadingsError
from citycast.io.readings.stamps import DATE
from citycast.io.tables import TEXT, Table

_CLOCK = r"(\d\d?[:h]\d\d(:\d\d(\.\d+)?)?( ?[AaPp]\.?[Mm]\.?)?|\d\d? ?[AaPp][Mm])"
_CLOCK_CELL = re.compile(rf"{_CLOCK}( ?(-|\u2013|to) ?{_CLOCK}|Z|\+\d\d:?\d\d)?")
_DATE_CELL = re.compile(rf"(?i)(?!\d{{8}})({DATE})")
_HOUR = r"hour(_of_day|_ending|_beginning)?|hr|hh|stunde|heure|hora|uur"
_MINUTE = r"minute|min|mm"
_YEAR_MONTH_DAY = (r"year|yr|yyyy", r"month|mon|m", r"day(_of_month)?|d|dd")
_TIMELIKE = rf"(?i)(({DATE}|\d{{5}})($|[ T_,]+\d|[ T_,]*$|\d)|[-+]?\d+([.,]\d*)?(e\+?\d+)?$)"
_MOST_REMARKS = 100_000
_ENDING = names.containing("end|ending|ends|until|stop")


@dataclass(frozen=True)
class TimeColumns:
    """The columns of a time, largest unit first. There are none in a table that ``--start`` dates."""

    columns: tuple[int, ...] = ()
    glue: str = ""
    """The character that joins each further column to those before it."""

    def mark_ends(self, table: Table) -> bool:
        """Whether a column is named as the end of an interval."""
        return any(re.fullmatch(_ENDING, names.plain(table.header[column])) for column in self.columns)

    def stamps(self, table: Table) -> tuple[Array, "pd.Index[Any]"]:
        """Each row's position in a list of stamps, and that list: times if the column holds those, or else text."""
        first, *others = self.columns
        if not others and pd.api.types.is_datetime64_any_dtype(table.cells[first]):
            return pd.factorize(table.cells[first], use_na_sentinel=False)
        codes, texts = distinct_texts(table, first)
        texts = without_midnight(texts) if others else texts
        for column, glue in zip(others, self.glue, strict=True):
            more_codes, more = distinct_texts(table, column)
            codes, pairs = pd.factorize(codes * len(more) + more_codes)
            texts = texts.take(pairs // len(more)) + glue + _clock_starts(more).take(pairs % len(more))
        return codes, texts


def distinct_texts(table: Table, column: int) -> tuple[Array, "pd.Index[str]"]:
    """As ``Table.labels``, and fast where there are many."""
    if not isinstance(table.cells[column].dtype, pd.StringDtype):
        codes, labels = table.labels(column)
        return codes, pd.Index(labels, dtype=TEXT)
    codes, cells = pd.factorize(table.cells[column], use_na_sentinel=False)
    return codes, cells.astype(TEXT).fillna("").str.strip()


def without_midnight(dates: "pd.Index[str]") -> "pd.Index[str]":
    """Dates without the time of 00:00 that databases and spreadsheets append."""
    return dates.str.replace(r"[ T](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$", "", regex=True)


def _clock_starts(clocks: "pd.Index[str]") -> "pd.Index[str]":
    """The starts of ranges such as 08:00-08:15. A UTC offset looks the same, but takes only one or two values."""
    ends = clocks.str.replace(r"^[^-\x{2013}t]*", "", regex=True)
    if ends.nunique() <= min(2, len(clocks) - 1):
        return clocks
    return clocks.str.replace(r" ?(-|\x{2013}|to) ?\d\d?:\d\d(:\d\d)?$", "", regex=True)


def _first_cell(table: Table, column: int) -> str:
    """The first cell with a digit, which passes over a row of units."""
    cells = (str(cell).strip() for cell in table.cells[column].iloc[:100].dropna())
    return next((cell for cell in cells if re.search(r"\d", cell)), "")


def has_clock(table: Table, column: int) -> bool:
    """Whether a column of dates also holds times of day."""
    cells = table.cells[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        return not cells.equals(cells.dt.normalize())
    dates = without_midnight(distinct_texts(table.rows(slice(100_000)), column)[1])
    return bool(dates.str.contains(r"\d[ T]+\d\d?[:.h]\d|\d ?[AaPp][Mm]|^\d{9}|^\d+\.\d+$").any())


def find_time(table: Table, options: ReadOptions, remembered: ReadOptions) -> TimeColumns:
    """Take the column that ``options`` names, then the one that a model remembers, then the usual ones."""
    found: list[int] = []
    if options.time_col:
        found = [table.column(options.time_col, "--time-col")]
    elif remembered.time_col and (column := table.find(remembered.time_col)) is not None:
        found = [column]
    named = found or table.matching(names.TIME)
    if len(named) == 1 and pd.api.types.is_datetime64_any_dtype(table.cells[named[0]]) and has_clock(table, named[0]):
        return TimeColumns((named[0],))

    first_cells = {column: _first_cell(table, column) for column in {*named, *range(min(len(table.header), 20))}}
    clocks = [column for column, cell in sorted(first_cells.items()) if _CLOCK_CELL.fullmatch(cell)]
    clocks += [c for c in table.matching("time|hhmm") if re.fullmatch(r"[0-2]\d[0-5]\d", _first_cell(table, c))]
    calendar = [columns[0] for pattern in _YEAR_MONTH_DAY if (columns := table.matching(pattern))]
    dates = [column for column in named if column not in clocks and column not in calendar]
    dates = dates or [column for column, cell in sorted(first_cells.items()) if _DATE_CELL.match(cell)]
    if not dates and len(calendar) == 3:
        return _with_clock(table, TimeColumns(tuple(calendar), "--"), clocks)
    if not dates and (named or options.start):
        return TimeColumns(tuple(named[:1]))
    if not dates:
        raise NotReadingsError(
            f"{table.name} has no time column; its columns are {listing(table.header)}. Name it with --time-col, "
            "or date the rows with --start and --freq, as in --start 2012-03-01 --freq 5min. "
            "A graph goes to --graph, and coordinates to --locations."
        )
    date = _best(table, dates)
    if _DATE_CELL.match(table.header[date]):
        raise CitycastError(f"{table.name} starts with readings. Add a header line, or pass --no-header.")
    alone = TimeColumns((date,))
    return alone if has_clock(table, date) else _with_clock(table, alone, [c for c in clocks if c != date])


def _best(table: Table, columns: list[int]) -> int:
    """Among several, the one that changes from row to row, has times of day, and is not an interval's end."""
    sample = table.rows(slice(100_000))
    for better in (
        lambda column: sample.cells[column].nunique() > 1,
        lambda column: has_clock(sample, column),
        lambda column: not TimeColumns((column,)).mark_ends(sample),
    ):
        columns = (list(filter(better, columns)) or columns) if len(columns) > 1 else columns
    if len(columns) > 1:
        raise CitycastError(
            f"{table.name}: any of {listing(table.header[column] for column in columns)} may hold the times. "
            "Name one with --time-col."
        )
    return columns[0]


def _with_clock(table: Table, date: TimeColumns, clocks: list[int]) -> TimeColumns:
    """Add a column of clock times, or those of the hour and the minute."""
    named = [column for column in clocks if column in table.matching(f"{names.TIME}|{_HOUR}")]
    hours, minutes = table.matching(_HOUR), table.matching(_MINUTE)
    if clocks and (named or not hours):
        return TimeColumns((*date.columns, _best(table, named or clocks)), date.glue + " ")
    added = [*hours[:1], *minutes[:1]] if hours else []
    return TimeColumns((*date.columns, *added), date.glue + " :"[: len(added)])


def remarks(table: Table, time: TimeColumns, codes: Array, stamps: "pd.Index[Any]") -> list[int]:
    """The rows that have no time because they are units, totals, footers or the header again."""
    if isinstance(stamps, pd.DatetimeIndex):
        timeless = np.asarray(stamps.isna())
    else:
        timeless = ~np.asarray(stamps.str.match(_TIMELIKE), bool)
    if not timeless.any():
        return []
    suspects = np.flatnonzero(timeless[codes])[:_MOST_REMARKS].tolist()
    cells = table.cells.iloc[suspects].astype(object)
    rows = ([str(cell).strip() for cell in row] for row in cells.where(cells.notna(), "").to_numpy())
    return [row for row, texts in zip(suspects, rows, strict=True) if _is_remark(table, time, row, texts)]


def _is_remark(table: Table, time: TimeColumns, row: int, texts: list[str]) -> bool:
    if tuple(texts) == table.header:
        return True
    if len(set(texts) & set(table.header) - {""}) > max(1, len(texts) // 2):
        raise CitycastError(f"{table.place(row)}: a second header, unlike the first. Keep each table in its own file.")
    others = [text for column, text in enumerate(texts) if column not in time.columns]
    is_total = any(re.fullmatch(names.containing(names.TOTAL), names.plain(text)) for text in texts[:20])
    return is_total or not any(re.fullmatch(r"[-+]?[\d.,]*\d", text) for text in others)
