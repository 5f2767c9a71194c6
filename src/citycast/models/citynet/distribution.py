"""What CityNet forecasts: a mean and nine quantiles, from which any other follows, and the loss that trains them."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from citycast.features.gathering import maybe

LEVELS = (0.005, 0.025, 0.1, 0.25, 0.5, 0.75, 0.9, 0.975, 0.995)
LOW, MEDIAN, HIGH = map(LEVELS.index, (0.1, 0.5, 0.9))
NORMAL_SCORES = tuple(NormalDist().inv_cdf(level) for level in LEVELS)

_LOSS_WEIGHTS = (0.5, 0.5, 1.0, 0.3, 1.0, 0.3, 1.0, 0.5, 0.5)
_MEAN_WEIGHT = 0.1


class Root(NamedTuple):
    """Counts go by their root, whose noise is alike at every level. Other readings stay as they are.

    A whole number stands for all values that round to it, so a count of 0 begins at -0.5.
    """

    traits: Tensor
    """(window, 4), as ``Sampling`` has them."""

    def _flags(self, like: Tensor) -> tuple[Tensor, Tensor]:
        counts, _, whole, _ = self.traits.view(-1, 4, *[1] * (like.ndim - 1)).unbind(dim=1)
        return counts > 0, whole / 2

    def __call__(self, values: Tensor) -> Tensor:
        counts, half = self._flags(values)
        if not maybe(counts.any()):
            return values
        roots = (values + half).clamp(min=0).sqrt()
        return torch.where(counts, roots, values) if maybe(~counts.all()) else roots

    def undone(self, roots: Tensor) -> Tensor:
        """The values in the user's units."""
        counts, half = self._flags(roots)
        return torch.where(counts, roots.clamp(min=0).square() - half, roots)

    def dithered(self, values: Tensor, noise: Tensor) -> Tensor:
        """Whole numbers spread evenly over what rounds to them, by ``noise`` from 0 to 1."""
        return values + self._flags(values)[1] * (2 * noise - 1)


class Distribution(NamedTuple):
    """Each is (window, step, sensor), and the quantiles have an axis of levels before the steps."""

    roots: Tensor
    """The quantiles at ``LEVELS``, by their root."""
    mean: Tensor
    """For counts, in the user's units."""
    root: Root

    @classmethod
    def joined(cls, parts: Sequence[Distribution]) -> Distribution:
        """The steps of these, one after another."""
        roots, means, _ = zip(*parts, strict=True)
        return cls(torch.cat(roots, dim=2), torch.cat(means, dim=1), parts[0].root) if parts[1:] else parts[0]

    @property
    def point(self) -> Tensor:
        """The mean of counts, and otherwise the median."""
        return torch.where(self.root.traits[:, :1, None] > 0, self.mean, self.roots[:, MEDIAN])

    def shared(self, unknown: Tensor) -> Distribution:
        """With each (window, sensor) ``unknown`` one as the average sensor, in a band that covers the others."""
        known = (~unknown).float()[:, None, None]

        def average(values: Tensor) -> Tensor:
            return (values * known).sum(dim=-1, keepdim=True) / known.sum(dim=-1, keepdim=True).clamp(min=1)

        medians, scores = self.roots[:, MEDIAN : MEDIAN + 1], self.roots.new_tensor(NORMAL_SCORES)[:, None, None]
        roots = average(self.roots) + scores * average((medians - average(medians)).square()).detach().sqrt()
        mean = torch.where(unknown[:, None], average(self.mean[:, None])[:, 0], self.mean)
        return self._replace(roots=torch.where(unknown[:, None, None], roots, self.roots), mean=mean)

    def quantiles(self, levels: Sequence[float]) -> Tensor:
        """(window, level, step, sensor) in the user's units, along straight lines between the normal scores."""
        found = []
        for score in (NormalDist().inv_cdf(level) for level in levels):
            upper = int(np.clip(np.searchsorted(NORMAL_SCORES, score), 1, len(LEVELS) - 1))
            low, high = NORMAL_SCORES[upper - 1 : upper + 1]
            found.append(self.roots[:, upper - 1].lerp(self.roots[:, upper], (score - low) / (high - low)))
        return self.root.undone(torch.stack(found, dim=1))

    def losses(self, actual: Tensor) -> Tensor:
        """(window, step, sensor) the pinball loss in about the user's units, and 0 where the actual value is missing.

        A count adds a little of the Poisson deviance of its mean.
        """
        present, actual = ~actual.isnan(), actual.nan_to_num()
        levels, weights = (actual.new_tensor(one)[:, None, None] for one in (LEVELS, _LOSS_WEIGHTS))
        misses = self.root(self.root.dithered(actual, torch.rand_like(actual))).unsqueeze(1) - self.roots
        pinball = (misses * (levels - (misses < 0).float()) * weights).sum(dim=1) / 3
        low, high = self.roots[:, LOW].detach(), self.roots[:, HIGH].detach()
        slope = low.clamp(min=0) + high.clamp(min=0) + 1e-6  # the units that a step of the root is worth
        count, mean = actual.clamp(min=0), self.mean + 1e-6
        deviance = mean - count + torch.xlogy(count, count) - count * mean.log()
        of_counts = slope * (pinball + _MEAN_WEIGHT * deviance / (high - low + 0.1 * slope))
        return torch.where(self.root.traits[:, :1, None] > 0, of_counts, pinball) * present
