"""The values of a file that a score does not count, and the errors against them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import counted
from citycast.forecasting.evaluation.scorer import Scores

TELLING_SHARE = 0.01


def finite(values: Array) -> Array:
    """The values, with NaN for what no error can be measured against."""
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class LeftOut:
    """Each value of the scored span counts once, however many forecasts were for it."""

    given: int
    faults: int
    unforecast: int
    """How many values have no forecast, as at sensors that the model lacks."""
    errors: Mapping[str, Scores]
    """Each model's against the faults. Empty if too few values were left out to matter."""

    @property
    def share(self) -> float:
        """The share of the given values that were left out."""
        return (self.faults + self.unforecast) / max(self.given, 1)

    def to_json(self) -> dict[str, Any]:
        """The counts and the errors, as JSON values."""
        errors = {name: {"mae": one.mae, "rmse": one.rmse} for name, one in self.errors.items() if one.count}
        return {
            "values": self.faults + self.unforecast,
            "of": self.given,
            "share": self.share,
            "without_forecast": self.unforecast,
            "errors": errors,
        }

    def __str__(self) -> str:
        whole = f"the {counted(self.given, 'value')} in this span"
        if not self.share:
            return f"None of {whole} was left out."
        causes = {"as faults": self.faults, "that have no forecast": self.unforecast}
        found = " and ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        errors = [
            f"{name} has MAE {one.mae:.3f} and RMSE {one.rmse:.3f}"
            for name, one in self.errors.items()
            if not math.isnan(one.mae)
        ]
        against = f" Against those faults, {'; '.join(errors)}." if errors else ""
        return f"Left out: {self.share:.2%} of {whole}, {found}.{against}"
