"""Which row of a text file or a sheet is the header, and the table under it."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress, count
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io import names
from citycast.io.tables import TEXT

ROWS_SAMPLED = 60
FIGURE = re.compile(r"\s*[-+]?\.?\d[-+\d.,:/ TZeE]*")
"""A number, a date or a time."""

_DATE_OR_CLOCK = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d:\d\d")
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_YEAR = r"(19|20)\d\d"
_TIME_CELL = re.compile(
    rf"{_DATE_OR_CLOCK.pattern}|\d{{8}}|\d{{5}}[.,]\d|\d\W*[^\W\d]{{3,}}\W*\d\d|\d,? {_YEAR}|{_YEAR}-\d\d"
)
"""A time in digits, as a spreadsheet's day number, or with its month's name."""
_TIME_NAME = re.compile(names.TIME)
_FEW_COLUMNS, _FEW_ROWS = 30, 100
_CELLS_SAMPLED = 200


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The row with a time's name over times; else the last to head dated rows; else the first that is full or data."""
    filled = {index: [cell.strip() for cell in row[:_CELLS_SAMPLED]] for index, row in enumerate(rows)}
    spans = {index: max(compress(count(1), row)) for index, row in filled.items() if any(row)}
    if not spans:
        return None
    usual = max(Counter(reversed(spans.values())).most_common(1)[0][0], min(2, max(spans.values())))

    def is_full(index: int) -> bool:
        cells = list(filter(None, filled[index]))
        if spans[index] >= usual and 2 * len(cells) >= spans[index]:
            return True
        return 2 * sum(bool(FIGURE.fullmatch(cell)) for cell in cells) > len(cells) and len(rows[index]) >= usual

    def names_time(index: int) -> bool:
        cells = filled[index][:30]
        named = [at for at, cell in enumerate(cells[: spans[index]]) if _TIME_NAME.fullmatch(names.plain(cell))]
        is_label = len([cell for cell in cells if cell]) <= 4 and any(map(_DATE_OR_CLOCK.search, cells))
        below = [filled[later][at] for later in spans for at in named if later > index and at < spans[later]]
        counts_steps = any(map(FIGURE.fullmatch, below)) and not any(map(FIGURE.fullmatch, cells))
        return spans[index] > 1 and not is_label and (counts_steps or any(map(_TIME_CELL.search, below)))

    timed = [index for index in spans if names_time(index)]
    first_full = next(filter(is_full, spans), next(iter(spans)))
    under = filled.get(first_full + 1, [])[: spans.get(first_full + 1, 0)]
    if not all(filled[first_full][1 : len(under)]) and _are_names(under):  # names that each span several columns
        first_full += 1
    first_data, dates = _first_dated({index: filled[index] for index in spans if is_full(index)})
    if timed := [index for index in timed if first_data is None or index < first_data]:
        return next(filter(is_full, timed), timed[0])
    above = [index for index in spans if first_data is not None and index < first_data and spans[index] > 1]
    # Under the header may be a row of units, which repeats itself or leaves the time's cell empty.
    named = [index for index in above if is_full(index) and len(set(filled[index][: spans[index]])) == spans[index]]
    named = [index for index in named if (filled[index][0] or index == named[0]) and _heads(filled[index], dates)]
    return named[-1] if named else first_full


def _heads(cells: Sequence[str], dates: int) -> bool:
    """Whether a row may name the columns up to that of the dates, and is not just one that lacks its date."""
    *before, own = [*cells, *[""] * dates][: dates + 1]
    return bool(own or not any(before)) and not _TIME_CELL.search(own) and not any(map(FIGURE.fullmatch, before))


def _are_names(cells: Sequence[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells) and not any(map(FIGURE.fullmatch, cells))


def _first_dated(rows: Mapping[int, Sequence[str]]) -> tuple[int | None, int]:
    """The first row that has a date in the column where most rows have their first, and that column."""
    dated = {
        index: next((at for at, cell in enumerate(row[:30]) if _DATE.match(cell)), None) for index, row in rows.items()
    }
    found = Counter(reversed([at for at in dated.values() if at is not None]))
    if not found or (most := found.most_common(1)[0])[1] < min(2, len(rows) - 1):
        return None, 0
    return next(index for index, at in dated.items() if at == most[0]), most[0]


def used_width(header: Sequence[str], columns: Sequence[Any]) -> int:
    """The header's width, without the unnamed and empty columns that spreadsheets leave at the right."""
    width = len(header)
    while width > 1 and not header[width - 1].strip():
        if width <= len(columns) and _filled(columns[width - 1]).any():
            break
        width -= 1
    return width


def _filled(column: Any) -> Array:
    return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), "").fill_null(False))


def as_cells(columns: Sequence[Any], lines: Array | range, width: int, where: str) -> pd.DataFrame:
    """Arrow string columns as cells of the header's width. ``where`` goes before a line number."""
    for column in columns[width:]:
        if (filled := _filled(column)).any():
            row = int(filled.argmax())
            raise CitycastError(
                f"{where} {lines[row]}: {column[row].as_py()[:60]!r} lies beyond the header's {width} columns. "
                "Name that column, or put quotes around a cell that holds the separator."
            )
    columns = [*columns[:width], *[pa.nulls(len(lines), pa.large_string())] * (width - len(columns))]
    if width > max(_FEW_COLUMNS, 4 * len(lines)) and len(lines) < _FEW_ROWS:
        # In a feed's last hour, pandas would take far longer over the columns than over the cells.
        cells = pa.chunked_array(
            [chunk for column in columns for chunk in getattr(column, "chunks", [column])], pa.large_string()
        )
        return pd.DataFrame(cells.to_numpy().reshape(width, len(lines)).T, pd.Index(lines), dtype=object)
    table, index = pa.table(columns, names=list(map(str, range(width)))), pd.Index(lines)
    return table.to_pandas(types_mapper=lambda _: TEXT).set_axis(range(width), axis=1).set_axis(index, axis=0)


def as_columns(rows: Sequence[Sequence[str]]) -> list[Any]:
    """Rows of any lengths as Arrow string columns, with null for an empty or absent cell."""
    width = max(map(len, rows), default=0)
    cells = [[row[at] or None if at < len(row) else None for row in rows] for at in range(width)]
    return [pa.array(column, pa.large_string()) for column in cells]
