"""Files on disk, in folders and in archives, opened with a limit on how far they may unpack."""

import bz2
import csv
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

import bytesense

from citycast.core.errors import CitycastError
from citycast.io.tables import FilePath

PICK = "::"
"""What stands between a path and the name of one sheet, array or file in it."""

_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SIGNATURES = {
    b"SQLite format 3\0": ("a SQLite database", ".sqlite"),
    b"MATLAB ": ("a MATLAB file", ".mat"),
    b"PAR1\x15": ("a Parquet file", ".parquet"),
    b"\x89HDF": ("an HDF5 file", ".h5"),
    b"\x93NUMPY": ("a NumPy array", ".npy"),
    b"PK\x03\x04": ("a zip archive or a workbook", ".zip or .xlsx"),
    b"\xd0\xcf\x11\xe0": ("an old Office file", ".xls, if it is a workbook"),
    b"\x1f\x8b": ("packed with gzip", ".csv.gz"),
    b"%PDF-": ("a PDF", ""),
    b"\x89PNG": ("an image", ""),
    b"\xff\xd8\xff": ("an image", ""),
}
"""How files of other kinds begin, and the ending by which each is read."""
_ALWAYS_UNPACKED = 64 << 20
_HIGHEST_RATIO = 200
_DAMAGE = (OSError, EOFError, ValueError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def check_unpacking(name: str, packed: int, unpacked: int) -> None:
    """Refuse what is both large and packed far tighter than readings can be."""
    if unpacked > max(_ALWAYS_UNPACKED, _HIGHEST_RATIO * packed):
        raise CitycastError(
            f"{name} unpacks to over {_ALWAYS_UNPACKED >> 20} MB and over {_HIGHEST_RATIO} times its size, which is "
            "past the limit. If the file is sound, unpack it or save it without compression."
        )


def check_archive(name: str, archive: zipfile.ZipFile) -> None:
    """Refuse a zip archive that has a password or would unpack too far. Only its directory is read."""
    entries = archive.infolist()
    check_unpacking(name, sum(entry.compress_size for entry in entries), sum(entry.file_size for entry in entries))
    if any(entry.flag_bits & 1 for entry in entries):
        raise CitycastError(f"{name} is protected by a password. Unpack it first.")


@contextmanager
def reading(name: str, *more: type[Exception]) -> Iterator[None]:
    """Turn what libraries raise for an absent or damaged file into a message."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *more)
    try:
        yield
    except CitycastError:
        raise
    except damage as error:
        raise CitycastError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


def refuse_binary(name: str, start: bytes) -> None:
    """Refuse, as what it is, a file whose first bytes show that it is no text in any encoding."""
    for signature, (kind, ending) in _SIGNATURES.items():
        if start.startswith(signature):
            way_out = f"Give its name the ending {ending}." if ending else "Save its table as CSV."
            raise CitycastError(f"{name} is {kind}, and not text. {way_out}")


def is_binary(content: bytes) -> bool:
    """Whether bytes that fit no usual encoding are no text in any other either."""
    return bool(bytesense.is_binary(content[: 1 << 16]))


def encoding_of(content: bytes) -> str | None:
    """The encoding of text that ends on a whole character. None if it is not UTF-8, UTF-16 or Windows-1252."""
    return bytesense.from_bytes(content, cp_isolation=_ENCODINGS, encoding_hint="cp1252").encoding


class _Metered(io.RawIOBase):
    """A decompressed stream that stops once it has grown out of proportion to the bytes consumed."""

    def __init__(self, name: str, packed: IO[bytes], unpacked: IO[bytes]) -> None:
        self.name, self.packed, self.unpacked = name, packed, unpacked

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self.unpacked.read(min(len(buffer), 1 << 20))
        buffer[: len(piece)] = piece
        check_unpacking(self.name, self.packed.tell(), self.unpacked.tell())
        return len(piece)


@dataclass(frozen=True)
class File:
    """Bytes with a name: a file on disk, or one in a zip archive."""

    name: str
    """What messages call the file."""
    path: PurePath
    """The file's own name, within the folder or archive."""
    raw: Callable[[], AbstractContextManager[IO[bytes]]]
    part: str | None = None
    """The sheet, array or column that is meant."""
    beside: Callable[[str], File | None] = lambda _: None
    """Gives the file of another name in the same folder, if there is one."""
    stored_in: Path | None = None
    """The file on a disk that holds it: itself, or its archive."""

    @property
    def suffix(self) -> str:
        """The format's ending, under that of any compression."""
        path = self.path.with_suffix("") if self.path.suffix.lower() in _DECOMPRESSORS else self.path
        return path.suffix.lower()

    @contextmanager
    def open(self, *damage: type[Exception], seekable: bool = False) -> Iterator[IO[bytes]]:
        """The decompressed bytes. ``damage`` is what the reader's library raises for a bad file."""
        with reading(self.name, *damage), ExitStack() as stack:
            stream = stack.enter_context(self.raw())
            on_disk = isinstance(stream, io.BufferedReader)
            if decompress := _DECOMPRESSORS.get(self.path.suffix.lower()):
                unpacked = stack.enter_context(decompress(stream))
                stream, on_disk = io.BufferedReader(_Metered(self.name, stream, unpacked)), False
            yield io.BytesIO(stream.read()) if seekable and not on_disk else stream

    def read_bytes(self) -> bytes:
        """The whole file, decompressed."""
        with self.open() as stream:
            return stream.read()

    def read_text(self) -> str:
        """The whole file, decoded."""
        refuse_binary(self.name, content := self.read_bytes())
        if not (encoding := encoding_of(content)):
            raise CitycastError(f"{self.name} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
        return content.decode(encoding)


def split_pick(source: FilePath) -> tuple[Path, str | None]:
    """The path, and the name after '::' if there is one."""
    path, _, part = str(source).partition(PICK)
    return (Path(path), part) if part and not Path(source).exists() else (Path(source), None)


def on_disk(path: Path, part: str | None = None) -> File:
    """The file at a path."""

    def beside(name: str) -> File | None:
        return on_disk(path.with_name(name)) if path.with_name(name).is_file() else None

    name, stored_in = str(path) + (PICK + part if part else ""), path if path.is_file() else None
    return File(name, PurePath(path.name), lambda: path.open("rb"), part, beside, stored_in)


def in_memory(name: str, content: bytes) -> File:
    """Delimited text that is already at hand."""
    return File(name, PurePath("content.csv"), partial(io.BytesIO, content))


def _shown(path: PurePath) -> bool:
    return not path.name.startswith((".", "~$")) and "__MACOSX" not in path.parts


def in_folder(folder: Path) -> list[File]:
    """The files directly in a folder, but for hidden ones."""
    with reading(str(folder)):
        return [on_disk(path) for path in sorted(folder.iterdir()) if path.is_file() and _shown(path)]


def subfolders(folder: Path) -> list[Path]:
    """The folders directly in a folder, but for hidden ones, links and those that may not be read."""
    with reading(str(folder)):
        found = (path for path in sorted(folder.iterdir()) if path.is_dir(follow_symlinks=False))
        return [path for path in found if _shown(path) and os.access(path, os.R_OK | os.X_OK)]


def in_archive(path: Path) -> list[File]:
    """The files in a zip archive, but for hidden ones."""

    @contextmanager
    def member(name: str) -> Iterator[IO[bytes]]:
        with reading(str(path), NotImplementedError), zipfile.ZipFile(path) as archive, archive.open(name) as stream:
            yield stream

    def beside(own: PurePath, name: str) -> File | None:
        return next((file for file in found if file.path == own.with_name(name)), None)

    with reading(str(path)), zipfile.ZipFile(path) as archive:
        check_archive(str(path), archive)
        names = sorted(name for name in archive.namelist() if not name.endswith("/") and _shown(PurePath(name)))
    found = [
        File(f"{path}{PICK}{name}", PurePath(name), partial(member, name), None, partial(beside, PurePath(name)), path)
        for name in names
    ]
    return found
