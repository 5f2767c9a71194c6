"""Small tools for tables on a device."""

import numpy as np
import torch
from torch import Tensor

from citycast.core.data import Array


def on(device: torch.device, array: Array | Tensor) -> Tensor:
    """An array as a tensor, without a copy on the CPU."""
    tensor = array if isinstance(array, Tensor) else torch.from_numpy(np.require(array, requirements="W"))
    return tensor.to(device, non_blocking=True)


def take(table: Tensor, rows: Tensor) -> Tensor:
    """``table[rows]``, several times as fast."""
    return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """``table[rows]``, where a row outside the table gives its nearest."""
    return take(table, rows.clamp(0, len(table) - 1))


def maybe(flag: Tensor) -> bool:
    """A flag's value where asking for it is free, and otherwise True."""
    return not flag.is_cpu or torch.compiler.is_compiling() or bool(flag)


def presence(values: Tensor) -> Tensor:
    """1 where there is a value, and 0 for NaN. The quick way is not for a compiler, which takes NaN times 0 for 0."""
    return (~values.isnan()).to(values.dtype) if torch.compiler.is_compiling() else (values * 0 + 1).nan_to_num_()
