"""The errors that citycast raises for a mistake that the user can mend."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import SupportsInt

_PASSWORD = re.compile(r"(?i)(\b[a-z][\w+]{1,30}://?[^:/\s]*:)\S*(?=@)|([?&;]\w*(?:password|pwd)=)[^&;\s]*")


def without_passwords(text: str) -> str:
    """The text, with stars for the password of any URL in it."""
    return _PASSWORD.sub(r"\1\2***", text)


class CitycastError(ValueError):
    """Bad input or settings. The message names the place, the cause and the way out."""

    def __init__(self, message: object = "") -> None:
        super().__init__(without_passwords(str(message)))


class DivergenceError(CitycastError):
    """The training loss stopped being finite, or grew out of all proportion."""


class NoSuchColumnError(CitycastError):
    """A source lacks the column or channel that was named."""


class WhichColumnError(CitycastError):
    """A table has several columns that may be the one to forecast."""


class NoSystemError(CitycastError):
    """A file of shapes is not in degrees, and does not say what it is in."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause} {advice}")
        self.cause = cause


def listing(names: Iterable[object], most: int = 6) -> str:
    """Quote the first few names, with control characters escaped, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = len(quoted) - most
    return ", ".join(quoted[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(number: SupportsInt, noun: str) -> str:
    """Write '1 sensor' or '1,200 sensors'."""
    return f"{int(number):,} {noun}{'' if number == 1 else 's'}"


def unknown(what: str, name: str, known: Iterable[str]) -> CitycastError:
    """The error for a misspelt name: it gives the nearest known name, or all of them."""
    names = sorted(known)
    near = get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from {listing(names, most=80)}."
    return CitycastError(f"Unknown {what} {name!r}. {hint}")


def require(extra: str, *modules: str) -> None:
    """Give the install line if an optional library is absent."""
    if lacking := [module for module in modules if find_spec(module) is None]:
        raise CitycastError(
            f"This needs {listing(lacking)}, which comes with the {extra} extra. "
            f'In citycast\'s folder, run: pip install ".[{extra}]"'
        )
