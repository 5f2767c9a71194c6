"""What the service has worked out from its store, kept until the store changes."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_SHARE_OF_THE_TIME = 0.25


@dataclass(frozen=True)
class _Entry:
    value: Any
    key: object
    version: int
    kept_until: float


class Cache:
    """It holds one value for each name: the last that was asked for. Another model gets a new cache."""

    def __init__(self, version: int = 0) -> None:
        self.version = version
        """Whoever changes the readings adds to this."""
        self._entries: dict[str, _Entry] = {}
        self._lasting: dict[str, Any] = {}

    def get[T](self, name: str, make: Callable[[], T], key: object = None, may_lag: bool = False) -> T:
        """The value for this key. One that ``may_lag`` outlives a change for three times as long as it took to make."""
        entry, version, started = self._entries.get(name), self.version, time.monotonic()
        if not (entry and entry.key == key and (entry.version == version or (may_lag and started < entry.kept_until))):
            value = make()
            until = started + (time.monotonic() - started) / _SHARE_OF_THE_TIME
            entry = self._entries[name] = _Entry(value, key, version, until)
        return entry.value

    def lasting[T](self, name: str, make: Callable[[], T]) -> T:
        """A value that does not depend on the readings."""
        if name not in self._lasting:
            self._lasting[name] = make()
        return self._lasting[name]
