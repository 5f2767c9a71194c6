"""A change that brings a table into one of the usual layouts. It is concluded from the first piece, and made to all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.io.tables import TEXT, Table


@dataclass(frozen=True)
class Reshaping:
    """What to do to each piece, and what follows from that."""

    apply: Callable[[Table], Table]
    conclusion: str | None = None
    settles: Mapping[str, Any] = field(default_factory=dict)
    """The options by which the reshaped table is read."""
    remembers: Mapping[str, Any] = field(default_factory=dict)
    """What a model's layout keeps of it."""


def with_column(table: Table, name: str, cell: str) -> Table:
    """The table with a first column that has one text in every row."""
    cells = table.cells.set_axis(range(1, len(table.header) + 1), axis=1)
    cells.insert(0, 0, pd.Series(cell, cells.index, TEXT))
    return replace(table, header=(name, *table.header), cells=cells)


def rewritten(table: Table, column: int, texts_for: Callable[[list[str]], list[str]]) -> Table:
    """The table with other texts in place of a column's distinct ones."""
    codes, texts = table.labels(column)
    cells = table.cells.copy(deep=False)
    cells[column] = pd.array([text or None for text in texts_for(texts)], TEXT).take(np.asarray(codes, np.intp))
    return replace(table, cells=cells)
