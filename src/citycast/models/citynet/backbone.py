"""The part of CityNet that is pretrained. None of its weights belongs to a sensor, a step or a horizon.

``summarise`` sums up each sensor's context once for a cutoff. ``forecast`` then weighs the analogues for each step.
"""

from functools import reduce
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from citycast.features.context import (
    MARGIN,
    NOW_FEATURES,
    PAIR_FEATURES,
    RECENT,
    SAMPLES,
    STEP_FEATURES,
    Context,
    Outlook,
)
from citycast.features.gathering import presence
from citycast.models.citynet.comparison import FEATURES, RATIOS, SHIFTS, WEEK_FROM, Comparison, softened
from citycast.models.citynet.distribution import HIGH, LOW, MEDIAN, NORMAL_SCORES, Distribution, Root
from citycast.models.citynet.layers import MESSAGE, MessagePassing, Residual, normalised, two_layers
from citycast.models.citynet.neighbours import EDGE_FEATURES, Neighbours
from citycast.models.citynet.pieces import pieces, whole

_TOKEN, _KEY, _NOTES, _CALENDAR = 32, 12, 4, 8
_GROUPS, _STEP_MESSAGE = 8, 8
_SMOOTHINGS = 3
_BORROWED = 2 * (1 + _SMOOTHINGS)
"""The analogues' mean and its smoothings, at the neighbours and at like sensors. Sparse counts need their shape."""
_MOST_SENSORS = 32
"""A larger city looks to the network as one of this size, the largest that it is pretrained on."""
_FREE_GROWTH = 0.03
"""A ratio that needs no evidence, by which a step can grow or shrink for its place in the calendar."""
_MASKED = 1e4


class Summary(NamedTuple):
    """What the network makes of the context. Each is (window, sensor, ...)."""

    state: Tensor
    departures: Tensor
    """The recent steps' departures from the usual."""
    keys: Tensor
    """(window, sensor, analogue, key), by which a step finds the analogues that suit it."""
    notes: Tensor
    """(window, sensor, analogue, note): each analogue's shifts, what was learnt of it, and its ratios."""
    last: Tensor
    centre: Tensor
    scale: Tensor
    noise: Tensor
    persistence: Tensor
    gathering: Tensor
    """(window, sensor, group) each sensor's share in each group of like sensors. One with no reading has none."""
    sharing: Tensor
    """(window, sensor, group) how much each sensor takes from each group."""
    root: Root

    def of(self, sensors: slice) -> Self:
        """That of some sensors."""
        return self._replace(**{name: one[:, sensors] for name, one in self._asdict().items() if name != "root"})


class _Steps(NamedTuple):
    """What sensors make of their steps before they hear from others. Each is (window, sensor, step, ...)."""

    state: Tensor
    sent: Tensor
    """A message, and the analogues' mean with its smoothings."""
    left: Tensor
    """How much is left of a gap to an analogue."""
    values: Tensor
    """(..., head, 1) the analogues' mean."""
    moves: Tensor
    """(..., head, move) what may be added to that."""


class Backbone(nn.Module):
    """``width`` is that of a sensor's state, and ``step_width`` that of each of its steps."""

    def __init__(self, width: int = 192, step_width: int = 80, layers: int = 3, heads: int = 4) -> None:
        super().__init__()
        self.width, self.step_width, self.heads = width, step_width, heads
        self.token = nn.Linear(FEATURES, _TOKEN, bias=False)
        self.shared_token = two_layers(FEATURES + PAIR_FEATURES, _TOKEN, _TOKEN)
        self.token_roles = nn.Linear(_TOKEN, _KEY + _NOTES + 2)
        self.input = nn.Linear(3 * SAMPLES + RECENT - 1 + 10 + _TOKEN + NOW_FEATURES + 1, width)
        self.layers = nn.ModuleList(Residual(width) for _ in range(layers))
        self.messages = nn.ModuleList(MessagePassing(width) for _ in range(2))
        self.groups, self.from_groups = nn.Linear(width, 2 * _GROUPS + MESSAGE), nn.Linear(MESSAGE, width)

        self.to_steps, self.lead = nn.Linear(width, 2 * step_width), two_layers(STEP_FEATURES, 64, 2 * step_width)
        self.left = nn.Linear(2, step_width, bias=False)
        self.calendar = two_layers(PAIR_FEATURES, 32, _CALENDAR)
        self.query = nn.Linear(step_width, heads * (_KEY + _CALENDAR + 2))
        self.evidence = nn.Linear(heads * (_SMOOTHINGS + SHIFTS + _NOTES + 7) + RATIOS + 1, step_width)
        self.step_layers = nn.ModuleList(Residual(step_width) for _ in range(2))
        self.step_message, self.step_gate = nn.Linear(step_width, _STEP_MESSAGE), two_layers(EDGE_FEATURES, 16, 1)
        self.from_others = nn.Linear(2 * _STEP_MESSAGE + _BORROWED, step_width, bias=False)
        self._outputs = [1 + heads, _SMOOTHINGS + SHIFTS, 1, 1, 1, len(NORMAL_SCORES) - 1, RATIOS + 1, _BORROWED]
        self.output = nn.Linear(step_width, sum(self._outputs))
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def hidden_matrices(self) -> list[Tensor]:
        """The weights that the Muon optimizer is for."""
        large = (one for one in self.parameters() if one.ndim == 2 and min(one.shape) >= 32 and one.numel() > 2048)
        return [one for one in large if one is not self.output.weight]

    def summarise(self, context: Context, neighbours: Neighbours) -> Summary:
        """Compare each sensor's stretch with its analogues, and with those of its neighbours and of like sensors."""
        found = Comparison.in_pieces(context)
        features = reduce(torch.add, ((one.features * one.compared).sum(dim=-1) for one in found))
        compared = reduce(torch.add, (one.compared.sum(dim=-1) for one in found))
        shared = self.shared_token(torch.cat([features / (compared + 1e-3), context.pairs], dim=-1))
        each = zip(*(self._sensors(one, shared, context.traits) for one in found), strict=True)
        x, read, recent, keys, notes, *numbers = map(whole, each)
        general = torch.cat([context.now, ((read > 0).float().sum(dim=1).clamp(1, _MOST_SENSORS) / 8).log()], dim=1)
        state = self.input(torch.cat([x, general.unsqueeze(1).expand(-1, x.shape[1], -1)], dim=-1))

        for index, layer in enumerate(self.layers[:-1]):
            state = layer(state)
            state = self.messages[index](state, neighbours) if index < len(self.messages) else state
        gathering, sharing, sent = self.groups(normalised(state)).split([_GROUPS, _GROUPS, MESSAGE], dim=-1)
        gathering, sharing = (gathering - _MASKED * (read == 0)).softmax(dim=1), sharing.softmax(dim=-1)
        state = self.layers[-1](state + self.from_groups(sharing @ (gathering.mT @ sent)))
        return Summary._make([state, recent, keys, notes, *numbers, gathering, sharing, Root(context.traits)])

    def _sensors(self, found: Comparison, shared: Tensor, traits: Tensor) -> tuple[Tensor, ...]:
        """Each sensor's inputs, how much of it was read, and its summary from departures to persistence."""
        z, seen, noise = found.stretches, found.seen, found.noise[:, 0]
        tokens = (self.token(found.features.permute(0, 3, 1, 2)) + shared.unsqueeze(1)).relu()
        keys, notes, logits = self.token_roles(tokens).split([_KEY, _NOTES, 2], dim=-1)

        weights = logits.permute(3, 0, 2, 1).float().clamp(-12.0, 12.0).contiguous().exp().unsqueeze(3)
        departures = []
        for weight, part in zip(weights, (slice(WEEK_FROM), slice(WEEK_FROM, None)), strict=True):
            total = (weight * seen[:, 1:, part]).sum(dim=1)
            usual = (weight * z[:, 1:, part]).sum(dim=1) / total.clamp(min=1e-9)
            departures.append(softened((z[:, 0, part] - usual) / noise) * seen[:, 0, part] * (total > 0))
        share = (weights[0] * found.compared)[:, :, 0].mT.contiguous().unsqueeze(2)
        pooled = _weighted(share / (share.sum(dim=-1, keepdim=True) + 1e-6), tokens.mT)[:, :, 0]

        own, known = z[:, 0], seen[:, 0]
        last = (own * known * (known.cumsum(dim=1) == 1)).sum(dim=1, keepdim=True)
        changes = (own[:, : RECENT - 1] - own[:, 1:RECENT]) * known[:, : RECENT - 1] * known[:, 1:RECENT]
        centre, scale, rounded = found.centre[:, 0], found.scale[:, 0], traits[:, 2, None, None]
        top, bottom = z.amax(dim=1).amax(dim=1, keepdim=True), z.amin(dim=1).amin(dim=1, keepdim=True)
        unrest = changes.abs().mean(dim=1, keepdim=True)
        sizes = [
            noise.log() / 2 + 1,
            (unrest / noise + 0.02).log(),
            rounded * scale.log(),
            seen.mean(dim=(1, 2))[:, None],
        ]
        sizes.insert(0, (1 - found.persistence).log() / 2)
        edges = torch.cat([last, top, bottom, centre / scale / 3], dim=1)
        x = torch.cat([*departures, softened(torch.cat([own, changes / noise, edges], dim=1)), known, *sizes], dim=1)
        notes = torch.cat([found.shifts.permute(0, 3, 1, 2), notes, found.ratios.permute(0, 3, 1, 2)], dim=-1)
        numbers = last.mT, centre.mT, scale.mT, noise.mT, found.persistence.mT
        inputs, recent = torch.cat([x.mT, pooled], dim=-1), departures[0][:, :RECENT].mT
        return inputs, sizes[-1].mT, recent, keys.contiguous(), notes, *numbers

    def forecast(
        self, summary: Summary, outlook: Outlook, neighbours: Neighbours, further: Tensor | None = None
    ) -> Distribution:
        """The distribution at the outlook's steps.

        ``further`` (window, sensor, step, step width + 1) is added to the steps' states and to their medians.
        """
        parts, found = pieces(outlook.values), []
        more = [None if further is None else further[:, part] for part in parts]
        steps = [
            self._steps(summary.of(part), outlook._replace(values=outlook.values[..., part]), added)
            for part, added in zip(parts, more, strict=True)
        ]
        sent = whole([one.sent for one in steps]).flatten(2)
        of_groups = summary.gathering.mT @ sent
        for part, own, added in zip(parts, steps, more, strict=True):
            near = self._near(Neighbours(*(one[:, part] for one in neighbours)), sent, sent[:, part])
            alike = summary.sharing[:, part] @ of_groups - sent[:, part]
            heard = torch.stack([one.view_as(own.sent) for one in (near, alike)], dim=3)
            found.append(self._quantiles(summary.of(part), own, heard, added))
        roots, tilt = map(whole, zip(*found, strict=True))
        return _distribution(roots.permute(0, 3, 2, 1), tilt[..., 0].mT, summary.root)

    def _steps(self, summary: Summary, outlook: Outlook, further: Tensor | None) -> _Steps:
        """Weigh the analogues of some sensors."""
        last, centre, scale, noise = (one.unsqueeze(-1) for one in summary[4:8])
        base, swing = self.to_steps(normalised(summary.state)).unsqueeze(2).chunk(2, dim=-1)
        offset, gain = self.lead(outlook.steps).unsqueeze(1).chunk(2, dim=-1)
        left = (summary.persistence.log().unsqueeze(2) * outlook.leads.unsqueeze(1)).exp()
        x = torch.addcmul(base + offset, swing, gain) + self.left(left)
        x = x if further is None else x + further[..., :-1]

        values, smoothings, shifts, ratios, rest = self._weighed(summary, outlook, x)
        usual, levels = values.mean(dim=3), values + (centre / scale).unsqueeze(-1)
        apart = torch.cat([values - last[..., None], values - usual.unsqueeze(3), smoothings, shifts], dim=-1)
        each = torch.cat([softened(apart / noise[..., None]), softened(values), rest], dim=-1).flatten(3)
        x = x + self.evidence(torch.cat([each, softened(6 * ratios.mean(dim=3)), softened(levels.mean(dim=3))], dim=-1))
        x = self.step_layers[0](x)
        sent = torch.cat([self.step_message(normalised(x)), usual, smoothings.mean(dim=3)], dim=-1)
        moves = [smoothings, shifts, F.pad(ratios, (0, 1), value=_FREE_GROWTH) * levels.clamp(-12.0, 12.0)]
        return _Steps(x, sent, left[..., :1], values, torch.cat(moves, dim=-1))

    def _quantiles(
        self, summary: Summary, steps: _Steps, heard: Tensor, further: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Their roots, and the mean's tilt. ``heard`` is what neighbours and like sensors sent, less one's own."""
        last, centre, scale, noise = (one.unsqueeze(-1) for one in summary[4:8])
        messages, borrowed = heard[..., :_STEP_MESSAGE].flatten(3), heard[..., _STEP_MESSAGE:].flatten(3)
        others = self.from_others(torch.cat([messages, softened(borrowed / noise)], dim=-1))
        x = self.step_layers[1](steps.state + others)

        outputs = self.output(normalised(x)).float().split(self._outputs, dim=-1)
        mix, factors, correction, tilt, breadth, gaps, growth, borrowing = outputs
        mix = mix.softmax(dim=-1)
        factors = factors + F.pad(steps.left, (_SMOOTHINGS, SHIFTS - 1))  # at first, the last gap fades as is usual
        adjusted = steps.values[..., 0] + (steps.moves * torch.cat([factors, growth], -1).unsqueeze(3)).sum(-1)
        median = mix[..., :1] * last + (mix[..., 1:] * adjusted).sum(dim=-1, keepdim=True) + noise * correction
        median = median + (1 - mix[..., :1]) * (borrowed * borrowing).sum(dim=-1, keepdim=True) / 2
        median = median if further is None else median + further[..., -1:]
        gaps = (breadth + gaps).clamp(-9.0, 6.0).exp() * noise
        return centre + scale * (median + gaps @ _from_median(gaps)), tilt

    def _weighed(self, summary: Summary, outlook: Outlook, x: Tensor) -> tuple[Tensor, ...]:
        """Each (window, sensor, step, head, ...): the analogues' mean, its smoothings, shifts, ratios, and the rest."""
        values = outlook.values.permute(0, 3, 1, 2).contiguous()
        values, seen = summary.root(values.nan_to_num()), presence(values)
        z = (values - summary.centre.unsqueeze(-1)) * (seen / summary.scale.unsqueeze(-1))
        own, present = (one[:, :, MARGIN:-MARGIN] for one in (z, seen))
        beside = [
            (total - count * own) * (present / (count + 1))
            for total, count in zip(_sums_beside(z), _sums_beside(seen), strict=True)
        ]
        alike = outlook.pairs[..., 0].unsqueeze(1) * present
        prior = (alike + 0.05 * present) * (outlook.pairs[..., 4] + 0.1).unsqueeze(1)
        usual = (prior * own).sum(dim=-1, keepdim=True) / (prior.sum(dim=-1, keepdim=True) + 1e-6)
        apart = (own - usual) * present

        queries = self.query(normalised(x)).unflatten(-1, (self.heads, -1))
        by_key, by_calendar, leaning, trimming = queries.split([_KEY, _CALENDAR, 1, 1], dim=-1)
        logits = (by_key.flatten(2, 3) @ summary.keys.mT).view(*by_key.shape[:-1], -1)
        logits = logits + torch.einsum("bnhac,bhjc->bnhaj", by_calendar, self.calendar(outlook.pairs))
        outlying = softened(apart / (summary.noise.unsqueeze(-1) + 0.1)).unsqueeze(3)
        logits = logits.addcmul(leaning, outlying).addcmul(trimming, outlying.abs())
        weights = (logits + (_MASKED * (present - 1)).unsqueeze(3)).softmax(dim=-1)

        shifted = apart + summary.notes[:, :, None, :, 0] * present
        means = _weighted(
            weights, torch.stack([apart, *beside, apart.square(), shifted.square(), present, alike], dim=3)
        )
        mean, smoothings, squares, shares = means.split([1, _SMOOTHINGS, 2, 2], dim=-1)
        notes = (weights.flatten(2, 3) @ summary.notes).view(*weights.shape[:-1], -1) * shares[..., :1]
        centres = torch.cat([mean, mean + notes[..., :1]], dim=-1)
        spread = ((squares - centres.square()).clamp(min=0) / summary.noise[..., None, None].square() + 0.01).log() / 3
        shifts, learnt, ratios = notes.split([SHIFTS, _NOTES, RATIOS], dim=-1)
        return usual.unsqueeze(3) + mean, smoothings, shifts, ratios, torch.cat([spread, shares, learnt], dim=-1)

    def _near(self, neighbours: Neighbours, sent: Tensor, own: Tensor) -> Tensor:
        """A weighted mean of what some sensors' neighbours sent, less their ``own``."""
        gates = self.step_gate(neighbours.edges).clamp(-9.0, 9.0).exp() * neighbours.edges[..., :1]
        return ((neighbours.gathered(sent) - own.unsqueeze(2)) * (gates / (gates.sum(dim=2, keepdim=True) + 1))).sum(2)


def _weighted(weights: Tensor, values: Tensor) -> Tensor:
    """(..., head, channel) from (..., head, analogue) and (..., channel, analogue). A GPU is slow at tiny products."""
    return (weights.unsqueeze(-2) * values.unsqueeze(-3)).sum(dim=-1) if weights.is_cuda else weights @ values.mT


def _sums_beside(cells: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each step within the margins: the sum of the two steps next to it, of the four before, and the four after."""
    twos = cells[:, :, 1:] + cells[:, :, :-1]
    fours, steps = twos[:, :, 2:] + twos[:, :, :-2], cells.shape[2] - 2 * MARGIN
    return cells[:, :, 3 : 3 + steps] + cells[:, :, 5 : 5 + steps], fours[:, :, :steps], fours[:, :, 5:]


def _from_median(like: Tensor) -> Tensor:
    """(gap, level) what each gap between levels adds to each quantile. Gaps of 1 give a normal distribution."""
    levels = range(len(NORMAL_SCORES))
    rows = [
        [(high - low) * ((MEDIAN <= gap < level) - (level <= gap < MEDIAN)) for level in levels]
        for gap, (low, high) in enumerate(pairwise(NORMAL_SCORES))
    ]
    return like.new_tensor(rows)


def _distribution(roots: Tensor, tilt: Tensor, root: Root) -> Distribution:
    """A count's mean is a multiple of about its median, which may be further from 1 the wider the band is."""
    low, median, high = (roots[:, level].detach().clamp(min=0) for level in (LOW, MEDIAN, HIGH))
    size = (median.square() + (high - low).square() / 8).sqrt() + 1e-6
    return Distribution(roots, size.square() * (tilt * (high - low) / size).clamp(-12.0, 4.0).exp(), root)
