"""What citycast concluded, said on standard error through the ``citycast`` logger."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_kept: ContextVar[list[str] | None] = ContextVar("kept", default=None)
_overheard: ContextVar[list[str] | None] = ContextVar("overheard", default=None)


class _StandardError(logging.Handler):
    """Writes to the stream that is ``sys.stderr`` now: a progress bar swaps it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        if (heard := _overheard.get()) is not None and record.levelno >= logging.WARNING:
            heard.append(record.getMessage())
        if (kept := _kept.get()) is not None:
            if record.levelno >= logging.WARNING:
                kept.append(record.getMessage())
            return
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr)


_logger = logging.getLogger("citycast")
_logger.addHandler(_StandardError())
_logger.setLevel(logging.INFO)
_logger.propagate = False

note = _logger.info
warn = _logger.warning


def quiet(on: bool = True) -> None:
    """Silence notes and the progress bar, or bring them back. Warnings are always shown."""
    _logger.setLevel(logging.WARNING if on else logging.INFO)


def is_quiet() -> bool:
    """Whether notes are silenced."""
    return _kept.get() is not None or not _logger.isEnabledFor(logging.INFO)


@contextmanager
def overheard_warnings() -> Iterator[list[str]]:
    """Let this thread's or task's warnings take their course, and also gather them in the list that is given."""
    token = _overheard.set(heard := [])  # type: ignore[var-annotated]
    try:
        yield heard
    finally:
        _overheard.reset(token)


@contextmanager
def captured_warnings() -> Iterator[list[str]]:
    """Print nothing from this thread or task, and gather its warnings in the list that is given."""
    token = _kept.set(kept := [])  # type: ignore[var-annotated]
    try:
        yield kept
    finally:
        _kept.reset(token)
