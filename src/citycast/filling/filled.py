"""One target's readings, with a guess at each that is missing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from citycast.core.data import Array, Forecast
from citycast.core.errors import counted, listing
from citycast.core.notes import note, warn
from citycast.features.windows import Windows
from citycast.filling.gaps import Guesses, guessed
from citycast.filling.profiles import Days
from citycast.models.citynet.distribution import LEVELS, MEDIAN, NORMAL_SCORES
from citycast.preprocessing.profile import day_type_slots


@dataclass(frozen=True)
class Filled:
    """One target. Tables are (time, sensor)."""

    windows: Windows
    read: Array
    """The usable readings, and NaN elsewhere."""
    unseen: Array
    """Above 0 at the times of day or types of day that a sensor never has. Those are no gaps."""
    gaps: Guesses
    trial: Guesses

    @classmethod
    def of(cls, windows: Windows) -> Self:
        """Fill the gaps, with a note of how well that can be done."""
        own, rows = windows.preprocessor, np.arange(len(windows.listed))
        read, slots = windows.actual(rows, [0])[:, 0], day_type_slots(windows.step)[windows.slots[rows]]
        unseen = (np.zeros(read.shape, np.uint8) if own.unseen is None else own.unseen[slots]) * np.isnan(read)
        if (dead := np.isnan(read).all(axis=0)).any():
            warn(f"Not filled, with no usable reading: {listing(np.array(own.ids)[dead])}.")
        if never := np.count_nonzero(unseen[:, ~dead]):
            note(f"Not filled, as the sensor never has that time of day or type of day: {counted(never, 'value')}.")
        unseen[:, dead], ordinary = 1, windows.cleaned()
        wanted = np.isnan(read) & (unseen == 0)
        none = Guesses((rows[:0], rows[:0]), np.zeros((0, len(LEVELS)), np.float32))
        if not wanted.any():
            note("There is no gap to fill.")
            return cls(windows, read, unseen, none, none)
        days = Days.of(windows.readings.times, windows.step, own.calendar)
        gaps, trial = guessed(ordinary, wanted, days, own.target.kind == "count", own.has_whole_quantiles)
        found = cls(windows, read, unseen, _with_events(gaps, windows), trial)
        found._announce()
        return found

    @cached_property
    def tried(self) -> Array:
        """The readings that the trial hid."""
        return self.windows.cleaned()[self.trial.cells]

    def _announce(self) -> None:
        count = len(self.gaps.quantiles)
        faults = np.count_nonzero(~np.isnan(self.windows.left_out(np.arange(len(self.read)), [0])))
        share = count / np.count_nonzero(self.unseen == 0)
        text = f"Filled {counted(count, 'value')} ({share:.1%}), of which {faults:,} were faults."
        if len(self.tried):
            value, low, high = self.values_of(self.trial, (0.1, 0.9))
            held = np.mean((low <= self.tried) & (self.tried <= high))
            text += (
                f" On {len(value):,} readings that were hidden in like gaps to learn from, the MAE was "
                f"{np.abs(value - self.tried).mean():.3g} and the 80% band held {held:.0%}."
            )
        note(text)

    def values_of(self, guesses: Guesses, levels: Sequence[float]) -> list[Array]:
        """The median, and then these quantiles. Whole ones are rounded inwards, or a band would hold too much."""
        own = self.windows.preprocessor
        weights = np.stack(
            [np.interp(ndtri(levels), NORMAL_SCORES, one) for one in np.eye(len(LEVELS))], dtype=np.float32
        )
        median, found = (
            one.clip(*own.rules.possible) for one in (guesses.quantiles[:, MEDIAN], (guesses.quantiles @ weights).T)
        )
        if not own.has_whole_quantiles:
            return [median, *found]
        median = np.rint(median) + 0.0
        inward = (
            np.minimum(np.ceil(one), median) if level < 0.5 else np.maximum(np.floor(one), median)
            for level, one in zip(levels, found, strict=True)
        )
        return [median, *inward]


def _with_events(gaps: Guesses, windows: Windows) -> Guesses:
    if windows.impact is None:
        return gaps
    own = type(windows.impact)(*(one[gaps.cells] for one in windows.impact))
    ordinary = Forecast(gaps.quantiles[:, MEDIAN], dict(zip(LEVELS, gaps.quantiles.T, strict=True)))
    found = own.put_into(ordinary, np.arange(len(gaps.quantiles)), windows.preprocessor.rules.possible, False)
    return gaps._replace(quantiles=np.stack(list(found.quantiles.values()), axis=1))
