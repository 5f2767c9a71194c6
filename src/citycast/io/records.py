"""Nested dataclasses as JSON and named arrays, and back. Their type annotations say what each field holds."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import NoneType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from citycast.core.data import Array
from citycast.core.settings import unaliased

type Converters = Mapping[type, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]]
"""For each type that is no dataclass of plain fields: the type that it is stored as, and the ways there and back."""


def to_record(value: Any, arrays: dict[str, Array], converters: Converters, path: str = "") -> Any:
    """A value as JSON. Each array in it goes into ``arrays`` under its path, which the JSON has in its place."""
    value = next((dump(value) for kind, (_, dump, _) in converters.items() if isinstance(value, kind)), value)
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return path
    if is_dataclass(value):
        value = {one.name: getattr(value, one.name) for one in fields(value)}
    if isinstance(value, dict):
        return {key: to_record(one, arrays, converters, f"{path}.{key}".lstrip(".")) for key, one in value.items()}
    if isinstance(value, tuple) and value and not isinstance(value[0], str):
        return [to_record(one, arrays, converters, f"{path}.{index}") for index, one in enumerate(value)]
    return value


def from_record(kind: Any, record: Any, arrays: Mapping[str, Array], converters: Converters) -> Any:
    """The value of this type that ``to_record`` wrote. A field that the record lacks has its default."""
    restored = partial(from_record, arrays=arrays, converters=converters)
    if record is None:
        return None
    if kind is Array:
        return arrays[record]
    origin, inner = get_origin(kind := unaliased(kind)), get_args(kind)
    if origin is Union:
        return restored(next(one for one in inner if one is not NoneType), record)
    if origin is tuple:
        return tuple(record if inner[0] is str else (restored(inner[0], one) for one in record))
    if origin is dict:
        return {key: restored(inner[1], one) for key, one in record.items()}
    if kind in converters:
        return converters[kind][2](restored(converters[kind][0], record))
    if isinstance(kind, type) and is_dataclass(kind):
        types = get_type_hints(kind)
        return kind(**{name: restored(types[name], one) for name, one in record.items()})
    return record
