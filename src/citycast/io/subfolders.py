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
    own = [file for file in own if is_data(file.path) and file.suffix != ".zip"]
    if not (known := next(filter(None, map(_names_if_timed, own)), None)):
        return own + _data([*(file for path in archives for file in files.in_archive(path)), *_under(below)]) or found
    nested = _data(list(_under(below)))
    is_alike = [2 * len(known & _names_if_timed(file)) > len(known) for file in nested]
    if others := [file.name for file, alike in zip(nested, is_alike, strict=True) if not alike]:
        warn(f"Left out, as they are in subfolders and unlike the tables of {folder} itself: {listing(others, 3)}.")
    return own + [file for file, alike in zip(nested, is_alike, strict=True) if alike]


def read_below(folder: Path, target: Path) -> list[Path]:
    """The files that are read from a folder, if an existing ``target`` lies in a subfolder and so may be among them."""
    if not (target.exists() and target.resolve().parent.parent.is_relative_to(folder.resolve())):
        return []
    with captured_warnings():
        return [files.split_pick(file.name)[0] for file in with_subfolders(folder, files.in_folder(folder))]


def _under(folders: list[Path]) -> Iterator[File]:
    for folder in folders:
        if (folder / MANIFEST).is_file():
            warn(f"Left out, as a data folder is given by its own path: {folder}.")
            continue
        for file in files.in_folder(folder):
            yield from files.in_archive(folder / file.path) if file.suffix == ".zip" else [file]
        yield from _under(files.subfolders(folder))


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
