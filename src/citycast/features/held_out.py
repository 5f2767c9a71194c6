"""Profiles for training windows, each made without that window's own readings.

A stored profile holds the training targets. Given it, a network would learn to read a target out of its inputs.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from citycast.clock import steps_per_day
from citycast.data import Array, Readings
from citycast.features.needs import Needs
from citycast.features.profile import fit_profile

_FOLDS = 8
"""With blocks of a day, a fold then takes a different day of each week."""


@dataclass(frozen=True)
class HeldOut:
    """The training cutoffs are dealt to folds in blocks. Each fold has a profile of the readings far from it."""

    fold: Array
    """For each row as a cutoff; the rows after the training part have the last profile, which is the stored one."""
    profiles: Array
    """(fold, slot of the week, sensor)."""

    @classmethod
    def fit(cls, known: Readings, training_rows: int, needs: Needs, stored: Array, mean: float) -> Self:
        """``mean`` stands in for a sensor that has no reading outside a fold."""
        training, horizon = known[:training_rows], needs.steps[-1]
        recent = sum(lag == index for index, lag in enumerate(reversed(needs.lags)))
        rows, day = np.arange(len(known.times)), steps_per_day(known.step)
        fold = np.where(rows < training_rows - 1, rows // (day * -(-(recent + horizon) // day)) % _FOLDS, _FOLDS)
        profiles = []
        for one in range(_FOLDS):
            seen = np.convolve(fold == one, np.ones(recent + horizon, int))[recent - 1 :][:training_rows] > 0
            profiles.append(fit_profile(training.values[..., 0], training.times, known.step, left_out=seen))
        return cls(fold, np.nan_to_num(np.stack([*profiles, stored]), copy=False, nan=mean))
