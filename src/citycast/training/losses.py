"""Losses that leave out missing targets. Each is a sum, so that several processes can each add their part."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor
from torch.nn import functional as F

from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.features.encoder import Batch, Prediction
from citycast.features.gathering import presence
from citycast.features.windows import Windows
from citycast.forecasting.recipe import Recipe

_SPREAD_LEVEL = 0.9
_SPREAD_WEIGHT, _QUANTILE_WEIGHT = 0.15, 1.0
"""What the spreads count for: beside another loss, and as part of the quantile loss."""


@dataclass(frozen=True)
class TargetLoss:
    """One target's loss, by its name, of values that are divided by a scale."""

    name: str
    scale: float
    huber_delta: float

    def __call__(self, prediction: Prediction, batch: Batch, actual: Tensor) -> Tensor:
        """The sum of a member's losses, on average over the members. Each learns by itself."""
        forecast = batch.forecast(prediction.point)
        total = summed_loss(forecast / self.scale, actual / self.scale, self.name, self.huber_delta)
        if prediction.spreads:
            spreads = spread_loss(prediction.spreads, (actual - forecast.detach()) / batch.unit)
            total = total + (_QUANTILE_WEIGHT if self.name == "quantile" else _SPREAD_WEIGHT) * spreads
        return total / len(forecast)


def target_losses(windows: Sequence[Windows], recipe: Recipe) -> list[TargetLoss]:
    """For each target, the recipe's loss or else that of its kind. Poisson is only for those that are counts."""
    losses = []
    for preprocessor in (one.preprocessor for one in windows):
        counts, name = preprocessor.target.by_mean, cast(str | None, recipe.loss)
        if name is None or (name == "poisson" and not counts):
            name = windows[0].encoder.count_loss if counts else "mae"
        scale = max(float(preprocessor.mean[0]), 1e-6) if name == "poisson" else float(preprocessor.deviation[0])
        losses.append(TargetLoss(name, 1.0 if recipe.loss_units == "original" else scale, recipe.huber_delta))
    if recipe.loss == "poisson" and all(loss.name != "poisson" for loss in losses):
        raise CitycastError(f"{option('loss', 'poisson')} is for counts.")
    return losses


def summed_loss(forecast: Tensor, target: Tensor, name: str, huber_delta: float = 1.0) -> Tensor:
    """Over the targets that are not NaN. For ``rmse`` it is the squares; for ``poisson``, half the deviance."""
    present, target = presence(target), target.nan_to_num()
    if name == "poisson":
        rate = forecast + (forecast.clamp(min=1e-6) - forecast).detach()
        return ((rate - target + torch.xlogy(target, target) - target * rate.log()) * present).sum()
    error = (forecast - target) * present
    if name == "huber":
        return F.huber_loss(error, torch.zeros_like(error), reduction="sum", delta=huber_delta)
    return error.abs().sum() if name in ("mae", "quantile") else error.square().sum()


def spread_loss(spreads: Sequence[Tensor], error: Tensor) -> Tensor:
    """The pinball loss of the distances below and above a forecast that hold 80% of its (member, ...) errors."""
    miss = torch.stack([-error, error]).nan_to_num_() - torch.stack(list(spreads))
    # Its slope, taken apart from the graph, makes the backward pass one product.
    slope = miss.detach().sign().div_(2).add_(_SPREAD_LEVEL - 0.5).mul_(presence(error[:1]))
    return (slope * miss).sum()
