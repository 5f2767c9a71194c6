"""Making flags, from a few words or from the declarations of settings."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any, cast, get_origin

import typer

from citycast.core.settings import SettingsGroup, bare_type, choices, shown

type Flags = list[inspect.Parameter]


_OTHER_NAMES = {"max_distance": ["--radius"], "from_time": ["--from"], "to_time": ["--to"]}


def flag(name: str, kind: Any, metavar: str | None, text: str) -> inspect.Parameter:
    spellings = ["--" + name.replace("_", "-"), *_OTHER_NAMES.get(name, [])]
    option = typer.Option(*spellings, metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind if kind is bool else kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def flags_of(group: type[SettingsGroup], only: Collection[str] = (), but: Collection[str] = ()) -> Flags:
    """The flags that a group's settings declare. A switch that is on by default is turned off by ``--no-NAME``."""
    flags = []
    for name, declared in group.model_fields.items():
        word = cast(Any, declared.json_schema_extra)["flag"]
        text, default = declared.description or "", declared.default
        if not word or name in but or (only and name not in only):
            continue
        if default is True:
            flags.append(flag(f"no_{name}", bool, None, f"Do not {text[0].lower()}{text[1:]}"))
            continue
        kind = bare_type(declared.annotation)
        if name == "value_col" or (get_origin(kind) is tuple and "," not in str(word)):
            kind, text = list[str], f"{text} Repeatable."
        elif kind not in (bool, int, float):
            kind = str
        if default not in (None, ()) and kind is not bool:
            text += f" Default: {shown(default).strip('[]')}."
        flags.append(flag(name, kind, word if isinstance(word, str) else "|".join(choices(declared.annotation)), text))
    return flags


COVARIATES = flag("covariates", list[str], "FILE", "Weather and events: a time, perhaps an id, and numbers.")


EVENTS = flag("events", str, "FILE", "Closures and other events: start, end, event, and perhaps id and factor.")
