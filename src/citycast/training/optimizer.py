"""AdamW, Adam and RMSprop, by PyTorch's own update functions.

The ``torch.optim`` classes import the compiler when first used, which takes most of a second out of a time
limit and leaves a cache folder behind. Their functional forms do neither.
"""

import torch
from torch import nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop

from citycast.training.recipe import Recipe


class Optimizer:
    """Finds the gradients, clips them and applies them."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        self.recipe = recipe
        # AdamW's decoupled decay would be ruinous as the L2 term of the others.
        usual_decay = 0.15 if recipe.optimizer == "adamw" else 0.0
        self.decay = usual_decay if recipe.weight_decay is None else recipe.weight_decay
        self.weights: list[torch.Tensor] = list(network.parameters())
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.steps = [weight.new_zeros(()) for weight in self.weights]

    @torch.no_grad()
    def step(self, loss: torch.Tensor, rate: float) -> None:
        """Move the weights down the gradient of ``loss``, at this learning rate."""
        recipe, weights = self.recipe, self.weights
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, weights, materialize_grads=True)]
        if recipe.clip:
            norm = nn.utils.get_total_norm(gradients, foreach=True)
            shrink = (recipe.clip / (norm + 1e-6)).clamp(max=1)
            gradients = [gradient * shrink for gradient in gradients]
        if recipe.optimizer == "rmsprop":
            rmsprop(
                weights,
                gradients,
                self.squares,
                [],
                [],
                self.steps,
                foreach=False,
                lr=rate,
                alpha=0.9,
                eps=1e-8,
                weight_decay=self.decay,
                momentum=0,
                centered=False,
            )
        else:
            adam(
                weights,
                gradients,
                self.means,
                self.squares,
                [],
                self.steps,
                fused=True,
                decoupled_weight_decay=recipe.optimizer == "adamw",
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=rate,
                weight_decay=self.decay,
                eps=1e-8,
                maximize=False,
            )
