"""What citycast concluded, said on standard error through the ``citycast`` logger."""

import logging
import sys


class _StandardError(logging.Handler):
    """Writes to the stream that is ``sys.stderr`` now: a progress bar swaps it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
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
    return not _logger.isEnabledFor(logging.INFO)
