"""How far each sensor has reported, and so which sensors are on time and which run ahead of the network.

A sensor whose clock is fast and the last one alive both have readings after all the others. What tells them apart is
how readings arrive: beside a fast clock the others go on posting, and it sends no more steps than they do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from citycast.core.data import Array

NEVER = -(2**62)
WAITED = 3
"""The steps, or the rounds of posts, by which sensors may differ in good health."""


@dataclass(frozen=True)
class Progress:
    """Each array has an entry for each sensor of the store."""

    newest: Array
    """The second of its newest reading, or ``NEVER``."""
    missed_rounds: Array
    """How often others have posted again since it last brought a newer reading."""
    missed_steps: Array
    """How many steps they brought meanwhile."""

    @classmethod
    def of(cls, sensors: int, stored: Mapping[str, Sequence[int]] | None = None) -> Self:
        """Restore what ``stored`` gave, perhaps when there were fewer sensors."""
        arrays = {field.name: np.zeros(sensors, np.int64) for field in fields(cls)}
        arrays["newest"][:] = NEVER
        for name, values in (stored or {}).items():
            arrays[name][: len(values)] = values
        return cls(**arrays)

    def stored(self) -> dict[str, list[int]]:
        """The arrays as JSON values."""
        return {name: values.tolist() for name, values in vars(self).items()}

    def after(self, sensors: Array, seconds: Array, reported: Array) -> Self:
        """Once a post has come with readings where the (time, sensor) mask says, for the sensors at these positions."""
        newer = reported & (seconds[:, None] > self.newest[sensors])
        if not (heard := newer.any(axis=0)).any():
            return self
        sensors, seconds, newer = sensors[heard], seconds[newer.any(axis=1)], newer[newer.any(axis=1)][:, heard]
        brought, later_rows, known = newer.sum(axis=0), newer[::-1].argmax(axis=0), self.newest[sensors] > NEVER
        # Sensors that post in turn only catch up with each other. Time moves on when one goes beyond that.
        rounds = self.missed_rounds + (self.missed_rounds[sensors] == 0)[known].any()
        steps = self.missed_steps + (brought - self.missed_steps[sensors])[known].max(initial=0)
        newest = self.newest.copy()
        newest[sensors], rounds[sensors] = seconds[-1 - later_rows], 0
        steps[sensors] = np.minimum(later_rows, brought.max() - brought)
        return type(self)(newest, rounds, steps)

    def only_caught_up(self, before: Self) -> bool:
        """Whether, since then, no sensor has fallen further behind, and none has posted twice."""
        is_heard = self.newest != before.newest
        has_missed = (self.missed_rounds > before.missed_rounds) | (self.missed_steps > before.missed_steps)
        return not (has_missed.any() or (before.missed_rounds[is_heard] == 0).any())

    def on_time(self, sensors: Array, step: int, patience: int) -> Array:
        """Which of the sensors in this mask are no further on than most of them. All must have a reading.

        One that has fallen silent counts as far on as it would be by now, and after ``patience`` steps not at all.
        """
        newest, missed = self.newest, self.missed_steps
        voting = sensors & (missed <= missed[sensors].min() + patience)
        is_near = newest >= newest[sensors].max() - step * WAITED
        if 2 * np.count_nonzero(voting & is_near) > np.count_nonzero(voting):  # as nearly always
            return sensors
        by_now = newest + step * np.maximum(missed, WAITED)
        allowed = np.where(self.missed_rounds > WAITED, by_now, newest + step * WAITED)
        # Where the sensors split evenly, the half that is ahead is right if it has sent the steps between.
        return np.asarray(sensors & (newest <= min(-lower_median(-allowed[voting]), lower_median(by_now[voting]))))


def lower_median(values: Array) -> int:
    """The middle one of whole numbers, or the lower of the middle two."""
    return int(np.partition(values, middle := (len(values) - 1) // 2)[middle])
