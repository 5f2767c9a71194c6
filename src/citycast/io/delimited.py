"""Delimited UTF-8 text, split into a header and cells."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from citycast.data import Array
from citycast.errors import CitycastError

_SEPARATORS = "\t;|,"
_ROWS_SAMPLED = 30


def _dialect(text: str) -> tuple[str, int, list[str]]:
    """The separator, the number of lines down to the header, and the header."""
    for separator in _SEPARATORS:
        lines = (line[0] for line in re.finditer(r".*\n|.+", text))
        rows = list(itertools.islice(csv.reader(lines, delimiter=separator), _ROWS_SAMPLED))
        widths = Counter(len(row) for row in reversed(rows) if any(map(str.strip, row)))
        width = widths.most_common(1)[0][0] if widths else 0
        if width > 1:
            break
    for line, row in enumerate(rows, 1):
        filled = sum(bool(cell.strip()) for cell in row)
        is_title = filled <= 2 if len(row) != width or width > 5 else filled <= (width > 2)
        if not is_title:
            return separator, line, row
    raise ValueError("it is empty, or has no header")


def parse_delimited(content: bytes, name: str) -> tuple[list[str], pd.DataFrame, str]:
    """The header, the cells as strings indexed by line number, and the separator."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig").read()
    separator, header_line, header = _dialect(text)
    blank_lines, ragged = [], []

    def on_ragged(row: Any) -> str:
        if row.text.strip(separator + " \t"):
            ragged.append(row)
        blank_lines.append(row.number)
        return "skip"

    names = [str(column) for column in range(len(header))]
    table = pyarrow.csv.read_csv(
        pa.py_buffer((text + "\n\n").encode()),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 26, column_names=names, skip_rows=header_line),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            ignore_empty_lines=False,
            newlines_in_values=True,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    )
    if ragged:
        raise CitycastError(
            f"{name}, line {ragged[0].number}: {ragged[0].actual_columns} fields, but the header on line "
            f"{header_line} has {len(header)}. Mend or remove that line; the file may have been cut short."
        )
    lines = np.setdiff1d(np.arange(table.num_rows + len(blank_lines)) + header_line + 1, blank_lines, True)
    filled = _any_filled(table.columns)
    cells = table.filter(filled).to_pandas(types_mapper=lambda _: pd.StringDtype("pyarrow"))
    cells = cells.set_axis(range(len(header)), axis=1).set_axis(lines[filled], axis=0)
    while len(header) > 1 and not header[-1].strip() and cells[len(header) - 1].isna().all():
        del cells[len(header) - 1], header[-1]
    return header, cells, separator


def _any_filled(columns: Sequence[Any]) -> Array:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= column.is_valid().to_numpy()
    return filled
