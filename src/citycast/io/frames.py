"""Frames of other libraries than pandas, through narwhals."""

import os
from typing import Any, Protocol

import numpy as np
import pyarrow as pa


class Frame(Protocol):
    """A frame of pandas, polars, Arrow, or any other library that narwhals knows."""

    @property
    def columns(self) -> Any:
        """Its columns, or their names."""


def _wrapped(source: Any) -> Any:
    """The source as a frame of narwhals, if it can be one."""
    if isinstance(source, str | os.PathLike | np.ndarray):
        return None
    import narwhals

    source = pa.table(source) if isinstance(source, pa.RecordBatch) else source
    found = narwhals.from_native(source, allow_series=True, pass_through=True)
    if isinstance(found, narwhals.Series):
        return found.alias(found.name or "value").to_frame()
    return found if isinstance(found, narwhals.DataFrame | narwhals.LazyFrame) else None


def is_frame(source: Any) -> bool:
    """Whether a source is a frame or a series."""
    return _wrapped(source) is not None


def as_arrow(frame: Any) -> Any:
    """A frame as an Arrow table. A lazy one is computed."""
    return _wrapped(frame).lazy().collect().to_arrow()


def first_rows(frame: Any, count: int) -> Any:
    """The start of a frame as an Arrow table."""
    return _wrapped(frame).head(count).lazy().collect().to_arrow()


def in_library_of(frame: Any, table: Any) -> Any:
    """An Arrow table as a frame like this one, with types that can be joined to its own."""
    import narwhals

    model, types = _wrapped(frame), first_rows(frame, 0).schema.types
    time = next((one for one in types if pa.types.is_timestamp(one) or pa.types.is_date(one)), None)
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if pa.types.is_timestamp(column.type):
            table = table.set_column(at, name, _times_like(column, time, model.implementation.is_polars()))
        elif pa.types.is_large_string(column.type) and pa.large_string() not in types:
            table = table.set_column(at, name, column.cast(pa.string()))
    if isinstance(model, narwhals.DataFrame):
        return narwhals.from_arrow(table, backend=model.implementation).to_native()
    session = {"session": frame.sparkSession} if model.implementation.is_spark_like() else {}
    return narwhals.from_native(table).lazy(model.implementation, **session).to_native()


def _times_like(times: Any, like: Any, needs_named_zone: bool) -> Any:
    """Times in the unit and the zone of another type, or as dates if it is that and they are whole days."""
    zone = times.type.tz
    if like is not None and pa.types.is_date(like) and not zone and times.cast(like).cast(times.type).equals(times):
        return times.cast(like)
    zone = zone and (getattr(like, "tz", None) or zone)
    if zone and needs_named_zone and zone[0] in "+-":
        zone = f"Etc/GMT{-int(zone[:3]):+}" if zone.endswith(":00") else "UTC"
    return times.cast(pa.timestamp(getattr(like, "unit", "us"), zone))
