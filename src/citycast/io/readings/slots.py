"""Columns that each stand for a time: of the day in a row for each sensor and day, or of the whole series."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.core.clock import duration, parse_step
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.names import plain
from citycast.io.readings.clocks import (
    DAY,
    is_open_ended,
    length_of,
    minute_of,
    plain_clocks,
    starts_after_one_step,
    with_hour_ranges,
    written,
)
from citycast.io.readings.stamps import DATE
from citycast.io.tables import Table

_NUMBERED = re.compile(r"(\D*?)_?(\d{1,4})")
_DATED = re.compile(rf"(?i)(?!\d{{8}})({DATE})([ T,].*)?")
HOUR_PREFIXES = ("h", "hr", "hor", "hora", "hour", "heure", "ora", "std", "stunde", "uur")
_ONE_PM = 13 * 60
_SLOTS_IN_A_DAY = (24, 48, 96, 144, 240, 288, 1440)


@dataclass(frozen=True)
class Slots:
    """Columns, and the text that each adds to a row's date to make a stamp."""

    columns: list[int]
    times: list[str]


def dated_columns(table: Table) -> Slots | None:
    """The columns of a table that has a row for each sensor and a column for each time."""
    dated = {column: name for column, name in enumerate(table.header) if name[4:] and _DATED.fullmatch(name)}
    return Slots(list(dated), list(dated.values())) if 2 * len(dated) > len(table.header) > 2 else None


def day_slots(table: Table, names_sensors: bool, freq: str | None) -> Slots | None:
    """The columns of a day's intervals, if there are such. Numbered ones could also be a wide table's sensors."""
    labels = with_hour_ranges([re.sub(r"(?i)^[a-z]+[ _]?(?=\d\d?[:-])", "", name) for name in table.header])
    if sum(bool(re.fullmatch(r"[0-2]\d[0-5][05]", name)) for name in labels) in _SLOTS_IN_A_DAY and "0100" in labels:
        labels = plain_clocks(labels, numbers_too=True)
    minutes = {column: minute for column, name in enumerate(labels) if (minute := minute_of(name)) is not None}
    if len(minutes) < 4:
        return _numbered(table, names_sensors, freq)
    usual = Counter(length_of(labels[column]) for column in minutes).most_common(1)[0][0]
    columns = [column for column in minutes if length_of(labels[column]) == usual]  # the others are totals
    columns = sorted(columns + [column for column in list(minutes)[-1:] if usual and is_open_ended(labels[column])])
    starts = [minutes[column] for column in columns]
    rising = starts[-1] == 0 and len(starts) > 2 and (np.diff(starts[:-1], prepend=0) > 0).all()
    if rising and not usual and starts_after_one_step(starts[:-1]):  # the end of the day
        starts[-1] = DAY
    back = np.flatnonzero(np.diff(starts) < 0)
    if len(back) == 1 and (max(starts) < _ONE_PM or starts[-1] >= starts[0]):  # else it is a day that starts late
        earlier, later = (table.header[columns[at]] for at in (back[0], back[0] + 1))
        raise CitycastError(
            f"{table.name}: the column {later!r} follows {earlier!r}, so it may mean the afternoon or the next day. "
            "Name the columns by the 24-hour clock, in order, within one date."
        )
    return _slots(columns, starts)


def _slots(columns: list[int], minutes: list[int]) -> Slots:
    return Slots(columns, [f" {written(minute)}" for minute in minutes])


def numbered_runs(table: Table) -> list[tuple[str, list[int]]]:
    """Each name that columns share but for numbers that count up from 0 or 1, with those columns in that order."""
    runs: dict[str, dict[int, int]] = {}
    for column, name in enumerate(table.header):
        if match := _NUMBERED.fullmatch(plain(name)):
            runs.setdefault(match[1], {})[int(match[2])] = column
    return [
        (prefix, [run[number] for number in sorted(run)])
        for prefix, run in runs.items()
        if min(run) <= 1 and max(run) == min(run) + len(run) - 1
    ]


def _numbered(table: Table, names_sensors: bool, freq: str | None) -> Slots | None:
    """A run such as V00 to V95, or h1 to h24, that divides the day."""
    for prefix, columns in numbered_runs(table):
        if (count := len(columns)) not in _SLOTS_IN_A_DAY:
            continue
        step = pd.Timedelta(minutes=DAY // count)
        is_named = prefix in HOUR_PREFIXES or table.header[columns[0]] == "V00"
        if names_sensors or is_named or (freq and parse_step(freq) == step):
            return _slots(columns, list(range(0, DAY, DAY // count)))
        if not prefix and not freq:
            raise CitycastError(
                f"{table.name}: its {count} numbered columns may be sensors, or the intervals of a day. Pass "
                f"{option('freq', '1d')} for sensors, or {option('freq', duration(step).replace(' ', ''))} for "
                "intervals."
            )
    return None
