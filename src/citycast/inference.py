"""Running a network over cutoffs: for validation, backtests and predictions alike."""

import numpy as np
import torch

from citycast.data import Array
from citycast.devices import exact_convolutions
from citycast.features.windows import Windows
from citycast.models.base import Network
from citycast.models.rollout import rollout

_SENSOR_WINDOWS_AT_ONCE = 8192
_SHORTEST_SHARED_RUN = 3


def batches(windows: Windows, cutoffs: Array) -> list[Array]:
    """Cut cutoffs into batches: small enough for the number of sensors, and long enough to share work."""
    size = int(np.clip(_SENSOR_WINDOWS_AT_ONCE // len(windows.pipeline.ids), 16, 256))
    return [cutoffs[start : start + size] for start in range(0, len(cutoffs), size)]


def forecast(network: Network, windows: Windows, cutoffs: Array) -> Array:
    """Forecast (cutoff, step, sensor) in the user's units, for one batch of cutoffs."""
    device, needs = next(network.parameters()).device, windows.needs
    inputs = windows.inputs(cutoffs)
    x = torch.from_numpy(inputs).to(device)
    shared = _overlapping_runs(inputs) if network.slides and not needs.rollout else []
    alone = np.setdiff1d(np.arange(len(x)), np.concatenate([[], *shared]))
    at_once = max(1, _SENSOR_WINDOWS_AT_ONCE // x.shape[2])
    scaled = np.empty((len(x), len(needs.steps), x.shape[2]), np.float32)
    if network.training:
        network.eval()
    with torch.inference_mode(), exact_convolutions(device):
        for run in shared:
            scaled[run] = network.slide(torch.cat([x[run[0], :-1], x[run, -1]]).unsqueeze(0))[0].cpu().numpy()
        for start in range(0, len(alone), at_once):
            rows = alone[start : start + at_once]
            if needs.rollout and len(needs.steps) > 1:
                future = torch.tensor(windows.future(cutoffs[rows]), device=device)
                scaled[rows] = rollout(network, x[rows], len(needs.steps), future).cpu().numpy()
            else:
                scaled[rows] = network(x[rows]).cpu().numpy()
    scaled = windows.pipeline.scale(scaled) if needs.original_units else scaled
    return windows.pipeline.unscale(scaled + windows.anchor(cutoffs, inputs))


def _overlapping_runs(inputs: Array) -> list[Array]:
    """Runs of windows that can be joined into one sequence. Gaps, filled window by window, break such runs."""
    overlaps = (inputs[1:, :-1] == inputs[:-1, 1:]).all(axis=(1, 2, 3))
    runs = np.split(np.arange(len(inputs)), np.flatnonzero(~overlaps) + 1)
    return [run for run in runs if len(run) >= _SHORTEST_SHARED_RUN]
