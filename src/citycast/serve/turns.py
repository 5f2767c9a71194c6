"""The threads that do the service's work, and the lock by which they take turns at the store."""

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
    """Readings come in by one lane while another forecasts from them.

    A third is for ``questions`` that may take minutes, which would otherwise hold up each new step's forecast.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.intake, self.answers, self.questions = (Lane(self._lock) for _ in range(3))

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Let the other lanes go on during long work, which must not touch the store.

        For the answers' lane the model cannot change meanwhile, since that lane replaces it.
        """
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
