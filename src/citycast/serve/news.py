"""What the latest change of the readings means for the usual forecast: that from the store's own cutoff."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from citycast.serve.stored_readings import Cutoff, Front, NotReadyError, StoredReadings

_WHOLE = 0.9
"""A step is in once it has this share of as many values as the one before."""


@dataclass(frozen=True)
class News:
    """It is replaced whole, so any thread may look at it. Versions are those of the service's cache."""

    front: Front | None = None
    cutoff: Cutoff | None = None
    newest: int | None = None
    changed_in: int = 0
    """The last version that changed the forecast, its warnings, or the time of the newest reading."""
    moved_in: int = 0
    """The last in which the cutoff moved."""
    moved_before: int = 0
    is_coming_in: bool = False
    """Whether the last post was to the cutoff's step, and left it well short of whole."""

    @classmethod
    def first(cls, version: int, stored: StoredReadings) -> Self:
        """Of a store that may have changed in any way."""
        return cls(front := stored.front(), _cutoff(stored, front, {}), stored.newest(), version, version, version)

    @property
    def needed(self) -> int:
        """The oldest version whose forecast will do while posts go on."""
        return self.moved_before if self.is_coming_in else self.moved_in

    def after(self, version: int, stored: StoredReadings, changed: Sequence[int]) -> Self:
        """Once the readings at these sorted times have changed."""
        front, newest, before = stored.front(), stored.newest(), self.cutoff
        if not (front and self.front and before):
            return self.first(version, stored)
        is_alike = np.array_equal(front.on_time, self.front.on_time)
        counted = {second: count for second, count in before.counted.items() if is_alike and second not in changed}
        if not (cutoff := _cutoff(stored, front, counted)):
            return self.first(version, stored)
        moves = (self.moved_in, self.moved_before) if cutoff.second == before.second else (version, self.moved_in)
        is_same = (cutoff.second, newest, front.ahead) == (before.second, self.newest, self.front.ahead)
        changed_in = self.changed_in if is_same and changed[0] > cutoff.second else version
        return type(self)(front, cutoff, newest, changed_in, *moves, cutoff.share < _WHOLE and cutoff.second in changed)


def _cutoff(stored: StoredReadings, front: Front | None, counted: Mapping[int, int]) -> Cutoff | None:
    try:
        return stored.usual_cutoff(front, counted)
    except NotReadyError:
        return None
