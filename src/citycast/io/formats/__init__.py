"""From paths, databases and frames to tables. These modules know file formats, and nothing of times or sensors."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import interface, option
from citycast.io import databases
from citycast.io.formats import arrays, columnar, files, hdf5, json_records, pickles, workbooks
from citycast.io.formats.delimited import text_tables
from citycast.io.formats.files import PICK, File
from citycast.io.formats.supplied import Supplied, supplied
from citycast.io.frames import Frame
from citycast.io.tables import FilePath, Table, from_frame, one_or_many

type Source = FilePath | pd.DataFrame | Frame

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_HDF5 = hdf5.SUFFIXES
_PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".tab", ".txt", ".dat", ".dyna", ".grid", ".geo", ".rel")
_DATA_SUFFIXES = (*_WORKBOOKS, *_HDF5, *_PARQUET, *_TEXT, *arrays.SUFFIXES, *pickles.SUFFIXES, *json_records.LINES)


def is_data(path: FilePath) -> bool:
    """Whether a name has the ending of a data file."""
    endings = (
        *_DATA_SUFFIXES,
        *json_records.SUFFIXES,
        *databases.SUFFIXES,
        ".gz",
        ".bz2",
        ".xz",
        ".zip",
        ".osm",
        ".pbf",
        ".toml",
    )
    return os.fspath(path).lower().endswith(endings)


def holds_several(file: File) -> bool:
    """Whether a file is of a kind that can hold several tables."""
    return file.suffix in _WORKBOOKS + _HDF5


def contents(source: Source | Array | File) -> list[File]:
    """The files that a path stands for: itself, or those of a folder or a zip archive."""
    if isinstance(source, File):
        return [source]
    if own := supplied(source):
        return [own]
    if not isinstance(source, str | os.PathLike):
        raise CitycastError(f"Expected a file's path or a DataFrame, not {type(source).__name__}.")
    if databases.is_url(source):
        raise CitycastError(f"{source} is not a database's URL. Download the file, and give its path.")
    path, part = files.split_pick(source)
    if path.is_dir():
        found = files.in_folder(path)
    elif path.suffix.lower() == ".zip":
        found = files.in_archive(path)
    else:
        return [files.on_disk(path, part)]
    if part and not (picked := [file for file in found if part in (file.path.as_posix(), file.path.name)]):
        raise CitycastError(f"{path} has no file {part!r}. It has {listing((file.path for file in found), 12)}.")
    return picked if part else found


def data_files(found: list[File]) -> list[File]:
    """The files that can hold data, with each sheet or DataFrame by itself. A lone file may have any ending."""
    kept = []
    for file in found:
        if holds_several(file) and not file.part and not arrays.holds_arrays(file):
            parts = workbooks.sheet_names(file) if file.suffix in _WORKBOOKS else columnar.frame_names(file)
            for part in parts:
                kept.append(replace(file, name=file.name + PICK + part if len(parts) > 1 else file.name, part=part))
        elif len(found) == 1 or file.suffix in _DATA_SUFFIXES or json_records.may_hold_records(file):
            kept.append(file)
    return kept


def table_sources(given: Source | File | Sequence[Source]) -> list[File | pd.DataFrame]:
    """What ``tables`` is to read for one source or several: each DataFrame, and each data file of the others."""
    return [
        file
        for one in one_or_many(given)
        for file in ([one] if isinstance(one, pd.DataFrame) else data_files(contents(one)))
    ]


def tables(
    source: File | pd.DataFrame | pd.Series[Any], encoding: str | None = None, lenient: bool = False
) -> Generator[Table]:
    """One table, in one or more pieces that all have its header. ``lenient`` keeps rows of text that are malformed."""
    if isinstance(source, pd.Series):
        source = source.to_frame("value" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        yield from_frame(source, "the body" if interface.get() == "service" else "the DataFrame")
    elif isinstance(source, Supplied):
        yield from source.tables()
    elif source.suffix in databases.SUFFIXES:
        raise CitycastError(f"{source.name} is a packed database. Unpack it, and give its path.")
    elif source.suffix in json_records.SUFFIXES:
        yield from json_records.json_tables(source)
    elif source.suffix in pickles.SUFFIXES:
        raise CitycastError(
            f"{source.name} is a pickle, which citycast reads only as a {option('graph')}. Save tables as CSV."
        )
    elif arrays.holds_arrays(source) or source.suffix in (".tar", ".tgz", ".7z", ".rar", ".osm", ".pbf"):
        raise CitycastError(f"{source.name} is not a table. Give a text file, a workbook, Parquet, or a zip of them.")
    elif source.suffix in _WORKBOOKS:
        yield from workbooks.sheet_tables(source)
    elif source.suffix in _HDF5:
        yield from columnar.frame_tables(source)
    elif source.suffix in _PARQUET:
        yield from columnar.parquet_tables(source)
    else:
        yield from text_tables(source, encoding, lenient)


def one_file(source: Source | File, suits: Callable[[Table], bool], encoding: str | None = None) -> File:
    """The file or sheet that a path stands for. Among several, the only one that ``suits`` by its first rows."""
    found = data_files(contents(source))

    def is_suitable(file: File) -> bool:
        with suppress(CitycastError), closing(tables(file, encoding)) as pieces:
            return suits(next(pieces))
        return False

    chosen = found if len(found) == 1 else list(filter(is_suitable, found))
    if len(chosen) != 1:
        example = f" Pick one, as in {(chosen or found)[0].name!r}." if found else ""
        listed = listing(file.part or file.path for file in found) or "no data"
        raise CitycastError(f"{source} holds {listed}.{example}")
    return chosen[0]


def read_table(source: File | pd.DataFrame, encoding: str | None = None) -> Table:
    """All of one table."""
    first, *rest = tables(source, encoding)
    whole = replace(first, cells=pd.concat([piece.cells for piece in (first, *rest)])) if rest else first
    return whole.without_blank_rows()


def small_table(source: Source | File, suits: Callable[[Table], bool]) -> Table:
    """All of a DataFrame, or of the one file or sheet that a path stands for."""
    return read_table(source if isinstance(source, pd.DataFrame) else one_file(source, suits))
