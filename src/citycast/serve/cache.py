"""What the service has worked out from its store, kept until the readings that it is from change."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from citycast.serve.store import END

SHARE_OF_THE_TIME = 0.25
"""What work that may lag can take, so that it leaves the service time for its readings."""


@dataclass
class _Entry:
    key: object
    up_to: int
    value: Any = None
    is_stale: bool = False
    kept_until: float = 0


class Cache:
    """It holds one value for each name: the last that was asked for. Another model gets a new cache."""

    def __init__(self, version: int = 0) -> None:
        self.version = version
        """It rises with each change of the readings."""
        self._entries: dict[str, _Entry] = {}
        self._lasting: dict[str, Any] = {}

    def changed_from(self, second: int) -> None:
        """Say that the store's readings changed, from this time on."""
        self.version += 1
        for entry in self._entries.values():
            entry.is_stale |= second <= entry.up_to

    def get[T](
        self, name: str, make: Callable[[], T], key: object = None, may_lag: bool = False, up_to: int = END
    ) -> T:
        """The value for this key, which depends on the readings ``up_to`` a time.

        One that ``may_lag`` outlives a change for three times as long as it took to make.
        """
        entry, started = self._entries.get(name), time.monotonic()
        if not (entry and entry.key == key and (not entry.is_stale or (may_lag and started < entry.kept_until))):
            entry = self._entries[name] = _Entry(key, up_to)  # readings may change while it is made
            try:
                entry.value = make()
            except BaseException:
                entry.is_stale = True
                raise
            entry.kept_until = started + (time.monotonic() - started) / SHARE_OF_THE_TIME
        return entry.value

    def lasting[T](self, name: str, make: Callable[[], T]) -> T:
        """A value that does not depend on the readings."""
        if name not in self._lasting:
            self._lasting[name] = make()
        return self._lasting[name]
