"""Telling speeds from counts."""

import re

import numpy as np
import pandas as pd

from citycast.clock import DAY
from citycast.data import Array, Kind, Readings
from citycast.features.faults import ordinary

_NAMES: dict[Kind, str] = {
    "speed": r"speed|mph|km/?h|kph|velocity|vitesse|geschwindigkeit|velocidad",
    "count": r"flow|(?<![a-z])counts?(?![a-z])|volume|demand|trips|pickups|dropoffs|vehicles|d[ée]bit|intensidad",
}
_FASTEST = 200


def kind_by_name(name: str) -> Kind | None:
    """The kind that a column's name states, if it states one."""
    named = [kind for kind, pattern in _NAMES.items() if re.search(pattern, name.lower())]
    return named[0] if len(named) == 1 else None


def infer_kind(training: Readings, given: Kind | None = None) -> tuple[Kind, str]:
    """The kind of the readings and the reason for it. Zeros are left out, since they may be outages."""
    if given:
        return given, "as given"
    if kind := kind_by_name(training.channels[0]):
        return kind, f"the column is named {training.channels[0]!r}"
    values = ordinary(training.values[..., 0])
    present = values[~np.isnan(values)]
    if not len(present) or np.quantile(present, 0.99) > _FASTEST:
        return "count", "the values are too large for speeds" if len(present) else "no value is above 0"
    # Speeds stay near their free-flowing level most of the time; counts fall far below their peak each night.
    low, high = pd.DataFrame(values).quantile([0.2, 0.9]).to_numpy()
    steadiness = np.nanmedian(low / high)
    if whole_numbers(present):
        if training.step >= DAY / 2:
            return "count", "the values are whole numbers, at steps too long to show a night"
        if steadiness >= 0.55 and np.median(present) >= 15:
            return "speed", "the values stay near a free-flowing level"
        return "count", "the values are whole numbers, small or far from steady"
    if steadiness >= 0.3:
        return "speed", "the values have decimals and stay near a free-flowing level"
    return "count", "the values fall far below their peaks"


def whole_numbers(values: Array) -> bool:
    """Whether nearly all of these values are whole numbers."""
    return bool(len(values) and np.mean(values == np.rint(values)) > 0.9)
