"""Running a network over cutoffs: for validation, backtests and predictions alike."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from citycast.data import Array
from citycast.errors import CitycastError
from citycast.features.windows import Windows
from citycast.models.base import Network
from citycast.models.rollout import rollout

_SENSOR_WINDOWS_PER_BATCH = 8192
_SHORTEST_SHARED_RUN = 3


def choose_device(name: str = "auto") -> torch.device:
    """The device of that name; for ``auto``, a CUDA GPU if there is one."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if not re.fullmatch(r"cpu|cuda(:\d)?", name):
        raise CitycastError(f"--device {name!r} is not one of auto, cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise CitycastError(f"--device {name}: PyTorch finds no such GPU. Use --device cpu.")
    return device


@contextmanager
def exact_convolutions(device: torch.device) -> Iterator[None]:
    """Have a GPU use repeatable convolutions, and keep float32 at its full precision."""
    if device.type != "cuda":
        yield
        return
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def batches(windows: Windows, cutoffs: Array) -> list[Array]:
    """Cut cutoffs into batches of a size that suits the number of sensors."""
    size = int(np.clip(_SENSOR_WINDOWS_PER_BATCH // len(windows.pipeline.ids), 4, 256))
    return [cutoffs[start : start + size] for start in range(0, len(cutoffs), size)]


def forecast(network: Network, windows: Windows, cutoffs: Array) -> Array:
    """Forecast (cutoff, step, sensor) in the user's units, for one batch of cutoffs."""
    device = next(network.parameters()).device
    inputs = windows.inputs(cutoffs)
    x = torch.from_numpy(inputs).to(device)
    network.eval()
    with torch.inference_mode(), exact_convolutions(device):
        if windows.needs.rollout and len(windows.needs.steps) > 1:
            future = torch.tensor(windows.future(cutoffs), device=device)
            scaled = rollout(network, x, len(windows.needs.steps), future)
        elif network.slides and len(cutoffs) >= _SHORTEST_SHARED_RUN:
            scaled = _sharing_work(network, x, (inputs[1:, :-1] == inputs[:-1, 1:]).all(axis=(1, 2, 3)))
        else:
            scaled = network(x)
    return windows.pipeline.unscale(scaled.float().cpu().numpy())


def _sharing_work(network: Network, x: Tensor, overlaps: Array) -> Tensor:
    """Join windows that overlap exactly into one sequence. Gaps, filled window by window, break such runs."""
    runs = np.split(np.arange(len(x)), np.flatnonzero(~overlaps) + 1)
    shared = [run for run in runs if len(run) >= _SHORTEST_SHARED_RUN]
    alone = [window for run in runs if len(run) < _SHORTEST_SHARED_RUN for window in run.tolist()]
    parts = [network.slide(torch.cat([x[run[0], :-1], x[run, -1]]).unsqueeze(0))[0] for run in shared]
    if alone:
        parts.append(network(x[alone]))
    return torch.cat(parts)[np.argsort(np.concatenate([*shared, alone]))]
