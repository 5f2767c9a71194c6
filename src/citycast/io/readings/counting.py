"""Times and ids for a file that only counts its rows and columns."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.clock import DAY, parse_step, parse_time, parse_zone
from citycast.core.data import numbered
from citycast.core.errors import CitycastError, counted
from citycast.core.wording import option
from citycast.io.databases import is_url
from citycast.io.formats import one_file, read_table
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import FileReadings


def counted_times(steps: pd.Index[Any], name: str, options: ReadOptions, remembered: ReadOptions) -> pd.DatetimeIndex:
    """The times of numbered steps, from ``--start``."""
    if not (freq := options.freq or remembered.freq):
        raise CitycastError(
            f"{option('start')} needs {option('freq')}, the time between rows, as in {option('freq', '5min')}."
        )
    numbers = np.asarray(steps, float) - np.min(np.asarray(steps, float))
    if not ((numbers == np.rint(numbers)) & (numbers < 1000 * len(numbers))).all():
        raise CitycastError(
            f"{name} has times of its own. {option('start')} is for a table with none, or with a column that counts "
            "steps."
        )
    zone = options.timezone or remembered.timezone
    start = parse_time(options.start or "", parse_zone(zone) if zone else None, option("start"))
    elapsed = pd.TimedeltaIndex(numbers.astype(np.int64) * parse_step(freq).to_timedelta64())
    if not options.weekdays:
        return start + elapsed
    if start.day_of_week > 4:
        raise CitycastError(
            f"{option('start')} {options.start} is a {start.day_name()}, but {option('weekdays', True)} leaves out "
            "weekends."
        )
    wall = start.tz_localize(None)
    weeks = ((wall - wall.normalize() + elapsed) // DAY + start.day_of_week) // 5
    return pd.DatetimeIndex(wall + elapsed + weeks * (2 * DAY))


def given_ids(file: FileReadings, options: ReadOptions) -> FileReadings:
    """The readings of a file without ids, with the ids that ``--ids`` lists, or else with the sensors numbered."""
    if not options.ids:
        file.conclusions.append(f"the sensors are numbered from 0 ({option('ids')} names them)")
        return replace(file, ids=numbered(len(file.ids)))
    if is_url(options.ids):  # a model keeps this setting, and must keep no password
        raise CitycastError(f"{option('ids')} takes a file, and not a URL.")
    table = read_table(one_file(options.ids, lambda table: table.id_column() is not None), options.encoding)
    column = table.id_column()
    table = table.headerless() if column is None and len(table.cells) < len(file.ids) else table
    ids = table.ids(column or 0)[1]
    if not len(table.cells) == len(ids) == len(file.ids):
        raise CitycastError(
            f"{table.name} has {counted(len(ids), 'different id')} in {counted(len(table.cells), 'row')}, but "
            f"{file.name} has {counted(len(file.ids), 'sensor')}. {option('ids')} needs one for each, in that order."
        )
    return replace(file, ids=tuple(ids))
