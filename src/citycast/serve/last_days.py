"""The readings that the last forecast was made from, so that the next need read only what is new in the store."""

from dataclasses import replace

import numpy as np

from citycast.core.data import Array, Readings
from citycast.serve.store import END
from citycast.serve.stored_readings import StoredReadings
from citycast.serve.turns import Turns


class LastDays:
    """It never changes readings that it has given out."""

    def __init__(self, turns: Turns) -> None:
        self._turns, self._sound_until = turns, -END
        self._seconds: Array = np.zeros(0, np.int64)
        self._readings: Readings | None = None

    def changed_from(self, second: int) -> None:
        """Say that the store's readings changed, from this time on."""
        self._sound_until = min(self._sound_until, second)

    def up_to(self, stored: StoredReadings, last: int, behind: int) -> Readings:
        """What the store's own ``up_to`` gives. It is for the answers' lane."""
        seconds, held = stored.steps_up_to(last, behind), self._readings
        known = self._seconds[self._seconds < self._sound_until]
        shared, ours, theirs = np.intersect1d(seconds, known, return_indices=True)
        if held and len(shared) and held.ids == stored.model.preprocessor.ids:
            before, after = stored.at(seconds[: ours[0]]), stored.at(seconds[ours[-1] + 1 :])
            parts = [before, held[theirs[0] : theirs[-1] + 1], after]
        else:
            parts = [stored.at(seconds)]
        times, self._sound_until = stored.timeline.times(seconds), END
        with self._turns.aside():
            values, listed = (np.concatenate([getattr(one, name) for one in parts]) for name in ("values", "listed"))
        self._seconds, self._readings = seconds, replace(parts[0], values=values, times=times, listed=listed)
        return self._readings
