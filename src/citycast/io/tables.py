"""Delimited text, Parquet and DataFrames as one kind of table that can say where a cell came from."""

import bz2
import csv
import gzip
import io
import lzma
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from citycast.data import Array
from citycast.errors import CitycastError, listing
from citycast.io.delimited import parse_delimited

FilePath: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = FilePath | pd.DataFrame

_OTHER_FORMATS = {".xlsx": "Excel", ".xls": "Excel", ".h5": "HDF5", ".npz": "NumPy archive", ".pkl": "pickle"}


def one_or_many(sources: Any) -> list[Any]:
    """A list of sources, from one or from a list or tuple of them."""
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def plain(name: str) -> str:
    """A name in lower case, with underscores for spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def as_text(cell: Any) -> str:
    """A cell or label as the user would write it: the id 12.0 of a float column is '12'."""
    text = str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
    return unicodedata.normalize("NFC", text.strip())


@dataclass(frozen=True)
class Table:
    """A header, and cells whose columns go by position and whose index is the line or row number."""

    name: str
    header: tuple[str, ...]
    cells: pd.DataFrame
    separator: str | None = None
    """Set for delimited text, where every cell is a string."""

    @cached_property
    def _plain_header(self) -> list[str]:
        return [plain(name) for name in self.header]

    def place(self, row: int, column: int | None = None) -> str:
        """Where a row or cell is, for a message."""
        where = f"{self.name}, {'line' if self.separator else 'row'} {self.cells.index[row]}"
        return where if column is None else f"{where}, column {self.header[column] or column + 1!r}"

    def matching(self, pattern: str) -> list[int]:
        """The columns whose plain name matches a regular expression."""
        match = re.compile(pattern).fullmatch
        return [column for column, name in enumerate(self._plain_header) if match(name)]

    def find(self, name: str) -> int | None:
        """The column of that name, or failing that the one that differs only in case and punctuation."""
        if name in self.header:
            return self.header.index(name)
        return next(iter(self.matching(re.escape(plain(name)))), None)

    def column(self, name: str, flag: str) -> int:
        """The column that a flag names."""
        if (column := self.find(name)) is None:
            raise CitycastError(f"{self.name} has no column {name!r} ({flag}). It has {listing(self.header, 12)}.")
        return column

    def labels(self, column: int) -> tuple[Array, list[str]]:
        """Each row's position in a list of the column's distinct texts, and that list. Empty cells give ''."""
        codes, cells = pd.factorize(self.cells[column], use_na_sentinel=False)
        merged, texts = pd.factorize(np.array(["" if pd.isna(cell) else as_text(cell) for cell in cells], object))
        return merged[codes], list(texts)

    def text(self, column: int) -> Array:
        """A column's cells as strings."""
        codes, texts = self.labels(column)
        return np.array(texts, dtype=object)[codes]

    def ids(self, column: int) -> tuple[Array, list[str]]:
        """As ``labels``, for a column in which no cell may be empty."""
        codes, ids = self.labels(column)
        if "" in ids:
            raise CitycastError(f"{self.place(int(np.argmax(codes == ids.index(''))), column)}: the id is empty.")
        return codes, ids

    def headerless(self) -> Self:
        """The same table for a file whose first line is data."""
        cells = self.cells
        if self.separator:
            line = cells.index[0] - 1 if len(cells) else 1
            cells = pd.concat([pd.DataFrame([self.header], index=[line], dtype="string"), cells])
        return replace(self, header=("",) * len(self.header), cells=cells)


def read_table(source: Source) -> Table:
    """Read a DataFrame, a Parquet file, or delimited UTF-8 text that may be compressed."""
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, "the DataFrame")
    if not isinstance(source, str | os.PathLike):
        raise CitycastError(f"Expected a file's path or a pandas DataFrame, not {type(source).__name__}.")
    path = Path(source)
    if kind := _OTHER_FORMATS.get(path.suffix.lower()):
        raise CitycastError(f"{path}: citycast does not read {kind} files. Save the table as CSV UTF-8 or Parquet.")
    try:
        content = path.read_bytes()
        if path.suffix.lower() in (".parquet", ".pq"):
            return _from_frame(pd.read_parquet(io.BytesIO(content)), str(path))
        header, cells, separator = parse_delimited(_DECOMPRESS.get(path.suffix.lower(), bytes)(content), str(path))
        return Table(str(path), tuple(map(as_text, header)), cells, separator)
    except CitycastError:
        raise
    except UnicodeDecodeError:
        raise CitycastError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or as Parquet.") from None
    except (
        OSError,
        EOFError,
        ValueError,
        csv.Error,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise CitycastError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error


def _unzip(content: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(names) != 1:
            raise ValueError(f"it holds {len(names)} files. Unpack it and name the tables")
        return archive.read(names[0])


_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zip": _unzip,
}


def _from_frame(frame: pd.DataFrame, name: str) -> Table:
    if isinstance(frame.columns, pd.MultiIndex):
        raise CitycastError(f"{name} has several levels of column names. Stack it to columns id, time and value.")
    header = [as_text(column) for column in frame.columns.tolist()]
    index = frame.index
    cells = frame.set_axis(range(len(header)), axis=1)
    if any(index.names) or not pd.api.types.is_integer_dtype(index):
        header = ["" if level is None else as_text(level) for level in index.names] + header
        cells = pd.concat([index.to_frame(index=False), cells.reset_index(drop=True)], axis=1, ignore_index=True)
    return Table(name, tuple(header), cells.set_axis(range(1, len(cells) + 1), axis=0))
