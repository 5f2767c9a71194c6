"""Which columns of a table of readings hold the times, the ids and the values."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.errors import CitycastError, listing
from citycast.io.numbers import is_numeric, numbers
from citycast.io.options import ReadOptions
from citycast.io.tables import Table, plain
from citycast.notes import warn

_ID_NAMES = (
    r"(unique|item|entity|series|sensor|station|detector|site|node|region|zone|location|link|segment)"
    r"_?(id|no|number|code|name)?|id"
)
_TIME_NAMES = r"time|time_?stamp|date_?time|date|ds"
_TARGET_NAMES = r"value|y|target"
_MASK_NAMES = r"mask|available_mask|valid"
_MEASURES = ("speed", "flow|volume|count", "occupancy", "observed")
_HELPER_NAMES = r"year|month|week|day|weekday|day_of_week|hour|minute|holiday|weekend|no|row|total|sum|average|mean"
_ROW_NUMBER_NAMES = r"|unnamed_0|index|level_0"
_DATE = r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}"
_CLOCK = r"\d{1,2}:\d\d(:\d\d)?( ?[AaPp][Mm])?"


@dataclass(frozen=True)
class Columns:
    """Positions in a table. In a wide table ``values`` has one for each sensor; otherwise one for each channel."""

    time: list[int]
    """None, one, or a date and then a time of day."""
    ids: list[int]
    values: list[int]
    mask: int | None = None
    wide: bool = False


def best_id_column(table: Table) -> int | None:
    """The column that is named as an id. Among several, the one that ends in 'id'."""
    named = table.matching(_ID_NAMES)
    best = [column for column in named if plain(table.header[column]).endswith("id")] or named
    if len(best) > 1:
        raise CitycastError(
            f"{table.name}: any of {listing(table.header[column] for column in best)} may hold the sensors' ids. "
            "Keep one; in readings, name it with --id-col, or repeat that flag to combine several."
        )
    return next(iter(best), None)


def find_columns(table: Table, options: ReadOptions, remembered: ReadOptions) -> Columns:
    """Take the columns that ``options`` names, then those that a model remembers, then the usual names."""
    time = _time_columns(table, options, remembered)
    spare = set(time) | {column for column in table.matching(_ROW_NUMBER_NAMES) if _numbers_rows(table, column)}
    ids = _id_columns(table, options, remembered, time)
    rest = [column for column in range(len(table.header)) if column not in spare and column not in ids]
    mask = next(iter(table.matching(_MASK_NAMES)), None)
    rest = [column for column in rest if column != mask]
    if not rest:
        raise CitycastError(f"{table.name} has no column of values, only {listing(table.header)}.")
    if not ids and not options.value_col and not (remembered.value_col and not remembered.id_col):
        _refuse_mixed_measures(table)
        return Columns(time, [], _sensor_columns(table, rest), mask, wide=True)
    target = _target_column(table, options, remembered, rest)
    names = remembered.input_col if options.input_col is None else options.input_col
    if names is None:
        inputs = [column for column in rest if column != target and is_numeric(table, column)]
    else:
        inputs = [table.column(name, "an input of the model") for name in names]
    return Columns(time, ids, [target, *(column for column in inputs if column != target)], mask)


def _refuse_mixed_measures(table: Table) -> None:
    """Columns such as flow and speed are one sensor's measurements, not the sensors of a wide table."""
    firsts = [found[0] for words in _MEASURES if (found := table.matching(rf"(.*_)?({words})(_.*)?"))]
    if len(set(firsts)) > 1:
        raise CitycastError(
            f"{table.name}: {listing(table.header[column] for column in firsts)} seem to be different measurements, "
            "not different sensors. Name the one to forecast with --value-col, and any column of ids with --id-col."
        )


def _sensor_columns(table: Table, columns: list[int]) -> list[int]:
    """Leave out a wide table's remarks, totals and calendar. Only columns that start with a word can be remarks."""
    first_row = table.cells.iloc[0].tolist()
    worded = (c for c in columns if isinstance(first_row[c], str) and re.search(r"[^\W\deE]", first_row[c]))
    others = {column for column in worded if not is_numeric(table, column, least_share=0)}
    others |= set(table.matching(_HELPER_NAMES)) & set(columns)
    if len(others) in (0, len(columns)):
        return columns
    names = listing(table.header[column] for column in sorted(others))
    warn(f"{table.name}: left out, as remarks, totals or calendar columns and not sensors: {names}.")
    return [column for column in columns if column not in others]


def _first_cell(table: Table, column: int) -> str:
    return str(next(iter(table.cells[column].iloc[:100].dropna()), "")).strip()


def _numbers_rows(table: Table, column: int) -> bool:
    """Whether a column is the index that pandas writes by default."""
    if not is_numeric(table, column):
        return False
    values = numbers(table, [column])[:, 0]
    return bool((values == np.rint(values)).all())


def _time_columns(table: Table, options: ReadOptions, remembered: ReadOptions) -> list[int]:
    if options.time_col:
        found = [table.column(options.time_col, "--time-col")]
    elif remembered.time_col and (column := table.find(remembered.time_col)) is not None:
        found = [column]
    else:
        first_few = range(min(len(table.header), 20))
        found = table.matching(_TIME_NAMES) or [c for c in first_few if re.match(_DATE, _first_cell(table, c))]
    if not found and not options.start:
        raise CitycastError(
            f"{table.name} has no time column; its columns are {listing(table.header)}. Name it with --time-col, "
            "or date the rows with --start and --freq, as in --start 2012-03-01 --freq 5min."
        )
    clocks = [column for column in table.matching(_TIME_NAMES) if re.fullmatch(_CLOCK, _first_cell(table, column))]
    dates = [column for column in found if column not in clocks]
    if len(dates) > 1:
        raise CitycastError(
            f"{table.name}: any of {listing(table.header[column] for column in dates)} may hold the times. "
            "Name one with --time-col."
        )
    if dates and re.match(_DATE, table.header[dates[0]]):
        raise CitycastError(f"{table.name} starts with readings. Add a header line that names the columns.")
    return [*dates, clocks[0]] if dates and clocks and ":" not in _clock_part(table, dates[0]) else dates or found


def _clock_part(table: Table, column: int) -> str:
    """The time of day in a column's first cell; none for a datetime column that holds only dates."""
    cells = table.cells[column]
    if pd.api.types.is_datetime64_any_dtype(cells) and cells.equals(cells.dt.normalize()):
        return ""
    return _first_cell(table, column)


def _id_columns(table: Table, options: ReadOptions, remembered: ReadOptions, time: list[int]) -> list[int]:
    if options.id_col:
        return [table.column(name, "--id-col") for name in options.id_col]
    known = [column for name in remembered.id_col if (column := table.find(name)) is not None]
    if known and len(known) == len(remembered.id_col):
        return known
    if (named := best_id_column(table)) is not None:
        return [named]
    if not time or not table.cells[time].duplicated().any():
        return []
    texts = [column for column in range(len(table.header)) if column not in time and not is_numeric(table, column)]
    return texts if len(texts) == 1 else []


def _target_column(table: Table, options: ReadOptions, remembered: ReadOptions, rest: list[int]) -> int:
    if options.value_col:
        return table.column(options.value_col, "--value-col")
    if remembered.value_col and (column := table.find(remembered.value_col)) is not None:
        return column
    usual = table.matching(_TARGET_NAMES)
    if remembered.value_col and not usual and not re.fullmatch(_TARGET_NAMES, plain(remembered.value_col)):
        return table.column(remembered.value_col, "what the model forecasts; --value-col gives its name here")
    if table.matching("x"):  # beside x, y is a coordinate
        usual = [column for column in usual if column not in table.matching("y")]
    measured = [column for column in table.matching(rf"(.*_)?({'|'.join(_MEASURES[:2])})(_.*)?") if column in rest]
    candidates = usual or measured or [column for column in rest if is_numeric(table, column)] or rest
    if len(candidates) != 1:
        raise CitycastError(
            f"{table.name}: any of {listing(table.header[column] for column in candidates)} may be the one to "
            "forecast. Name it with --value-col. If each is a sensor, remove the column that is named as an id."
        )
    return candidates[0]
