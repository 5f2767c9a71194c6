"""A caller's own table, brought to the few forms that every format is written from."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Any

import pandas as pd
import pyarrow as pa

from citycast.core.errors import CitycastError, listing


def uniform(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """At least one chunk, each with the columns of the first. An index that has names, or times, is columns too."""
    names, zoned = None, dict[str, bool]()
    for chunk in map(_with_index, chunks):
        own = pd.Index(list(map(str, chunk.columns)))
        names = own if names is None else names
        if own.has_duplicates:
            raise CitycastError(f"The table has several columns named {listing(own[own.duplicated()])}.")
        if len(odd := own.symmetric_difference(names)):
            raise CitycastError(f"Only some chunks of the table have {listing(odd)}. Give all the same columns.")
        ordered = chunk.set_axis(own, axis=1)[names]
        for name in names[[kind.kind == "M" for kind in ordered.dtypes]]:
            has_zone = getattr(ordered[name].dtype, "tz", None) is not None
            if zoned.setdefault(name, has_zone) != has_zone:
                raise CitycastError(f"Only some chunks of the table have a time zone in {name!r}.")
        yield ordered
    if names is None:
        raise CitycastError("There is no table to write. An iterator gives its chunks only once.")


def _with_index(table: pd.DataFrame) -> pd.DataFrame:
    if isinstance(table.index, pd.DatetimeIndex) and table.index.name is None and "time" not in table:
        table = table.rename_axis("time")
    levels = [name for name in table.index.names if name is not None and name not in table]
    return table.reset_index(levels) if levels else table


def with_plain_types(table: pd.DataFrame) -> pd.DataFrame:
    """Each column as numbers, booleans, times or text."""
    return pd.DataFrame({name: _plain(column) for name, column in table.reset_index(drop=True).items()}, copy=False)


def _plain(column: pd.Series[Any]) -> pd.Series[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        if isinstance(column.dtype.categories.dtype, pd.StringDtype):
            return column
        column = column.astype(object)
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        column = pa.array(column).to_pandas()
    if pd.api.types.is_object_dtype(column):
        column = column.convert_dtypes()
    if column.dtype.kind == "f":
        return column.astype(getattr(column.dtype, "numpy_dtype", column.dtype))
    if column.dtype.kind in "biuM" or isinstance(column.dtype, pd.StringDtype):
        return column
    return column.map(lambda one: one.isoformat() if isinstance(one, date) else str(one), "ignore").astype("str")
