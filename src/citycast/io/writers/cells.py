"""A table's values as the formats without single precision need them."""

import pandas as pd
import pyarrow as pa


def with_doubles(table: pd.DataFrame) -> pd.DataFrame:
    """Single-precision numbers as the doubles that have their digits: 61.3, and not 61.29999923."""
    singles = (name for name, kind in table.dtypes.items() if kind == "float32")
    doubles = {name: pa.array(table[name].to_numpy()).cast(pa.string()).cast(pa.float64()) for name in singles}
    return table.assign(**{str(name): column.to_numpy() for name, column in doubles.items()})
