"""Series seen from inside a gap: their nearest values on either side, and their means around it."""

import torch
from torch import Tensor
from torch.nn import functional as F


def nearest_rows(known: Tensor) -> tuple[Tensor, Tensor]:
    """For each (time, sensor) cell, the last known row up to it or -1, and the first from it on or the row count."""
    rows = torch.arange(len(known), dtype=torch.int32)[:, None]
    before = torch.where(known, rows, -1).cummax(dim=0).values
    return before.long(), torch.where(known, rows, len(known)).flip(0).cummin(dim=0).values.flip(0).long()


def bridged(values: Tensor, fading: float) -> Tensor:
    """(time, sensor) departures with their gaps filled from both sides, fading by this share at each step."""
    rows, total, weight = torch.arange(len(values))[:, None], torch.zeros(()), torch.zeros(())
    for side in nearest_rows(~values.isnan()):
        inside = (side >= 0) & (side < len(values))
        share = fading ** (side - rows).abs().clamp(max=200) * inside
        total, weight = total + share * values.gather(0, side.clamp(0, len(values) - 1)).nan_to_num(), weight + share
    return torch.where(values.isnan(), total / weight.clamp(min=1), values)


def smoothed(values: Tensor, reach: int) -> Tensor:
    """(time, series) means over this many steps on either side."""
    sums = F.pad(values, (0, 0, reach + 1, reach)).cumsum(dim=0, dtype=torch.float64)
    return (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]).float() / (2 * reach + 1)
