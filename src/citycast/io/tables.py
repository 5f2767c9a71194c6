"""One kind of table for every format, which can say where a cell came from."""

import os
import re
import unicodedata
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, NoSuchColumnError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.formulas import as_given, guarded
from citycast.io.names import plain

type FilePath = str | os.PathLike[str]

TEXT = pd.StringDtype("pyarrow")


def one_or_many(sources: Any) -> list[Any]:
    """A list of sources, from one or from a list or tuple of them."""
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def as_text(cell: Any) -> str:
    """A cell or label as the user would write it: the id 12.0 of a float column is '12'."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    if text.isascii() and text.isalnum():
        return text
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").replace("\0", "").strip())


def from_text_file(cell: Any) -> str:
    """A cell of delimited text as the user would write it, without an apostrophe that guards it from a spreadsheet."""
    return as_given(as_text(cell))


@lru_cache(maxsize=64)
def _matching(header: tuple[str, ...], pattern: str) -> tuple[int, ...]:
    """The columns whose plain name matches. Cached, since a feed sends the same wide header time after time."""
    match = re.compile(pattern).fullmatch
    return tuple(column for column, name in enumerate(header) if match(plain(name)))


@dataclass(frozen=True)
class Table:
    """A header, and some or all of the cells. Their columns go by position, and their index is the line or row."""

    name: str
    header: tuple[str, ...]
    cells: pd.DataFrame
    separator: str | None = None
    """The character between cells. Only text and workbooks have one, and all their cells are strings."""
    unit: str = "row"
    preamble: tuple[Sequence[str], ...] = ()
    """The rows above the header."""

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        where = f"{self.name}, {self.unit} {self.cells.index[row]}"
        return where if column is None else f"{where}, column {self.header[column] or column + 1!r}"

    def matching(self, pattern: str) -> list[int]:
        """The columns whose plain name matches a regular expression."""
        return list(_matching(self.header, pattern))

    def find(self, name: str) -> int | None:
        """The column of that name, or failing that the one that differs only in case and punctuation."""
        if name in self.header:
            return self.header.index(name)
        return next(iter(self.matching(re.escape(plain(name)))), None)

    def find_all(self, names: Iterable[str]) -> list[int]:
        """The columns of those names that the table has."""
        return [column for name in names if (column := self.find(name)) is not None]

    def other_columns(self, columns: Container[int | None]) -> list[int]:
        """All columns but these."""
        return [column for column in range(len(self.header)) if column not in columns]

    def names_of(self, columns: Iterable[int]) -> tuple[str, ...]:
        """The header's names for these columns."""
        return tuple(self.header[column] for column in columns)

    def column(self, name: str, flag: str) -> int:
        """The column that a flag names."""
        if (column := self.find(name)) is None:
            raise NoSuchColumnError(f"{self.name} has no column {name!r} ({flag}). It has {listing(self.header, 12)}.")
        return column

    def id_column(self, but: Sequence[int] = ()) -> int | None:
        """The column that is named as an id. Among several, the one that ends in 'id'."""
        named = [column for column in self.matching(names.ID) if column not in but]
        best = [column for column in named if plain(self.header[column]).endswith("id")] or named
        if len(best) > 1:
            raise CitycastError(
                f"{self.name}: any of {listing(self.names_of(best))} may hold the sensors' ids. "
                f"Keep one; in readings, name it with {option('id_col')}, or repeat that flag to combine several."
            )
        return next(iter(best), None)

    def labels(self, column: int) -> tuple[Array, list[str]]:
        """Each row's position in a list of the column's distinct texts, and that list. Empty cells give ''."""
        codes, cells = pd.factorize(self.cells[column], use_na_sentinel=False)
        text_of = from_text_file if self.unit == "line" else as_text
        merged, texts = pd.factorize(np.array(["" if pd.isna(cell) else text_of(cell) for cell in cells], object))
        return merged[codes], list(texts)

    def text(self, column: int) -> Array:
        """A column's cells as strings."""
        codes, texts = self.labels(column)
        return np.array(texts, dtype=object)[codes]

    def ids(self, *columns: int) -> tuple[Array, list[str]]:
        """Each row's position in a list of ids, and that list. No cell may be empty. Columns are joined with '/'."""
        *earlier, last = columns
        codes, ids = self.labels(last)
        if "" in ids:
            raise CitycastError(f"{self.place(int(np.argmax(codes == ids.index(''))), last)}: the id is empty.")
        if not earlier:
            return codes, ids
        first_codes, firsts = self.ids(*earlier)
        codes, pairs = pd.factorize(first_codes * len(ids) + codes)
        return codes, [f"{firsts[pair // len(ids)]}/{ids[pair % len(ids)]}" for pair in pairs]

    def rows(self, chosen: Array | slice) -> Self:
        """The table with only these rows."""
        return replace(self, cells=self.cells.iloc[chosen])

    def with_columns(self, columns: list[int]) -> Self:
        """The table with only these columns, in this order."""
        cells = self.cells.take(columns, axis=1).set_axis(range(len(columns)), axis=1)
        return replace(self, header=self.names_of(columns), cells=cells)

    def without_columns(self, columns: Sequence[int]) -> Self:
        """The table without these columns."""
        return self.with_columns(self.other_columns(columns)) if columns else self

    def without_blank_rows(self, only_last: bool = False) -> Self:
        """The table without the rows that have no cell, or only without those at its end."""
        if not self.separator or not self.cells[0].hasnans:
            return self
        filled: Any = self.cells.notna().to_numpy().any(axis=1)
        return self.rows(np.logical_or.accumulate(filled[::-1])[::-1] if only_last else filled)

    def headerless(self) -> Self:
        """The table with its header as the first row of cells, for a file whose first line is data."""
        cells = self.cells
        if self.separator:
            line = cells.index[0] - 1 if len(cells) else 1
            written = [guarded(cell) if self.unit == "line" and cell.startswith("'") else cell for cell in self.header]
            first = pd.DataFrame([[cell or None for cell in written]], index=[line], dtype=TEXT)
            cells = pd.concat([first, cells])
        return replace(self, header=("",) * len(self.header), cells=cells)


def from_frame(frame: pd.DataFrame, name: str, first_row: int = 1) -> Table:
    """A DataFrame as a table. An index that does more than number the rows becomes its first columns."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise CitycastError(f"{name} has several levels of column names. Stack it to columns id, time and value.")
    header = [as_text(column) for column in frame.columns.tolist()]
    index = frame.index
    cells = frame.set_axis(range(len(header)), axis=1)
    if any(index.names) or not pd.api.types.is_integer_dtype(index):
        header = ["" if level is None else as_text(level) for level in index.names] + header
        cells = pd.concat([index.to_frame(index=False), cells.reset_index(drop=True)], axis=1, ignore_index=True)
    return Table(name, tuple(header), cells.set_axis(range(first_row, first_row + len(cells)), axis=0))


def from_frames(pieces: Iterable[pd.DataFrame], name: str) -> Iterator[Table]:
    """The pieces of one table, with their rows numbered throughout."""
    done = 0
    for piece in pieces:
        yield from_frame(piece, name, done + 1)
        done += len(piece)
