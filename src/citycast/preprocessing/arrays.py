"""Operations on (time, sensor) tables that are NumPy arrays or, while a forecast is exported as ONNX, tensors.

The fault rules are written once, in these and in what the two libraries share. An exported graph cannot look at its
values, so with tensors the shortcuts here take everything.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from citycast.core.data import Array

type Cells = Any
"""An array or a tensor."""


def library(cells: Cells) -> Any:
    """The module ``numpy`` or ``torch``, whichever these belong to."""
    return np if isinstance(cells, np.ndarray) else sys.modules["torch"]


def may_have(mask: Cells) -> bool:
    """False only if the mask is known to be all false."""
    return not isinstance(mask, np.ndarray) or bool(mask.any())


def cells_with(mask: Cells) -> Any:
    """An index that takes at least the cells where the mask is true."""
    return np.nonzero(mask) if isinstance(mask, np.ndarray) else ...


def columns_with(mask: Cells) -> Any:
    """An index that takes at least the columns in which the mask is ever true."""
    return np.flatnonzero(mask.any(axis=0)) if isinstance(mask, np.ndarray) else slice(None)


def column_groups(values: Cells) -> list[slice]:
    """Groups of columns small enough to keep the temporary arrays in the processor's cache."""
    width = max(1, 200_000 // len(values)) if isinstance(values, np.ndarray) else values.shape[1]
    return [slice(start, start + width) for start in range(0, values.shape[1], width)]


def some_columns(values: Array) -> Array:
    """A few hundred evenly spaced columns at most, which is enough for a figure about all of them."""
    return values[:, :: values.shape[1] // 256 + 1]


def among(values: Cells, codes: Array, where: Cells) -> Cells:
    """Which values are one of the codes, and are where a mask is true. The mask is used up."""
    if len(codes) and may_have(where):
        cells = cells_with(where)
        where[cells] &= (values[cells][..., None] == library(values).asarray(codes)).any(axis=-1)
    return where if len(codes) else where & False


def delayed(values: Cells, rows: int, unknown: float) -> Cells:
    """Each row replaced by the one that many rows before it, or by ``unknown`` where there is none."""
    xp = library(values)
    return xp.concatenate([xp.full_like(values[:rows], unknown), values[:-rows]])


def latest(events: Cells) -> Cells:
    """For each place in a flat mask, the latest one up to it that is true, or 0."""
    xp = library(events)
    places = xp.arange(len(events)) * events
    if xp is np:
        return np.maximum.accumulate(places)
    counts = events.cumsum(0)  # ONNX has no running maximum
    return places.new_zeros(len(places) + 1).scatter_add(0, counts, places).gather(0, counts)


def next_to_come(events: Cells) -> Cells:
    """For each place in a flat mask, the first one from it on that is true, or else the last."""
    flip = library(events).flip
    return len(events) - 1 - flip(latest(flip(events, (0,))), (0,))


def by_column(values: Cells) -> Cells:
    """A table as one flat series, column after column."""
    return values.T.reshape(-1)


def as_table(series: Cells, rows: int) -> Cells:
    """The table whose columns, one after another, are this series."""
    return series.reshape(-1, rows).T


def previous(values: Cells) -> Cells:
    """For each cell, the latest value before it that is not NaN, if there is one."""
    if may_have(missing := library(values).isnan(values)):
        missing[0] = False
        values = as_table(by_column(values)[latest(by_column(~missing))], len(values))
    return delayed(values, 1, np.nan)


def column_quantiles(values: Array, levels: Sequence[float], method: str = "linear") -> Array:
    """(level, column) of the values that are not NaN, as pandas gives them but several times sooner.

    The ``method`` is ``linear``, ``lower`` or ``nearest``.
    """
    if not len(values):
        return np.full((len(levels), values.shape[1]), np.nan)
    ordered, last = np.sort(values.T, axis=1), np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    places, columns = np.array(levels)[:, None] * last, np.arange(len(ordered))
    places = {"linear": places, "lower": np.floor(places), "nearest": np.rint(places)}[method]
    low, high = (ordered[columns, side(places).astype(int)] for side in (np.floor, np.ceil))
    return np.asarray(low + (high - low) * (places % 1))
