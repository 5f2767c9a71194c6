"""Tables that name several sensors together: groups to total, and routes to drive."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.io import names
from citycast.io.advice import only_advising
from citycast.io.formats import Source, small_table
from citycast.io.formats.files import File
from citycast.io.locations import decimal_of
from citycast.io.numbers import numbers, without_footers
from citycast.io.tables import Table, as_text

type Members = Source | File | Mapping[str, Sequence[str]]
"""A table, or each name's sensors."""

METRES = {"m": 1.0, "km": 1000.0, "mi": 1609.344, "ft": 0.3048}
_UNITS = {"m": "m|met(re|er)s?", "km": "kms?|kilomet(re|er)s?", "mi": "mi|miles?", "ft": "ft|feet"}
_LENGTH = r"(segment_|link_)?(length|len|distance|dist)"
_GROUPED = r"[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?"
_PLAINLY = "Save it as UTF-8, with a decimal point and no mark between thousands."
_ORDER = r"order|seq|sequence|position"


@dataclass(frozen=True)
class Routes:
    """Each route's sensors in the order of travel, and the length of road that each stands for."""

    sensors: dict[str, list[str]]
    lengths: dict[str, Array] | None = None
    unit: str | None = None
    """A key of ``METRES``, if the column's name has one."""


@only_advising(otherwise=_PLAINLY)
def read_groups(source: Members) -> dict[str, list[str]]:
    """Each group's sensors. A sensor may be in several groups, and one whose group is empty is in none."""
    table, group, sensor = _table(source, "group")
    pairs = pd.DataFrame({"group": table.text(group), "id": table.text(sensor)}).query("group != ''")
    if not len(pairs):
        raise CitycastError(f"{table.name} puts no sensor in a group.")
    return {str(name): own["id"].unique().tolist() for name, own in pairs.groupby("group", sort=False)}


@only_advising(otherwise=_PLAINLY)
def read_routes(source: Members) -> Routes:
    """Routes in the order of their rows, or of a column named ``order``."""
    table, route, sensor = _table(source, "route")
    for column in table.matching(_ORDER)[:1]:
        table = table.rows(np.argsort(_filled(table, column), kind="stable"))
    (codes, routes), ids = table.ids(route), table.text(sensor)
    sensors = {name: ids[codes == code].tolist() for code, name in enumerate(routes)}
    units = {unit: table.matching(rf"({_LENGTH}_(in_)?)?({words})") for unit, words in _UNITS.items()}
    found = [
        (column, unit) for unit, columns in (*units.items(), (None, table.matching(_LENGTH))) for column in columns
    ]
    if not found and (strays := table.matching(f"{_LENGTH}_.*")):
        raise CitycastError(f"{table.name}: the unit of {table.header[strays[0]]!r} is none of {listing(METRES)}.")
    if not found or table.cells[found[0][0]].isna().all():
        return Routes(sensors)
    column, unit = found[0]
    if ((lengths := _filled(table, column)) < 0).any():
        raise CitycastError(f"{table.place(int(lengths.argmin()), column)}: a length cannot be negative.")
    return Routes(sensors, {name: lengths[codes == code] for code, name in enumerate(routes)}, unit)


def _filled(table: Table, column: int) -> Array:
    may_be_grouped = any(re.fullmatch(_GROUPED, text) for text in table.labels(column)[1])
    values = numbers(table, [column], None if may_be_grouped else decimal_of(table, column))[:, 0]
    if (lacking := ~np.isfinite(values)).any():
        raise CitycastError(f"{table.place(int(lacking.argmax()), column)}: there is no number. Give every row one.")
    return values


def _table(source: Members, word: str) -> tuple[Table, int, int]:
    """The table, its column of groups or routes, and its column of sensors."""
    if isinstance(source, Mapping):
        each = ((name, [ids] if np.isscalar(ids) else ids) for name, ids in source.items())
        source = pd.DataFrame([(name, as_text(one)) for name, ids in each for one in ids], columns=[word, "id"])
    table = small_table(source, lambda one: bool(one.matching(names.containing(word))))
    named = table.matching(rf"{word}s?(_?(id|name|no|number))?")[:1]
    sensor = table.id_column(but=named)
    spare = table.other_columns([sensor, *named, *table.matching(f"{names.ROW_NUMBER}|{_LENGTH}.*|{_ORDER}")])
    if len(spare) == 1 and bool(named) != (sensor is not None):
        named, sensor = named or spare, spare[0] if sensor is None else sensor
    if not named or sensor is None:
        raise CitycastError(f"{table.name} needs the columns {word} and id. It has {listing(table.header, 12)}.")
    table = without_footers(table, sensor)
    if not len(table.cells):
        raise CitycastError(f"{table.name} has a header but no sensors.")
    table.ids(sensor)  # which refuses an empty one
    texts = list(filter(None, table.labels(named[0])[1]))
    for alike in names.respellings(texts) if table.separator else ():
        raise CitycastError(
            f"{table.name}: {listing(texts[at] for at in alike)} look like respellings of one {word}. Write its name "
            "in one way, or make the names differ more."
        )
    return table, named[0], sensor
