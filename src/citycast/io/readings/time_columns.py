"""Which columns of a table hold the time, and their cells as one text for each distinct time."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.numbers import is_number
from citycast.io.options import ReadOptions
from citycast.io.readings.clocks import DAY, length_of, minute_of, plain_clocks, starts_after_one_step
from citycast.io.readings.file_readings import NotReadingsError
from citycast.io.readings.roles import compact_dates
from citycast.io.readings.stamps import ANY_DATE, Written
from citycast.io.readings.time_formats import format_advice
from citycast.io.tables import TEXT, Table

_DIGIT = re.compile(r"\d")
_DATE_CELL = re.compile(rf"(?i)(?!\d{{8}})({ANY_DATE})")
_PAST_MIDNIGHT = re.compile(r"-\d\d[ T](?!00:00|12:00)\d\d:\d\d")
_HOUR = r"hour(_of_day|_ending|_beginning)?|hr|hh|stunde|heure|hora|uur"
_CLOCK_NAMES = r"(local_|start_|end_)?time|hhmm|zeit|uhrzeit"
_MINUTE = r"minute|min|mm"
_YEAR_MONTH_DAY = (r"year|yr|yyyy", r"month|mon|m", r"day(_of_month)?|d|dd")
_MOMENT = 180
_OF_TIME = "(interval|period|hour|time|date|timestamp|datetime|local|utc|of)"
_ENDING = rf"({_OF_TIME}_?)*(end|ending|ends|until|stop|to)(_?{_OF_TIME})*"


@dataclass(frozen=True)
class TimeColumns:
    """The columns of a time, largest unit first. There are none in a table that ``--start`` dates."""

    columns: tuple[int, ...] = ()
    glue: str = ""
    """The character that joins each further column to those before it."""
    midnight_last: bool = False
    """Whether 00:00 closes the day that is written beside it."""

    def mark_ends(self, table: Table) -> bool:
        """Whether a column is named as the end of an interval."""
        return any(re.fullmatch(_ENDING, names.plain(table.header[column])) for column in self.columns)

    def is_one_moment(self, table: Table) -> bool:
        """Whether all rows are of one time, give or take the minutes that polling the sensors takes."""
        if not self.columns:
            return False
        stamps = self.stamps(table.rows(slice(100_000)))[1]
        if isinstance(stamps, pd.DatetimeIndex):
            return bool((stamps.max() - stamps.min()).total_seconds() < _MOMENT)
        written = Written.of(pa.array(stamps), table.name)
        return len(written.dates) == 1 and bool(np.ptp(written.seconds) < _MOMENT)

    def stamps(self, table: Table) -> tuple[Array, pd.Index[Any]]:
        """Each row's position in a list of stamps, and that list: times if the column holds those, or else text."""
        first, *others = self.columns
        if not others and pd.api.types.is_datetime64_any_dtype(table.cells[first]):
            return pd.factorize(table.cells[first], use_na_sentinel=False)
        codes, texts = distinct_texts(table, first)
        texts = without_midnight(texts) if others else texts
        for column, glue in zip(others, self.glue, strict=True):
            more_codes, more = _clock_texts(table, column) if glue == " " else distinct_texts(table, column)
            if self.midnight_last and column == others[-1]:
                more = more.where([minute_of(text) != 0 for text in more], "24:00")
            if glue == " " and (undated := (texts == "")[codes] & (more != "")[more_codes]).any():
                rows = np.arange(len(codes))
                dated = np.maximum.accumulate(np.where(undated, 0, rows))  # a date that is written once
                codes = codes[np.where(_is_total(table), rows, dated)]
            codes, pairs = pd.factorize(codes * len(more) + more_codes)
            texts = texts.take(pairs // len(more)) + glue + more.take(pairs % len(more))
        return codes, texts


def _is_total(table: Table) -> Array:
    codes, texts = table.labels(0)
    return np.array([bool(re.fullmatch(names.TOTAL, names.plain(text))) for text in texts])[codes]


def distinct_texts(table: Table, column: int) -> tuple[Array, pd.Index[str]]:
    """Each row's position in an index of the column's distinct texts, and that index. Fast where there are many."""
    if not isinstance(table.cells[column].dtype, pd.StringDtype):
        codes, labels = table.labels(column)
        return codes, pd.Index(labels, dtype=TEXT)
    codes, cells = pd.factorize(table.cells[column], use_na_sentinel=False)
    return codes, cells.astype(TEXT).fillna("").str.strip()


def for_matching(texts: pd.Index[str]) -> pd.Index[str]:
    """Arrow compiles a pattern at every call, which takes longer than Python needs to match a few texts."""
    return texts.astype(object) if len(texts) < 300 else texts


def without_midnight(dates: pd.Index[str]) -> pd.Index[str]:
    """Dates without the time of 00:00 that databases and spreadsheets append."""
    return dates.str.replace(r"[ T](0?0:00(:00(\.0+)?)?Z?|12:00(:00)? AM)$", "", regex=True)


def _clock_texts(table: Table, column: int) -> tuple[Array, pd.Index[str]]:
    codes, texts = distinct_texts(table, column)
    return codes, pd.Index(plain_clocks(list(texts), column in table.matching(_CLOCK_NAMES)), dtype=TEXT)


def _is_clock(table: Table, column: int, first_cell: str) -> bool:
    """Whether a column holds times of day, and no dates."""
    if minute_of(first_cell) is not None:
        return True
    is_range = re.fullmatch(r"\d\d?\D{1,7}\d\d?\D*", first_cell) and column in table.matching(names.TIME)
    if not is_range and not (column in table.matching(_CLOCK_NAMES) and re.fullmatch(r"\d{1,4}(\.\d+)?", first_cell)):
        return False
    return any(":" in text for text in _clock_texts(table.rows(slice(100_000)), column)[1][:3])


def _first_cells(table: Table, columns: list[int]) -> dict[int, str]:
    """Each column's first cell with a digit, which passes over a row of units."""
    top = table.cells.iloc[:100].take(columns, axis=1).to_numpy(object).T
    filled = ((str(cell).strip() for cell in cells if not pd.isna(cell)) for cells in top)
    return {column: next(filter(_DIGIT.search, cells), "") for column, cells in zip(columns, filled, strict=True)}


def has_clock(table: Table, column: int) -> bool:
    """Whether a column of dates also holds times of day."""
    cells = table.cells[column]
    if pd.api.types.is_datetime64_any_dtype(cells):
        return not pd.DatetimeIndex(cells.array).is_normalized
    if _PAST_MIDNIGHT.search(f"{cells.iat[0]} {cells.iat[-1]}" if len(cells) else ""):  # the usual case, at a glance
        return True
    dates = without_midnight(for_matching(distinct_texts(table.rows(slice(100_000)), column)[1]))
    return bool(dates.str.contains(r"\d[ T]+\d\d?[:.h]\d|\d ?[AaPp][Mm]|^\d{9}|^\d+\.\d+$").any())


def find_time(table: Table, options: ReadOptions, remembered: ReadOptions) -> TimeColumns:
    """Take the column that ``options`` names, then the one that a model remembers, then the usual ones."""
    time = _time_columns(table, options, remembered)
    if time.glue.endswith(" ") and time.glue.count(" ") == 1 and not (options.day_starts or remembered.day_starts):
        ends = "end" in (options.stamp, remembered.stamp) or time.mark_ends(table)
        return replace(time, midnight_last=_midnight_comes_last(table, time, ends))
    return time


def _time_columns(table: Table, options: ReadOptions, remembered: ReadOptions) -> TimeColumns:
    found: list[int] = []
    if options.time_col:
        found = [table.column(options.time_col, option("time_col"))]
    elif remembered.time_col and (column := table.find(remembered.time_col)) is not None:
        found = [column]
    named = found or table.matching(names.TIME)
    only = table.cells[named[0]] if len(named) == 1 else None
    if only is not None and only.dtype.kind == "M" and only.max().year > 1900 and has_clock(table, named[0]):
        return TimeColumns((named[0],))

    first_cells = _first_cells(table, list({*named, *range(min(len(table.header), 20))}))
    clocks = [column for column, cell in sorted(first_cells.items()) if _is_clock(table, column, cell)]
    ids = table.find_all(options.id_col or remembered.id_col) or table.matching(names.ID)  # which may look like 08:00
    clocks = [column for column in clocks if column in found] or [column for column in clocks if column not in ids]
    calendar = [columns[0] for pattern in _YEAR_MONTH_DAY if (columns := table.matching(pattern))]
    dates = [column for column in named if column not in clocks and column not in calendar]
    dates = dates or [
        column for column, cell in sorted(first_cells.items()) if _DATE_CELL.match(cell) and column not in clocks
    ]
    if not dates and len(calendar) == 3:
        return _with_clock(table, TimeColumns(tuple(calendar), "--"), clocks)
    if not dates and (named or options.start):
        return TimeColumns(tuple(named[:1]))
    if not (dates := dates or sorted(compact_dates(table))):
        raise _no_time(table, first_cells)
    date = _best(table, dates)
    if _DATE_CELL.match(table.header[date]):
        raise CitycastError(
            f"{table.name} starts with readings. Add a header line, or pass {option('no_header', True)}."
        )
    alone = TimeColumns((date,))
    return alone if has_clock(table, date) else _with_clock(table, alone, [c for c in clocks if c != date])


def lone_clock(table: Table, options: ReadOptions) -> int | None:
    """The column of times of day, or of hours, in a table that has no dates."""
    named = table.find_all([options.time_col] if options.time_col else []) or table.matching(names.TIME)
    if any(table.cells[column].dtype.kind == "M" and table.cells[column].max().year > 1900 for column in named):
        return None
    if any(_DATE_CELL.match(first := str(table.cells[c].iat[0])) and minute_of(first) is None for c in named):
        return None
    cells = _first_cells(table, list({*named, *range(min(len(table.header), 20))}))
    clocks = [column for column, cell in sorted(cells.items()) if _is_clock(table, column, cell)]
    if not (clocks := clocks or table.matching(_HOUR)) or set(named) - set(clocks) or compact_dates(table):
        return None
    is_dated = any(_DATE_CELL.match(cell) for column, cell in cells.items() if column not in clocks)
    return None if is_dated or table.matching(_YEAR_MONTH_DAY[2]) else (named or clocks)[0]


def _no_time(table: Table, first_cells: dict[int, str]) -> NotReadingsError:
    for column, cell in sorted(first_cells.items()):
        is_timelike = re.search(r"(19|20)\d\d|\d:\d\d", cell) and len(re.findall(r"\d+", cell)) > 1
        if is_timelike and not is_number(cell) and minute_of(cell) is None:
            return NotReadingsError(
                f"{table.name} has no time column that can be read. {table.header[column]!r} seems to be it, with "
                f"{cell[:60]!r}. {format_advice(table.labels(column)[1])}"
            )
    return NotReadingsError(
        f"{table.name} has no time column; its columns are {listing(table.header)}. Name it with "
        f"{option('time_col')}, or date the rows with {option('start')} and {option('freq')}, as in "
        f"{option('start', '2012-03-01')} {option('freq', '5min')}. A graph goes to {option('graph')}, and "
        f"coordinates to {option('locations')}."
    )


def _best(table: Table, columns: list[int]) -> int:
    """The time column that changes from row to row, has times of day, and is not an interval's end."""
    sample = table.rows(slice(100_000))
    for better in (
        lambda column: sample.cells[column].nunique() > 1,
        lambda column: has_clock(sample, column),
        lambda column: not TimeColumns((column,)).mark_ends(sample),
    ):
        columns = (list(filter(better, columns)) or columns) if len(columns) > 1 else columns
    if len(columns) > 1:
        raise CitycastError(
            f"{table.name}: any of {listing(table.names_of(columns))} may hold the times. Name one, as in "
            f"{option('time_col', table.header[columns[0]])}."
        )
    return columns[0]


def _with_clock(table: Table, date: TimeColumns, clocks: list[int]) -> TimeColumns:
    """Add a column of clock times, or those of the hour and the minute."""
    named = [column for column in clocks if column in table.matching(f"{names.TIME}|{_HOUR}")]
    hours, minutes = table.matching(_HOUR), table.matching(_MINUTE)
    if not clocks or (hours and not named):
        added = [*hours[:1], *(column for column in minutes if column == hours[0] + 1)] if hours else []
        return TimeColumns((*date.columns, *added), date.glue + " :"[: len(added)])
    clock, halves = _best(table, named or clocks), table.matching("am_?pm|meridiem")[:1]
    return TimeColumns((*date.columns, clock, *halves), date.glue + " " * (1 + len(halves)))


def _midnight_comes_last(table: Table, time: TimeColumns, ends: bool) -> bool:
    """Whether the rows count up through a day and then give 00:00 the same date, as the end of its last interval."""
    sample, clock = table.rows(slice(100_000)), time.columns[-1]
    codes, texts = _clock_texts(sample, clock)
    minutes = [minute_of(text) for text in texts]
    if 0 not in minutes or len(before := [one for one in minutes[: minutes.index(0)] if one is not None]) < 3:
        return False
    row = int(np.argmax(codes == minutes.index(0)))
    days = TimeColumns(time.columns[:-1], time.glue[:-1]).stamps(sample)[0]
    if before != sorted(before) or days[row] != days[row - 1] or length_of(str(sample.cells[clock].iloc[row]).strip()):
        return False
    # A next row of that date and earlier than the day's first is in the small hours, and no other sensor's first.
    later = [minutes[code] or DAY for code in codes[row:][days[row:] == days[row]][:1000]]
    goes_on = next((minute for minute in later if minute != DAY), DAY) < before[0]
    return not goes_on and (ends or starts_after_one_step(sorted(filter(None, minutes))))
