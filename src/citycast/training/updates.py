"""One update of the weights."""

import torch
from torch import Tensor

from citycast.data import Array
from citycast.features.windows import Windows
from citycast.models.base import Network
from citycast.training.losses import masked_loss
from citycast.training.optimizer import Optimizer
from citycast.training.recipe import Recipe


def uses_bfloat16(precision: str, device: torch.device) -> bool:
    """Whether to train in bfloat16. It pays only on hardware that has it natively."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return bool(torch.cpu._is_avx512_bf16_supported())


class Updater:
    """Takes one step of the optimizer on a batch of cutoffs."""

    def __init__(self, network: Network, windows: Windows, recipe: Recipe) -> None:
        self.network, self.windows, self.recipe = network, windows, recipe
        self.device = next(network.parameters()).device
        self.bfloat16 = uses_bfloat16(recipe.precision, self.device)
        self.loss = recipe.loss or ("mae" if windows.pipeline.kind == "speed" else "mse")
        self.unit = float(windows.pipeline.deviation[0]) if recipe.loss_units == "original" else 1.0
        self.optimizer = Optimizer(network, recipe)

    def __call__(self, cutoffs: Array, rate: float) -> Tensor:
        """Update the weights at this learning rate, and give the loss that they had."""
        windows = self.windows
        inputs, actual = windows.inputs(cutoffs), windows.actual(cutoffs, windows.needs.trained_steps)
        x = torch.from_numpy(inputs).to(self.device)
        target = torch.from_numpy(windows.pipeline.scale(actual) - windows.anchor(cutoffs, inputs)).to(self.device)
        if not self.network.training:
            self.network.train()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
            forecast = self.network(x).float()
        if windows.needs.original_units:
            forecast = (forecast - float(windows.pipeline.mean[0])) / float(windows.pipeline.deviation[0])
        loss = masked_loss(forecast * self.unit, target * self.unit, self.loss, self.recipe.huber_delta)
        self.optimizer.step(loss, rate)
        return loss.detach()
