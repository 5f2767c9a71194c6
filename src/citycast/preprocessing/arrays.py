"""Operations on (time, sensor) tables that are NumPy arrays or, while a forecast is exported as ONNX, tensors.

The fault rules are written once, in these and in what the two libraries share. An exported graph cannot look at its
values, so with tensors the shortcuts here take everything.
"""

import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from citycast.core.data import Array

type Cells = Any
"""An array or a tensor."""

_VALUES_THAT_SUFFICE = 8_000_000
_VALUES_A_GROUP, _GROUPS_WORTH_THREADS, _MOST_THREADS = 400_000, 8, 4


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
    width = max(1, _VALUES_A_GROUP // max(len(values), 1)) if isinstance(values, np.ndarray) else values.shape[1]
    return [slice(start, start + width) for start in range(0, values.shape[1], width)]


def for_each_group[T](work: Callable[[slice], T], values: Cells) -> list[T]:
    """Do some work for each of the ``column_groups``: on several cores, if there are many."""
    if len(groups := column_groups(values)) < _GROUPS_WORTH_THREADS:
        return list(map(work, groups))
    with ThreadPoolExecutor(min(os.process_cpu_count() or 1, _MOST_THREADS)) as threads:
        return list(threads.map(work, groups))


def side_by_side(work: Callable[[slice], Array], values: Array) -> Array:
    """What some work gives for each of the ``column_groups``, joined along the last axis."""
    return np.concatenate(for_each_group(work, values), axis=-1)


def column_major(values: Array) -> Array:
    """The table with each column in one piece of memory, which makes all work along time quicker."""
    return np.asfortranarray(np.ascontiguousarray(values))


def some_columns(values: Array) -> Array:
    """A few hundred evenly spaced columns at most, which is enough for a figure about all of them."""
    return values[:, :: values.shape[1] // 256 + 1]


def thinned(values: Array) -> Array:
    """All columns of a table or, if it has many millions of values, evenly spaced ones."""
    return values[:, :: values.size // _VALUES_THAT_SUFFICE + 1]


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


def stretches_of(events: Cells) -> Any:
    """An index that takes at least the places where a flat mask is true, and the place before each."""
    return np.flatnonzero(events | np.roll(events, -1)) if isinstance(events, np.ndarray) else ...


def with_cells(series: Cells, cells: Any, new: Cells) -> Cells:
    """A flat series with new values at the places that an index takes. The series is used up."""
    if cells is ...:
        return new
    series[cells] = new
    return series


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
        series, gaps = by_column(values * 1), by_column(missing)
        cells = stretches_of(gaps)
        values = as_table(with_cells(series, cells, series[cells][latest(~gaps[cells])]), len(values))
    return delayed(values, 1, np.nan)


def column_quantiles(values: Array, levels: Sequence[float], method: str = "linear") -> Array:
    """(level, column) of the values that are not NaN, as pandas gives them but several times sooner.

    The ``method`` is ``linear``, ``lower`` or ``nearest``.
    """
    if not values.size:
        return np.full((len(levels), values.shape[1]), np.nan)

    def of_group(group: slice) -> Array:
        ordered = np.sort(column_major(values[:, group]).T, axis=1)
        last = np.maximum(np.count_nonzero(~np.isnan(ordered), axis=1) - 1, 0)
        places, columns = np.array(levels)[:, None] * last, np.arange(len(ordered))
        places = {"linear": places, "lower": np.floor(places), "nearest": np.rint(places)}[method]
        low, high = (ordered[columns, side(places).astype(int)] for side in (np.floor, np.ceil))
        return np.asarray(low + (high - low) * (places % 1))

    return side_by_side(of_group, values)
