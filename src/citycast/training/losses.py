"""Losses that leave out missing targets."""

import torch
from torch import Tensor
from torch.nn import functional as F


def masked_loss(forecast: Tensor, target: Tensor, name: str, huber_delta: float = 1.0) -> Tensor:
    """``mae``, ``mse``, ``rmse`` or ``huber`` over the targets that are not NaN; about zero if all are."""
    present = ~target.isnan()
    error = (forecast.float() - target.nan_to_num()) * present
    if name == "huber":
        total = F.huber_loss(error, torch.zeros_like(error), reduction="sum", delta=huber_delta)
    else:
        total = error.abs().sum() if name == "mae" else error.square().sum()
    mean = total / present.sum().clamp(min=1)
    return mean.clamp(min=1e-12).sqrt() if name == "rmse" else mean
