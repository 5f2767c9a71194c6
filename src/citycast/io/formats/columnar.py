"""Parquet files, and HDF5 files as pandas writes them by default. Nothing in them is unpickled."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.errors import CitycastError, listing
from citycast.io.formats.files import File, check_unpacking
from citycast.io.limits import check_values
from citycast.io.tables import Table, from_frame

_CELLS_AT_ONCE = 4_000_000


def parquet_tables(file: File) -> Iterator[Table]:
    """The file's table in pieces. There is always a first piece."""
    import pyarrow.parquet

    with (
        file.open(pa.ArrowException, seekable=True) as stream,
        pyarrow.parquet.ParquetFile(stream, pre_buffer=False) as parquet,
    ):
        rows, columns = parquet.metadata.num_rows, max(parquet.metadata.num_columns, 1)
        check_values(file.name, rows, max(columns - 2, 1))
        check_unpacking(file.name, stream.seek(0, 2), rows)  # each row takes at least a byte once it is read
        done = 0
        for batch in parquet.iter_batches(max(_CELLS_AT_ONCE // columns, 4096)) if rows else [parquet.read()]:
            yield from_frame(batch.to_pandas(), file.name, done + 1)
            done += batch.num_rows


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    import h5py

    with file.open(KeyError, TypeError, RuntimeError, seekable=True) as stream, h5py.File(stream, "r") as store:
        yield store


def _frames(store: Any) -> list[str]:
    paths: list[str] = []
    store.visit(paths.append)
    return [path.removesuffix("/block0_values") for path in paths if path.endswith("/block0_values")]


def frame_names(file: File) -> list[str]:
    """The keys of the DataFrames in an HDF5 file."""
    with _opened(file) as store:
        if found := _frames(store):
            return found
        raise CitycastError(
            f"{file.name} holds no DataFrame in pandas' fixed format; it has {listing(store)}. "
            "Write it with to_hdf(..., format='fixed'), or as Parquet."
        )


def frame_tables(file: File) -> Iterator[Table]:
    """One DataFrame of an HDF5 file, in pieces."""
    with _opened(file) as store:
        if file.part not in (found := _frames(store)):
            raise CitycastError(f"There is no DataFrame {file.name}. The file has {listing(found)}.")
        group = store[file.part]
        blocks = sorted(name.removesuffix("_values") for name in group if name.endswith("_values"))
        for name in ("axis0", "axis1", *(f"{block}_{kind}" for block in blocks for kind in ("items", "values"))):
            if name not in group or group[name].dtype.kind not in "Sbiuf":
                raise CitycastError(f"{file.name} is not a plain table of numbers. Save it as Parquet or CSV.")
            check_values(file.name, group[name].size)
            check_unpacking(file.name, group[name].id.get_storage_size(), group[name].nbytes)
        index, order = _axis(group["axis1"]), _axis(group["axis0"])
        size = max(_CELLS_AT_ONCE // max(len(order), 1), 4096)
        for start in range(0, max(len(index), 1), size):
            rows = slice(start, start + size)
            pieces = [pd.DataFrame(group[f"{b}_values"][rows], index[rows], _axis(group[f"{b}_items"])) for b in blocks]
            yield from_frame(pieces[0] if len(pieces) == 1 else pd.concat(pieces, axis=1)[order], file.name, start + 1)


def _axis(stored: Any) -> "pd.Index[Any]":
    """Labels: text, numbers or times. A zone that is stored as a pickle is left unread, and gives UTC."""
    labels = stored[()]
    kind, zone = (np.bytes_(stored.attrs.get(name, b"")).decode("ascii", "replace") for name in ("kind", "tz"))
    if not (dated := re.fullmatch(r"datetime64(?:\[(s|ms|us|ns)\])?", kind)):
        return pd.Index(np.char.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels)
    times = pd.DatetimeIndex(labels.astype(f"datetime64[{dated[1] or 'ns'}]"))
    if zone in ("", "N."):  # the second is how a stored None reads
        return times
    return times.tz_localize("UTC").tz_convert(zone if zone in available_timezones() else "UTC")
