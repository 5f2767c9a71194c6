"""Which of the files under a folder belong to its table: those of its subfolders and its archives too."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from citycast.core.errors import CitycastError, listing
from citycast.core.notes import captured_warnings, warn
from citycast.io import names
from citycast.io.formats import data_files, files, is_data, tables
from citycast.io.formats.files import File

MANIFEST = "citycast.toml"
_DATE_OR_CLOCK = re.compile(r"\d[-/.]\d\d?[-/.]\d|\d:\d\d")


def with_subfolders(source: Any, found: list[File]) -> list[File]:
    """The data files among those ``found`` at a path, and if it is a folder, those under it.

    Where the folder has tables with times itself, a subfolder may hold anything, so only tables like those are added.
    """
    own = data_files(found)
    if not isinstance(source, str | os.PathLike) or not (folder := Path(source)).is_dir():
        return own
    archives = [folder / file.path for file in found if file.suffix == ".zip"]
    if not (below := files.subfolders(folder)) and not archives:
        return own
    if not (known := _first_names(own := _tables_among(own))):
        return own + _data([*(file for path in archives for file in files.in_archive(path)), *_under(below)]) or found
    nested = _data(list(_under(below)))
    is_alike = [_shares(known, file) for file in nested]
    if others := [file.name for file, alike in zip(nested, is_alike, strict=True) if not alike]:
        warn(f"Left out, as they are in subfolders and unlike the tables of {folder} itself: {listing(others, 3)}.")
    return own + [file for file, alike in zip(nested, is_alike, strict=True) if alike]


def read_below(folder: Path, target: Path) -> list[Path]:
    """The files that are read from a folder, if an existing ``target`` lies in a subfolder and so may be among them."""
    if not (target.exists() and target.resolve().parent.parent.is_relative_to(folder.resolve())):
        return []
    with captured_warnings():
        return [files.split_pick(file.name)[0] for file in with_subfolders(folder, files.in_folder(folder))]


def at_any_depth(folders: list[Path]) -> Iterator[Path]:
    """These folders and all that are under them, but for data folders."""
    for folder in folders:
        if (folder / MANIFEST).is_file():
            warn(f"Left out, as a data folder is given by its own path: {folder}.")
            continue
        yield folder
        yield from at_any_depth(files.subfolders(folder))


def belongs_to(folder: Path, path: Path) -> bool:
    """Whether a file in a subfolder is like any tables with times that the folder has itself."""
    known = _first_names(_tables_among(_data(files.in_folder(folder))))
    return not known or any(_shares(known, file) for file in _data(_unpacked(path.parent, files.on_disk(path))))


def _under(folders: list[Path]) -> Iterator[File]:
    for folder in at_any_depth(folders):
        for file in files.in_folder(folder):
            yield from _unpacked(folder, file)


def _unpacked(folder: Path, file: File) -> list[File]:
    return files.in_archive(folder / file.path) if file.suffix == ".zip" else [file]


def _tables_among(found: list[File]) -> list[File]:
    return [file for file in found if is_data(file.path) and file.suffix != ".zip"]


def _first_names(found: list[File]) -> set[str]:
    return next(filter(None, map(_names_if_timed, found)), set())


def _shares(known: set[str], file: File) -> bool:
    return 2 * len(known & _names_if_timed(file)) > len(known)


def _data(found: list[File]) -> list[File]:
    return data_files([file for file in found if is_data(file.path)])


def _names_if_timed(file: File) -> set[str]:
    """The names of a table's columns, if it seems to have times. Otherwise none."""
    with suppress(CitycastError), closing(tables(file)) as pieces:
        table = next(pieces)
        top = [*table.header[:20], *table.cells.iloc[:1, :20].to_numpy(object).ravel()]
        is_list = table.matching(names.COORDINATES) and not table.matching(names.TIME)
        if not is_list and (table.matching(names.TIME) or any(_DATE_OR_CLOCK.search(str(cell)) for cell in top)):
            return set(table.header)
    return set()
