"""What several formats need done to a table."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa

from citycast.core.errors import CitycastError


def pieces_of(chunks: Iterable[pd.DataFrame], size: int) -> Iterator[pd.DataFrame]:
    """The rows, at most that many at a time. No piece is empty."""
    return (chunk.iloc[start : start + size] for chunk in chunks for start in range(0, len(chunk), size))


def as_list(column: pd.Series[Any]) -> list[Any]:
    """Python's own values, with None for those that are missing."""
    values = column.to_numpy(object, copy=True)
    values[column.isna().to_numpy()] = None
    return list(values.tolist())


def with_doubles(table: pd.DataFrame) -> pd.DataFrame:
    """Single-precision numbers as the doubles that have their digits: 61.3, and not 61.29999923."""
    singles = (name for name, kind in table.dtypes.items() if kind == "float32")
    doubles = {name: pa.array(table[name].to_numpy()).cast(pa.string()).cast(pa.float64()) for name in singles}
    return table.assign(**{str(name): column.to_numpy() for name, column in doubles.items()})


def as_arrow_rows(table: pd.DataFrame, schema: Any = None) -> Any:
    """The table in Arrow. A later chunk gets the ``schema`` of the first, since a file has one type for each column."""
    try:
        return pa.Table.from_pandas(table, schema, preserve_index=False)
    except pa.ArrowException as error:
        cause = ". ".join(map(str, error.args))
        raise CitycastError(f"Each column needs one type, the same in every chunk. {cause}.") from None
