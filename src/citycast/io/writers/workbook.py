"""An Excel workbook of one sheet."""

from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np
import pandas as pd

from citycast.core.errors import CitycastError
from citycast.io.writers.cells import as_list, with_doubles

_MOST_ROWS = 1_048_575
_DAY_ZERO = pd.Timestamp("1899-12-30")
_WIDEST = 50


def check_rows(count: int) -> None:
    """Refuse more rows than a sheet has below its header."""
    if count > _MOST_ROWS:
        raise CitycastError(
            f"This table has {count:,} rows or more, and a sheet of Excel holds {_MOST_ROWS:,}. Write it as "
            ".parquet or .csv, or ask for less."
        )


def write_workbook(chunks: Iterable[pd.DataFrame], file: IO[bytes], name: str) -> None:
    """Times are dates on their own clock, and text is never taken for a number, a formula or a link."""
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    held, rows = [], 0
    for chunk in chunks:
        check_rows(rows := rows + len(chunk))
        held.append(chunk)
    table = _on_the_wall_clock(with_doubles(pd.concat(held, ignore_index=True)))
    try:
        with Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
            sheet, bold, writers = book.add_worksheet(name), book.add_format({"bold": True}), []
            for at, (title, column) in enumerate(table.items()):
                sheet.write_string(0, at, str(title), bold)
                write, cells, style, width = _cells(sheet, column)
                sheet.set_column(at, at, min(max(width, len(str(title)) + 3), _WIDEST) + 2)
                writers.append((at, write, cells, book.add_format({"num_format": style}) if style else None))
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, rows, len(writers) - 1)
            for row in range(rows):
                for at, write, cells, form in writers:
                    if (cell := cells[row]) is not None:
                        write(row + 1, at, cell, form)
    except FileCreateError as error:
        raise error.args[0] from None


def _on_the_wall_clock(table: pd.DataFrame) -> pd.DataFrame:
    """Excel knows no time zones. Where that makes two times look alike, their offsets get a column."""
    for name, column in list(table.items()):
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            table[name] = column.dt.tz_localize(None)
            if table[name].nunique() < column.nunique():
                codes, times = pd.factorize(column)
                table[f"{name}_offset"] = pd.Index([time.strftime("%:z") for time in times]).take(codes)
    return table


def _cells(sheet: Any, column: pd.Series[Any]) -> tuple[Callable[..., Any], list[Any], str | None, int]:
    """How to write a column, its cells with None for the empty ones, their format, and their width."""
    write, style, width = sheet.write_number, None, 9
    if column.dtype.kind == "M":
        style = "yyyy-mm-dd hh:mm:ss" if column.dt.second.any() else "yyyy-mm-dd hh:mm"
        column, width = (column - _DAY_ZERO) / pd.Timedelta(days=1), len(style)
    elif column.dtype.kind == "b":
        write = sheet.write_boolean
    elif column.dtype.kind == "f":
        column = column.where(np.isfinite(column))
    elif column.dtype.kind not in "iu":
        column = column.astype(str)
        write, style, width = sheet.write_string, "@", max(map(len, column.dropna().unique()), default=0)
    return write, as_list(column), style, width
