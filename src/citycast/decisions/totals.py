"""Totals over groups of sensors and over periods."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from citycast.core.clock import continued, duration, show
from citycast.core.data import STATUSES, Array
from citycast.core.errors import CitycastError
from citycast.core.periods import Periods
from citycast.core.wording import option
from citycast.decisions.aggregates import Aggregate, members_of
from citycast.decisions.record import Record
from citycast.features.windows import Windows
from citycast.preprocessing.preprocessor import Preprocessor

_DOUBT = 0.2
"""The deviation of a usual value that stands in for a missing reading, as a share of it."""


def group_sums(
    groups: Mapping[str, Sequence[str]] | None, preprocessor: Preprocessor
) -> tuple[pd.Index[str], Array, sparse.csr_array[np.float32]]:
    """The groups' names, their sensors' positions, and the (group, those sensors) weights. By default each is alone."""
    named = groups or {name: [name] for name in preprocessor.ids}
    sensors, members = members_of(named, preprocessor.ids, "groups")
    sizes = np.array([len(own) for own in members])
    weights = (1 / sizes if preprocessor.target.averaged_over_places else np.ones(len(sizes))).repeat(sizes)
    entries = weights.astype(np.float32), np.concatenate(members), np.r_[0, sizes.cumsum()]
    return pd.Index(list(named)), sensors, sparse.csr_array(entries)


class Totals(Aggregate):
    """Its steps are the periods that end within the horizon. The first may be under way, and then has what was read.

    Flows are summed. Over time all else is averaged, and over places so are speeds and shares. At a time of day that
    a sensor is never read, a flow counts as none, and a mean over time goes without it.
    """

    def __init__(
        self,
        windows: Windows,
        steps: tuple[int, ...],
        groups: Mapping[str, Sequence[str]] | None,
        periods: Periods | None,
    ) -> None:
        super().__init__(windows, steps)
        self.ids, self.sensors, self._sums = group_sums(groups, windows.preprocessor)
        self.periods = periods
        if periods is None:
            return
        if steps != tuple(range(1, len(steps) + 1)):
            raise CitycastError(f"{option('per')} needs a model that forecasts every step up to its horizon.")
        self._lead = periods.most_steps(windows.step, clock_changes=True) + 1
        self._times = continued(windows.readings.times, windows.step, self._lead, len(steps) + 1)
        firsts, ends = periods.rows(windows.preprocessor.calendar.local(self._times), self._times)
        self._firsts, self._ends = firsts - self._lead, ends - self._lead
        rows = np.arange(len(windows.listed))
        most = (
            self._ends.searchsorted(rows + len(steps) + 1, "right") - self._ends.searchsorted(rows + 1, "right")
        ).max()
        self.steps, self.step = tuple(range(1, max(int(most), 1) + 1)), periods.length / max(len(periods.hours), 1)

    @cached_property
    def _record(self) -> Record:
        return Record.of(self.windows)

    def check_any(self, cutoffs: Array) -> None:
        """Refuse cutoffs from which no period ends within the horizon."""
        if self.periods and self.times(cutoffs).isna().all():
            ahead = duration(len(self.sensor_steps) * self.windows.step)
            raise CitycastError(
                f"No period ends within {ahead} of {show(self.windows.times[cutoffs[-1]])}. Give a longer "
                f"{option('horizon')}; any model but CityNet needs a new fit for that."
            )

    def _spans(self, cutoff: int) -> tuple[Array, Array]:
        """The first row of each period that ends within the horizon, and the row after its last."""
        first, last = self._ends.searchsorted([cutoff + 1, cutoff + len(self.sensor_steps) + 1], "right")
        return self._firsts[first:last], self._ends[first:last]

    def times(self, cutoffs: Array) -> pd.DatetimeIndex:
        if self.periods is None:
            return super().times(cutoffs)
        rows = np.full((len(cutoffs), len(self.steps)), -1)
        for own, cutoff in zip(rows, cutoffs.tolist(), strict=True):
            firsts = self._spans(cutoff)[0]
            own[: len(firsts)] = firsts + self._lead
        return pd.DatetimeIndex(self._times.take(rows.ravel()).where(rows.ravel() >= 0))

    def _by_place(self, values: Array) -> Array:
        return np.asarray(values.reshape(-1, values.shape[-1]) @ self._sums.T).reshape(*values.shape[:-1], -1)

    def _by_period(self, cutoff: int, values: Array, before: Array) -> Array:
        """``before`` is (..., sensor): the sum over the first period's rows up to the cutoff."""
        if self.periods is None:
            return self._by_place(values)
        totals = np.full((*values.shape[:-2], len(self.steps), values.shape[-1]), np.nan, np.float32)
        for index, (first, end) in enumerate(zip(*self._spans(cutoff), strict=True)):
            own, count = values[..., max(first - cutoff - 1, 0) : end - cutoff - 1, :], np.ones(1)
            if not self.target.summed:
                shut = self._shut(np.arange(first, end), cutoff)
                ahead = shut[-own.shape[-2] :]
                count = np.where(shut.all(axis=0), len(ahead), (~shut).sum(axis=0))
                own = _without(ahead & ~shut.all(axis=0), own)
            totals[..., index, :] = (own.sum(axis=-2) + (0 if index else before)) / count
        return self._by_place(totals)

    def _shut(self, rows: Array, cutoff: int) -> Array:
        return self._record.shut(rows, cutoff)[:, self.sensors]

    def _total(self, cutoff: int, values: Array, before: Array) -> Array:
        """Of forecasts, with no flow where a sensor is shut."""
        if self.target.summed:
            values = _without(self._shut(cutoff + np.array(self.sensor_steps), cutoff), values)
        return self._by_period(cutoff, values, before)

    def _under_way(self, cutoff: int) -> Array:
        """The rows up to the cutoff that belong to the first period."""
        firsts = self._spans(cutoff)[0] if self.periods else np.zeros(0, int)
        return np.arange(np.r_[firsts, cutoff + 1][0], cutoff + 1)

    def _usual(self, rows: Array) -> Array:
        cutoff = rows[-1] if len(rows) else 0
        return _without(self._shut(rows, cutoff), self._record.usually(rows, cutoff)[:, self.sensors])

    def _so_far(self, cutoff: int, events: bool = True) -> tuple[Array, Array]:
        """(sensor,) the sum of the first period's readings, and of the usual values that stand in for its gaps."""
        rows = self._under_way(cutoff)
        read = self._with_nights(rows, (self._record.read if events else self._record.ordinary)(rows), cutoff)
        if not (lacking := np.isnan(read)).any():
            return read.sum(axis=0), np.zeros(read.shape[1], np.float32)
        usual = self._usual(rows)
        # The day so far shows how far from usual it is, and the more of it was read, the surer that is.
        seen, prior = (np.abs(usual) * ~lacking).sum(axis=0), 0.1 * np.abs(usual).sum(axis=0) + 1e-9
        level = (np.nansum(np.abs(read), axis=0) + prior) / (seen + prior)
        return np.nansum(read, axis=0), (usual * lacking).sum(axis=0) * level

    def _with_nights(self, rows: Array, values: Array, cutoff: int) -> Array:
        """Its sensors' readings, with 0 at the times that add nothing to a total."""
        if self.target.summed:
            return _without(self._record.never_read(rows) & np.isnan(values), values)[:, self.sensors]
        return _without(self._shut(rows, cutoff) & (rows <= cutoff)[:, None], values[:, self.sensors])

    def of(self, cutoff: int, values: Array) -> Array:
        return self._total(cutoff, values, np.add(*self._so_far(cutoff)))

    def without_events(self, cutoff: int, values: Array) -> Array:
        return self._total(cutoff, values, np.add(*self._so_far(cutoff, events=False)))

    def usually(self, cutoff: int, usual: Array) -> Array:
        return self._total(cutoff, usual, self._usual(self._under_way(cutoff)).sum(axis=0))

    def sampled(self, cutoff: int, point: Array, paths: Array, doubtful: Array) -> tuple[Array, Array]:
        """The forecast is the total of the sensors' forecasts. Where those are means, the paths are centred on it.

        Doubtful cells count as centred already, or their zeros would lift all other paths.
        """
        read, guessed = self._so_far(cutoff)
        before = read + guessed * (1 + _DOUBT * np.random.default_rng(0).standard_normal((len(paths), 1), np.float32))
        total, totals = self._total(cutoff, point, read + guessed), self._total(cutoff, paths, before)
        if self.target.by_mean:
            sure = self._total(cutoff, 0 * point, read)
            mean = self._total(cutoff, np.where(doubtful, point, paths.mean(axis=0)), before.mean(axis=0))
            totals = sure + (totals - sure) * ((total - sure) / np.maximum(mean - sure, 1e-3))
        return total, np.rint(totals) if self.windows.preprocessor.has_whole_quantiles else totals

    def status(self, cutoff: int, status: Array) -> Array:
        if self.periods is not None:
            by_step, status = status, np.zeros((len(self.steps), status.shape[1]), status.dtype)
            for own, first, end in zip(status, *self._spans(cutoff), strict=False):
                own[:] = by_step[max(first - cutoff - 1, 0) : end - cutoff - 1].max(axis=0)
            status[0] = np.maximum(status[0], STATUSES.index("dark") * (self._so_far(cutoff)[1] != 0))
        return np.maximum.reduceat(status[:, self._sums.indices], self._sums.indptr[:-1], axis=1)

    def actual(self, cutoffs: Array) -> Array:
        return np.stack(list(map(self._actual, cutoffs.tolist())))

    def _actual(self, cutoff: int) -> Array:
        def at(rows: Array) -> Array:
            return self._with_nights(rows, self._record.actual(rows), cutoff)

        return self._by_period(
            cutoff, at(cutoff + np.array(self.sensor_steps)), at(self._under_way(cutoff)).sum(axis=0)
        )


def _without(cells: Array, values: Array) -> Array:
    """(..., row, sensor) values with 0 in these (row, sensor) cells."""
    return np.where(cells, 0, values) if cells.any() else values
