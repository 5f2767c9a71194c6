"""Writing tables: where to, and as CSV or Parquet. The other formats are in ``writers``."""

import gzip
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.errors import CitycastError, require
from citycast.io.atomic import atomic, check_writable
from citycast.io.databases import Database, is_database, is_url
from citycast.io.databases.reading import table_meant
from citycast.io.formats.files import PICK, split_pick
from citycast.io.formulas import guarded
from citycast.io.tables import FilePath
from citycast.io.writers import json_text, workbook
from citycast.io.writers.cells import as_arrow_rows
from citycast.io.writers.texts import Texts, is_plain_number, joined, worded

if TYPE_CHECKING:
    from citycast.io.writers.geometry import Geometry

_ENDINGS = (".csv", ".csv.gz", ".parquet", ".xlsx", ".json", ".jsonl", ".geojson", ".gpkg")
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


@dataclass(frozen=True)
class TableFile:
    """A file whose ending gives its format."""

    path: Path
    ending: str
    name: str
    """The name of the sheet or the layer."""

    def __str__(self) -> str:
        return f"{self.path}{PICK}{self.name}" if self.ending == ".gpkg" else str(self.path)

    @classmethod
    def of(cls, out: FilePath, name: str) -> Self:
        """From a path, which may end in ``::NAME`` for a GeoPackage."""
        path, part = split_pick(out)
        ending = next((ending for ending in _ENDINGS if path.name.lower().endswith(ending)), None)
        if not ending or (part and ending != ".gpkg"):
            raise CitycastError(
                f"Cannot tell the format of {out}. End its name in {', '.join(_ENDINGS)} or .sqlite, or give a "
                "database's URL."
            )
        return cls(path, ending, part or name)

    @property
    def takes_geometry(self) -> bool:
        """Whether each row has the shape of its place."""
        return self.ending in (".geojson", ".gpkg")

    def check(self, inputs: Sequence[FilePath], query: str | None = None) -> None:
        """Refuse, before any long work, a file that cannot be written."""
        if self.ending == ".gpkg":
            require("geo", "pyogrio")
        check_writable(self.path, inputs)

    def write(self, chunks: Iterable[pd.DataFrame], geometry: Geometry | None = None) -> None:
        """Write chunk by chunk, and atomically."""
        if self.ending == ".gpkg":
            from citycast.io.writers.geopackage import write_layer

            assert geometry
            write_layer(chunks, self.path, self.name, geometry)
        else:
            with atomic(self.path) as file:
                self._write(chunks, file, geometry)
        if geometry:
            geometry.warn_of_unplaced()

    def _write(self, chunks: Iterable[pd.DataFrame], file: IO[bytes], geometry: Geometry | None) -> None:
        match self.ending:
            case ".csv":
                write_csv(chunks, file)
            case ".csv.gz":
                with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=3) as compressed:
                    write_csv(chunks, compressed)
            case ".parquet":
                _write_parquet(chunks, file)
            case ".xlsx":
                workbook.write_workbook(chunks, file, self.name)
            case ".json":
                json_text.write_records(chunks, file)
            case ".jsonl":
                json_text.write_lines(chunks, file)
            case ".geojson":
                assert geometry
                json_text.write_features(chunks, file, geometry)


@dataclass(frozen=True)
class DatabaseTable:
    """A table in a database."""

    database: Database
    ending = ""
    takes_geometry = False

    def __str__(self) -> str:
        return f"{self.database.name}{PICK}{self.database.table}"

    def check(self, inputs: Sequence[FilePath], query: str | None = None) -> None:
        """Refuse, before any long work, a database that is out of reach, and a table that is also read."""
        ours, name = self.database, re.escape(self.database.schema_and_table[1])
        if ours.file:
            check_writable(ours.file)
            if not ours.file.exists():
                return
        with ours.connection() as connection:
            for read in filter(ours.is_same, map(Database.at, filter(is_database, inputs))):
                asked = query if query and not read.table else f"from {table_meant(connection, read)}"
                if re.search(rf"(?i)\b(from|join)\s+(\S+\.)?\W?{name}(?!\w)", asked):
                    raise CitycastError(
                        f"{self} is also an input, and would be changed. Name another table after '::'."
                    )

    def write(self, chunks: Iterable[pd.DataFrame], geometry: Geometry | None = None) -> None:
        """Write in one transaction."""
        from citycast.io.databases.writing import write_rows

        write_rows(chunks, self.database)


type Destination = TableFile | DatabaseTable


def destination_of(out: FilePath, name: str) -> Destination:
    """Where a path or a URL leads. ``name`` is for its table, sheet or layer, unless it ends in ``::NAME``."""
    if is_database(out) and split_pick(out)[0].suffix.lower() != ".gpkg":
        database = Database.at(out)
        return DatabaseTable(replace(database, table=database.table or name))
    if is_url(out):
        raise CitycastError(f"{out} is not a database's URL. Write a file, and upload that.")
    return TableFile.of(out, name)


def write_table(chunks: Iterable[pd.DataFrame], path: FilePath) -> None:
    """Write a table that needs no geometry, in the format of the path's ending."""
    destination_of(path, "table").write(chunks)


def _write_parquet(chunks: Iterable[pd.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet

    rest = iter(chunks)
    first = as_arrow_rows(next(rest))
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for chunk in rest:
            writer.write_table(as_arrow_rows(chunk, first.schema))


def write_csv(chunks: Iterable[pd.DataFrame], file: IO[bytes] | gzip.GzipFile, named: bool = True) -> None:
    """Write UTF-8 CSV with ISO 8601 times. Text that a spreadsheet would run gets an apostrophe before it."""
    chunks = iter(chunks)
    if (first := next(chunks, None)) is None:
        return
    if named:
        file.write(",".join(map(_csv_text, first.columns)).encode() + b"\n")
    for lines in worded(_csv_lines, itertools.chain([first], chunks)):
        file.write(lines)


def _csv_lines(table: pd.DataFrame) -> memoryview:
    parts: list[Texts | str] = [part for _, column in table.items() for part in (_csv_cells(column), ",")]
    return joined([*parts[:-1], "\n"], len(table))


def _csv_cells(column: pd.Series[Any]) -> Texts:
    if is_plain_number(column) and not np.isinf(values := column.to_numpy()).any():
        return Texts.of_numbers(values, "")
    if pd.api.types.is_numeric_dtype(column):
        texts = pa.array(column, from_pandas=True).cast(pa.large_string()).fill_null("")
        return Texts(texts.cast(pa.large_binary()), np.arange(len(column)))
    return Texts.of_values(column, _csv_text, "")


def _csv_text(value: str | pd.Timestamp) -> str:
    text = value.isoformat() if isinstance(value, pd.Timestamp) else guarded(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
