"""A target's readings with the fault rules applied: the first step of every forecast, in Python and in ONNX."""

import math

import pandas as pd

from citycast.core.data import Array
from citycast.preprocessing.arrays import (
    Cells,
    as_table,
    by_column,
    columns_with,
    for_each_group,
    library,
    may_have,
    next_to_come,
)
from citycast.preprocessing.faults import FAULTY, NIGHTLY, PROVEN, STANDSTILL, SUDDEN, FaultRules
from citycast.preprocessing.new_habits import expected_tomorrow
from citycast.preprocessing.zeros import from_the_start

_NEVER = 2**31 - 1


class Screened:
    """Tables are (time, sensor), and the values also have an axis of channels."""

    def __init__(self, rules: FaultRules, given: Cells, slots: Cells, step: pd.Timedelta, unscreened: Cells = None):
        """``slots`` are those of the local clock. Resampled readings also give their ``unscreened`` values."""
        self._xp, self._rules = library(given), (rules := rules.converted(given))
        blackout = rules.blackouts(given[..., 0])
        self.values = rules.screened(given, blackout)
        """NaN where missing or a fault in itself."""
        self.target = self.values[..., 0]
        # Resampling has judged a speed's zeros by finer readings. A count's are judged here, so as to be followed.
        if unscreened is not None and rules.peaks is not None:
            self.target[(given if rules.usual_counts is None else unscreened)[..., 0] == 0] = 0
        self.marks = rules.marks(self.target, slots, step, blackout)
        if rules.zeros_missing and rules.peaks is not None and may_have(doubtful := from_the_start(given[..., 0])):
            self.marks = self._xp.where(doubtful, SUDDEN, self.marks)

    def marked(self, bits: int) -> Cells:
        """Where readings have any of these marks."""
        return (self.marks & bits) > 0

    def telling_marks(self) -> Cells | None:
        """The marks, or None if no zero or cap has any."""
        return self.marks if may_have(self.marked(STANDSTILL | SUDDEN | NIGHTLY)) else None

    def for_network(self) -> Cells:
        """The values without the surges and closures that a network must not see."""
        unusual = self._rules.kept_from_network(self.target, self.marks)
        return self._xp.where(unusual[..., None], math.nan, self.values) if may_have(unusual) else self.values

    def proven_at(self) -> Cells | None:
        """The row from which a reading is known to be part of a faulty run. None if none ever is."""
        if not may_have(faulty := self.marked(FAULTY)):
            return None
        xp, rows = self._xp, len(faulty)
        found = xp.full_like(faulty, _NEVER, dtype=xp.int32)

        def prove(group: slice) -> None:  # each faulty run has a reading that proves it
            own = columns_with(faulty[:, group])
            proofs = next_to_come(by_column(self.marks[:, group][:, own] & PROVEN) > 0) % rows
            proofs = as_table(xp.asarray(proofs, dtype=xp.int32), rows)
            found[:, group][:, own] = xp.where(faulty[:, group][:, own], proofs, _NEVER)

        for_each_group(prove, faulty)
        return found

    def tomorrow(self, profile: Array, slots: Cells, day: int) -> Cells | None:
        """The counts that new habits give for a day after each reading, against the profile at these slots."""
        if self._rules.kind != "count" or self._rules.usual_counts is None or day < 2:
            return None
        return expected_tomorrow(self.target, self.marked(NIGHTLY), self._xp.asarray(profile), slots, day)
