"""Putting rows of text together from whole columns, with no work in Python for each cell."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from citycast.core.data import Array
from citycast.io.writers.cells import pieces_of

ROWS_AT_ONCE = 65_536
_THREADS = 4


class Texts(NamedTuple):
    """A column of text, as each row's position in a pool of texts."""

    pool: Any
    codes: Array

    @classmethod
    def of(cls, texts: Sequence[str], codes: Array) -> Self:
        """From a list, and each row's position in it."""
        return cls(pa.array(texts, pa.large_binary()), codes)

    @classmethod
    def of_values(cls, column: pd.Series[Any], text: Callable[[Any], str], missing: str) -> Self:
        """Each distinct value is put in words once."""
        codes, distinct = pd.factorize(column)
        return cls.of([missing, *map(text, distinct.tolist())], codes + 1)

    @classmethod
    def of_numbers(cls, values: Array, missing: str, *, point: bool = False) -> Self:
        """The fewest digits that give each number back. With ``point``, a float that is whole ends in ``.0``."""
        listed = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
        letters = np.frombuffer(listed + missing.encode(), np.uint8)
        commas = np.flatnonzero(letters[: len(listed)] == ord(","))
        # Each number is followed in the pool by what is left out before the next, and the last by `missing`.
        borders = np.empty(2 * len(values) + 2, np.int64)
        borders[0], borders[2:-2:2], borders[-2:] = 1, commas + 1, (len(listed), len(letters))
        borders[1:-1:2] = ends = np.append(commas, len(listed) - 1)
        if not point:
            borders[1:-1:2] -= 2 * ((letters[ends - 2] == ord(".")) & (letters[ends - 1] == ord("0")))
        buffers = [None, pa.py_buffer(borders), pa.py_buffer(letters)]
        codes = np.where(np.isfinite(values), np.arange(0, 2 * len(values), 2), 2 * len(values))
        return cls(pa.Array.from_buffers(pa.large_binary(), len(borders) - 1, buffers), codes)


def is_plain_number(column: pd.Series[Any]) -> bool:
    """Whether its values are an array that ``Texts.of_numbers`` takes."""
    return isinstance(column.dtype, np.dtype) and (column.dtype.kind in "iu" or column.dtype in (np.float32, float))


def joined(parts: Sequence[Texts | str], rows: int) -> memoryview:
    """Row after row of these parts side by side, as UTF-8. A plain text is the same in every row."""
    columns = [Texts.of([part], np.zeros(1, int)) if isinstance(part, str) else part for part in parts]
    codes, start = np.empty((len(columns), rows), np.int32), 0
    for own, column in zip(codes, columns, strict=True):
        np.add(column.codes, start, out=own)
        start += len(column.pool)
    cells = pa.concat_arrays([column.pool for column in columns]).take(codes.T.ravel())
    return memoryview(cells.buffers()[2])[: cells.total_values_length]


def worded(text: Callable[[pd.DataFrame], memoryview], chunks: Iterable[pd.DataFrame]) -> Iterator[memoryview]:
    """The text of many rows at a time, in order. Threads make it while the next chunks are computed."""
    with ThreadPoolExecutor(min(pa.cpu_count(), _THREADS)) as threads:
        yield from threads.map(text, pieces_of(chunks, ROWS_AT_ONCE), buffersize=4 * _THREADS)
