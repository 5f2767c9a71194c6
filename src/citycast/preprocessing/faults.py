"""Which readings are faults of the sensor, and so count as missing. The rules are listed in docs/faults.md."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from citycast.core.clock import steps_per_day
from citycast.core.data import Array, Readings
from citycast.core.target import LEVELS, Kind
from citycast.preprocessing import zeros
from citycast.preprocessing.arrays import (
    Cells,
    among,
    columns_with,
    for_each_group,
    library,
    may_have,
    previous,
    side_by_side,
)
from citycast.preprocessing.profile import week_slot
from citycast.preprocessing.runs import Runs, may_run_for
from citycast.preprocessing.sentinels import INPUT_SENTINELS, SENTINELS

# The bits of a reading's marks. Only the first depends on later readings.
FAULTY = 1
"""It is part of a stuck run, or of a run of zeros that looks like an outage."""
PROVEN = 2
"""It was known to be faulty as soon as it was read."""
LASTING = 4
"""It is a zero in a faulty run that has gone on for so long that it is now the best forecast."""
NIGHTLY = 8
"""It is a zero that came at this time a day or a week before too, as in a closure: real, but not the usual traffic."""
STANDSTILL = 16
"""It is in a long run that is real: of zeros that were reached by slowing, or of a sensor's cap."""
SUDDEN = 32
"""It is an unusual zero that was not reached by slowing, so that it may be an outage or a closure."""

_IMPOSSIBLE_SHORTFALL, _STRIKING_SHORTFALL = 60, 15
"""A run of zero counts is no chance once the sensor would usually have counted this many in it."""
_LEAST_CODE = float(SENTINELS[0])
_LASTING = pd.Timedelta(hours=30)
_FILLING = 0.6
"""A level has filled by degrees if the reading before its run was at least this share of it."""
_FEWEST_TO_SLOW = 20
"""Smaller counts fall step by step by chance."""


@dataclass(frozen=True)
class FaultRules:
    """Limits learnt from the training part, and applied alike to all readings."""

    kind: Kind
    zeros_missing: bool
    ceiling: float
    """A network is given nothing above this, and learns nothing from it."""
    highest: float
    """Nothing above this is a reading."""
    sentinels_from: float
    """Sentinel codes from this value up lie too far above the readings to be one."""
    stuck_after: Array
    """(sensor,) the length from which a run of one non-zero value is a stuck sensor."""
    input_range: Array
    """(2, further channel) the lowest and the highest ordinary training value."""
    signed: bool = False
    """Whether values below 0 are readings. The limits above then hold for their size."""
    caps: Array | None = None
    """(2, sensor) the range of values at which a healthy sensor may rest for any time. NaN for none."""
    peaks: Array | None = None
    """(sensor,) the 99th percentile. None where zeros are not judged by the readings before them."""
    usual_counts: Array | None = None
    """(slot of the week, sensor) medians, by which runs of zeros are judged."""

    @property
    def floor(self) -> float:
        """The other end of the range that the ceiling bounds."""
        return -self.ceiling if self.signed else 0.0

    @property
    def possible(self) -> tuple[float, float]:
        """The range of a forecast. A few readings of a share may be over the whole, but no forecast is."""
        return -self.highest if self.signed else 0.0, self.ceiling if self.kind == "share" else self.highest

    @property
    def zeros(self) -> str:
        """What a zero is taken for, in words."""
        if self.zeros_missing:
            return "missing" if self.peaks is None else "missing, except where traffic slowed to a stop"
        return "real" if self.usual_counts is None else "real, except in sudden runs that a sensor's profile rules out"

    @property
    def codes(self) -> Array:
        """The sentinels that could otherwise pass for readings."""
        return SENTINELS[(self.sentinels_from <= SENTINELS) & (self.highest >= SENTINELS)]

    def select(self, sensors: Array | slice) -> Self:
        """The rules for the sensors at these positions."""
        caps, peaks, usual = (
            None if one is None else one[..., sensors] for one in (self.caps, self.peaks, self.usual_counts)
        )
        return replace(self, stuck_after=self.stuck_after[sensors], caps=caps, peaks=peaks, usual_counts=usual)

    def converted(self, like: Cells) -> Self:
        """The rules with their tables as tensors, if the readings are. The methods below then take tensors."""
        tables = {name: one for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return replace(self, **{name: library(like).asarray(one) for name, one in tables.items()})

    def impossible(self, values: Cells) -> Cells:
        """Where values of the target are infinite, out of range, or sentinels."""
        values = abs(values) if self.signed else values
        return (values < 0) | (values > self.highest) | among(values, self.codes, values >= self.sentinels_from)

    def wrong_here(self, values: Cells) -> Cells:
        """Where (time, sensor) values are impossible, or are sentinels that only a busier sensor could read."""
        if self.peaks is None:
            return self.impossible(values)
        return self.impossible(values) | among(values, SENTINELS, values > (2 * self.peaks).clip(min=_LEAST_CODE - 1))

    def plainly_wrong(self, values: Array, slots: Array) -> Array:
        """Where (time, sensor) values at these slots of the week seem faulty, judged without the rows beside them."""
        wrong, zero = self.wrong_here(values), values == 0
        if self.usual_counts is not None and self.peaks is not None and not self.zeros_missing:
            return np.asarray(wrong | (zero & (self._tenths(slots) >= 10 * _STRIKING_SHORTFALL)))
        return np.asarray(wrong | (zero & self.zeros_missing))

    def impossible_inputs(self, values: Cells) -> Cells:
        """Where (..., further channel) values are sentinels outside the training range, or far outside it."""
        low, high = self.input_range
        beyond = library(values).maximum(low - values, values - high)
        return (beyond > 3 * (high - low)) | among(values, INPUT_SENTINELS, beyond > 0)

    def blackouts(self, values: Cells) -> Cells:
        """The rows of all sensors' (time, sensor) values at which the whole feed seems to fail."""
        return values[:, 0] > math.inf if self.peaks is None else zeros.blackouts(values, self.peaks)

    def screened(self, values: Cells, blackout: Cells) -> Cells:
        """(time, sensor, channel) without what is a fault in itself. Further channels fail with the target."""
        xp, target = library(values), values[..., 0]
        missing = xp.isnan(target) | self.wrong_here(target)
        if self.zeros_missing and may_have(outage := target == 0):
            if (peaks := self.peaks) is not None:

                def spare_standstills(group: slice) -> None:
                    part = xp.where(missing[:, group], math.nan, target[:, group])
                    outage[:, group] &= ~zeros.standstills(part, peaks[group], blackout)

                for_each_group(spare_standstills, target)
            missing |= outage
        values = xp.where(missing[..., None], math.nan, values)
        if values.shape[-1] > 1:
            values[..., 1:] = xp.where(self.impossible_inputs(values[..., 1:]), math.nan, values[..., 1:])
        return values

    def marks(self, values: Cells, slots: Cells, step: pd.Timedelta, blackout: Cells) -> Cells:
        """The marks of screened (time, sensor) values, read at these slots of the week."""
        xp = library(values)
        marks = xp.zeros_like(values, dtype=xp.uint8)

        def mark(group: slice) -> None:
            marks[:, group] = self.select(group)._marks(values[:, group], slots, step, blackout)

        for_each_group(mark, values)
        return marks

    def _marks(self, values: Cells, slots: Cells, step: pd.Timedelta, blackout: Cells) -> Cells:
        """Each rule is applied only to the sensors that a cheaper test leaves in doubt."""
        xp = library(values)
        marks = xp.zeros_like(values, dtype=xp.uint8)
        if may_have(steady := may_run_for(values, self.stuck_after)):
            own = columns_with(steady)
            marks[:, own] = self.select(own)._stuck(Runs(values[:, own]))
        if self.usual_counts is None or not may_have(zero := values == 0):
            return marks
        own = columns_with(zero)
        rules, part = self.select(own), values[:, own]
        if may_have(striking := Runs(part).total(rules._tenths(slots) * (part == 0)) >= 10 * _STRIKING_SHORTFALL):
            few, of_zeros = columns_with(striking), xp.zeros_like(part, dtype=xp.uint8)
            of_zeros[:, few] = rules.select(few)._zeros(Runs(part[:, few]), striking[:, few], slots, step, blackout)
            marks[:, own] |= of_zeros
        return marks

    def _stuck(self, runs: Runs) -> Cells:
        """The marks of long runs of one value but 0."""
        values, long_so_far = runs.values, (runs.so_far() >= self.stuck_after) & (runs.values != 0)
        stuck = (runs.total() >= self.stuck_after) & (values != 0)
        if self.caps is not None:
            capped = (self.caps[0] <= values) & (values <= self.caps[1])
            if self.kind in LEVELS:  # a car park fills by degrees, and a detector jams at once
                capped &= runs.total(previous(values) < _FILLING * values) == 0
            stuck &= ~capped
        return _as_marks({FAULTY: stuck, PROVEN: long_so_far & stuck, STANDSTILL: long_so_far & ~stuck})

    def _zeros(self, runs: Runs, striking: Cells, slots: Cells, step: pd.Timedelta, blackout: Cells) -> Cells:
        """The marks of zeros, at sensors with a ``striking`` run of them."""
        assert self.usual_counts is not None and self.peaks is not None
        values, usual = runs.values, self.usual_counts[slots]
        full = self.peaks if self.kind in LEVELS else usual * (usual >= _FEWEST_TO_SLOW)
        zero, still = values == 0, zeros.standstills(values, full, blackout)
        shut = striking | zeros.all_but_shut(values, usual) if self.kind == "count" else striking
        nightly = zeros.recurring(runs, shut & ~still, steps_per_day(step)) & (usual > 0) & ~still
        shortfall, sudden = self._tenths(slots) * (zero & ~nightly), zero & ~still & ~nightly
        so_far = runs.so_far(shortfall)
        proven = sudden & (so_far >= 10 * _IMPOSSIBLE_SHORTFALL)
        return _as_marks(
            {
                FAULTY: sudden & (runs.total(shortfall) >= 10 * _IMPOSSIBLE_SHORTFALL),
                PROVEN: proven,
                LASTING: runs.so_far(proven) >= _lasting_steps(step),
                NIGHTLY: nightly,
                STANDSTILL: still & (so_far >= 10 * _IMPOSSIBLE_SHORTFALL),
                SUDDEN: sudden & (so_far >= 10 * _STRIKING_SHORTFALL),
            }
        )

    def _tenths(self, slots: Cells) -> Cells:
        """What a zero falls short by, in whole tenths so that sums do not depend on where a series starts.

        A level has no natural unit, so its peak counts as an impossible shortfall.
        """
        assert self.usual_counts is not None and self.peaks is not None
        xp = library(slots)
        unit = xp.nan_to_num(_IMPOSSIBLE_SHORTFALL / self.peaks) if self.kind in LEVELS else 1
        return xp.asarray((10 * unit * self.usual_counts[slots]).round(), dtype=xp.int64)

    def kept_from_network(self, values: Cells, marks: Cells) -> Cells:
        """Where screened (time, sensor) values are real, but are surges or closures that a network must not see."""
        return (abs(values) > self.ceiling) | ((marks & NIGHTLY) > 0)

    def cleaned(self, readings: Readings, blackout: Array | None = None) -> tuple[Array, dict[str, Array]]:
        """The values without all that hindsight finds faulty, and the (time, sensor) cells that are set apart.

        The ``unusual`` cells are real, and so are kept, but a model should not take them for the usual traffic.
        Readings of only some sensors need the ``blackout`` rows of all.
        """
        raw, step = readings.values[..., 0], readings.step
        blackout = self.blackouts(raw) if blackout is None else blackout
        values = self.screened(readings.values, blackout)
        marks = self.marks(target := values[..., 0], week_slot(readings.local_times, step), step, blackout)
        values[faulty := (marks & FAULTY) > 0] = np.nan
        unusual = self.kept_from_network(target, marks)
        still = (target == 0) & (self.zeros_missing | ((marks & STANDSTILL) > 0))

        def add_long_standstills(group: slice) -> None:
            if len(own := group.start + columns_with(still[:, group])):
                unusual[:, own] |= Runs(target[:, own]).total(still[:, own]) >= _lasting_steps(step)

        for_each_group(add_long_standstills, target)
        return values, {
            "zeros": np.isnan(target) & (raw == 0),
            "sentinel or impossible": self.wrong_here(raw),
            "stuck": faulty & (raw != 0),
            "unusual": unusual,
        }

    def dead(self, values: Array) -> Array:
        """Which sensors have no (time, sensor) value, or count nothing at all while nearly all others are busy."""
        mean = side_by_side(lambda group: pd.DataFrame(values[:, group]).mean().to_numpy(), values)
        others = mean[mean > 0]
        all_busy = self.usual_counts is not None and len(others) > 0 and np.quantile(others, 0.1) >= 5
        return np.isnan(mean) | ((mean == 0) & all_busy)


def _as_marks(cells: dict[int, Cells]) -> Cells:
    xp = library(cells[FAULTY])
    return sum(mark * xp.asarray(where, dtype=xp.uint8) for mark, where in cells.items())


def _lasting_steps(step: pd.Timedelta) -> int:
    return max(2, -(-_LASTING // step))
