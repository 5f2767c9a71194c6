"""How the stretch up to a cutoff compares with its analogues. Nothing here is learnt."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor

from citycast.features.context import ANALOGUES, DAY_SAMPLES, LATEST_DAYS, RECENT, SAMPLES, Context
from citycast.features.gathering import presence
from citycast.models.citynet.distribution import Root
from citycast.models.citynet.pieces import pieces, whole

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

    @property
    def compared(self) -> Tensor:
        """(window, analogue, 1, sensor) the share of the last day that both have."""
        return self.features[:, :, -2:-1]

    @classmethod
    def in_pieces(cls, context: Context) -> list[Self]:
        """Scale the stretches and compare them, for each piece of the city."""
        parts, root = pieces(context.stretches), Root(context.traits)
        values = [root(context.stretches[..., part].nan_to_num()) for part in parts]
        seen = [presence(context.stretches[..., part]) for part in parts]
        centre, scale = _scale(values, seen, parts, context.traits[:, 2, None, None, None])
        centres, scales = ([one[..., part] for part in parts] for one in (centre, scale))
        found, traffic = zip(*map(cls._of, values, seen, centres, scales, strict=True), strict=True)
        # Rain or a lockdown takes a share of the traffic: much at the peak, and little at night.
        shift, level = torch.stack(traffic).sum(dim=0).unsqueeze(-1)
        city = (shift / level.clamp(min=1e-20))[:, :, _CITY_RATIOS]
        ratios = (torch.cat([one.ratios, city.expand(-1, -1, -1, one.ratios.shape[-1])], dim=2) for one in found)
        return [one._replace(ratios=both.clamp(-1.0, 2.0)) for one, both in zip(found, ratios, strict=True)]

    @classmethod
    def _of(cls, values: Tensor, seen: Tensor, centre: Tensor, scale: Tensor) -> tuple[Self, Tensor]:
        """With only the sensors' own ratios; and their summed shifts and levels, which give the city's."""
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
        theirs = (own - shifts).abs() + 0.2
        traffic = torch.stack([(one * (shares * scale)).sum(dim=-1) for one in (shifts, theirs)])
        ratios, persistence = (shifts / theirs)[:, :, _OWN_RATIOS], _persistence(gaps, both)
        return cls(centre, scale, noise, z, seen, shifts, ratios, torch.cat(features, dim=2), persistence), traffic


def _persistence(gaps: Tensor, both: Tensor) -> Tensor:
    """The correlation of consecutive gaps, over the latest days."""
    gaps, both = gaps[:, :LATEST_DAYS, :WEEK_FROM], both[:, :LATEST_DAYS, :WEEK_FROM]
    newer, older = gaps[:, :, :-1], gaps[:, :, 1:]
    products = (newer * older).sum(dim=1)
    squares = (gaps.square()[:, :, :-1] * both[:, :, 1:] + older.square() * both[:, :, :-1]).sum(dim=1) / 2
    parts = slice(RECENT - 1), slice(RECENT, None)
    ratios = [(products[:, one].sum(dim=1) + 0.005) / (squares[:, one].sum(dim=1) + 0.01) for one in parts]
    return torch.stack(ratios, dim=1).clamp(0.02, 0.995)


def _scale(
    values: Sequence[Tensor], seen: Sequence[Tensor], parts: Sequence[slice], rounded: Tensor
) -> tuple[Tensor, Tensor]:
    """The mean and deviation of the last days, the latest counting most. A series with no value takes the city's."""
    ages = [0.85**age if age <= LATEST_DAYS else 1e-3 for age in range(1 + ANALOGUES)]
    samples = [1.0 if RECENT <= one < WEEK_FROM else 0.1 if one < RECENT else 0.01 for one in range(SAMPLES)]
    weights = (values[0].new_tensor(ages)[:, None] * values[0].new_tensor(samples)).view(1, -1)

    def total(cells: Iterable[Tensor]) -> Tensor:
        return whole([(weights @ one.flatten(1, 2)).unsqueeze(1) for one in cells], -1)

    count = total(seen)
    known = (count > 0).float()

    def mean(cells: Iterable[Tensor]) -> Tensor:
        own = total(cells) / count.clamp(min=1e-20)
        return own + (1 - known) * own.sum(dim=-1, keepdim=True) / known.sum(dim=-1, keepdim=True).clamp(min=1)

    centre = mean(map(torch.mul, values, seen, strict=True))
    each = zip(values, seen, parts, strict=True)
    variance = mean(((own - centre[..., part]) * read).square() for own, read, part in each)
    return centre, (variance + (0.01 * centre).square() + 0.04 * rounded).clamp(min=1e-14).sqrt()
