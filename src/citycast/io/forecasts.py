"""Tables of forecasts, as citycast and other tools write them. docs/scores.md lists their columns."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import tzinfo
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.data import STATUSES, Array, Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.formats import Source, table_sources, tables
from citycast.io.numbers import is_numeric, numbers, without_footers
from citycast.io.options import ReadOptions
from citycast.io.readings.stamps import DateOrder, Written
from citycast.io.readings.time_columns import TimeColumns
from citycast.io.tables import Table

type Series = tuple[str, float | None]
"""A model's name, with the level of one of its quantiles, or with None for its point forecast."""

_POINTS = "forecasts?", "predictions?|predicted|y_?hat|y_pred", "mean", "median", "value"
_CUTOFF = r"cut_?off(_(time|date))?|(forecast_)?origin|issued?(_at|_time)?"
_TIME = rf"{names.TIME}|(target|valid)_(time|date)"
_NO_FORECAST = rf"y|y_true|actuals?|observed|fold|in_sample|step|h|horizon|{names.ROW_NUMBER}|{names.COORDINATES}"
_STATUSES = pd.Index(STATUSES).map(names.plain)
_OF_ONE_MODEL = "forecast"
_OWN_COLUMNS = {"id", "cutoff", "time", "step", "forecast"}


@dataclass(frozen=True)
class ForecastRows:
    """One file's forecasts, with their times on the readings' clock."""

    name: str
    keys: pd.DataFrame
    """``id``, ``time`` and ``line``; and any of ``cutoff``, ``step``, ``target``, ``status`` and ``in_sample``."""
    values: dict[Series, Array]
    is_own: bool
    """Whether it has the columns that citycast writes."""


@dataclass(frozen=True)
class _Columns:
    """The positions of a table's columns. A wide table has one for each sensor, and so no ``series``."""

    ids: list[int]
    time: int
    cutoff: int | None
    series: dict[Series, int]
    sensors: list[int]

    @classmethod
    def of(cls, table: Table, readings: Readings, layout: ReadOptions) -> Self:
        if table.find("sample") is not None:
            raise CitycastError(f"{table.name} holds sample paths. Give the table without {option('samples')}.")
        times = table.matching("time") or table.find_all([layout.time_col or "time"]) or table.matching(_TIME)
        if len(times := times or table.matching("")[:1]) != 1:
            raise CitycastError(
                f"{table.name} needs one column named time, for the time that is forecast. It has "
                f"{listing(table.header, 12)}."
            )
        cutoff, known = next(iter(table.matching(_CUTOFF)), None), set(readings.ids)
        ids = table.find_all(["id"]) or table.find_all(layout.id_col)
        ids = ids or [column for column in [table.id_column()] if column is not None]
        spare = table.other_columns([*ids, *times, cutoff])
        sensors = [] if ids else [column for column in spare if table.header[column] in known]
        if not (ids or sensors) and readings.ids[1:]:
            raise CitycastError(
                f"{table.name} needs a column named id, or a column for each sensor ({listing(readings.ids, 3)}). It "
                f"has {listing(table.header, 12)}."
            )
        return cls(ids, times[0], cutoff, {} if sensors else _series(table, spare), sensors)


def read_forecasts(
    sources: Source | Sequence[Source], readings: Readings, layout: ReadOptions
) -> Iterator[ForecastRows]:
    """Each file's forecasts of these readings, which were read with this ``layout``."""
    for source in table_sources(sources):
        with closing(tables(source, layout.encoding)) as pieces:
            yield _read(pieces, readings, layout)


def _read(pieces: Iterator[Table], readings: Readings, layout: ReadOptions) -> ForecastRows:
    columns, keys, values = None, [], []
    for piece in pieces:
        if not len((table := piece.without_blank_rows()).cells):
            continue
        columns = columns or _Columns.of(table, readings, layout)
        table = reduce(without_footers, [*columns.ids, columns.time], table)
        own = _keys(table, columns, readings)
        found = numbers(table, columns.sensors or list(columns.series.values())).astype(np.float32)
        if columns.sensors:
            ids = np.tile(table.names_of(columns.sensors), len(own))
            own, found = own.loc[own.index.repeat(len(columns.sensors))].assign(id=ids), found.reshape(-1, 1)
        keys.append(own)
        values.append(found)
    if columns is None:
        raise CitycastError(f"{piece.name} has a header but no forecasts.")
    rows = pd.concat(keys, ignore_index=True)
    for key in ("time", "cutoff"):
        if key in rows:
            rows[key] = _times(rows[key], rows["line"], table, readings.times.tz, layout.date_order)
    series = list(columns.series) or [(_OF_ONE_MODEL, None)]
    by_series = dict(zip(series, np.concatenate(values).T, strict=True))
    return ForecastRows(table.name, rows, by_series, set(table.header) >= _OWN_COLUMNS)


def _keys(table: Table, columns: _Columns, readings: Readings) -> pd.DataFrame:
    """The times are still as they were written, since only all of them show the order of day and month."""
    keys = pd.DataFrame({"line": table.cells.index})
    codes, ids = table.ids(*columns.ids) if columns.ids else (np.zeros(len(keys), int), list(readings.ids[:1]))
    known = set(readings.ids)  # a column of numbers that has passed through a float writes the id 12 as 12.0
    keys["id"] = pd.Index([one if one in known else one.removesuffix(".0") for one in ids]).take(codes)
    for key, column in (("time", columns.time), ("cutoff", columns.cutoff)):
        if column is not None:
            codes, stamps = TimeColumns((column,)).stamps(table)
            keys[key] = stamps.take(codes)
    for column in table.matching("step")[:1]:
        keys["step"] = numbers(table, [column])[:, 0]
    for column in table.matching("target(_name)?")[:1]:
        keys["target"] = table.text(column)
    for column in table.matching("status")[:1]:
        codes, texts = table.labels(column)
        keys["status"] = _STATUSES.get_indexer(pd.Index(texts).map(names.plain)).astype(np.int8)[codes]
    for column in table.matching("in_sample")[:1]:
        codes, texts = table.labels(column)
        keys["in_sample"] = np.array([text.lower() in ("true", "1") for text in texts])[codes]
    return keys


def _series(table: Table, spare: list[int]) -> dict[Series, int]:
    """One model's columns, if one is named as a forecast. Otherwise each column of numbers is a model's."""
    quantiles = {found: column for column in spare if (found := _quantile(table.header[column]))}
    others = [column for column in spare if column not in quantiles.values()]
    named = [column for pattern in _POINTS for column in table.matching(pattern) if column in others]
    if named:
        points = {_OF_ONE_MODEL: named[0]}
    else:
        models = (column for column in others if column not in table.matching(f"{_NO_FORECAST}|.*_median"))
        points = {table.header[column]: column for column in models if is_numeric(table, column)}
    if not points and ("", 0.5) in quantiles:
        points = {_OF_ONE_MODEL: quantiles["", 0.5]}
    if not points:
        raise CitycastError(f"{table.name} needs a column named forecast. It has {listing(table.header, 12)}.")
    series: dict[Series, int] = {(model, None): column for model, column in points.items()}
    for model, point in points.items():
        owners = table.header[point], *([""] if len(points) == 1 else [])
        series |= {(model, level): column for (owner, level), column in quantiles.items() if owner in owners}
    return series


def _quantile(name: str) -> tuple[str, float] | None:
    """The model, if any, and the level in a name such as q0.1, 0.1, p10 or AutoETS-lo-80."""
    if match := re.fullmatch(r"(?i)(?:q|quantile)?[ _]?0[.,](\d+)", name):
        model, level = "", float(f"0.{match[1]}")
    elif match := re.fullmatch(r"(?i)[pq](\d\d?(?:\.\d+)?)", name):
        model, level = "", float(match[1]) / 100
    elif match := re.fullmatch(r"(.+)-(lo|hi|q)-(\d\d?(?:\.\d+)?)", name):
        share = float(match[3]) / 100
        model, level = match[1], {"lo": (1 - share) / 2, "hi": (1 + share) / 2, "q": share}[match[2]]
    else:
        return None
    return model, round(level, 6)


def _times(
    stamps: pd.Series[Any], lines: pd.Series[int], table: Table, zone: tzinfo | None, order: DateOrder
) -> pd.DatetimeIndex:
    """On the readings' clock. A time without an offset that this clock skips or repeats is NaT."""
    codes, distinct = pd.factorize(stamps, use_na_sentinel=False)
    if isinstance(distinct, pd.DatetimeIndex):
        times = distinct
    else:
        written = Written.of(pa.array(distinct), table.name)
        seconds, placed = written.since_1970(written.evident_order() or order), ~np.isnan(written.offsets)
        seconds = np.where(np.abs(seconds - 2e9) < 5e9, seconds - (written.offsets if placed.any() else 0), np.nan)
        times = pd.to_datetime(seconds, unit="s", utc=bool(placed.any()))
    if times.hasnans:
        row = int(times.isna()[codes].argmax())
        raise CitycastError(
            f"{table.name}, {table.unit} {lines.iloc[row]}: {str(stamps.iloc[row])[:60]!r} is not a time like the "
            "others. Write 2012-06-04 08:00."
        )
    if times.tz and not zone:
        raise CitycastError(
            f"The times in {table.name} have a zone, and those of the readings have none. Name theirs, as in "
            f"{option('timezone', 'Europe/Paris')}."
        )
    times = times.tz_convert(zone) if times.tz else times.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
    return times.as_unit("us").take(codes)
