"""The rows of a table that are no readings: units, totals, footers, or the header again."""

import re
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io import names
from citycast.io.readings.stamps import ANY_DATE
from citycast.io.readings.time_columns import TimeColumns, for_matching
from citycast.io.tables import Table

_TIMELIKE = rf"(?i)(({ANY_DATE}|\d{{5}})([ T_,]+\d|[ T_,]*$)|[-+]?\d+([.,]\d*)?(e\+?\d+)?$)"
_MOST_REMARKS = 100_000


def remarks(table: Table, time: TimeColumns, codes: Array, stamps: pd.Index[Any]) -> list[int]:
    """The rows that have no time because they are units, totals, footers or the header again."""
    if isinstance(stamps, pd.DatetimeIndex):
        timeless = np.asarray(stamps.isna())
    else:
        timeless = ~np.asarray(for_matching(stamps).str.match(_TIMELIKE), bool)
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
