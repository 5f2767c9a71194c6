"""Runs of equal readings."""

from functools import cached_property

import numpy as np

from citycast.preprocessing.arrays import (
    Cells,
    as_table,
    by_column,
    delayed,
    latest,
    library,
    next_to_come,
    previous,
    stretches_of,
    with_cells,
)


class Runs:
    """The runs of equal values in each column of a table. A missing value neither ends a run nor is part of one.

    Most readings are a run by themselves, so only the others are added up.
    """

    def __init__(self, values: Cells) -> None:
        self.values, self._present = values, ~library(values).isnan(values)
        starts = self._present & (values != previous(values))
        starts[0] = True
        self._longer = stretches_of(~(starts := by_column(starts)))
        self._starts = starts[self._longer]
        self._first = latest(self._starts)

    @cached_property
    def _last(self) -> Cells:
        return next_to_come(library(self._starts).roll(self._starts, -1))

    def so_far(self, amounts: Cells = 1) -> Cells:
        """The sum of whole amounts in each cell's run, up to that cell. By default, the run's length so far."""
        return self._sums(amounts, ...)

    def total(self, amounts: Cells = 1) -> Cells:
        """The sum of whole amounts over all of each cell's run. By default, the run's length."""
        return self._sums(amounts, self._last)

    def _sums(self, amounts: Cells, up_to: Cells) -> Cells:
        xp = library(self.values)
        own = xp.asarray(by_column(self._present * amounts), dtype=xp.int64)
        sums = own[self._longer].cumsum(0)
        sums = (sums[up_to] - delayed(sums, 1, 0)[self._first]) * by_column(self._present)[self._longer]
        return as_table(with_cells(own, self._longer, sums), len(self.values))


def may_run_for(values: Cells, length: Cells) -> Cells:
    """(1, sensor) true at least where a value but 0 may run for the least of these lengths, at little cost.

    Such a run fills a whole block of half its length, in which nothing changes. Three readings rule out most blocks.
    """
    xp = library(values)
    if not isinstance(values, np.ndarray) or (block := int(length.min()) // 2) < 2:
        return xp.ones_like(values[:1]) > 0
    blocks = values[: len(values) // block * block].reshape(-1, block, values.shape[1])
    first, middle, last = blocks[:, 0], blocks[:, block // 2], blocks[:, -1]
    which, sensors = np.nonzero(~(np.fmax(np.fmax(first, middle), last) > np.fmin(np.fmin(first, middle), last)))
    highest, lowest = (one.reduce(blocks[which, :, sensors], axis=1) for one in (np.fmax, np.fmin))
    return np.isin(np.arange(values.shape[1]), sensors[(highest == lowest) & (highest != 0)])[None]
