"""Writing tables as CSV or Parquet."""

import csv
import gzip
import io
import itertools
import re
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from citycast.core.errors import CitycastError
from citycast.io.atomic import atomic
from citycast.io.formulas import guarded
from citycast.io.tables import FilePath

_ENDINGS = (".csv", ".csv.gz", ".parquet")


def table_format(path: FilePath) -> str:
    """The ending that picks the format."""
    for ending in _ENDINGS:
        if str(path).lower().endswith(ending):
            return ending
    raise CitycastError(f"Cannot tell the format of {path}. End its name in .csv, .csv.gz or .parquet.")


def write_table(chunks: Iterable[pd.DataFrame], path: FilePath) -> None:
    """Write a table, chunk by chunk and atomically, in the format of the path's ending."""
    ending = table_format(path)
    with atomic(path) as file:
        if ending == ".parquet":
            _write_parquet(chunks, file)
        elif ending == ".csv.gz":
            with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=3) as compressed:
                write_csv(chunks, compressed)
        else:
            write_csv(chunks, file)


def _write_parquet(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet

    tables = (pa.Table.from_pandas(chunk, preserve_index=False) for chunk in chunks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)


def write_csv(chunks: Iterable[pd.DataFrame], file: IO[bytes] | gzip.GzipFile, named: bool = True) -> None:
    """Write UTF-8 CSV with ISO 8601 times. Text that a spreadsheet would run gets an apostrophe before it."""
    for index, chunk in enumerate(chunks):
        if index == 0 and named:
            header = io.StringIO()
            csv.writer(header, lineterminator="\r\n").writerow(map(guarded, chunk.columns))
            file.write(header.getvalue()[:-2].encode() + b"\n")
        columns, needs_quotes = zip(*(_csv_column(column) for _, column in chunk.items()), strict=True)
        quoting = "needed" if any(needs_quotes) else "none"
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(pa.table(list(columns), names=list(chunk.columns)), buffer, options)
        file.write(buffer.getvalue())


def _csv_column(column: pd.Series[Any]) -> tuple[Any, bool]:
    if pd.api.types.is_numeric_dtype(column):
        return pa.array(column.to_numpy() if isinstance(column.dtype, np.dtype) else column, from_pandas=True), False
    codes, distinct = pd.factorize(column)
    if isinstance(distinct, pd.DatetimeIndex):
        texts = [time.isoformat() for time in distinct]
    else:
        texts = list(map(guarded, distinct.tolist()))
    return pa.array(texts, pa.string()).take(codes), bool(re.search(r'[,"\r\n]', "".join(texts)))
