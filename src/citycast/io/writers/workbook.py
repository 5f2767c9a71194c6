"""An Excel workbook of one sheet.

XlsxWriter makes it with its header and formats. The rows are put in as XML, since it takes a call for each cell.
"""

import html
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from citycast.core.errors import CitycastError
from citycast.io.writers.texts import Texts, is_plain_number, joined, worded

_MOST_ROWS = 1_048_575
_DAY_ZERO = pd.Timestamp("1899-12-30")
_WIDEST, _LONGEST_TEXT = 50, 32_767
_SHEET = "xl/worksheets/sheet1.xml"
_ESCAPED = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
"""What XML cannot hold, and what Excel would take for the start of such a letter's code."""


def check_rows(count: int) -> None:
    """Refuse more rows than a sheet has below its header."""
    if count > _MOST_ROWS:
        raise CitycastError(
            f"This table has {count:,} rows or more, and a sheet of Excel holds {_MOST_ROWS:,}. Write it as "
            ".parquet or .csv, or ask for less."
        )


def write_workbook(chunks: Iterable[pd.DataFrame], file: IO[bytes], name: str) -> None:
    """Times are dates on their own clock, and text is never taken for a number, a formula or a link."""
    held, rows = [], 0
    for chunk in chunks:
        check_rows(rows := rows + len(chunk))
        held.append(chunk)
    table = _on_the_wall_clock(pd.concat(held, ignore_index=True))
    empty = _empty_workbook(table, name)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for part in empty.namelist():
            with book.open(part, "w", force_zip64=part == _SHEET and _may_be_huge(table)) as own:
                own.writelines(_sheet(empty.read(part), table) if part == _SHEET else [empty.read(part)])


def _on_the_wall_clock(table: pd.DataFrame) -> pd.DataFrame:
    """Excel knows no time zones. Where that makes two times look alike, their offsets get a column."""
    for name, column in list(table.items()):
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            table[name] = column.dt.tz_localize(None)
            if table[name].nunique() < column.nunique():
                codes, times = pd.factorize(column)
                table[f"{name}_offset"] = pd.Index([time.strftime("%:z") for time in times]).take(codes)
    return table


def _empty_workbook(table: pd.DataFrame, name: str) -> zipfile.ZipFile:
    """All but the rows."""
    from xlsxwriter import Workbook

    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(name), book.add_format({"bold": True})
        for at, (title, column) in enumerate(table.items()):
            style, width = _look(column)
            sheet.write_string(0, at, str(title), bold)
            width = min(max(width, len(str(title)) + 3), _WIDEST) + 2
            sheet.set_column(at, at, width, book.add_format({"num_format": style}))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
    return zipfile.ZipFile(content)


def _look(column: pd.Series[Any]) -> tuple[str, int]:
    """A column's format and width."""
    if column.dtype.kind == "M":
        style = "yyyy-mm-dd hh:mm:ss" if column.dt.second.any() else "yyyy-mm-dd hh:mm"
        return style, len(style)
    if column.dtype.kind in "biuf":
        return "General", 9
    return "@", max(map(len, column.astype(str).dropna().unique()), default=0)


def _may_be_huge(table: pd.DataFrame) -> bool:
    """Whether the sheet's XML may pass the 2 GB of a plain zip. Some programs open no other."""
    texts = (column.astype(str) for _, column in table.items() if column.dtype.kind not in "Mbiuf")
    return bool(100 * table.size + 7 * sum(column.str.len().sum() for column in texts) > zipfile.ZIP64_LIMIT)


def _sheet(empty: bytes, table: pd.DataFrame) -> Iterator[bytes | memoryview]:
    """The XML of the sheet that has only its header, with the rows put in. Each cell has its column's style."""
    from xml.etree import ElementTree

    from xlsxwriter.utility import xl_col_to_name, xl_range

    head, end, tail = empty.partition(b"</sheetData>")
    spans = ElementTree.fromstring(empty).iterfind("{*}cols/*")
    styles = [one.get("style", "0") for one in spans for _ in range(int(one.attrib["min"]), int(one.attrib["max"]) + 1)]
    cells = xl_range(0, 0, len(table), len(styles) - 1)
    yield re.sub(rb'<dimension ref="[^"]*"', f'<dimension ref="{cells}"'.encode(), head, count=1)
    yield from worded(partial(_rows, [xl_col_to_name(at) for at in range(len(styles))], styles), [table])
    yield end + tail


def _rows(letters: Sequence[str], styles: Sequence[str], table: pd.DataFrame) -> memoryview:
    numbers = Texts.of_numbers(table.index.to_numpy() + 2, "")
    parts: list[Texts | str] = ['<row r="', numbers, '">']
    for letter, style, (_, column) in zip(letters, styles, table.items(), strict=True):
        parts += [f'<c r="{letter}', numbers, *_cells(column, f'" s="{style}"')]
    return joined([*parts, "</row>"], len(table))


def _cells(column: pd.Series[Any], style: str) -> list[Texts]:
    """Each cell's XML, from the end of its address on."""
    if column.dtype.kind == "b":
        return [Texts.of_values(column, lambda true: f'" t="b"><v>{true:d}</v></c>', '"/>')]
    if column.dtype.kind not in "Miuf":
        return [Texts.of_values(column.astype(str), lambda text: f"{style}{_inline(text)}</c>", '"/>')]
    if column.dtype.kind == "M":
        column = (column - _DAY_ZERO) / pd.Timedelta(days=1)
    values = column.to_numpy() if is_plain_number(column) else column.to_numpy(float, na_value=np.nan)
    known = np.isfinite(values)
    return [Texts.of(['"/>', f"{style}><v>"], known), Texts.of_numbers(values, ""), Texts.of(["", "</v></c>"], known)]


def _inline(text: str) -> str:
    escaped = _ESCAPED.sub(lambda letter: f"_x{ord(letter[0]):04X}_", html.escape(text[:_LONGEST_TEXT], quote=False))
    return f' t="inlineStr"><is><t xml:space="preserve">{escaped}</t></is>'
