"""Tables of covariates: a time, perhaps an id, and a column for each."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from citycast.core.data import Covariate
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io import names
from citycast.io.formats import contents, data_files, tables
from citycast.io.numbers import is_numeric
from citycast.io.options import ReadOptions
from citycast.io.readings import Sources
from citycast.io.readings.file_readings import FileReadings
from citycast.io.readings.ids import named_id
from citycast.io.readings.joining import join
from citycast.io.readings.rows import read_file_readings
from citycast.io.readings.time_columns import find_time
from citycast.io.readings.zones import dated
from citycast.io.tables import TEXT, Table, one_or_many

_FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_SENTINELS = np.array([-99999, -9999, -999.9, -999, 999.9, 9999, 9999.9, 32767, 65535, 99999], np.float32)


def read_covariates(
    sources: Sources | None, layout: ReadOptions, steps: dict[str, str] | None = None
) -> tuple[Covariate, ...]:
    """Read covariates on the clock of readings with this ``layout``. ``steps`` are those that a model remembers.

    Tables with the same columns are joined, as the past and the forecast of the weather would be.
    """
    remembered = ReadOptions(timezone=layout.timezone, date_order=layout.date_order, id_col=layout.id_col)
    groups: dict[frozenset[str], list[FileReadings]] = {}
    for source in [] if sources is None else one_or_many(sources):
        for file in [source] if isinstance(source, pd.DataFrame | pd.Series) else data_files(contents(source)):
            with closing(tables(file)) as pieces:
                file_readings = _read_table(pieces, remembered)
            groups.setdefault(frozenset(file_readings.channels), []).append(file_readings)
    if len(every := [name for group in groups for name in group]) > len(set(every)):
        twice = listing({name for name in every if every.count(name) > 1})
        raise CitycastError(f"{twice} is in several tables of covariates whose other columns differ. Keep it in one.")

    found = []
    for group in groups.values():
        expected = remembered.model_copy(update={"freq": (steps or {}).get(group[0].channels[0])})
        try:
            group, own = dated(group, ReadOptions(), expected)
            table = join([_one_place(one) for one in group], ReadOptions(unit_check=False), own.stamp, expected)
        except CitycastError as error:
            raise CitycastError(
                f"{error} (These are covariates, to which only the readings' {option('timezone')} applies. Give them "
                "a row at each of their steps, with times in ISO 8601.)"
            ) from error
        if own.timezone and not layout.timezone:
            raise CitycastError(
                f"The times of {group[0].name} have a zone, and those of the readings have none. "
                f"Name the readings' zone with {option('timezone')}."
            )
        values = np.where(np.isfinite(table.values) & ~np.isin(table.values, _SENTINELS), table.values, np.nan)
        ids = table.ids if own.id_col else None
        found += [
            Covariate(name, values[..., at], table.times, table.step, ids) for at, name in enumerate(table.channels)
        ]
    return tuple(found)


def _read_table(pieces: Iterator[Table], remembered: ReadOptions) -> FileReadings:
    pieces = (_with_flags_as_numbers(piece.without_blank_rows()) for piece in pieces)
    first = next(pieces)
    if not len(first.cells):
        raise CitycastError(f"{first.name} has a header but no covariates.")
    ids = first.find_all(remembered.id_col) or named_id(first)
    spare = {*find_time(first, ReadOptions(), remembered).columns, *ids, *first.matching(names.ROW_NUMBER)}
    others = first.other_columns(spare)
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
