"""Columns that each stand for a time: of the day in a row for each sensor and day, or of the whole series."""

import re
from dataclasses import dataclass

import numpy as np

from citycast.io.names import plain
from citycast.io.readings.stamps import DATE
from citycast.io.tables import Table

_CLOCK = re.compile(
    r"(?i)(?:[a-z]+[ _]?)?(\d\d?)(?:[:h_](\d\d)(?::00)?)? ?([ap]m)?"
    r"(?: ?(?:-|\u2013|to) ?(\d\d?)(?:[:h_]\d\d)? ?([ap]m)?)?"
)
_NUMBERED = re.compile(r"(\D*?)_?(\d{1,4})")
_DATED = re.compile(rf"(?i)(?!\d{{8}})({DATE})([ T,].*)?")
_HOUR_PREFIXES = ("h", "hr", "hour", "std", "uur")
_SLOTS_IN_A_DAY = (24, 48, 96, 144, 240, 288, 1440)
_DAY = 1440


@dataclass(frozen=True)
class Slots:
    """Columns, and the text that each adds to a row's date to make a stamp."""

    columns: list[int]
    times: list[str]


def dated_columns(table: Table) -> Slots | None:
    """The columns of a table that has a row for each sensor and a column for each time."""
    dated = {column: name for column, name in enumerate(table.header) if name[4:] and _DATED.fullmatch(name)}
    return Slots(list(dated), list(dated.values())) if 2 * len(dated) > len(table.header) > 2 else None


def day_slots(table: Table, names_sensors: bool) -> Slots | None:
    """The columns of a day's intervals, if there are such. Numbered ones could also be a wide table's sensors."""
    minutes = {column: minute for column, name in enumerate(table.header) if (minute := _minute(name)) is not None}
    if len(minutes) < 4:
        return _numbered(table, names_sensors)
    starts = np.array(list(minutes.values()))
    if starts[-1] == 0 and (np.diff(starts[:-1], prepend=0) > 0).all():  # the end of the day
        starts[-1] = _DAY
    return _slots(list(minutes), starts.tolist())


def _slots(columns: list[int], minutes: list[int]) -> Slots:
    return Slots(columns, [f" {minute // 60:02}:{minute % 60:02}" for minute in minutes])


def _minute(name: str) -> int | None:
    """The minute of the day at which '08:15', '8 AM' or '11:00-12:00PM' starts."""
    match = _CLOCK.fullmatch(name)
    if not match or not (":" in name or match[3] or match[5]):
        return None
    hour, half = int(match[1]), (match[3] or match[5] or "").lower()
    if half:
        crosses_twelve = not match[3] and int(match[4]) == 12 != hour  # only the end of 11:00-12:00PM is PM
        hour = hour % 12 + 12 * ((half == "pm") != crosses_twelve)
    return 60 * hour + int(match[2] or 0)


def _numbered(table: Table, names_sensors: bool) -> Slots | None:
    """A run such as V00 to V95, or h1 to h24, that divides the day."""
    runs: dict[str, dict[int, int]] = {}
    for column, name in enumerate(table.header):
        if match := _NUMBERED.fullmatch(plain(name)):
            runs.setdefault(match[1], {})[int(match[2])] = column
    for prefix, columns in runs.items():
        first, count = min(columns), len(columns)
        is_day = count in _SLOTS_IN_A_DAY and first <= 1 and max(columns) == first + count - 1
        if is_day and (names_sensors or prefix in _HOUR_PREFIXES or table.header[columns[first]] == "V00"):
            return _slots([columns[first + slot] for slot in range(count)], list(range(0, _DAY, _DAY // count)))
    return None
