"""Working through a large city a few hundred sensors at a time.

Whole, each intermediate tensor would be fresh memory from the system, which takes as long as the arithmetic.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

_SENSOR_WINDOWS, _FEWEST_SENSORS = 512, 64


def pieces(cells: Tensor) -> list[slice]:
    """Even shares of the sensors of (window, ..., sensor). Training, a GPU and an export take all at once."""
    windows, sensors = len(cells), cells.shape[-1]
    if not cells.is_cpu or torch.is_grad_enabled() or torch.compiler.is_compiling():
        return [slice(None)]
    count = max(1, min(windows * sensors // _SENSOR_WINDOWS, sensors // _FEWEST_SENSORS))
    return [slice(*ends) for ends in pairwise(sensors * index // count for index in range(count + 1))]


def whole(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    """The pieces' tensors, joined along the axis of sensors."""
    return torch.cat(list(parts), dim=axis) if parts[1:] else parts[0]
