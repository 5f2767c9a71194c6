"""The two threads that do the service's work, and the lock by which they take turns at the store."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context

from citycast.core.wording import interface
from citycast.io.limits import most_values

_MOST_VALUES = 50_000_000


def as_the_service() -> None:
    """Give this thread the service's limits, and its way of naming settings."""
    most_values.set(_MOST_VALUES)
    interface.set("service")


class Lane:
    """One thread, which does its work in order and holds the lock meanwhile."""

    def __init__(self, lock: threading.Lock) -> None:
        self._lock, self._thread = lock, ThreadPoolExecutor(1, initializer=as_the_service)

    def submit[T](self, work: Callable[[], T]) -> Future[T]:
        """Queue the work. What it sets in its context holds for it alone."""

        def locked() -> T:
            with self._lock:
                return copy_context().run(work)

        return self._thread.submit(locked)

    async def do[T](self, work: Callable[[], T]) -> T:
        """Queue the work, and wait for its result."""
        return await asyncio.wrap_future(self.submit(work))

    def close(self) -> None:
        """Finish what is queued."""
        self._thread.shutdown()


class Turns:
    """Readings come in by one lane while the other forecasts. More lanes would need more memory, and gain no speed."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.intake, self.answers = Lane(self._lock), Lane(self._lock)

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Let readings in during long work of the answers' lane, which must not touch the store.

        The model cannot change meanwhile, since that lane replaces it.
        """
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
