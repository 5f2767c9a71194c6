"""Wide and long tables, one or several, as ``Readings``."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from citycast.clock import duration, parse_step, show
from citycast.data import Array, Readings, positions, sorted_ids
from citycast.errors import CitycastError, counted, listing
from citycast.io.columns import Columns, find_columns
from citycast.io.grid import make_grid, on_wall_clock, own_step
from citycast.io.numbers import is_number, numbers
from citycast.io.options import ReadOptions
from citycast.io.tables import Source, Table, one_or_many, plain, read_table
from citycast.io.times import read_times
from citycast.notes import note, warn

Sources: TypeAlias = Source | Sequence[Source]

_MOST_CELLS = 2_000_000_000


@dataclass(frozen=True)
class _Part:
    """One table's readings as (time, sensor, channel), at its own distinct times."""

    name: str
    times: pd.DatetimeIndex
    ids: Sequence[str]
    channels: tuple[str, ...]
    values: Array
    layout: ReadOptions


def read_readings(
    sources: Sources, options: ReadOptions | None = None, remembered: ReadOptions | None = None
) -> tuple[Readings, ReadOptions]:
    """Read and join tables, and give the layout that was concluded.

    ``options`` must hold. ``remembered`` is a model's layout, which settles only what a table leaves open.
    Sensors keep the order of a wide table's columns; those of a long table are sorted.
    """
    options, remembered = options or ReadOptions(), remembered or ReadOptions()
    tables = one_or_many(sources)
    if not tables:
        raise CitycastError("No readings were given.")
    if options.start and len(tables) > 1:
        raise CitycastError("--start dates one file. Join the files first, or give each a time column.")
    parts = [_read_part(read_table(table), options, remembered) for table in tables]
    given, fallback = (parse_step(freq) if freq else None for freq in (options.freq, remembered.freq))
    return _join(parts, given, fallback), parts[0].layout


def _read_part(table: Table, options: ReadOptions, remembered: ReadOptions) -> _Part:
    if not len(table.cells):
        raise CitycastError(f"{table.name} has a header but no readings.")
    if options.start and table.separator and all(map(is_number, table.header[:20])):
        table = _numeric_header(table)
    columns = find_columns(table, options, remembered)
    names = _value_names(table, columns)
    sensors, ids = _sensors(table, columns)
    times, date_order = read_times(table, columns.time, sensors, options, remembered)
    rows, distinct = pd.factorize(times)
    _refuse_repeats(table, columns, rows * len(ids) + sensors, times)

    with np.errstate(over="ignore"):
        values = numbers(table, columns.values, options.decimal).astype(np.float32)
    if columns.mask is not None:
        values[~_valid(table, columns.mask)] = np.nan
    layout = ReadOptions(
        time_col=table.header[columns.time[0]] or None if columns.time else None,
        id_col=tuple(table.header[column] for column in columns.ids),
        value_col=None if columns.wide else names[0],
        timezone=str(times.tz) if times.tz else None,
        date_order=date_order,
    )
    if columns.wide:
        return _Part(table.name, times, names, ("value",), values[..., None], layout)
    cube = _empty(len(distinct), len(ids), len(names), table.name)
    cube[rows, sensors] = values
    _warn_of_respelt_ids(table.name, ids, rows, sensors)
    return _Part(table.name, pd.DatetimeIndex(distinct), ids, names, cube, layout)


def _numeric_header(table: Table) -> Table:
    """A first line of whole numbers holds ids. One with decimals holds readings, and the sensors are numbered."""
    if all(name.isdigit() for name in table.header):
        note(f"{table.name}: the first line is taken as the sensors' ids. If it holds readings, add a header.")
        return table
    note(f"{table.name}: the first line has decimals, so it is taken as readings. The sensors are numbered from 0.")
    return replace(table.headerless(), header=tuple(map(str, range(len(table.header)))))


def _empty(times: int, sensors: int, channels: int, name: str) -> Array:
    if times * sensors * channels > _MOST_CELLS:
        raise CitycastError(
            f"{name}: {times:,} times by {sensors:,} sensors is past the limit of {_MOST_CELLS:,} values. "
            "Check that --id-col names the sensors, or use a shorter span."
        )
    return np.full((times, sensors, channels), np.nan, np.float32)


def _value_names(table: Table, columns: Columns) -> tuple[str, ...]:
    names = tuple(table.header[column] for column in columns.values)
    if "" in names:
        raise CitycastError(f"{table.name}: column {columns.values[names.index('')] + 1} has no name in the header.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise CitycastError(f"{table.name}: more than one column is named {listing(repeated)}. Keep one of each.")
    return names


def _sensors(table: Table, columns: Columns) -> tuple[Array, list[str]]:
    """Each row's sensor, and the sensors' ids. Several id columns are joined with '/'."""
    if not columns.ids:
        return np.zeros(len(table.cells), np.intp), [table.header[columns.values[0]]]
    codes, ids = table.ids(columns.ids[0])
    for column in columns.ids[1:]:
        more_codes, more = table.ids(column)
        codes, pairs = pd.factorize(codes * len(more) + more_codes)
        ids = [f"{ids[pair // len(more)]}/{more[pair % len(more)]}" for pair in pairs]
    ordered = sorted_ids(list(set(ids)))
    return positions(ids, ordered)[codes], list(ordered)


def _warn_of_respelt_ids(name: str, ids: Sequence[str], rows: Array, sensors: Array) -> None:
    """Ids that look alike and never share a time are probably one sensor, typed in two ways."""
    spellings = defaultdict(list)
    for sensor, text in enumerate(ids):
        spellings[plain(text).lstrip("0")].append(sensor)
    respelt = [
        ids[sensor]
        for alike in spellings.values()
        if len(alike) > 1 and pd.Index(rows[np.isin(sensors, alike)]).is_unique
        for sensor in alike
    ]
    if respelt:
        warn(f"{name}: taken as different sensors, though they look like respellings: {listing(respelt)}.")


def _valid(table: Table, column: int) -> Array:
    codes, texts = table.labels(column)
    meanings = dict.fromkeys(["1", "1.0", "true", "y", "yes"], True)
    meanings |= dict.fromkeys(["0", "0.0", "false", "n", "no", ""], False)
    for code, text in enumerate(texts):
        if text.lower() not in meanings:
            raise CitycastError(
                f"{table.place(int(np.argmax(codes == code)), column)}: a mask holds 1 or true for a reading, "
                f"and 0 or false for none, not {text[:60]!r}."
            )
    return np.array([meanings[text.lower()] for text in texts])[codes]


def _refuse_repeats(table: Table, columns: Columns, keys: Array, times: pd.DatetimeIndex) -> None:
    repeats = pd.Index(keys).duplicated()
    if not repeats.any():
        return
    row = int(repeats.argmax())
    sensor = f" for sensor {table.text(columns.ids[0])[row]!r}" if columns.ids else ""
    raise CitycastError(
        f"{table.place(row)}: the time {show(times[row])} is repeated{sensor} ({counted(repeats.sum(), 'repeat')} in "
        "all). If these are different sensors, name the columns that tell them apart with --id-col. If another column "
        "holds the hour, join it to the date. If the clocks went back, give --timezone. Otherwise remove the repeats."
    )


def _refuse_mismatches(parts: list[_Part], check_steps: bool) -> None:
    first = parts[0]
    for part in parts[1:]:
        generic = "value" in (part.channels[0], first.channels[0])
        if part.channels[generic:] != first.channels[generic:]:
            raise CitycastError(
                f"{first.name} holds {listing(first.channels)} but {part.name} holds {listing(part.channels)}. "
                "Files that are read together must hold the same values."
            )
        if part.layout.timezone != first.layout.timezone:
            raise CitycastError(
                f"{first.name} and {part.name} are on different clocks. Name one zone for both with --timezone."
            )
    steps = {step: part.name for part in parts if check_steps and (step := own_step(part.times))}
    if len(steps) > 1:
        found = ", and ".join(f"{name} has a step of {duration(step)}" for step, name in list(steps.items())[:2])
        raise CitycastError(f"{found}. Bring them to one step; or, if rows are only missing, give it with --freq.")


def _join(parts: list[_Part], given: pd.Timedelta | None, fallback: pd.Timedelta | None) -> Readings:
    first = parts[0]
    _refuse_mismatches(parts, check_steps=len(parts) > 1 and given is None)
    name = first.name + (" and the other readings" if len(parts) > 1 else "")
    ids = tuple(dict.fromkeys(sensor for part in parts for sensor in part.ids))
    codes, times = pd.factorize(first.times.append([part.times for part in parts[1:]]), sort=True)
    times = pd.DatetimeIndex(times)
    grid, step, rows = make_grid(
        times.tz_localize(None) if on_wall_clock(times) else times, given, fallback, len(ids), name
    )

    values = _empty(len(grid), len(ids), len(first.channels), name)
    for part, part_rows in zip(parts, np.split(rows[codes], np.cumsum([len(p.times) for p in parts])), strict=False):
        if part is first:
            values[part_rows, : len(part.ids)] = part.values
            continue
        cells = np.ix_(part_rows, positions(part.ids, ids))
        earlier = values[cells]
        if (clash := (earlier < part.values) | (earlier > part.values)).any():
            row, sensor, _ = np.argwhere(clash)[0]
            raise CitycastError(
                f"{part.name} repeats sensor {part.ids[sensor]!r} at {show(part.times[row])} with another value "
                "than an earlier file. Files may overlap only where they agree."
            )
        values[cells] = np.where(np.isnan(earlier), part.values, earlier)
    listed = np.zeros(len(grid), bool)
    listed[rows] = True
    return Readings(values, grid, step, ids, first.channels, listed)
