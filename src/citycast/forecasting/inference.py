"""Running a network over cutoffs: for validation, backtests, predictions and export alike."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor

from citycast.core.data import Array
from citycast.core.devices import working_on
from citycast.features.encoder import Encoder, Prediction
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.features.windows import Windows
from citycast.models.base import Network
from citycast.models.rollout import rollout

_SENSOR_WINDOWS_AT_ONCE = 8192
_MOST_SENSOR_WINDOWS = 150_000
_SHORTEST_SHARED_RUN = 3


def batches(windows: Windows, cutoffs: Array, brief: bool = False) -> list[Array]:
    """Cut cutoffs into batches: small enough for the number of sensors, and long enough to share work.

    ``brief`` ones are for work that must end by a deadline.
    """
    sensors = len(windows.preprocessor.ids)
    if windows.encoder.overlaps:
        fewest = np.clip(_MOST_SENSOR_WINDOWS // sensors, 1, 16)
        size = int(np.clip(_SENSOR_WINDOWS_AT_ONCE * (1 if brief else 4) // sensors, fewest, 256))
    else:
        size = int(np.clip(windows.encoder.most_sensor_windows // sensors, 1, 256))
    return [cutoffs[start : start + size] for start in range(0, len(cutoffs), size)]


def evenly(items: int, count: int) -> Array:
    """The positions of at most ``count`` among that many items, each in the middle of an equal share."""
    count = min(items, count)
    return (2 * np.arange(count) + 1) * items // (2 * count)


@contextmanager
def forecasting(network: Network, windows: Windows) -> Iterator[None]:
    """No dropout, no gradients, and float32 at its full precision."""
    if network.training:
        network.eval()
    with torch.inference_mode(), working_on(windows.device):
        yield


def predict_at(network: Network, encoder: Encoder, series: Sequence[DeviceSeries], at: Cutoffs) -> list[Prediction]:
    """For each target, the members' mean as (cutoff, step, sensor), in the user's units and its physical range."""
    x, batches = encoder.encode(series, at)
    if futures := [future for one in series if (future := encoder.future(one, at)) is not None]:
        pieces = zip(x.split(_at_once(x)), torch.cat(futures, dim=-1).split(_at_once(x)), strict=True)
        fed_back = partial(rollout, network, steps=len(encoder.steps), targets=network.targets, outputs=network.outputs)
        outputs = network.as_prediction(torch.cat([fed_back(x=piece, future=future) for piece, future in pieces]))
    else:
        outputs = _outputs(network, x)
    found = []
    for one, batch, (point, spreads) in zip(series, batches, outputs.by_target(len(series)), strict=True):
        rules = one.preprocessor.rules
        point = batch.forecast(point.contiguous()).mean(dim=0).clamp(rules.floor, rules.ceiling)
        found.append(Prediction(point, tuple((batch.unit * spread.mean(dim=0)).clamp(min=0) for spread in spreads)))
    return found


def _at_once(x: Tensor) -> int:
    return max(1, _SENSOR_WINDOWS_AT_ONCE // x.shape[2])


def _outputs(network: Network, x: Tensor) -> Prediction:
    """Each member's output. Windows that overlap are joined into one sequence, where the network allows."""
    runs = [(False, x)]
    if network.slides and len(x) >= _SHORTEST_SHARED_RUN:
        # Gaps are filled window by window, so they break a run.
        breaks = np.flatnonzero(((x[1:, :-1] - x[:-1, 1:]).abs().amax(dim=(1, 2, 3)) > 0).cpu().numpy()) + 1
        lengths = np.diff(breaks, prepend=0, append=len(x))
        shared = lengths >= _SHORTEST_SHARED_RUN
        starts = np.flatnonzero(shared | np.r_[True, shared[:-1]])
        runs = list(zip(shared[starts], x.split(np.add.reduceat(lengths, starts).tolist()), strict=True))
    parts = []
    for is_shared, run in runs:
        if is_shared:
            parts.append(network.as_prediction(network.slide(torch.cat([run[0, :-1], run[:, -1]]).unsqueeze(0))[0]))
        else:
            parts += [network.predict(part) for part in run.split(_at_once(x))]
    if not parts[1:]:
        return parts[0]
    point, *spreads = (
        torch.cat(same, dim=1) for same in zip(*((one.point, *one.spreads) for one in parts), strict=True)
    )
    return Prediction(point, tuple(spreads))
