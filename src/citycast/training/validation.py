"""The validation error, at a cost that leaves time to train."""

import math
import time

import numpy as np

from citycast.data import Array
from citycast.features.windows import Windows
from citycast.inference import batches, forecast
from citycast.models.base import Network

_MOST_BATCHES = 128
_SHARE_OF_TIME = 0.1


class Validation:
    """MAE or RMSE over fixed cutoffs. A long span, or one too slow for the time limit, is sampled evenly."""

    def __init__(self, network: Network, windows: Windows, cutoffs: Array, squared: bool, deadline: float | None):
        self.network, self.windows = network, windows
        self.metric, self._power = ("RMSE", 2) if squared else ("MAE", 1)
        every = batches(windows, cutoffs)
        count, batch_seconds = min(len(every), _MOST_BATCHES), 0.0
        if deadline is not None:
            for _ in range(2):  # the first call also pays for setting up kernels
                started = time.monotonic()
                forecast(network, windows, every[0])
                batch_seconds = time.monotonic() - started + 1e-4
            count = max(1, min(count, int(_SHARE_OF_TIME * (deadline - started) / batch_seconds)))
        self._batches = [every[(2 * index + 1) * len(every) // (2 * count)] for index in range(count)]
        self.seconds = count * batch_seconds
        """How long the last validation took; before the first, an estimate."""

    def __call__(self) -> float:
        started, total, count = time.monotonic(), 0.0, 0
        for cutoffs in self._batches:
            actual = self.windows.actual(cutoffs, self.windows.needs.steps)
            errors = (forecast(self.network, self.windows, cutoffs) - actual)[~np.isnan(actual)]
            total += float((np.abs(errors, dtype=np.float64) ** self._power).sum())
            count += len(errors)
        self.seconds = time.monotonic() - started
        return math.pow(total / count, 1 / self._power)
