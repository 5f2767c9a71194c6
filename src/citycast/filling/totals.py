"""Totals of readings and of the values that fill their gaps, with bands."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from citycast.core.data import Array
from citycast.filling.gaps import Guesses
from citycast.models.citynet.distribution import HIGH, LEVELS, LOW, NORMAL_SCORES

_CLASSES, _FEWEST_TRIALS = 5, 30


@dataclass(frozen=True)
class Sums:
    """Adds up (time, sensor) cells by period and by place."""

    periods: sparse.csr_array[np.float64]
    """(period, time) each row's weight."""
    places: sparse.csr_array[np.float64]
    """(place, sensor)."""
    factors: Array | float = 1.0
    """(period, sensor), for a mean that is of only some of a period's rows."""

    def __call__(self, values: Array, power: int = 1) -> Array:
        """(period, place), with the weights raised to a power."""
        by_period = (self.periods.power(power) @ values) * self.factors**power
        return np.asarray(by_period @ self.places.power(power).T)

    def of_cells(self, cells: tuple[Array, Array], values: Array, power: int = 1) -> Array:
        """Of a table that is 0 but in these cells."""
        table = np.zeros((self.periods.shape[1], self.places.shape[1]), np.float32)
        table[cells] = values
        return self(table, power)


def filled_totals(
    sums: Sums, gaps: Guesses, trial: Guesses, actual: Array, levels: Sequence[float], summed: bool
) -> list[Array]:
    """What the gaps add to each total: the expected amount, and then its quantiles.

    The bands are as wide as the same totals' errors were in the ``trial``, whose cells have these ``actual`` values.
    """
    means, tried = _means(gaps), _means(trial)
    if summed and len(tried) and tried.min() >= -0.5:  # nine quantiles give a poor mean of counts that are mostly 0
        borders = np.quantile(tried, np.arange(1, _CLASSES) / _CLASSES)
        classes, theirs = borders.searchsorted(tried), borders.searchsorted(means)
        tried, means = tried.clip(min=1e-3), means.clip(min=1e-3)
        factors = (np.bincount(classes, actual, _CLASSES) + 10) / (np.bincount(classes, tried, _CLASSES) + 10)
        tried, means = tried * factors[classes], means * factors[theirs]
    sizes = _error_sizes(sums, trial)
    errors = (sums.of_cells(trial.cells, actual - tried) / np.where(sizes > 0, sizes, 1))[sizes > 0]
    multiples = np.quantile(np.r_[errors, -errors], levels) if len(errors) >= _FEWEST_TRIALS else ndtri(levels)
    total, sizes = sums.of_cells(gaps.cells, means), _error_sizes(sums, gaps)
    return [total, *(total + multiple * sizes for multiple in multiples)]


def _means(guesses: Guesses) -> Array:
    edges = np.r_[0, np.convolve(LEVELS, [0.5, 0.5], "valid"), 1]
    return np.asarray(guesses.quantiles @ np.diff(edges))


def _error_sizes(sums: Sums, guesses: Guesses) -> Array:
    """Between the deviation of a total of independent errors, and that of errors which all go together."""
    deviations = (guesses.quantiles[:, HIGH] - guesses.quantiles[:, LOW]) / (2 * NORMAL_SCORES[HIGH])
    return np.asarray(
        (sums.of_cells(guesses.cells, deviations**2, 2) ** 0.5 * sums.of_cells(guesses.cells, deviations)) ** 0.5
    )
