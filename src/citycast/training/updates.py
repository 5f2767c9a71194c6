"""One update of the weights. On a GPU it is queued, and nothing waits for it."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from citycast.core.data import Array
from citycast.core.devices import has_bfloat16, reseed
from citycast.features.encoder import Batch, Prediction
from citycast.features.gathering import on, take
from citycast.features.outages import Outage
from citycast.features.series import Cutoffs
from citycast.features.windows import Windows
from citycast.forecasting.recipe import Recipe
from citycast.models.base import Network
from citycast.training.distributed import ProcessGroup
from citycast.training.losses import TargetLoss, target_losses
from citycast.training.optimizer import make_optimizers

_DARK_WINDOWS, _SHORT_WINDOWS = 0.25, 0.15
_AIMS = {
    "mae": "the median by MAE",
    "mse": "the mean by MSE",
    "rmse": "the mean by RMSE",
    "huber": "the least Huber loss",
    "quantile": "the median and its band by the pinball loss",
    "poisson": "the mean by Poisson likelihood",
}


class _Objective(nn.Module):
    """The network and its losses as one module, which is what is compiled and shared between processes."""

    def __init__(self, network: Network, losses: Sequence[TargetLoss], bfloat16: bool) -> None:
        super().__init__()
        self.network, self.losses, self.mixed = network, losses, bfloat16

    def forward(self, x: Tensor, batches: Sequence[Batch], actual: Sequence[Tensor]) -> Tensor:
        """For each target, the sum of its losses."""
        with torch.autocast("cuda" if x.is_cuda else "cpu", torch.bfloat16, enabled=self.mixed):
            predictions = self.network.predict(x).by_target(len(batches))
        return torch.stack(list(map(TargetLoss.__call__, self.losses, predictions, batches, actual, strict=True)))


class Updater:
    """Takes one step of the optimizer on a batch of cutoffs. What is random in it depends only on ``done``."""

    def __init__(self, network: Network, windows: Sequence[Windows], recipe: Recipe, processes: ProcessGroup) -> None:
        self.network, self.windows, self.recipe, self.processes = network, windows, recipe, processes
        self.done, device = 0, windows[0].device
        self.bfloat16 = has_bfloat16(device) if recipe.precision == "auto" else recipe.precision == "bfloat16"
        self.losses = target_losses(windows, recipe)
        self.optimizers = make_optimizers(network, recipe, self.bfloat16)
        self._usable = [on(device, one.usable) for one in windows]
        self._counts = np.stack([np.count_nonzero(one.usable, axis=1) for one in windows])
        self._weights = np.ones(len(windows))
        objective = processes.joint(self._objective())
        mode = "reduce-overhead" if device.type == "cuda" else None
        self._summed = torch.compile(objective, mode=mode, dynamic=False) if recipe.compile else objective

    def _objective(self) -> nn.Module:
        return _Objective(self.network, self.losses, self.bfloat16)

    @property
    def aims(self) -> str:
        """What it trains for, in words."""
        return " and ".join(dict.fromkeys(_AIMS[loss.name] for loss in self.losses))

    def balance(self, cutoffs: Array) -> None:
        """Weigh each target by its loss at these cutoffs before any training, so that none drowns another."""
        _, batches, actual = self._examples(self.windows[0].at(cutoffs))
        sizes = []
        for loss, batch, own in zip(self.losses, batches, actual, strict=True):
            nothing = torch.zeros_like(own)[None]
            total = loss(Prediction(nothing, (nothing, nothing) if self.network.spread else ()), batch, own)
            sizes.append(float(total / (~own.isnan()).sum().clamp(min=1)) ** (0.5 if loss.name == "rmse" else 1))
        known = np.where(np.array(sizes) > 0, sizes, max(sizes) or 1)
        self._weights = known.mean() / known / len(known)

    def _examples(self, at: Cutoffs) -> tuple[Tensor, list[Batch], list[Tensor]]:
        """The network's input, and each target's batch and actual values."""
        encoder, series = self.windows[0].encoder, [one.series for one in self.windows]
        rows = at.rows + series[0].constant(encoder.trained_steps)
        pairs = zip(self._usable, series, strict=True)
        actual = [torch.where(take(usable, rows), take(one.values, rows)[..., 0], math.nan) for usable, one in pairs]
        return *encoder.encode(series, at), actual

    def _mean_losses(self, cutoffs: Array, share: slice, random: np.random.Generator) -> Tensor:
        """What this share of the cutoffs adds to each target's mean loss over them all."""
        windows, encoder, outage = self.windows[0], self.windows[0].encoder, None
        if encoder.outages:
            shape = len(cutoffs), len(windows.preprocessor.ids)
            outage = Outage.draw(random, shape, encoder.reach, _DARK_WINDOWS, _SHORT_WINDOWS)
        reseed(int(random.integers(2**62)) + self.processes.rank, windows.device)
        counts = self._counts[:, cutoffs[:, None] + np.array(encoder.trained_steps)].sum(axis=(1, 2)).clip(min=1)
        shares = on(windows.device, np.asarray(1 / counts, np.float32))
        return self._summed(*self._examples(windows.at(cutoffs[share], outage and outage[share]))) * shares

    def __call__(self, cutoffs: Array, rate: float) -> Tensor:
        """Update the weights at this learning rate, and give the loss that they had."""
        processes, random = self.processes, np.random.default_rng([self.recipe.seed, self.done])
        share = processes.share(len(cutoffs))
        idle = share.start == share.stop  # it must still take part in the exchange of gradients
        if not self.network.training:
            self.network.train()
        part = self._mean_losses(cutoffs, slice(1) if idle else share, random) * (0 if idle else 1)
        weights = on(self.windows[0].device, np.asarray(self._weights, np.float32))
        loss = processes.total(part.detach())
        if self.recipe.loss == "rmse":
            loss = loss.clamp(min=1e-12).sqrt()
            part = part / (2 * loss)
        ((part * weights).sum() * processes.size).backward()
        if self.recipe.clip:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate * (optimizer.defaults["lr"] / self.recipe.learning_rate)
            with torch.no_grad():
                optimizer.step()
            optimizer.zero_grad()
        self.done += 1
        return (loss * weights).sum()
