"""Declaring and checking groups of settings."""

import inspect
import json
from annotationlib import Format
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from functools import wraps
from typing import Annotated, Any, Literal, TypeAliasType, Union, cast, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from citycast.core.errors import CitycastError, unknown


class SettingsGroup(BaseModel):
    """Frozen, checked settings. A misspelt key is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def setting(default: Any, meaning: str, flag: str | bool = False) -> Any:
    """Declare a setting. Its flag, its help and its row in the docs are all made from this.

    ``flag`` is the word for the flag's value, or True for a switch or a choice. Without one, ``--set`` gives it.
    """
    return Field(default, description=meaning, json_schema_extra={"flag": flag})


def unaliased(annotation: Any) -> Any:
    """The type that a ``type`` statement stands for, with any arguments filled in."""
    if isinstance(origin := get_origin(annotation), TypeAliasType):
        return unaliased(origin.__value__[get_args(annotation)])
    return unaliased(annotation.__value__) if isinstance(annotation, TypeAliasType) else annotation


def bare_type(annotation: Any) -> Any:
    """A setting's type without its limits and its alternatives, such as None."""
    annotation = unaliased(annotation)
    return bare_type(get_args(annotation)[0]) if get_origin(annotation) in (Annotated, Union) else annotation


def choices(annotation: Any) -> list[str]:
    """The words that a setting of this type is limited to, if any."""
    inner = get_args(annotation := unaliased(annotation))
    words = inner if get_origin(annotation) is Literal else [word for one in inner for word in choices(one)]
    return list(dict.fromkeys(words))


def shown(value: Any) -> str:
    """A setting's value as a user writes it."""
    return "none" if value is None else value if isinstance(value, str) else json.dumps(value)


Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)]
"""One name, or several."""

type PerTarget[T] = Annotated[tuple[T, ...] | T | None, BeforeValidator(lambda given: _alike_as_one(given))]
"""One value for all targets, or one for each in their order."""


def _alike_as_one(given: Any) -> Any:
    return given[0] if isinstance(given, list | tuple) and given and all(one == given[0] for one in given) else given


def build[S: SettingsGroup](group: type[S], values: Mapping[str, Any]) -> S:
    """Make a group, with a plain message for a wrong key or value. TOML has no null, so 'none' stands for it."""
    for key in values:
        if key not in group.model_fields:
            raise unknown("setting", key, group.model_fields)
    try:
        return group(**{key: _plain_value(value) for key, value in values.items()})
    except ValidationError as error:
        problem = min(error.errors(), key=lambda one: one["type"] == "tuple_type")  # of a value that may be a list too
        cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        what = f"Setting {problem['loc'][0]} = {problem['input']!r}" if problem["loc"] else "Settings"
        raise CitycastError(f"{what}: {cause}.") from None


def _plain_value(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.15g}s"
    return None if isinstance(value, str) and value == "none" else value


def build_groups(values: Mapping[str, Any], *groups: type[SettingsGroup]) -> list[Any]:
    """Make each of these groups from those of the flat keys that are its own."""
    known = {key for group in groups for key in group.model_fields}
    if strays := [key for key in values if key not in known]:
        raise unknown("setting", strays[0], known)
    return [build(kind, {key: values[key] for key in kind.model_fields if key in values}) for kind in groups]


def lists_settings[C: Callable[..., Any]](*groups: type[SettingsGroup]) -> Callable[[C], C]:
    """Have ``help()`` list these groups' settings among a function's arguments, each with its meaning."""

    def decorate(function: C) -> C:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        *named, rest = signature.parameters.values()
        known = {one.name for one in named}
        declared = {key: one for group in groups for key, one in group.model_fields.items() if key not in known}
        keywords = [inspect.Parameter(key, rest.KEYWORD_ONLY, default=one.default) for key, one in declared.items()]
        meanings = "".join(f"\n    {key}: {one.description}" for key, one in declared.items())

        @wraps(function)
        def listed(*arguments: Any, **settings: Any) -> Any:
            return function(*arguments, **settings)

        cast(Any, listed).__signature__ = signature.replace(parameters=[*named, *keywords, rest])
        listed.__doc__ = f"{inspect.cleandoc(function.__doc__ or '')}\n\nSettings:{meanings}"
        return cast(C, listed)

    return decorate
