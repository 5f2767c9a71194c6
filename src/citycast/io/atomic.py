"""Writing a file whole or not at all."""

import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from citycast.core.errors import CitycastError
from citycast.io.databases import Database, is_database, is_url
from citycast.io.formats import is_data
from citycast.io.formats.files import split_pick
from citycast.io.subfolders import read_below
from citycast.io.tables import FilePath


def check_writable(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse, before any long work, an output that cannot be written or that is one of the inputs."""
    target = Path(path)
    if target.is_dir():
        raise CitycastError(f"{path} is a folder. Give a file's name.")
    if not target.parent.is_dir():
        raise CitycastError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    if not os.access(target.resolve().parent, os.W_OK):
        raise CitycastError(f"Cannot write {path}: the folder is read-only. Write to another place.")
    paths = [one for source in inputs if not is_url(source) and (one := split_pick(source)[0]).exists()]
    paths += [file for source in inputs if is_url(source) and (file := _file_of(source)) and file.exists()]
    paths += [file for one in paths if one.is_dir() for file in one.iterdir() if is_data(file) and file.exists()]
    paths += [file for one in paths if one.is_dir() for file in read_below(one, target)]
    if target.exists() and any(map(target.samefile, paths)):
        raise CitycastError(f"{path} is also an input, and would be overwritten. Write to another name.")


def _file_of(url: FilePath) -> Path | None:
    return Database.at(url).file if is_database(url) else None


@contextmanager
def draft_of(path: FilePath, ending: str = ".part") -> Iterator[Path]:
    """A name to make a file under, which takes the place of ``path`` only once all of it is on the disk."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise CitycastError(f"Cannot write {path}: it is not an ordinary file.")
    draft = target.with_name(f".citycast-{uuid.uuid4().hex}{ending}")
    try:
        draft.touch(target.stat().st_mode | stat.S_IWUSR if target.exists() else 0o666, exist_ok=False)
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise CitycastError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


@contextmanager
def atomic(path: FilePath) -> Iterator[BinaryIO]:
    """A new file that takes the place of ``path`` only once all of it is on the disk."""
    with draft_of(path) as draft, draft.open("wb") as file:
        yield file
