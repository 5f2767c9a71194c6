"""A quick way to read the usual post of a feed: known sensors at one time, as plain CSV or JSON.

The general reader stays the judge. It is shown a table of each new form, with all the model's sensors, and only a form
that it reads in the plain way is read here from then on.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import captured_warnings
from citycast.forecasting.model import TrainedModel
from citycast.io import names
from citycast.io.formats.files import File, in_memory
from citycast.io.readings import Sources
from citycast.io.readings.codes import without_numbers
from citycast.serve.bodies import BODY
from citycast.serve.timeline import Timeline

_STAMP = re.compile(r"(20\d\d-\d\d-\d\d[T ]([01]\d|2[0-3]):(\d\d)(?::00(?:\.0+)?)?)(Z|[+-]\d\d:\d\d|)", re.ASCII)
_NUMBER = re.compile(r"(-?\d{1,7}(\.\d+)?)?", re.ASCII)
_LARGEST = 1e7
"""A larger number may be a date."""
_ID = re.compile(r"(?!.*\d([:h]\d| ?[ap]m|[-/.]\d\d?[-/.]\d))[\w./:()-]+( [\w./:()-]+)*", re.IGNORECASE)
"""Words that look like neither a time nor a date."""
_MAY_BE_A_KEY = re.compile(f"{names.LABEL}|{names.ROW_NUMBER}")
_FORMS_KEPT, _MOST_COLUMNS_OF_ROWS = 16, 32


class _Post(NamedTuple):
    """A table whose rows all have one stamp."""

    is_text: bool
    header: tuple[str, ...]
    columns: list[Sequence[Any]]
    time_column: int
    stamp: re.Match[str]

    @classmethod
    def of(cls, source: Sources, most_rows: int) -> Self | None:
        if not (rows := _rows(source, most_rows))[1:] or len({*map(len, rows)}) > 1:
            return None
        columns: list[Sequence[Any]] = list(zip(*rows[1:], strict=True))
        for at, cells in enumerate(columns[:_MOST_COLUMNS_OF_ROWS]):
            if (stamp := _STAMP.fullmatch(str(cells[0]))) and cells.count(stamp[0]) == len(cells):
                return cls(isinstance(source, File), tuple(rows[0]), columns, at, stamp)
        return None

    def values(self, columns: Sequence[int]) -> Array | None:
        """(column, row), if all cells are plain numbers or empty."""
        cells = [cell for column in columns for cell in self.columns[column]]
        if self.is_text:
            if not all(map(_NUMBER.fullmatch, cells)):
                return None
            cells = [float(cell or "nan") for cell in cells]
        elif {*map(type, cells)} - {int, float}:
            return None
        try:
            values = np.array(cells, float).reshape(len(columns), -1)
        except OverflowError:
            return None
        return values.astype(np.float32) if np.fmax.reduce(np.abs(values), None) < _LARGEST else None


def _rows(source: Sources, most_rows: int) -> list[Sequence[Any]]:
    """The header and the rows of a request's table, or nothing if it is too long or has quotes."""
    if isinstance(source, pd.DataFrame):
        return [list(source.columns), *source.to_numpy(object).tolist()] if len(source) <= most_rows else []
    if not (isinstance(source, File) and source.name == BODY):
        return []
    with source.raw() as stream, suppress(UnicodeError):
        content = stream.read().replace(b"\r\n", b"\n").removesuffix(b"\n")
        is_wide = content.count(b",", 0, content.find(b"\n")) >= _MOST_COLUMNS_OF_ROWS
        if content.count(b"\n") <= (1 if is_wide else most_rows) and b'"' not in content:
            return [line.split(",") for line in content.decode("utf-8-sig").split("\n")]
    return []


@dataclass(frozen=True)
class _Form:
    """How the general reader takes posts that differ only in their time, their sensors and their values."""

    example: Readings
    shift: pd.Timedelta
    """From a stamp to the start of its interval."""
    id_column: int | None
    """None with a column for each sensor."""
    value_columns: list[int]

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {name: rank for rank, name in enumerate(self.example.ids)}

    def read(self, post: _Post, codes: Sequence[str]) -> Readings | None:
        """None if a cell is not plain, or a sensor is unknown or comes twice."""
        is_wide, example = self.id_column is None, self.example
        ids = post.header[1:] if self.id_column is None else post.columns[self.id_column]
        ranks = [self._ranks.get(str(one) if type(one) is int else one, -1) for one in ids]
        values = post.values(range(1, len(post.header)) if is_wide else self.value_columns)
        times = _times(post.stamp[0], example.times.tz, self.shift, example.times.unit)
        if values is None or times is None or -1 in ranks or len(set(ranks)) < len(ranks):
            return None
        if not is_wide:
            values, ids = values.T[np.argsort(ranks)], [example.ids[rank] for rank in sorted(ranks)]
        return replace(example, values=without_numbers(values, codes)[None], times=times, ids=tuple(ids))


@lru_cache(64)
def _times(stamp: str, zone: tzinfo | None, shift: pd.Timedelta, unit: Any) -> pd.DatetimeIndex | None:
    """None for no date, and for a local time that the clocks skip or repeat."""
    with suppress(ValueError):
        time = pd.Timestamp(stamp)
        return pd.DatetimeIndex([(time.tz_convert(zone) if time.tz else time.tz_localize(zone)) + shift]).as_unit(unit)
    return None


class PlainPosts:
    """Stands in for a function that reads a model's tables, and gives what that would."""

    def __init__(self, model: TrainedModel, read: Callable[..., Readings]) -> None:
        self._model, self._read, self._timeline = model, read, Timeline.of(model)
        self._forms: dict[object, _Form | None] = {}

    def __call__(self, sources: Sources, **options: Any) -> Readings:
        return self.quickly(sources, **options) or self._read(self._model, sources, **options)

    @cached_property
    def _ids(self) -> dict[str, None]:
        """The model's sensors, but for those whose names mean something else beside certain others or values."""
        ids = filter(_ID.fullmatch, self._model.preprocessor.ids)
        return dict.fromkeys(one for one in ids if not _MAY_BE_A_KEY.fullmatch(names.plain(one)))

    def quickly(self, sources: Sources, **options: Any) -> Readings | None:
        """The readings of a plain post, and None for any other. The options must give the step."""
        layout = self._model.layout
        if options.keys() - {"timezone"} != {"freq"} or layout.day_starts or layout.time_format or layout.rounding:
            return None
        if not (post := _Post.of(sources, len(self._ids))):
            return None
        is_wide = not post.time_column and len(post.columns[0]) == 1 and post.header[-1] in self._ids
        if not is_wide and len(post.header) > _MOST_COLUMNS_OF_ROWS:
            return None
        local, hour, minute, offset = post.stamp.groups()
        spelling = re.sub(r"\d", "0", local) + offset
        phase = (3600 * int(hour) + 60 * int(minute)) % self._timeline.step
        header = post.header[0] if is_wide else post.header
        key = post.is_text, header, post.time_column, spelling, phase, *options.items()
        if key not in self._forms and _times(post.stamp[0], self._timeline.zone, pd.Timedelta(0), "s") is not None:
            self._forms = dict(list(self._forms.items())[1 - _FORMS_KEPT :])
            self._forms[key] = None
            with suppress(CitycastError):
                self._forms[key] = self._tried(post, is_wide, options)
        form = self._forms.get(key)
        return form.read(post, layout.missing) if form else None

    def _tried(self, post: _Post, is_wide: bool, options: dict[str, Any]) -> _Form | None:
        """Have the general reader take a table like this one, with all sensors and another value in each cell."""
        ids, header, stamp = list(self._ids), post.header, post.stamp[0]
        id_column = next((at for at, name in enumerate(header) if name in (*self._model.layout.id_col, "id")), None)
        cells = np.arange(len(ids) * (1 if is_wide else len(header))).reshape(len(ids), -1) + 0.25
        if is_wide:
            id_column, table = None, pd.DataFrame([[stamp, *cells[:, 0]]], columns=[header[0], *ids])
        elif id_column is None or len(set(header)) < len(header):
            return None
        else:
            table = pd.DataFrame(cells, columns=list(header))
            table[header[post.time_column]], table[header[id_column]] = stamp, ids
        source = in_memory(BODY, table.to_csv(index=False).encode()) if post.is_text else table
        with captured_warnings() as warnings:
            example = self._read(self._model, source, **options)
        written = _times(stamp, example.times.tz, pd.Timedelta(0), example.times.unit)
        if warnings or written is None or len(example.times) > 1 or set(example.ids) != set(ids):
            return None
        columns = [header.index(name) for name in example.channels if name in header]
        if not is_wide and sorted([*columns, post.time_column, id_column or 0]) != list(range(len(header))):
            return None
        form = _Form(example, example.times[0] - written[0], id_column, columns)
        again = (plain := _Post.of(source, len(ids))) and form.read(plain, ())
        is_same = again and again.ids == example.ids and np.array_equal(again.values, example.values)
        return form if is_same and form.shift in (pd.Timedelta(0), -example.step) else None
