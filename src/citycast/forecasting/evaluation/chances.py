"""Scoring the chances of passing a threshold, and sample paths."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from citycast.core.data import Array
from citycast.core.display import Rows

_BINS = 5


class Threshold(NamedTuple):
    """A value, and the side of it that is asked about. The value itself is on neither."""

    side: Literal["below", "above"]
    value: float

    @property
    def column(self) -> str:
        """The name of its chance in a table."""
        return f"p_{self.side}_{self.value:.10g}"

    def passed(self, values: Array) -> Array:
        """Which of these lie on its side."""
        return values < self.value if self.side == "below" else values > self.value


@dataclass
class Reliability:
    """How often a threshold was passed, in each fifth of the range of the chances that were given for it."""

    threshold: Threshold
    sums: Array = field(default_factory=lambda: np.zeros((4, _BINS)))
    """For each fifth: the forecasts, their chances, the passings, and the squared differences of those two."""

    def add(self, chances: Array, actual: Array) -> None:
        """Count in forecasts. One whose actual value is NaN is left out."""
        chances, passed = chances[known := ~np.isnan(actual)], self.threshold.passed(actual[known])
        bins = np.minimum(chances * _BINS, _BINS - 1).astype(int)
        self.sums += [np.bincount(bins, one, _BINS) for one in (None, chances, passed, (chances - passed) ** 2)]

    def to_json(self) -> dict[str, Any]:
        """The Brier score, that of always giving the share observed, and the fifths that have forecasts."""
        count, _, passed, squares = self.sums.sum(axis=1).tolist()
        fifths = [
            {
                "from": index / _BINS,
                "to": (index + 1) / _BINS,
                "count": int(own),
                "chance": chance / own,
                "observed": seen / own,
            }
            for index, (own, chance, seen, _) in enumerate(self.sums.T.tolist())
            if own
        ]
        share = passed / max(count, 1)
        return {"brier": squares / max(count, 1), "brier_of_share": share * (1 - share), "fifths": fifths}

    def blocks(self) -> list[str | Rows]:
        """As text and a table."""
        found = self.to_json()
        rows = [
            [
                f"{one['from']:.1f} to {one['to']:.1f}",
                f"{one['count']:,}",
                f"{one['chance']:.3f}",
                f"{one['observed']:.3f}",
            ]
            for one in found["fifths"]
        ]
        heading = (
            f"{self.threshold.column} has a Brier score of {found['brier']:.4f}, against "
            f"{found['brier_of_share']:.4f} for the share observed:"
        )
        return [heading, [["chance", "forecasts", "mean chance", "observed"], *rows]]


def crps_sums(paths: Array, actual: Array) -> Array:
    """The number of (cutoff, step, place) values, and the sum of their paths' continuous ranked probability scores."""
    ordered = np.sort(np.moveaxis(paths, 1, -1)[known := ~np.isnan(actual)], axis=1)
    levels, misses = (np.arange(ordered.shape[1]) + 0.5) / ordered.shape[1], actual[known][:, None] - ordered
    return np.array([len(ordered), 2 * (misses * (levels - (misses < 0))).mean(axis=1).sum()])
