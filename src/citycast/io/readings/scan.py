"""A table's rows, piece by piece, as compact blocks of values."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.data import Array, positions, sorted_ids
from citycast.core.errors import CitycastError, counted, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.limits import MOST_SENSORS, check_values
from citycast.io.numbers import is_numeric, numbers
from citycast.io.options import ReadOptions
from citycast.io.readings.agencies import Export
from citycast.io.readings.codes import coded_numbers
from citycast.io.readings.columns import Columns
from citycast.io.readings.file_readings import Block, FileReadings
from citycast.io.readings.remarks import remarks
from citycast.io.readings.time_columns import TimeColumns, distinct_texts, without_midnight
from citycast.io.tables import TEXT, Table

_WORTH_A_FILE = 100_000


class Scan:
    """Gathers the blocks of one table. Each has stamps of its own until all are read."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        self.name, self.options = name, options
        self.blocks: list[Block] = []
        self.stamps: list[pd.Index[Any]] = []
        self.ids: dict[str, int] = {}
        self.places: list[pd.DataFrame] = []
        self.remarks: list[int] = []
        self.unobserved, self.values = False, 0
        self.steps = np.zeros(0, np.int64)
        """For a table without times, the rows that each sensor has had."""

    def without_remarks(self, table: Table, time: TimeColumns) -> tuple[Table, tuple[Array, pd.Index[Any]] | None]:
        """The rows that are readings, and their stamps."""
        if not time.columns or not len(table.cells):
            return table, None
        stamps = time.stamps(table)
        if not (rows := remarks(table, time, *stamps)):
            return table, stamps
        self.remarks += table.cells.index[rows].tolist()
        table = table.rows(np.delete(np.arange(len(table.cells)), rows))
        return table, time.stamps(table)

    def add(self, table: Table, columns: Columns, stamps: tuple[Array, pd.Index[Any]] | None) -> None:
        """Read one piece."""
        if columns.slots and stamps is None and columns.ids:
            table = self._only_sensors(table, columns)
        values, decimal = coded_numbers(table, columns.values, self.options)
        self.options = self.options.model_copy(update={"decimal": decimal})  # later pieces may be too short to show it
        self.values += values.size
        check_values(self.name, self.values, spills=True)
        if columns.mask is not None:
            values[~_valid(table, columns.mask)] = np.nan
        if columns.observed is not None:
            unobserved = numbers(table, [columns.observed], self.options.decimal)[:, 0] == 0
            self.unobserved |= bool(unobserved.any())
            values[unobserved] = np.nan
        sensor = self._sensors(table, columns)
        time, labels = self._times(table, columns, stamps, sensor)
        values = values[..., None] if columns.wide or columns.slots else values[:, None]
        time, sensor, values = map(self._kept, (time.astype(np.int32), sensor, values))
        self.blocks.append(Block(time, sensor, values, table.cells.index))
        self.stamps.append(labels)

    def _kept(self, array: Array) -> Array:
        """The later blocks of a large table go to the disk."""
        if not (spill.is_large(self.values) and array.size >= _WORTH_A_FILE):
            return array
        (kept := spill.on_disk(array.shape, array.dtype))[:] = array
        spill.release()
        return kept

    def _only_sensors(self, table: Table, columns: Columns) -> Table:
        """A table with a row for each sensor, without the row that sums them, and those that have no number."""
        codes, ids = table.labels(columns.ids[0])
        is_remark = np.array([bool(re.fullmatch(names.TOTAL, names.plain(name))) for name in ids])[codes]
        if table.separator:
            worded = np.flatnonzero(~table.cells[columns.values[0]].str.contains(r"\d", na=False).to_numpy(bool))
            cells = table.cells.iloc[worded, columns.values].fillna("").to_numpy(object)
            is_remark[worded] |= np.array([not re.search(r"\d", "".join(row)) for row in cells], bool)
        if is_remark.all():
            return table
        self.remarks += table.cells.index[is_remark].tolist()
        return table.rows(~is_remark)

    def _sensors(self, table: Table, columns: Columns) -> Array:
        if not columns.ids:
            if not self.ids:
                own = _value_names(table, columns) if columns.wide else [table.header[columns.values[0]]]
                self.ids = {name: index for index, name in enumerate(["value"] if columns.slots else own)}
            return np.arange(len(self.ids))[None]
        codes, sites = table.ids(*columns.ids)
        parts = [f"/{name}" for name in _value_names(table, columns)] if columns.wide else [""]
        ids = [site + part for site in sites for part in parts]
        new = [code for code, name in enumerate(ids) if name not in self.ids]
        if new and columns.places:
            rows = np.unique(codes, return_index=True)[1][np.array(new) // len(parts)]
            self.places.append(table.cells.iloc[rows, columns.places].assign(id=[ids[code] for code in new]))
        known = np.array([self.ids.setdefault(name, len(self.ids)) for name in ids])
        if len(self.ids) > MOST_SENSORS:
            raise CitycastError(
                f"{self.name} has over {MOST_SENSORS:,} ids, which is past the limit. Check {option('id_col')}."
            )
        return known.astype(np.min_scalar_type(len(self.ids))).reshape(len(sites), -1)[codes]

    def _times(
        self, table: Table, columns: Columns, stamps: tuple[Array, pd.Index[Any]] | None, sensor: Array
    ) -> tuple[Array, pd.Index[Any]]:
        if columns.slots and stamps is None:
            return np.arange(len(columns.slots.times))[None], pd.Index(columns.slots.times, dtype=TEXT)
        if stamps is None:
            sensors = np.broadcast_to(sensor[:, 0], len(table.cells))
            self.steps = np.pad(self.steps, (0, len(self.ids) - len(self.steps)))
            codes, steps = pd.factorize(pd.Series(sensors).groupby(sensors).cumcount() + self.steps[sensors])
            self.steps += np.bincount(sensors, minlength=len(self.steps))
            return codes[:, None], steps
        codes, labels = stamps
        if self.options.start:
            return codes[:, None], _step_numbers(table, columns.time, codes)
        if not columns.slots:
            return codes[:, None], labels
        if isinstance(labels, pd.DatetimeIndex):
            codes, labels = distinct_texts(table, columns.time.columns[0])
        slots = columns.slots.times
        dates = without_midnight(labels).repeat(len(slots))
        return codes[:, None] * len(slots) + np.arange(len(slots)), dates + np.tile(slots, len(labels))

    def file_readings(self, table: Table, columns: Columns, export: Export | None) -> FileReadings:
        """The readings of all pieces. The sensors of a wide one keep their order, and others are sorted."""
        ids = sorted_ids(list(self.ids)) if columns.ids else tuple(self.ids)
        order = positions(list(self.ids), ids).astype(np.min_scalar_type(len(ids)))
        codes, stamps = np.arange(len(self.stamps[0])), self.stamps[0]
        if len(self.stamps) > 1:
            codes, stamps = pd.factorize(stamps.append(self.stamps[1:]), use_na_sentinel=False)
        starts = np.cumsum([0, *map(len, self.stamps)])
        for index, block in enumerate(self.blocks):
            block.time[:] = codes[starts[index] + block.time]
            self.blocks[index] = replace(block, sensor=self._kept(order[block.sensor]))
        if export and export.local and not isinstance(stamps, pd.DatetimeIndex):
            stamps = stamps.str.removesuffix("Z")

        channels = ("value",) if columns.wide or columns.slots else _value_names(table, columns)
        layout = ReadOptions(
            time_col=table.header[columns.time.columns[0]] or None if columns.time.columns else None,
            id_col=table.names_of(columns.ids),
            value_col=None if columns.wide or columns.slots else channels[0],
            stamp="end" if columns.time.mark_ends(table) else None,
            wide=columns.wide and bool(columns.ids),
            decimal=self.options.decimal,
            date_order=export.date_order if export else None,
        )
        places = None
        if self.places:
            header = (*table.names_of(columns.places), "id")
            places = replace(table, header=header, cells=pd.concat(self.places).set_axis(range(len(header)), axis=1))
        conclusions = self._conclusions(table, columns, export)
        return FileReadings(self.name, stamps, ids, channels, self.blocks, layout, conclusions, table.unit, places)

    def _conclusions(self, table: Table, columns: Columns, export: Export | None) -> list[str]:
        if columns.slots:
            found = [f"a row for each sensor{' and day' if columns.time.columns else ''}, and a column for each time"]
        elif columns.wide and columns.ids:
            found = ["a row for each site and time, and a column for each of its sensors"]
        else:
            found = ["a column for each sensor" if columns.wide else "a row for each sensor and time"]
        if export:
            found.insert(0, export.name or "the first line is readings, not a header")
        elif self.options.start and all(name.isdigit() for name in table.header):
            found.append(f"the first line is the sensors' ids ({option('no_header', True)} if it is readings)")
        if columns.time.columns and table.header[columns.time.columns[0]]:
            found.append(f"the time is in {listing(table.names_of(columns.time.columns))}")
        if columns.ids:
            found.append(f"the id is in {listing(table.names_of(columns.ids))} ({option('id_col')})")
        if not columns.wide and not columns.slots:
            found.append(f"the value is in {table.header[columns.values[0]]!r} ({option('value_col')})")
        if self.options.missing:
            found.append(f"{listing(self.options.missing)} stands for no reading ({option('missing')})")
        if self.unobserved:
            found.append("rows that were 0% observed are missing")
        if self.remarks:
            lines = f"{counted(len(self.remarks), table.unit)}, the first at {self.remarks[0]}"
            found.append(f"units, totals or remarks are left out ({lines})")
        return found


def _step_numbers(table: Table, time: TimeColumns, codes: Array) -> pd.Index[Any]:
    """The distinct numbers of a column that counts steps."""
    first_rows = table.rows(np.unique(codes, return_index=True)[1])
    if len(time.columns) == 1 and is_numeric(first_rows, time.columns[0]):
        return pd.Index(numbers(first_rows, time.columns)[:, 0])
    return pd.Index(np.full(len(first_rows.cells), np.nan))


def _value_names(table: Table, columns: Columns) -> tuple[str, ...]:
    found = table.names_of(columns.values)
    if "" in found:
        raise CitycastError(
            f"{table.name}: column {columns.values[found.index('')] + 1} has no name in the header. Give it one."
        )
    if repeated := [name for name, count in Counter(found).items() if count > 1]:
        raise CitycastError(f"{table.name}: more than one column is named {listing(repeated)}. Keep one of each.")
    return found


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
