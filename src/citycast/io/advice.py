"""Keeping a refusal's advice to the flags that apply to the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from citycast.core.errors import CitycastError
from citycast.io.options import ReadOptions


@contextmanager
def only_advising(*flags: str, otherwise: str) -> Iterator[None]:
    """For a table that is read as readings are, but which only these of their flags reach.

    A refusal loses the sentences that advise another, and says ``otherwise`` in their place.
    """
    try:
        yield
    except CitycastError as error:
        others = "|".join(name for name in ReadOptions.model_fields if name not in flags)
        advises = re.compile(rf"--({others.replace('_', '-')})(?![\w-])|`({others})`|\b({others})=").search
        cause, *sentences = re.split(r"(?<=\.) (?=[A-Z-])", str(error))
        if any(map(advises, sentences)):
            error.args = (" ".join([cause, *(one for one in sentences if not advises(one)), otherwise]),)
        if hasattr(error, "__notes__"):  # the last line of a sketch names the flags of roles
            error.__notes__ = [note.rpartition("\n")[0] for note in error.__notes__]
        raise
