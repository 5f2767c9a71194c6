"""Quantiles for any model, from its errors on the validation part. The method is described in docs/intervals.md."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from citycast.core.data import Array
from citycast.core.target import Target
from citycast.features.encoder import Encoder, Prediction
from citycast.features.gathering import on, take
from citycast.features.outages import Outage
from citycast.features.series import Cutoffs, DeviceSeries
from citycast.features.windows import Windows
from citycast.forecasting.inference import batches, evenly, forecasting, predict_at
from citycast.models.base import Network

_LEVELS = np.r_[0.001, np.arange(1, 200) / 200, 0.999]
_CONDITIONS, _BINS, _BINS_OF_COUNTS = 3, 4, 8
_RECENT = 6
_ENOUGH_ERRORS = 150
_MOST_ERRORS, _FEWEST_CUTOFFS, _SENSOR_WINDOWS = 1_500_000, 48, 60_000


@dataclass(frozen=True)
class Calibration:
    """A quantile is the forecast plus a multiple of a scale. The scale is a weighted sum of features."""

    weights: Array
    """(feature, side, step), for errors below and above the forecast."""
    borders: Array
    """(bin − 1, step) between the sizes of scale that have multiples of their own."""
    multiples: Array
    """(condition · bin, step, level)."""

    @classmethod
    def fit(cls, target: Target, sample: _Sample) -> Self:
        """From a sample of one target's held-out forecasts."""
        features, conditions, points, errors, simulated = sample
        weights = np.stack([_weights(*step) for step in zip(features, errors, strict=True)], axis=-1)
        below, above = np.einsum("hcn,csh->shn", features, weights)
        scales, ratios = below + above, errors / np.where(errors < 0, below, above)
        ratios[:, simulated & (conditions == 0)] = np.nan  # the usual case is calibrated on real data alone
        # A count weighs in by its size too, since most of the traffic may be in a few of the cases.
        counts = target.by_mean
        shares = points + (points.mean() / 2 + 1e-9) if counts else np.ones_like(points)
        levels = np.linspace(0, 1, (_BINS_OF_COUNTS if counts else _BINS) + 1)[1:-1]
        borders = np.quantile(scales, levels, axis=1, weights=shares, method="inverted_cdf").astype(np.float32)
        cases = _Cases(conditions, scales, ratios, shares)
        multiples = np.stack([cases.multiples(step, borders[:, step]) for step in range(len(errors))], axis=1)
        if not counts:  # the forecast is itself the median
            multiples = np.sign(_LEVELS - 0.5) * np.maximum(np.sign(_LEVELS - 0.5) * multiples, 0)
        return cls(weights, borders, multiples.astype(np.float32))

    @cached_property
    def _by_level(self) -> Array:
        return np.ascontiguousarray(self.multiples.reshape(-1, len(_LEVELS)).T)

    def quantiles(
        self, encoder: Encoder, series: DeviceSeries, at: Cutoffs, prediction: Prediction, levels: Sequence[float]
    ) -> dict[float, Tensor]:
        """(cutoff, step, sensor) for each level: in order, in the physical range, and whole if the counts are."""
        features, conditions = _situation(encoder, series, at, prediction)
        device = prediction.point.device
        preprocessor = series.preprocessor
        weights = on(device, self.weights[:, :, None, :, None])
        scales = weights[0] * features[0]
        for weight, feature in zip(weights[1:], features[1:], strict=True):
            scales = torch.addcmul(scales, weight, feature)
        below, above = scales
        # Comparisons that give floats take a fraction of the time of those that give booleans.
        bins = (below + above - on(device, self.borders[:, None, :, None])).sign().clamp(min=0).sum(dim=0).int()
        bin_count, steps = len(self.borders) + 1, self.multiples.shape[1]
        rows = bins * steps + (conditions * bin_count * steps + series.constant(range(steps))[:, None]).int()
        found: list[Tensor] = []
        for level in levels:
            upper = int(np.clip(_LEVELS.searchsorted(level), 1, len(_LEVELS) - 1))
            share = float((_LEVELS[upper] - level) / (_LEVELS[upper] - _LEVELS[upper - 1]))
            multiple = take(on(device, share * self._by_level[upper - 1] + (1 - share) * self._by_level[upper]), rows)
            values = prediction.point.addcmul(below, multiple.clamp(max=0)).addcmul(above, multiple.clamp(min=0))
            values = values.round() if preprocessor.has_whole_quantiles else values
            values = values.clamp(preprocessor.rules.floor, preprocessor.rules.ceiling) + 0.0  # not -0
            found.append(torch.maximum(values, found[-1]) if found else values)
        return dict(zip(levels, found, strict=True))


def _situation(
    encoder: Encoder, series: DeviceSeries, at: Cutoffs, prediction: Prediction
) -> tuple[list[Tensor], Tensor]:
    """The features, none negative, and the condition: 0 as usual, 1 with the sensor dark, 2 with a short history."""
    preprocessor, point = series.preprocessor, prediction.point
    features = [series.constant([float(preprocessor.deviation[0])]), *prediction.spreads]
    if prediction.spreads:
        raw = series.read(at, [0])[..., 0]
    else:
        raw, recent = (one[..., 0] for one in series.filled(at, range(1 - min(encoder.recent, _RECENT), 1)))
        usual, spread = (series.usual(name, at, encoder.steps) for name in ("centre", "spread"))
        unrest = recent.diff(dim=1, prepend=recent[:, :1]).abs().mean(dim=1, keepdim=True)
        slow = preprocessor.target.kind == "speed"
        size = (on(point.device, preprocessor.units.top) - point).clamp(min=0) if slow else point.abs().sqrt()
        features += [spread, unrest, size, (point - recent[:, -1:]).abs(), (point - usual).clamp(min=0)]
        features += [(usual - point).clamp(min=0), spread * raw.isnan().float().mean(dim=1, keepdim=True)]
    dark = raw[:, -1:].isnan().long()
    if not encoder.takes_short_history:
        return features, dark
    return features, dark + 2 * encoder.short_history(series, at).long() * (1 - dark)


class _Sample(NamedTuple):
    """Held-out forecasts of one target."""

    features: Array
    """(step, feature, case)."""
    conditions: Array
    points: Array
    """(step, case), as the errors are."""
    errors: Array
    simulated: Array
    """Which cases had a simulated outage."""


def calibrate(
    network: Network, targets: Sequence[Windows], cutoffs: Array, seed: int = 0, deadline: float | None = None
) -> list[Calibration]:
    """For each target, from held-out cutoffs: as they are, and with outages. A deadline makes the sample smaller."""
    first, series, random = targets[0], [one.series for one in targets], np.random.default_rng(seed)
    encoder, sensors = first.encoder, len(first.preprocessor.ids)
    chosen = random.permutation(cutoffs[evenly(len(cutoffs), max(_FEWEST_CUTOFFS, _SENSOR_WINDOWS // sensors))])
    share = min(1.0, _MOST_ERRORS / (1.5 * len(chosen) * sensors * len(encoder.steps)))
    found, short = [], 0.6 if encoder.takes_short_history else 0.0
    for batch in batches(first, chosen, brief=True):
        half = batch[: -(-len(batch) // 2)]
        outage = Outage.draw(random, (len(half), sensors), encoder.reach, 0.8, short)
        for rows, hidden in ((batch, None), (half, outage)):
            with forecasting(network, first):
                predictions = predict_at(network, encoder, series, at := first.at(rows, hidden))
                cases = np.nonzero(random.random((len(rows), sensors)) < share)
                found.append([_sample(*own, rows, at, cases) for own in zip(targets, predictions, strict=True)])
        if deadline is not None and time.monotonic() > deadline:
            break
    joined = (
        _Sample(*(np.concatenate(same, axis=-1) for same in zip(*own, strict=True))) for own in zip(*found, strict=True)
    )
    return [Calibration.fit(one.preprocessor.target, sample) for one, sample in zip(targets, joined, strict=True)]


def _sample(windows: Windows, prediction: Prediction, rows: Array, at: Cutoffs, cases: tuple[Array, ...]) -> _Sample:
    """Some cases of one batch, each given by its window and its sensor."""
    (features, conditions), (window, sensor) = _situation(windows.encoder, windows.series, at, prediction), cases
    point, condition, *each = (
        np.broadcast_to(one.cpu().numpy(), prediction.point.shape)[window, :, sensor].T
        for one in (prediction.point, conditions, *features)
    )
    errors = windows.actual(rows, windows.encoder.steps)[window, :, sensor].T - point
    return _Sample(np.stack(each, axis=1), condition[0], point, errors, np.full(len(window), at.dark is not None))


def _weights(features: Array, errors: Array) -> Array:
    """(feature, side) by non-negative least squares, with each case weighed by the size of error to be expected."""
    from scipy.optimize import nnls

    features, errors = features[:, ~np.isnan(errors)].astype(np.float64), errors[~np.isnan(errors)]
    weights = np.zeros((len(features), 2))
    if len(errors):
        sizes = features.mean(axis=1) + 1e-12
        features = features / sizes[:, None]
        expected = features[1:].mean(axis=0) + 0.05
        rows = features / expected
        root = np.linalg.cholesky(rows @ rows.T / len(errors) + 1e-3 * np.eye(len(features)))
        for side, sign in enumerate((-1, 1)):
            moments = rows @ (np.maximum(sign * errors, 0) / expected) / len(errors)
            weights[:, side] = nnls(root.T, np.linalg.solve(root, moments))[0] / sizes * (sizes > 1e-9)
        weights[0] += 0.01 * np.abs(errors).mean() / sizes[0]
    weights[0] += 1e-6
    return weights.astype(np.float32)


@dataclass(frozen=True)
class _Cases:
    """The sampled forecasts. All but the conditions are (step, case)."""

    conditions: Array
    scales: Array
    ratios: Array
    """The errors over their scales."""
    shares: Array
    """How much each counts."""

    def multiples(self, step: int, borders: Array) -> Array:
        """(condition · bin, level). A bin with too few errors adds those of the nearest scales.

        A condition with too few takes those of all conditions, and in the end of all steps.
        """
        found, order = [], np.argsort(self.scales[step])
        order = order[~np.isnan(self.ratios[step, order])]
        for condition in range(_CONDITIONS):
            alike = order[self.conditions[order] == condition]
            alike = alike if len(alike) >= _ENOUGH_ERRORS else order
            for start, stop in pairwise([0, *self.scales[step, alike].searchsorted(borders, "right"), len(alike)]):
                if stop - start < _ENOUGH_ERRORS:
                    start = min(max((start + stop - _ENOUGH_ERRORS) // 2, 0), len(alike) - _ENOUGH_ERRORS)
                    stop = start + _ENOUGH_ERRORS
                chosen = (step, alike[start:stop]) if start >= 0 else ~np.isnan(self.ratios)
                found.append(_at_levels(self.ratios[chosen], self.shares[chosen]))
        return np.stack(found)


def _at_levels(errors: Array, shares: Array) -> Array:
    """With equal shares, a new error falls below the k-th of n with probability k / (n + 1)."""
    if not len(errors):
        return 0 * _LEVELS
    order = np.argsort(errors)
    places = (shares[order].cumsum(dtype=float) + (shares.mean() - shares[order]) / 2) / (shares.sum() + shares.mean())
    return np.asarray(np.interp(_LEVELS, places, errors[order]))
