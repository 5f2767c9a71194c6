"""Sample paths: each cell's distribution, reordered as the errors of recent forecasts were ranked.

Weather forecasters call this the Schaake shuffle. Each cell keeps its calibrated quantiles, and the paths gain the
errors' dependence over time and between places. The recent forecasts are made again from the readings, at fixed times,
so that ``predict``, a backtest and the service agree.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from citycast.core.clock import DAY
from citycast.core.data import Array, Forecast
from citycast.core.errors import CitycastError, counted
from citycast.core.wording import option
from citycast.decisions.distributions import LEVELS, Distributions, ndtr
from citycast.decisions.record import Record
from citycast.features.windows import Windows
from citycast.forecasting.inference import batches
from citycast.forecasting.model import TrainedModel

_MOST_REPLAYS, _FEWEST_REPLAYS, _REPLAYED_CELLS = 32, 12, 2_000_000
_SPACING = pd.Timedelta(hours=5.25)
"""Replays lie a multiple of this apart, so that they come round to all times of the day."""
_USUAL_PATHS, _FEWEST_PATHS, _USUAL_VALUES, _MOST_VALUES = 256, 64, 30_000_000, 200_000_000
_MARGIN = 1.12
"""Errors to come are a little larger than a few dozen recent ones suggest."""
_BLENDED = 0.7
"""How much a path takes from a random mix of all replays, beside the one that it follows."""


class Paths:
    """Draws paths for some of a model's sensors, at all its steps."""

    def __init__(
        self, model: TrainedModel, windows: tuple[Windows, ...], sensors: Array | slice, count: int | None = None
    ) -> None:
        """With a ``count``, each cell's paths have exactly its distribution.

        With none it draws enough for the band of a total, and they keep the size of the recent errors. Errors that
        are small in each cell but lean one way would otherwise be lost, and in a total they add up.
        """
        self._exact = count is not None
        self.model, self.windows, self.sensors = model, windows, sensors
        self.shape = len(model.steps), len(np.arange(len(model.preprocessor.ids))[sensors])
        cells = math.prod(self.shape) * len(windows)
        self.count = count or int(np.clip(_USUAL_VALUES // cells, _FEWEST_PATHS, _USUAL_PATHS))
        if self.count * cells > _MOST_VALUES:
            raise CitycastError(
                f"{counted(self.count, 'sample path')} of {cells:,} forecasts each are past the limit of "
                f"{_MOST_VALUES:,} values. Ask for fewer places or paths, or a shorter {option('horizon')}."
            )
        self._record = Record.of(windows[0])
        self._read: Array = np.count_nonzero(~np.isnan(self._record.values), axis=1) > 0
        self._errors: dict[int, list[Array]] = {}
        self._ranks: tuple[tuple[int, ...], list[Array]] | None = None

    def of(self, target: int, cutoffs: Array, forecast: Forecast) -> Iterator[Array]:
        """For each cutoff, (path, step, sensor) from one target's forecast of its sensors, which has the ``LEVELS``."""
        spread = Distributions.of(forecast, self.windows[target].preprocessor.has_whole_quantiles)
        for index, rows in enumerate(map(self._replayed, cutoffs.tolist())):
            if self._ranks is None or self._ranks[0] != rows:
                self._replay(rows)
                self._ranks = rows, [self._ranked(rows, one) for one in range(len(self.windows))]
            yield np.take_along_axis(spread[index].evenly(self.count), self._ranks[1][target], axis=0)

    def _replayed(self, cutoff: int) -> tuple[int, ...]:
        """The latest fixed rows whose forecasts are over by the cutoff, and had readings before and after them."""
        model, earlier = self.model, self._record.earlier
        horizon, ahead = model.steps[-1], model.steps[-1] * model.step
        multiple = math.ceil(min(ahead / (DAY / 4), 4 + ahead / (8 * _SPACING)))
        spacing = max(1, round(multiple * _SPACING / model.step))
        cells = len(model.preprocessor.ids) * horizon * len(self.windows)
        count = int(np.clip(_REPLAYED_CELLS // cells, _FEWEST_REPLAYS, _MOST_REPLAYS))
        latest = cutoff - horizon - (self._tick(cutoff) - horizon) % spacing
        earliest = model.encoder.lookback - 1 - earlier
        rows = np.arange(latest, earliest - 1, -spacing)[: 2 * count]
        read = self._read[rows[:, None] + earlier + np.arange(horizon + 1)]
        return tuple(rows[read[:, 0] & (read.mean(axis=1) > 0.5)][:count].tolist())

    def _tick(self, row: int) -> int:
        """The steps since 1970, which do not depend on where the readings begin."""
        step = self.model.step.total_seconds()
        return math.floor(self.windows[0].times[0].timestamp() / step + 0.25) + row

    def _replay(self, rows: tuple[int, ...]) -> None:
        """Keep, for each of these rows and each target, the (step, sensor) normal scores of the forecast's errors."""
        self._errors = {row: self._errors.get(row, []) for row in rows}
        steps = np.array(self.model.steps)
        for batch in batches(self.windows[0], np.array([row for row in rows if not self._errors[row]], int)):
            for windows, forecast in zip(self.windows, self.model.replay(self.windows, batch, LEVELS), strict=True):
                whole = windows.preprocessor.has_whole_quantiles
                spread = Distributions.of(forecast.at(np.arange(len(steps)), self.sensors), whole)
                for index, row in enumerate(batch.tolist()):
                    actual = Record.of(windows).ordinary(row + steps)[:, self.sensors]
                    self._errors[row].append(spread[index].scores(actual, self._random(row)))

    def _random(self, row: int) -> np.random.Generator:
        return np.random.default_rng(self._tick(row) % 2**32)

    def _ranked(self, rows: tuple[int, ...], target: int) -> Array:
        """(path, step, sensor) each path's rank among the paths."""
        random, summed = np.random.default_rng(0), self.windows[target].preprocessor.target.summed
        errors = _assumed(random, (max(len(rows), _FEWEST_REPLAYS), *self.shape), summed)
        for assumed, row in zip(errors, rows, strict=False):
            np.copyto(assumed, own := self._errors[row][target], where=~np.isnan(own))
        mix = _BLENDED / len(errors) ** 0.5 * random.standard_normal((self.count, len(errors)), np.float32)
        paths = np.arange(self.count)
        mix[paths, paths // 2 % len(errors)] += (1 - _BLENDED**2) ** 0.5 * (-1) ** paths
        scores = (mix @ errors.reshape(len(errors), -1)).reshape(self.count, *self.shape)
        if not self._exact:
            return np.asarray(ndtr(_MARGIN * scores) * self.count, np.int16).clip(max=self.count - 1)
        ranks = np.empty(scores.shape, np.int16)
        np.put_along_axis(ranks, scores.argsort(axis=0), paths[:, None, None], axis=0)
        return ranks


def _assumed(random: np.random.Generator, shape: tuple[int, int, int], summed: bool) -> Array:
    """(replay, step, sensor) normal scores for where no error is known: partly the city's, and fading over time."""

    def fading(kept: float, sensors: int) -> Array:
        noise = random.standard_normal((*shape[:2], sensors), np.float32)
        for step in range(1, shape[1]):
            noise[:, step] = kept * noise[:, step - 1] + (1 - kept**2) ** 0.5 * noise[:, step]
        return noise

    city, lasting, brief = fading(0.95, 1), fading(0.95, shape[2]), fading(0.1 if summed else 0.7, shape[2])
    return np.asarray(0.15**0.5 * city + 0.2**0.5 * lasting + 0.65**0.5 * brief, np.float32)
