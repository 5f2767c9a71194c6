"""Tables of covariates: a time, perhaps an id, and a column for each."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import Covariate
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io import names
from citycast.io.advice import only_advising
from citycast.io.formats import contents, tables
from citycast.io.numbers import is_numeric
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.codes import without_words, words_among
from citycast.io.readings.file_names import with_date
from citycast.io.readings.file_readings import FileReadings
from citycast.io.readings.ids import named_id
from citycast.io.readings.joining import join
from citycast.io.readings.polling import with_special_reports
from citycast.io.readings.rows import read_file_readings
from citycast.io.readings.sketches import shown
from citycast.io.readings.time_columns import find_time
from citycast.io.readings.time_formats import by_time_format
from citycast.io.readings.zones import dated
from citycast.io.subfolders import with_subfolders
from citycast.io.tables import TEXT, Table, one_or_many

_FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SENTINELS = np.array([-99999, -9999, -999.9, -999, 999.9, 9999, 9999.9, 32767, 65535, 99999], np.float32)
_MOST_REPEATS = 1 / 3
"""Where more of the rows repeat a time, they are those of several places, and no further reports."""
_PLAINLY = (
    "Covariates take few of the readings' flags: save them as UTF-8, with a column time in ISO 8601, a row at each "
    "step, a decimal point, and a column id if they are by sensor."
)


def read_covariates(
    sources: Sources | None, layout: ReadOptions, steps: dict[str, str] | None = None
) -> tuple[Covariate, ...]:
    """Read covariates on the clock of readings with this ``layout``. ``steps`` are those that a model remembers.

    Tables with the same columns are joined, as the past and the forecast of the weather would be.
    """
    shared = layout.model_dump(include={"timezone", "date_order", "time_format", "id_col"})
    remembered = ReadOptions(**shared, missing=words_among(layout.missing))  # a number may well be weather
    with only_advising("timezone", "date_order", "missing", otherwise=_PLAINLY):
        groups = _groups([] if sources is None else one_or_many(sources), remembered)
        return tuple(one for group in groups for one in _joined(group, remembered, steps or {}))


def _groups(sources: list[Any], remembered: ReadOptions) -> list[list[FileReadings]]:
    """The tables, with those together that have the same columns."""
    groups: dict[frozenset[str], list[FileReadings]] = {}
    for source in sources:
        is_frame = isinstance(source, pd.DataFrame | pd.Series)
        for file in [source] if is_frame else with_subfolders(source, contents(source)):
            with closing(tables(file)) as pieces:
                file_readings = _read_table(pieces, remembered)
            groups.setdefault(frozenset(file_readings.channels), []).append(file_readings)
    if len(every := [name for group in groups for name in group]) > len(set(every)):
        twice = listing({name for name in every if every.count(name) > 1})
        raise CitycastError(f"{twice} is in several tables of covariates whose other columns differ. Keep it in one.")
    return list(groups.values())


def _joined(group: list[FileReadings], remembered: ReadOptions, steps: dict[str, str]) -> list[Covariate]:
    expected = remembered.model_copy(update={"freq": steps.get(group[0].channels[0])})
    with shown(*(one.sketch for one in group)):
        group, own = dated(group, ReadOptions(), expected)
        routine = with_special_reports(group, expected.freq)
        is_averaged = bool(routine or any(map(_repeats, group))) and all(_repeats(one) < _MOST_REPEATS for one in group)
        options = ReadOptions(
            further_targets=group[0].channels[1:], duplicates="mean" if is_averaged else None, unit_check=False
        )
        for block in (block for one in group for block in one.blocks):  # before any is averaged
            block.values[~np.isfinite(block.values) | np.isin(block.values, _SENTINELS)] = np.nan
        table = join([_one_place(one) for one in routine or group], options, own.stamp, expected)
    if own.timezone and not remembered.timezone:
        raise CitycastError(
            f"The times of {group[0].name} have a zone, and those of the readings have none. "
            f"Name the readings' zone with {option('timezone')}."
        )
    ids = table.ids if own.id_col else None
    return [
        Covariate(name, table.values[..., at], table.times, table.step, ids) for at, name in enumerate(table.channels)
    ]


def _repeats(file: FileReadings) -> float:
    """The share of the rows that have the time and the id of an earlier one."""
    keys = np.concatenate([(one.time.astype(int) * len(file.ids) + one.sensor).ravel() for one in file.blocks])
    return 1 - len(pd.unique(keys)) / len(keys)


def _read_table(pieces: Iterator[Table], remembered: ReadOptions) -> FileReadings:
    pieces = (_with_flags_as_numbers(piece.without_blank_rows()) for piece in pieces)
    first = next(pieces)
    if not len(first.cells):
        raise CitycastError(f"{first.name} has a header but no covariates.")
    for find in (without_words, by_time_format, with_date):
        if reshaping := find(first, ReadOptions(), remembered):
            first, pieces = reshaping.apply(first), map(reshaping.apply, pieces)
    ids = first.find_all(remembered.id_col) or named_id(first)
    time = find_time(first, ReadOptions(), remembered)
    others = first.other_columns({*time.columns, *ids, *first.matching(names.ROW_NUMBER)})
    numeric = sorted(first.header[column] for column in others if is_numeric(first, column))
    if not numeric:
        raise CitycastError(
            f"{first.name} has no column of numbers. A covariate is a number, or 1 and 0 for yes and no."
        )
    if worded := [first.header[column] for column in others if first.header[column] not in numeric]:
        warn(f"{first.name}: left out, as text: {listing(worded)}. Give each category a column of 1 and 0.")
    options = ReadOptions(value_col=numeric[0], input_col=tuple(numeric[1:]), id_col=first.names_of(ids))
    return read_file_readings(chain([first], pieces), options, ReadOptions())


def _with_flags_as_numbers(table: Table) -> Table:
    cells = table.cells.copy(deep=False)
    for column in range(len(table.header)):
        filled = cells[column].dropna()
        if len(filled) and not pd.api.types.is_numeric_dtype(filled) and str(filled.iloc[0]).strip().lower() in _FLAGS:
            cells[column] = cells[column].astype(TEXT).str.strip().str.lower().replace(_FLAGS)
    return replace(table, cells=cells)


def _one_place(file_readings: FileReadings) -> FileReadings:
    """A table without ids is of the whole city. Saying so keeps several from being doubted as different sensors."""
    return (
        file_readings
        if file_readings.layout.id_col
        else replace(file_readings, layout=file_readings.layout.model_copy(update={"id_col": ("city",)}))
    )
