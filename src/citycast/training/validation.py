"""The validation error, at a cost that leaves time to train."""

import time
from collections.abc import Sequence

import numpy as np
import torch

from citycast.core.data import Array
from citycast.features.windows import Windows
from citycast.forecasting.inference import batches, evenly, forecasting, predict_at
from citycast.models.base import Network
from citycast.training.distributed import ProcessGroup

_MOST_SHARED, _MOST_ALONE = 1_000_000, 100_000
"""In sensors times windows, for networks that share work between windows and for those that do not."""
_FEWEST_BATCHES, _FEWEST_CUTOFFS = 6, 24
_SHARE_OF_TIME = 0.1


class Validation:
    """MAE or RMSE over fixed cutoffs; of several targets, the geometric mean.

    A long span, or one too slow for the time limit, is sampled evenly.
    """

    def __init__(
        self,
        network: Network,
        targets: Sequence[Windows],
        cutoffs: Array,
        squared: Sequence[bool],
        deadline: float | None,
        processes: ProcessGroup,
    ) -> None:
        self.network, self.windows, self.processes, windows = network, targets, processes, targets[0]
        self.metric = "error" if targets[1:] else "RMSE" if squared[0] else "MAE"
        self._powers = np.where(squared, 2, 1)
        sensors = len(windows.preprocessor.ids)
        if network.slides:
            every = batches(windows, cutoffs, brief=True)
            count = min(len(every), max(_FEWEST_BATCHES, _MOST_SHARED // (sensors * len(every[0]))))
        else:  # each batch is spread over the whole span
            cutoffs = cutoffs[evenly(len(cutoffs), max(_FEWEST_CUTOFFS, _MOST_ALONE // sensors))]
            count = len(batches(windows, cutoffs, brief=True))
            every = [cutoffs[first::count] for first in range(count)]
        batch_seconds = 0.0
        if deadline is not None:
            for _ in range(2):  # the first call also pays for setting up kernels
                started = time.monotonic()
                self._forecast(every[0])
                batch_seconds = time.monotonic() - started + 1e-4
            count = processes.leaders(max(1, min(count, int(_SHARE_OF_TIME * (deadline - started) / batch_seconds))))
        self._batches = [every[index] for index in evenly(len(every), count)][processes.share(count)]
        self.seconds = len(self._batches) * batch_seconds
        """How long the last validation took; before the first, an estimate."""

    def _forecast(self, cutoffs: Array) -> list[Array]:
        first, series = self.windows[0], [one.series for one in self.windows]
        with forecasting(self.network, first):
            predictions = predict_at(self.network, first.encoder, series, first.at(cutoffs))
        return [one.point.cpu().numpy() for one in predictions]

    def __call__(self) -> float:
        started, sums = time.monotonic(), np.zeros((len(self.windows), 2))
        for cutoffs in self._batches:
            for own, windows, point, power in zip(
                sums, self.windows, self._forecast(cutoffs), self._powers, strict=True
            ):
                actual = windows.actual(cutoffs, windows.encoder.steps)
                errors = (point - actual)[~np.isnan(actual)]
                own += (np.abs(errors, dtype=np.float64) ** int(power)).sum(), len(errors)
        totals, counts = self.processes.total(torch.from_numpy(sums)).numpy().T
        self.seconds = time.monotonic() - started
        return over_targets((totals / counts.clip(min=1)) ** (1 / self._powers), counts)


def over_targets(errors: Array, counts: Array) -> float:
    """The geometric mean of the errors of those targets that have any value to be scored on."""
    each = errors[counts > 0]
    # A target that is forecast without error would hide all the others.
    return float(each.sum() if len(each) <= 1 else np.exp(np.log(each + 1e-9).mean()))
