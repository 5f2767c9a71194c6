"""Which forecasts and readings a page has room for."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from citycast.core.data import Array
from citycast.forecasting.model import TrainedModel

_MOST_CUTOFFS, _MOST_LEADS, _FEWEST_LEADS = 4000, 24, 4
_ROUND_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720, 1440)
_FOR_EXTRAS, _MOST_IN_A_REPLY = 0.25, 1_500_000


def context_rows(model: TrainedModel) -> int:
    """How many steps before a cutoff its chart shows."""
    return int(np.clip(3 * model.task.horizon, 48, 288))


@dataclass(frozen=True)
class Selection:
    """The forecasts from some cutoffs at some steps, and the rows of readings and usual values around them."""

    cutoffs: Array
    steps: Array
    rows: Array
    stride: int = 1
    """The cutoffs are this many steps apart, and the steps are multiples of it. So a time has a forecast at each."""

    @property
    def size(self) -> int:
        """How many values it has for each sensor."""
        return 3 * len(self.cutoffs) * len(self.steps) + 2 * len(self.rows)

    @classmethod
    def of_latest(cls, model: TrainedModel, cutoff: int) -> Self:
        """One forecast, at every step or at every few."""
        room = np.clip(_MOST_IN_A_REPLY // len(model.preprocessor.ids), 20, 4000)
        gaps = (2**power for power in range(15))
        each = (cls._around(model, np.array([cutoff]), gap, gap) for gap in gaps)
        return next(one for one in each if one.size <= room)

    @classmethod
    def of_span(cls, model: TrainedModel, cutoffs: Array, clock: Array, room: int) -> Self:
        """All cutoffs; or else those at round times by the ``clock``, which has each one's local second; or the last.

        It leaves room for ``with_extras``.
        """
        last, step = model.steps[-1], int(model.step.total_seconds())
        for stride in _strides(last, step):
            if len(own := cutoffs[clock // step % stride == 0]):
                kept, spacing = own, stride * math.ceil(last / stride / _MOST_LEADS)
                whole = cls._around(model, kept[-_MOST_CUTOFFS:], spacing, 1, stride)
                if whole.size <= room and len(kept) <= _MOST_CUTOFFS:
                    return whole
        kept, stride, room = whole.cutoffs, whole.stride, int(room * (1 - _FOR_EXTRAS))
        gap, spacing = stride, max(spacing, stride * math.ceil(last / stride / max(room // 40, _FEWEST_LEADS)))
        while cls._around(model, kept[-1:], spacing, gap).size > room / 2 and gap <= last + context_rows(model):
            gap *= 2

        def fits(first: int) -> bool:
            return cls._around(model, kept[first:], spacing, gap).size <= room

        return cls._around(model, kept[bisect_left(range(len(kept) - 1), True, key=fits) :], spacing, gap, stride)

    def with_extras(self, model: TrainedModel, cutoffs: Array, room: int) -> Self:
        """With as many of these cutoffs as there is room for, and with the readings before them if possible."""
        cutoffs = cutoffs[~np.isin(cutoffs, self.cutoffs)]
        for count in range(len(cutoffs), 0, -1):
            for before in (context_rows(model), 0):
                offsets = np.r_[np.arange(0, -before - 1, -self.stride), self.steps]
                rows = np.union1d(self.rows, (cutoffs[:count, None] + offsets).clip(min=0))
                found = type(self)(np.union1d(self.cutoffs, cutoffs[:count]), self.steps, rows, self.stride)
                if found.size <= room:
                    return found
        return self

    @classmethod
    def _around(cls, model: TrainedModel, cutoffs: Array, spacing: int, gap: int, stride: int = 1) -> Self:
        """With steps that are ``spacing`` apart, and rows that are ``gap`` apart."""
        last = model.steps[-1]
        steps = np.array([step for step in model.steps if (last - step) % spacing == 0])
        held = np.zeros(cutoffs[-1] + last + 1, bool)
        for offset in {*range(0, -context_rows(model) - 1, -gap), *range(0, last, gap), *steps.tolist()}:
            held[(cutoffs + offset).clip(min=0)] = True
        return cls(cutoffs, steps, np.flatnonzero(held), stride)


def _strides(last: int, step: int) -> list[int]:
    """The numbers of steps that make a round time, and that leave a few leads up to the last."""
    whole = (60 * minutes // step for minutes in _ROUND_MINUTES if 60 * minutes % step == 0)
    return sorted({1, *(one for one in whole if last % one == 0 and last // one >= _FEWEST_LEADS)})
