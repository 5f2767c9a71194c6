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
