"""Results in the form of the readings that they come from. The rules are in docs/frames.md."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.io import names
from citycast.io.frames import first_rows, in_library_of, is_frame
from citycast.io.options import ReadOptions
from citycast.io.tables import Table, from_frame, one_or_many

_IDS = ("id", "source", "target")


@dataclass(frozen=True)
class Form:
    """What a user's frame is like. Readings from files have the plain form: pandas, with ids as text."""

    frame: Any = field(default=None, repr=False)
    """The readings, if they are of another library than pandas."""
    id_type: Any = None
    """The type of the ids, if they are integers."""
    renamed: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, readings: Any, layout: ReadOptions, options: Mapping[str, Any] = {}) -> Self:
        """The form of the first source. ``options`` are the call's, which may ask for other places than sensors."""
        groups = readings.values() if isinstance(readings, Mapping) else [readings]
        source = next((one for group in groups for one in one_or_many(group)), None)
        of_sensors = options.get("groups") is None and options.get("routes") is None
        if isinstance(source, np.ndarray):
            return cls(id_type=np.dtype(np.int64) if of_sensors and not options.get("ids") else None)
        source = source.to_frame("value") if isinstance(source, pd.Series) else source
        if isinstance(source, pd.DataFrame):
            frame, start = None, source.iloc[:100].infer_objects()
        elif is_frame(source):
            frame, start = source, first_rows(source, 0).to_pandas()
        else:
            return cls()
        table = from_frame(start, "the DataFrame")
        id_type = _id_type(table, start.columns, one_or_many(options.get("id_col") or layout.id_col))
        renamed = {"id": "unique_id", "time": "ds"} if {"unique_id", "ds"} <= set(table.header) else {}
        renamed |= {"actual": "y", "value": "y"} if renamed and "y" in table.header else {}
        return cls(frame, id_type if of_sensors else None, renamed)

    def __call__(self, table: pd.DataFrame) -> Any:
        """A table of forecasts, readings, episodes, edges or scores in this form."""
        ids = [name for name in (_IDS[1:] if "source" in table else _IDS[:1]) if name in table]
        if self.id_type is not None and (numbers := _as_integers(table, ids, self.id_type)):
            table = table.assign(**numbers)
        if self.renamed and "id" in table:
            table = table.rename(columns=self.renamed if "time" in table else {"id": self.renamed["id"]})
        if self.frame is None:
            return table
        mixed = [name for name, kind in table.dtypes.items() if pd.api.types.is_object_dtype(kind)]
        plain = table.astype(dict.fromkeys(mixed, "str"))
        return in_library_of(self.frame, pa.Table.from_pandas(plain, preserve_index=False).replace_schema_metadata())


def _id_type(table: Table, labels: pd.Index[Any], id_col: Sequence[str]) -> Any:
    """The type of a long table's column of ids or of a wide table's labels, if that is an integer."""
    if columns := table.find_all(id_col) or table.matching(names.ID)[:1]:
        kind = table.cells[columns[0]].dtype
        kind = kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind
        return kind if kind.kind in "iu" and not columns[1:] else None
    return np.dtype(np.int64) if any(map(pd.api.types.is_integer, labels)) else None


def _as_integers(table: pd.DataFrame, columns: Sequence[str], kind: Any) -> dict[str, Any]:
    """These columns in that type; or none of them, if it cannot hold all their ids as they are written."""
    found, limits = {}, np.iinfo(getattr(kind, "numpy_dtype", kind))
    for name in columns:
        codes, ids = pd.factorize(table[name])
        if not all(re.fullmatch(r"0|-?[1-9][0-9]*", one) and limits.min <= int(one) <= limits.max for one in ids):
            return {}
        found[name] = pd.array(list(map(int, ids)), kind).take(codes)
    return found
