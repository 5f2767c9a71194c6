"""Cells as numbers."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.tables import Table

type Decimal = Literal[".", ","] | None

_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "--", "#div/0!", "#value!", "#num!", "#nv"]
_COLUMNS_AT_ONCE = 64
_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_SPACED = r"[ '](\d{3})\b"
"""Spaces and apostrophes group thousands."""
_EITHER = r"^-?[1-9]\d{0,2}[.,]\d{3}$"


class NotANumberError(CitycastError):
    """A cell holds text where a number is needed."""

    def __init__(self, message: str, cell: str = "") -> None:
        super().__init__(message)
        self.cell = cell


def _strings(table: Table, columns: Sequence[int]) -> Any:
    """The columns' cells end to end, as one Arrow array."""
    if table.separator and len(columns) > 1 and table.cells[columns[0]].dtype == object:
        cells = table.cells.to_numpy(object)[:, columns]
        return pa.array(cells.ravel("F"), pa.large_string(), from_pandas=True)
    series = (table.cells[column] for column in columns)
    arrays = [pa.array(cells if table.separator else cells.astype("string")) for cells in series]
    chunks = [chunk.cast(pa.large_string()) for array in arrays for chunk in getattr(array, "chunks", [array])]
    return pa.chunked_array(chunks, pa.large_string()).combine_chunks()


def _tidy(strings: Any) -> Any:
    if not pc.all(pc.string_is_ascii(strings)).as_py():
        strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "\u2212", "-")
    strings = pc.utf8_lower(pc.utf8_trim_whitespace(strings))
    return pc.if_else(pc.is_in(strings, pa.array(_MISSING, pa.large_string())), None, strings)


def _has(strings: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(strings, pattern)).as_py())


def _groups_thousands(strings: Any, columns: int, mark: str) -> bool:
    """Whether a mark always has three digits after it, in columns that also run through whole numbers below 1,000."""

    def cells(pattern: str) -> Array:
        return pc.match_substring_regex(strings, pattern).fill_null(False).to_numpy(False).reshape(columns, -1)

    marked = cells(f"[{mark}]")
    if marked.sum() < 10 or (marked & ~cells(_EITHER)).any() or cells(r"^\d{4}").any():
        return False
    whole = cells(r"^[1-9]\d\d$") & marked.any(axis=1, keepdims=True)
    return len(strings.filter(whole.ravel()).unique()) >= 5 and whole.sum() >= marked.sum() / 20


def _evident_mark(table: Table, strings: Any, columns: int) -> Decimal:
    """The decimal mark, where the numbers show that the other one groups thousands."""
    if _has(strings, r",\d{3}[.,]\d") or (table.separator and _groups_thousands(strings, columns, ",")):
        return "."
    may_be_european = table.unit == "line" and table.separator != ","
    if _has(strings, r"\.\d{3}[.,]\d") or (may_be_european and _groups_thousands(strings, columns, ".")):
        return ","
    return None


def _decimal_mark(table: Table, strings: Any) -> str:
    """Outside comma-separated files a comma may be the decimal mark, and either mark may group thousands."""
    mark = "," if table.separator != "," and _has(strings, ",") else "."
    if mark == "," or table.separator == ";":
        marked = strings.filter(pc.match_substring(strings, mark))
        if pc.all(pc.match_substring_regex(marked, _EITHER)).as_py():
            raise CitycastError(
                f"{table.name}: in {marked[0].as_py()!r} the {mark!r} may mark decimals or thousands. Pass "
                f"{option('decimal', mark)} if it marks decimals, or {option('decimal', '.' if mark == ',' else ',')} "
                "if not."
            )
    return mark


def is_missing(text: str) -> bool:
    """Whether a cell says that it has no value."""
    return text.strip().lower() in _MISSING


def is_number(text: str) -> bool:
    """Whether a header cell is a number, so that the header may be data."""
    return _has(_tidy(pa.array([text.replace(",", ".")], pa.large_string())), _NUMBER)


def is_numeric(table: Table, column: int, least_share: float = 0.5) -> bool:
    """Whether more than this share of a column's first thousand filled cells are numbers."""
    if pd.api.types.is_numeric_dtype(table.cells[column]):
        return True
    strings = pc.replace_substring_regex(_tidy(_strings(table, [column]).drop_null()[:1000]), f"[,.]|{_SPACED}", r"\1")
    share = pc.mean(pc.match_substring_regex(strings, _NUMBER)).as_py()
    return share is None or share > least_share


def numbers(
    table: Table, columns: Sequence[int], decimal: Decimal = None, strict: bool = True, dtype: type = np.float64
) -> Array:
    """(row, column), NaN for empty cells. Other text is an error that gives its place, if ``strict``."""
    return marked_numbers(table, columns, decimal, strict, dtype)[0]


def marked_numbers(
    table: Table, columns: Sequence[int], decimal: Decimal, strict: bool = True, dtype: type = np.float64
) -> tuple[Array, Decimal]:
    """The numbers, and their decimal mark if it is given or if they show that the other one groups thousands."""
    if not table.separator:
        cells = table.cells.take(list(columns), axis=1)
        if all(map(pd.api.types.is_numeric_dtype, set(cells.dtypes))):
            return _by_rows(cells.to_numpy(dtype, na_value=np.nan), dtype), decimal
    original = _strings(table, columns)
    is_plain = table.separator == "," or decimal == "." or (table.separator and not _has(original, _EITHER))
    if is_plain and decimal != ",":
        try:  # the usual case, in one pass
            return _floats(original, columns, dtype), decimal
        except pa.ArrowInvalid:
            pass
    strings = pc.replace_substring_regex(_tidy(original), _SPACED, r"\1")
    decimal = decimal or _evident_mark(table, strings, len(columns))
    mark = decimal or _decimal_mark(table, strings)
    if decimal:
        other = "." if mark == "," else ","
        grouped = pc.match_substring_regex(strings, rf"^-?[1-9]\d{{0,2}}([{other}]\d{{3}})+([{mark}]\d*)?$")
        strings = pc.if_else(grouped, pc.replace_substring(strings, other, ""), strings)
    if mark == ",":  # a point that is left is then no part of a number
        strings = pc.replace_substring(pc.replace_substring(strings, ".", "?"), ",", ".")
    if not strict:
        strings = pc.if_else(pc.match_substring_regex(strings, _NUMBER), strings, None)
    if (bad := pc.index(pc.match_substring_regex(strings, _NUMBER), False).as_py()) >= 0:
        column, row = divmod(bad, len(table.cells))
        cell = original[bad].as_py()
        cause = f"{table.place(row, columns[column])}: {cell[:60]!r} is not a number."
        raise NotANumberError(f"{cause} {_way_out(cell, mark)}", cell.strip())
    return _floats(strings, columns, dtype), decimal


def _way_out(cell: str, mark: str) -> str:
    """For a cell that is no number under this decimal mark."""
    other = "." if mark == "," else ","
    if re.fullmatch(rf"[-+]?\d*[{other}]\d+|-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?", cell.strip()):
        grouped = re.fullmatch(rf"-?[1-9]\d{{0,2}}[{other}]\d{{3}}", cell.strip())
        return f"If {other!r} marks decimals, pass {option('decimal', other)}" + (
            f"; if thousands, {option('decimal', mark)}." if grouped else "."
        )
    return "Mend or empty it."


def _floats(strings: Any, columns: Sequence[int], dtype: type) -> Array:
    return _by_rows(strings.cast(pa.float64()).to_numpy(zero_copy_only=False).reshape(len(columns), -1).T, dtype)


def _by_rows(values: Array, dtype: type) -> Array:
    """A copy that is laid out row after row. A few columns at a time stay in the processor's cache."""
    copy: Array = np.empty(values.shape, dtype)
    for start in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        copy[:, start : start + _COLUMNS_AT_ONCE] = values[:, start : start + _COLUMNS_AT_ONCE]
    return copy


def without_notes(table: Table, keys: Sequence[int], ids: Sequence[str] = ()) -> Table:
    """A list of edges or places without its rows of units and totals, and its footers, none of which has its keys."""
    filled = table.cells.notna().to_numpy()
    lacks_key = ~filled[:, list(keys)].all(axis=1)
    is_total = _is_total(table)
    if is_total.any():  # a sensor may have that name
        is_total = is_total & ~table.cells[0].isin(ids).to_numpy()
    worded = [row for row in np.flatnonzero(lacks_key)[:100] if _is_worded(table.cells.iloc[row].dropna())]
    return table.rows(np.setdiff1d(np.flatnonzero(~is_total), worded).astype(int))


def _is_worded(cells: pd.Series[Any]) -> bool:
    return not any(is_number(str(cell)) for cell in cells)


def without_footers(table: Table, key: int) -> Table:
    """A short list without the rows that lack its key, and are a total or have a single cell."""
    return table.rows(
        table.cells[key].notna().to_numpy() | ((table.cells.count(axis=1).to_numpy() > 1) & ~_is_total(table))
    )


def _is_total(table: Table) -> Array:
    return np.asarray(table.cells[0].astype("string").str.fullmatch("(?i)(grand )?total:?").fillna(False), bool)
