"""How the stretch up to a cutoff compares with its analogues. Nothing here is learnt."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from citycast.features.context import ANALOGUES, DAY_SAMPLES, LATEST_DAYS, RECENT, SAMPLES, Context
from citycast.features.gathering import presence
from citycast.models.citynet.distribution import Root

WEEK_FROM = RECENT + DAY_SAMPLES
_SPANS = [(0, 1), (0, 3), (RECENT, RECENT + 6), (0, RECENT), (RECENT, WEEK_FROM), (WEEK_FROM, SAMPLES)]
"""The samples that are averaged: the last step, three steps, six hours, all recent steps, the day and the week."""
_OWN_RATIOS, _CITY_RATIOS = [1, 2, 4, 5], [1, 2, 4]
"""The spans whose shifts are also taken as shares of the analogue's level."""
SHIFTS, RATIOS, FEATURES = len(_SPANS), len(_OWN_RATIOS) + len(_CITY_RATIOS), len(_SPANS) + 12


def softened(values: Tensor) -> Tensor:
    """Nearly the values while they are small, and never beyond 6."""
    return values / (1 + values.abs() / 6)


class Comparison(NamedTuple):
    """Values are z-scores by each series' own recent days. The sensors are the last axis."""

    centre: Tensor
    """(window, 1, 1, sensor), as the scale is."""
    scale: Tensor
    noise: Tensor
    """(window, 1, 1, sensor) how far the stretch lies from the analogues that are most like it."""
    stretches: Tensor
    """(window, 1 + analogue, sample, sensor), with 0 where missing."""
    seen: Tensor
    shifts: Tensor
    """(window, analogue, span, sensor) by how much the stretch lies above each analogue's."""
    ratios: Tensor
    """(window, analogue, ratio, sensor) by what share it lies above: at the sensor, and then in the whole city."""
    features: Tensor
    """(window, analogue, feature, sensor)."""
    persistence: Tensor
    """(window, 2, sensor) how much of a gap to an analogue is left after a step, and after an hour."""

    @classmethod
    def of(cls, context: Context) -> Self:
        """Scale the stretches, and compare them."""
        values, seen = Root(context.traits)(context.stretches.nan_to_num()), presence(context.stretches)
        centre, scale = _scale(values, seen, context.traits[:, 2, None, None, None])
        z = (values - centre) * (seen / scale)
        both = seen[:, :1] * seen[:, 1:]
        gaps = (z[:, :1] - z[:, 1:]) * both
        spans = z.new_tensor(
            [[(start <= one < end) / (end - start) for one in range(SAMPLES)] for start, end in _SPANS]
        )
        shares = spans @ both
        shifts, distances = (spans @ gaps) / (shares + 1e-6), (spans[-3:] @ gaps.abs()) / (shares[:, :, -3:] + 1e-6)
        levels = (spans[-3:-1] @ z[:, 1:]) / (spans[-3:-1] @ seen[:, 1:] + 1e-6)
        swing = spans[-2:-1] @ (gaps * z[:, 1:])

        closeness = (shares[:, :, -3:-1] / (distances[:, :, :2] + 0.05)).square()
        total = closeness.sum(dim=(1, 2), keepdim=True) + 0.05
        noise = ((closeness * distances[:, :, :2]).sum(dim=(1, 2), keepdim=True) + 0.025) / total + 0.02
        features = [softened(torch.cat([shifts, swing], dim=2) / noise), (distances / noise + 0.1).log()]
        features += [softened(levels), softened(shifts[:, :, -3:-1]), shares[:, :, :1], shares[:, :, -3:]]
        own = (spans @ z[:, :1]) / (spans @ seen[:, :1] + 1e-6) + centre / scale
        ratios = _ratios(shifts, (own - shifts).abs() + 0.2, shares * scale)
        return cls(centre, scale, noise, z, seen, shifts, ratios, torch.cat(features, dim=2), _persistence(gaps, both))


def _ratios(shifts: Tensor, levels: Tensor, weights: Tensor) -> Tensor:
    """Rain or a lockdown takes a share of the traffic: much at the peak, and little at night."""
    city = (shifts * weights).sum(dim=-1, keepdim=True) / (levels * weights).sum(dim=-1, keepdim=True).clamp(min=1e-20)
    ratios = [(shifts / levels)[:, :, _OWN_RATIOS], city[:, :, _CITY_RATIOS].expand(-1, -1, -1, shifts.shape[-1])]
    return torch.cat(ratios, dim=2).clamp(-1.0, 2.0)


def _persistence(gaps: Tensor, both: Tensor) -> Tensor:
    """The correlation of consecutive gaps, over the latest days."""
    gaps, both = gaps[:, :LATEST_DAYS, :WEEK_FROM], both[:, :LATEST_DAYS, :WEEK_FROM]
    newer, older = gaps[:, :, :-1], gaps[:, :, 1:]
    products = (newer * older).sum(dim=1)
    squares = (gaps.square()[:, :, :-1] * both[:, :, 1:] + older.square() * both[:, :, :-1]).sum(dim=1) / 2
    parts = slice(RECENT - 1), slice(RECENT, None)
    ratios = [(products[:, one].sum(dim=1) + 0.005) / (squares[:, one].sum(dim=1) + 0.01) for one in parts]
    return torch.stack(ratios, dim=1).clamp(0.02, 0.995)


def _scale(values: Tensor, seen: Tensor, whole: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of the last days, the latest counting most. A series with no value takes the city's."""
    ages = [0.85**age if age <= LATEST_DAYS else 1e-3 for age in range(1 + ANALOGUES)]
    parts = [1.0 if RECENT <= one < WEEK_FROM else 0.1 if one < RECENT else 0.01 for one in range(SAMPLES)]
    weights = (values.new_tensor(ages)[:, None] * values.new_tensor(parts)).view(1, -1)

    def total(cells: Tensor) -> Tensor:
        return (weights @ cells.flatten(1, 2)).unsqueeze(1)

    count = total(seen)
    known = (count > 0).float()

    def mean(cells: Tensor) -> Tensor:
        own = total(cells) / count.clamp(min=1e-20)
        return own + (1 - known) * own.sum(dim=-1, keepdim=True) / known.sum(dim=-1, keepdim=True).clamp(min=1)

    centre = mean(values * seen)
    variance = mean(((values - centre) * seen).square())
    return centre, (variance + (0.01 * centre).square() + 0.04 * whole).clamp(min=1e-14).sqrt()
