"""Forecasts that need no training. Each uses only what was known at the cutoff."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from citycast.clock import DAY
from citycast.data import Array
from citycast.features.windows import Windows

Method: TypeAlias = Callable[[Array], Array]
"""Maps cutoffs to forecasts (cutoff, step, sensor)."""

NAMES = ("last value", "same time yesterday", "same time last week", "seasonal average")


def baselines(windows: Windows, cutoffs: Array, steps: Sequence[int]) -> dict[str, Method]:
    """The baselines that the readings allow. Where one lacks a reading, it takes the seasonal average."""
    values, ahead = windows.as_read(), np.array(steps)
    latest = pd.DataFrame(values).ffill().to_numpy()

    def seasonal(cutoffs: Array) -> Array:
        return windows.pipeline.usual(windows.slots[cutoffs[:, None] + ahead])

    def or_seasonal(series: Array, offsets: Array) -> Method:
        def method(cutoffs: Array) -> Array:
            rows = cutoffs[:, None] + offsets
            past = series[np.maximum(rows, 0)]
            return np.where(np.isnan(past) | (rows < 0)[..., None], seasonal(cutoffs), past)

        return method

    methods = {NAMES[0]: or_seasonal(latest, ahead * 0)}
    for name, period in zip(NAMES[1:3], (DAY, 7 * DAY), strict=True):
        length, remainder = divmod(period, windows.step)
        if length < 2 or remainder:
            continue
        offsets = -(-ahead % length)  # whole periods before the target, and not after the cutoff
        rows = cutoffs + offsets[0]
        if np.mean((rows >= 0) & windows.listed[np.maximum(rows, 0)]) >= 0.5:
            methods[name] = or_seasonal(values, offsets)
    return methods | {NAMES[3]: seasonal}
