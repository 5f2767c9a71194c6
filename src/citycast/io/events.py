"""Tables of events: a start, an end and a name, and perhaps a sensor and a factor."""

import re
from datetime import tzinfo

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.data import Array, Event
from citycast.core.errors import CitycastError, listing
from citycast.io import names
from citycast.io.advice import only_advising
from citycast.io.formats import Source, small_table
from citycast.io.formats.files import File
from citycast.io.locations import decimal_of
from citycast.io.numbers import is_missing, numbers, without_footers
from citycast.io.readings.stamps import DateOrder, Written
from citycast.io.readings.time_columns import without_midnight
from citycast.io.tables import TEXT, Table

_WHEN = r"(_?(date_?time|date|time|at|stamp))?"
_START, _END = rf"(starts?|from|begins?|since){_WHEN}", rf"(ends?|to|until|finish|stop){_WHEN}"
_NAME = "event(_?(name|type|kind))?", "type|kind|category", "name|title|description|what"
_CLOSURE = names.containing(
    r"closures?|closed|shut|(voll|strassen)?sperrung|gesperrt|fermeture|fermée?|cierre|cerrad[oa]|chiusura|chius[oa]"
)
_IN_PART = names.containing(
    r"lanes?|partly|par[tcz]i[ae]l\w*|half|shoulder|ramps?|schools?|shops?|\w*spur|fahrstreifen|halbseitig\w*|voies?"
    r"|carril(es)?|corsi[ae]"
)
_SENSORS = "ids|sensors|stations|places?|where"
_NO_END, _DAY, _MOST_EVENTS, _LARGEST_FACTOR = pd.Timestamp("2200-01-01"), 86_400, 100_000, 100


@only_advising("date_order", otherwise="Save it as UTF-8, with a decimal point.")
def read_events(source: Source | File, zone: tzinfo | None = None, order: DateOrder = None) -> tuple[Event, ...]:
    """Events on the local clock of this ``zone``. Rows that differ only in their sensor are one event."""
    table = small_table(source, lambda one: bool(one.matching(_START)))
    starts, ends = table.matching(_START), table.matching(_END)
    named = next((found[0] for pattern in _NAME if (found := table.matching(pattern))), None)
    if not (starts and ends) or named is None:
        raise CitycastError(f"{table.name} needs the columns start, end and event. It has {listing(table.header, 12)}.")
    table = without_footers(table, named)
    if len(table.cells) > _MOST_EVENTS:
        raise CitycastError(f"{table.name} has {len(table.cells):,} rows, and the most is {_MOST_EVENTS:,}.")
    if not len(table.cells):
        return ()
    sensor = next(iter(table.matching(_SENSORS)), None) if (sensor := table.id_column()) is None else sensor
    rows = pd.DataFrame({"name": table.text(named), "id": "" if sensor is None else table.text(sensor)})
    if (nameless := rows["name"] == "").any():
        raise CitycastError(f"{table.place(int(nameless.argmax()), named)}: the event has no name.")
    rows["start"], rows["end"] = _spans(table, starts, ends, zone, order)
    rows["factor"], rows["placed"] = _factors(table, rows["name"]), rows["id"] != ""
    spare = table.other_columns([*starts, *ends, named, *table.matching(f"factor|{names.ROW_NUMBER}")])
    if sensor is None and spare and (rows["factor"] == 0).any():
        raise CitycastError(
            f"{table.name} has a closure but no column id. If {listing(table.names_of(spare))} holds the sensors, name "
            "it id. To close them all, add an empty column id."
        )
    if not rows["placed"].all() and rows["id"].str.fullmatch(r"(\d+\.0)?").all():  # as pandas writes numbers with gaps
        rows["id"] = rows["id"].str.removesuffix(".0")
    alike = rows.groupby(["name", "start", "end", "factor", "placed"], dropna=False, sort=False)["id"].unique()
    return tuple(
        Event(name, start, end, tuple(sorted(ids)) if placed else (), None if np.isnan(factor) else float(factor))
        for (name, start, end, factor, placed), ids in zip(alike.index, alike, strict=True)
    )


def _factors(table: Table, events: pd.Series[str]) -> Array:
    """As they are given; or else 0 for a closure of the whole road, and NaN for others."""
    plain = events.map(names.plain)
    factors = np.where(plain.str.fullmatch(_CLOSURE) & ~plain.str.fullmatch(_IN_PART), 0.0, np.nan)
    for column in table.matching("factor")[:1]:
        given = numbers(table, [column], decimal_of(table, column))[:, 0]
        if (wrong := (given < 0) | (given > _LARGEST_FACTOR)).any():
            raise CitycastError(
                f"{table.place(int(wrong.argmax()), column)}: a factor is from 0 to {_LARGEST_FACTOR}, as 0.5 is for "
                "half the usual value."
            )
        factors = np.where(np.isnan(given), factors, given)
    return factors


def _spans(
    table: Table, starts: list[int], ends: list[int], zone: tzinfo | None, order: DateOrder
) -> tuple[pd.DatetimeIndex, pd.DatetimeIndex]:
    """An end that is a date includes that day, a time of day follows the start, and an empty one is open."""
    first, last = _texts(table, starts), _texts(table, ends)
    is_open = last.map(is_missing).to_numpy(bool)
    clock_only = last.str.fullmatch(r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?").to_numpy(bool)
    dates = first.str.replace(r"[ T,]+\d\d?[:h].*$", "", regex=True)
    last = last.where(~clock_only, dates + " " + last).where(~is_open, first)
    written = Written.of(pa.array([*first, *last]), table.name)
    seconds = written.since_1970(written.evident_order() or order)
    if (wrong := ~(np.abs(seconds - 2e9) < 5e9)).any():
        side, row = divmod(int(wrong.argmax()), len(first))
        raise CitycastError(
            f"{table.place(row, (starts, ends)[side][0])}: {(first, last)[side].iloc[row][:60]!r} is not a date. Write "
            "2012-06-04, or 2012-06-04 08:00."
        )
    times = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    if zone and (placed := ~np.isnan(written.offsets)).any():
        instants = (times - np.nan_to_num(written.offsets).astype("timedelta64[s]")).tz_localize("UTC")
        times = times.where(~placed, instants.tz_convert(zone).tz_localize(None))
    start, end = times[: len(first)], times[len(first) :]
    at_midnight = written.seconds.reshape(2, -1) % _DAY == 0
    # A workbook does not tell a date from its midnight, so there the start says which is meant.
    in_workbook, timed = table.separator and table.unit != "line", last.str.contains(r"\d:\d").to_numpy(bool)
    is_date = at_midnight[0] | (end <= start) if in_workbook else ~timed | ((end == start) & at_midnight[0])
    whole_day = at_midnight[1] & is_date
    end = (end + pd.to_timedelta(1 * (whole_day | (clock_only & (end <= start))), "D")).where(~is_open, _NO_END)
    if (wrong := end <= start).any():
        raise CitycastError(f"{table.place(int(wrong.argmax()))}: the event does not end after it starts.")
    return start, end


def _texts(table: Table, columns: list[int]) -> pd.Series[str]:
    """One column's cells, or those of a date's column and a time's joined."""
    columns = sorted(columns, key=lambda column: not re.search("date", table.header[column], re.IGNORECASE))[:2]
    texts: list[pd.Index[str]] = [pd.Index(table.text(column).tolist(), dtype=TEXT) for column in columns]
    date, *clock = texts
    return pd.Series((without_midnight(date) + " " + clock[0]).str.strip() if clock else date)
