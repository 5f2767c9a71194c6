"""Parquet files, and HDF5 files as pandas writes them by default. Nothing in them is unpickled."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.io.formats import hdf5
from citycast.io.formats.files import File, check_unpacking
from citycast.io.limits import check_values
from citycast.io.tables import Table, from_frame, from_frames

_CELLS_AT_ONCE = 4_000_000
_TIMES = re.compile(r"(datetime64|timedelta64)(?:\[(s|ms|us|ns))?")
_zones = cache(available_timezones)


def parquet_tables(file: File) -> Iterator[Table]:
    """The file's table in pieces. There is always a first piece."""
    import pyarrow.parquet

    with (
        file.open(pa.ArrowException, seekable=True) as stream,
        pyarrow.parquet.ParquetFile(stream, pre_buffer=False) as parquet,
    ):
        rows, columns = parquet.metadata.num_rows, max(parquet.metadata.num_columns, 1)
        check_values(file.name, rows, max(columns - 2, 1), spills=True)
        check_unpacking(file.name, stream.seek(0, 2), rows)  # each row takes at least a byte once it is read
        batches = parquet.iter_batches(min(_rows_at_once(columns), rows)) if rows else [parquet.read()]
        yield from from_frames(map(_as_pandas, batches), file.name)


def arrow_frames(table: Any) -> Iterator[pd.DataFrame]:
    """An Arrow table in pieces. There is always a first piece."""
    size = _rows_at_once(table.num_columns)
    return (_as_pandas(table.slice(start, size)) for start in range(0, max(len(table), 1), size))


def _rows_at_once(columns: int) -> int:
    return max(_CELLS_AT_ONCE // max(columns, 1), 4096)


def _as_pandas(rows: Any) -> pd.DataFrame:
    """pandas' own notes on a zone are as their writer printed it, so those are put in the form that Arrow reads."""
    if not (notes := rows.schema.pandas_metadata):
        return rows.to_pandas()
    for column in notes.get("columns", ()):
        if zone := (column.get("metadata") or {}).get("timezone"):
            whole = str(column.get("numpy_type")).partition(", ")[2][:-1]  # fastparquet cuts the other to hours
            column |= {"metadata": {"timezone": _zone_name(whole or str(zone))}, "numpy_type": "datetime64[ns]"}
    return rows.replace_schema_metadata({"pandas": json.dumps(notes)}).to_pandas()


def _zone_name(printed: str) -> str:
    """A zone's name or its offset, or else UTC, which keeps the instants."""
    if offset := re.fullmatch(r"(?:UTC)?([+-]\d\d:\d\d)(?::00)?", printed):
        return offset[1]
    if number := re.search(r"FixedOffset\((-?\d+)\)|tzoffset\(.*, (-?\d+)\)", printed):
        minutes = int(number[1] or int(number[2]) // 60)
        return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
    name = re.sub(r".*(zoneinfo|dateutil)/|'\)$", "", printed)
    return name if name in _zones() else "UTC"


def _frames(store: Any) -> list[str]:
    paths: list[str] = []
    store.visit(paths.append)
    return [path.removesuffix("/block0_values") for path in paths if path.endswith("/block0_values")]


def frame_names(file: File) -> list[str]:
    """The keys of the DataFrames in an HDF5 file."""
    with hdf5.opened(file) as store:
        if found := _frames(store):
            return found
        raise CitycastError(
            f"{file.name} holds no DataFrame in pandas' fixed format; it has {listing(store)}. "
            "Write it with to_hdf(..., format='fixed'), or as Parquet."
        )


def frame_tables(file: File) -> Iterator[Table]:
    """One DataFrame of an HDF5 file, in pieces."""
    with hdf5.opened(file) as store:
        if file.part not in (found := _frames(store)):
            raise CitycastError(f"There is no DataFrame {file.name}. The file has {listing(found)}.")
        group = store[file.part]
        blocks = sorted(name.removesuffix("_values") for name in group if name.endswith("_values"))
        for name in ("axis0", "axis1", *(f"{block}_{kind}" for block in blocks for kind in ("items", "values"))):
            if name not in group or group[name].dtype.kind not in "Sbiuf":
                raise CitycastError(f"{file.name} is not a plain table of numbers. Save it as Parquet or CSV.")
            hdf5.prepare(group[name], file.name)
        index, order = _axis(group["axis1"]), _axis(group["axis0"])
        size = _rows_at_once(len(order))
        for start in range(0, max(len(index), 1), size):
            rows = slice(start, start + size)
            pieces = [_block(group, block, rows).set_axis(index[rows]) for block in blocks]
            yield from_frame(pieces[0] if len(pieces) == 1 else pd.concat(pieces, axis=1)[order], file.name, start + 1)


def _block(group: Any, name: str, rows: slice) -> pd.DataFrame:
    """Some rows of the columns that have one type."""
    stored, labels = group[f"{name}_values"], _axis(group[f"{name}_items"])
    cells = stored[rows]
    if not _TIMES.match(hdf5.attribute(stored, "value_type")):
        return pd.DataFrame(cells, columns=labels)
    columns = cells.reshape(len(cells), len(labels)).T
    times = {at: _times(column, stored, "value_type") for at, column in enumerate(columns)}
    return pd.DataFrame(times).set_axis(labels, axis=1)


def _axis(stored: Any) -> pd.Index[Any]:
    """Labels: text, numbers or times."""
    labels = stored[()]
    if _TIMES.match(hdf5.attribute(stored, "kind")):
        return _times(labels, stored, "kind")
    return pd.Index(np.char.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels)


def _times(numbers: Array, stored: Any, attribute: str) -> pd.Index[Any]:
    """Times or durations, which are stored as integers. A zone that is stored as a pickle is left unread, as UTC."""
    kind, unit = _TIMES.findall(hdf5.attribute(stored, attribute))[0]
    times, zone = pd.Index(numbers.astype(f"{kind}[{unit or 'ns'}]")), hdf5.attribute(stored, "tz")
    if zone in ("", "N.") or not isinstance(times, pd.DatetimeIndex):  # the second is how a stored None reads
        return times
    return times.tz_localize("UTC").tz_convert(zone if zone in _zones() else "UTC")
