"""Naming a setting in a message as its reader would give it: as a keyword, a flag, or a query parameter."""

import re
from contextvars import ContextVar
from typing import Literal

interface: ContextVar[Literal["python", "shell", "service"]] = ContextVar("interface", default="python")
"""Who reads the messages of this thread or task."""
queries: ContextVar[tuple[str, ...]] = ContextVar(
    "queries", default=("horizon", "groups", "routes", "per", "samples", "aadt", "from_time")
)
"""The settings that the route which is being answered takes in its query."""


def option(name: str, value: object = None) -> str:
    """A setting that has a flag, perhaps with a value. The shell turns a switch off by ``--no-NAME``."""
    if interface.get() == "python":
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if value == []:
        return "--no-inputs"
    flag = f"--{'no-' if value is False else ''}{name.removesuffix('_time').replace('_', '-')}"
    if value is not None and not isinstance(value, bool):
        word = str(value) if re.fullmatch(r"[\w./:,+-]+", str(value)) else repr(value)
        flag += f"={word}" if word.startswith("-") else f" {word}"
    if interface.get() == "service" and name in queries.get():
        given = "" if value is None else f"={str(value).lower() if isinstance(value, bool) else value}"
        return f"?{name.removesuffix('_time')}{given}"
    if interface.get() == "service" and name not in ("covariates", "events", "store", "regions"):
        return "?unit_check=false" if name == "unit_check" else f"fit's {flag}"
    return flag


def assignment(name: str, value: object) -> str:
    """A setting that has no flag, with a value."""
    if interface.get() == "python":
        return f"{name}={value!r}"
    return f"--set {name}={str(value).lower()}"
