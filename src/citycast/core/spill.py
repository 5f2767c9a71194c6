"""Arrays that are too large for memory, in unnamed files that are mapped into it. docs/large.md has the design.

They are ordinary NumPy arrays, so code reads them as it does any other. A pass over all of one goes by ``row_blocks``,
which gives the pages back as it goes. A small array is in memory, and is one block.
"""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import DTypeLike, NDArray

from citycast.core.errors import CitycastError

MOST_IN_MEMORY = 48_000_000
"""In values."""
_BLOCKS_IN_MEMORY, _RELEASES_IN_MEMORY = 12, 4
_WITHOUT_HANDLE: dict[str, Any] = {"trackfd": False} if os.name == "posix" else {}
_spilled: WeakSet[mmap.mmap] = WeakSet()


def cache_folder() -> Path:
    """Where citycast keeps what it can make again."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("CITYCAST_CACHE") or user_cache_path("citycast"))


def is_large(values: float) -> bool:
    """Whether that many values are too many to work on at once."""
    return values > MOST_IN_MEMORY


def mapping(file: IO[bytes], size: int, access: int = mmap.ACCESS_WRITE, offset: int = 0) -> mmap.mmap:
    """Part of a file as memory, which outlives the file's closing."""
    return mmap.mmap(file.fileno(), size, access=access, offset=offset, **_WITHOUT_HANDLE)


def on_disk(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An array of zeros in a file that is gone once the array is, however the process ends."""
    size, folder = math.prod(shape) * np.dtype(dtype).itemsize, cache_folder()
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    folder = folder if os.access(folder, os.W_OK) else Path(tempfile.gettempdir())  # which is often memory itself
    if size > (free := shutil.disk_usage(folder).free):
        raise CitycastError(
            f"These readings need {size / 1e9:.1f} GB more in {folder}, which has {free / 1e9:.1f} GB free. Make room, "
            "or name another folder in CITYCAST_CACHE."
        )
    with tempfile.TemporaryFile(dir=folder) as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # a disk that filled later would kill the process
            os.posix_fallocate(file.fileno(), 0, size)
        _spilled.add(memory := mapping(file, size))
    return np.ndarray(shape, dtype, memory)


def release() -> None:
    """Hand the pages of all spilled arrays back to the system, which has them on the disk or in its own cache."""
    for memory in list(_spilled) if hasattr(mmap, "MADV_DONTNEED") else ():
        memory.madvise(mmap.MADV_DONTNEED)


class Writes:
    """Counts values that are written anywhere in spilled arrays, and hands the pages back once there are many.

    Rows in no order touch every page, and each page that is handed back is slow to fetch again.
    """

    def __init__(self) -> None:
        self._values = 0

    def add(self, values: int) -> None:
        """That many more have been written."""
        self._values += values
        if is_large(_RELEASES_IN_MEMORY * self._values):
            self._values = 0
            release()


def _rows_in_a_block(values: NDArray[Any]) -> int:
    return max(MOST_IN_MEMORY // _BLOCKS_IN_MEMORY // math.prod(values.shape[1:]), 1)


def row_blocks(values: NDArray[Any]) -> Iterator[slice]:
    """Runs of rows that together are all of an array."""
    if not is_large(values.size):
        yield slice(0, len(values))
        return
    rows = _rows_in_a_block(values)
    for start in range(0, len(values), rows):
        yield slice(start, min(start + rows, len(values)))
        release()


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A new array, on the disk if it is large."""
    return on_disk(shape, dtype) if is_large(math.prod(shape)) else np.empty(shape, dtype)


def all_missing(shape: tuple[int, ...]) -> NDArray[Any]:
    """A new array of NaN in float32."""
    for rows in row_blocks(values := empty(shape)):
        values[rows] = np.nan
    return values


def by_rows(make: Callable[[slice], NDArray[Any]], values: NDArray[Any]) -> NDArray[Any]:
    """An array with a row for each of another's, which is made a block of rows at a time."""
    if not is_large(values.size):
        return make(slice(0, len(values)))
    made = empty((len(values), *(first := make(slice(0, 1))).shape[1:]), first.dtype)
    for rows in row_blocks(values):
        made[rows] = make(rows)
    return made


def cells(values: NDArray[Any], rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """These columns of these rows. Few pages of a large array are held at once."""
    found, at_once = [], _rows_in_a_block(values)
    for some in np.split(rows, range(at_once, len(rows), at_once)):
        found.append(values[np.ix_(some, columns)])
        release()
    return np.concatenate(found)


def column_bands(values: NDArray[Any]) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Runs of columns with all their rows. A large array is first laid out by band, so that it is read only once."""
    if not is_large(values.size):
        yield slice(0, values.shape[1]), values
        return
    width = max(MOST_IN_MEMORY // 4 * values.shape[1] // values.size, 1)
    bands = [slice(start, min(start + width, values.shape[1])) for start in range(0, values.shape[1], width)]
    copies = [on_disk(values[:, band].shape, values.dtype) for band in bands]
    for rows in row_blocks(values):
        for band, copy in zip(bands, copies, strict=True):
            copy[rows] = values[rows, band]
    for band in bands:
        yield band, copies.pop(0)
