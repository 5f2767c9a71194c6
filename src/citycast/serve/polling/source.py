"""What all kinds of source have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.formats import Source
from citycast.io.formats.files import File

SECONDS_TO_ANSWER = 60.0


@dataclass(frozen=True)
class Part:
    """A table that a source offers."""

    name: str
    stamp: str
    """Changes whenever the content does."""
    content: Callable[[], Source | File | None]
    """Gives None where there are no rows."""
    may_be_other: Callable[[], bool] = lambda: False
    """Whether it is no fault that it holds no readings, as with a folder's file of locations."""


class PolledSource(Protocol):
    """A file, a folder, a query or a URL."""

    @property
    def name(self) -> str:
        """What the log, the page and the metrics call it. It holds no secret."""

    @property
    def secrets(self) -> Sequence[str]:
        """What must be in no message."""

    def parts(self) -> list[Part]:
        """All that it offers now, the oldest first."""


def check_size(name: str, size: int, most_bytes: int) -> None:
    """Refuse what is past the limit of a request's body."""
    if size > most_bytes:
        raise CitycastError(
            f"{name} is past the limit of {most_bytes:,} bytes. Have it hold only the last days, or raise "
            f"{option('max_body')}."
        )
