"""The optimizers that a recipe names: PyTorch's own, and Muon for batches of matrices."""

import inspect
from collections.abc import Callable, Iterable
from functools import cache

import torch
from torch import Tensor, nn, optim

from citycast.forecasting.recipe import Recipe

_MUON_RATE, _MUON_DECAY = 2.5, 1 / 3
"""Muon's learning rate and weight decay, as multiples of the recipe's."""
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


class Muon(optim.Optimizer):
    """Steps along the momentum with all its singular values near 1, so that weak directions learn as fast as strong.

    Unlike ``torch.optim.Muon`` it takes weights of shape (..., inputs, outputs), each a batch of matrices.
    """

    def __init__(self, matrices: Iterable[Tensor], lr: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.95, "dtype": dtype})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Move each matrix that has a gradient."""
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - group["momentum"])
                step = _orthogonalised(weight.grad.lerp(momentum, group["momentum"]), group["dtype"])
                rate, (inputs, outputs) = group["lr"], weight.shape[-2:]
                weight.mul_(1 - rate * group["weight_decay"]).sub_(step, alpha=rate * max(1, outputs / inputs) ** 0.5)


def _orthogonalised(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Five Newton-Schulz iterations on each (inputs, outputs) matrix, computed in ``dtype``."""
    (inputs, outputs), (linear, cubic, quintic) = matrices.shape[-2:], _NEWTON_SCHULZ
    step = matrices.reshape(-1, inputs, outputs)
    step = (step / (step.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(dtype)
    step = step.mT if inputs > outputs else step
    for _ in range(5):
        gram = step @ step.mT
        step = torch.baddbmm(step, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), step, beta=linear)
    return (step.mT if inputs > outputs else step).reshape(matrices.shape)


@cache
def _eager(kind: type[optim.Optimizer]) -> Callable[..., optim.Optimizer]:
    """An optimizer's class without the decorators that hide its methods from ``torch.compile``.

    Those import the compiler, which takes a second out of a time limit and leaves a cache folder behind. One of them
    also turns gradients off, so ``step`` must be called with them off.
    """
    methods = "add_param_group", "step", "zero_grad", "state_dict", "load_state_dict"
    return type(kind.__name__, (kind,), {name: inspect.unwrap(getattr(kind, name)) for name in methods})


def make_optimizers(network: nn.Module, recipe: Recipe, bfloat16: bool = False) -> list[optim.Optimizer]:
    """The recipe's optimizer. With ``muon`` there are two: Muon for the hidden matrices, and AdamW for the rest."""
    name, rate = recipe.optimizer, recipe.learning_rate
    # AdamW's decoupled decay would be ruinous as the L2 term of the others.
    decay = (0.15 if name in ("adamw", "muon") else 0.0) if recipe.weight_decay is None else recipe.weight_decay
    hidden = network.hidden_matrices() if name == "muon" else []  # type: ignore[operator]
    matrices = [one for one in hidden if one.requires_grad]
    learnt = (weight for weight in network.parameters() if weight.numel() and weight.requires_grad)
    weights = [one for one in learnt if all(one is not other for other in matrices)]
    if name == "rmsprop":
        return [_eager(optim.RMSprop)(weights, rate, alpha=0.9, weight_decay=decay)]
    kind, betas = optim.Adam if name == "adam" else optim.AdamW, (0.9, 0.99 if name == "muon" else 0.999)
    adam = _eager(kind)(weights, rate, betas, weight_decay=decay, fused=not weights[0].is_meta)
    if not matrices:
        return [adam]
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    return [adam, _eager(Muon)(matrices, rate * _MUON_RATE, decay * _MUON_DECAY, dtype)]
