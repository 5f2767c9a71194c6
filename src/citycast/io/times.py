"""Cells as times, on the user's clock."""

import re
from datetime import tzinfo
from typing import Literal, NoReturn, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from citycast.clock import parse_step, parse_time, parse_zone
from citycast.data import Array
from citycast.errors import CitycastError
from citycast.io.numbers import is_numeric, numbers
from citycast.io.options import ReadOptions
from citycast.io.tables import Table

DateOrder: TypeAlias = Literal["dmy", "mdy"] | None

_DAY_AND_MONTH = r"^(\d{1,2})[-/.](\d{1,2})(?:[-/.](\d{4})|[/.](\d\d))\b,?(.*)$"
_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}|(\w+,? )?(\d\d?[ -][A-Za-z]{3,9}|[A-Za-z]{3,9} \d\d?,?)[ -]\d{4}"
_OFFSET = r"Z|UTC|GMT|[+-]\d\d(?::?\d\d)?"
_STAMP = rf"(?:{_DATE})(,?(T| +)\d[\d:.]*( ?[AaPp][Mm])? ?(?P<offset>{_OFFSET})?)?"
"""Only what has a whole date is a time: a lenient parser would date '08:00' today, and drop a zone such as 'CET'."""


def read_times(
    table: Table, columns: list[int], sensors: Array, options: ReadOptions, remembered: ReadOptions
) -> tuple[pd.DatetimeIndex, DateOrder]:
    """Each row's time, and the order of day and month if the table has one. ``sensors`` is each row's sensor."""
    name = options.timezone or remembered.timezone
    zone, order = parse_zone(name) if name else None, None
    if options.start:
        times = _counted(table, columns, sensors, options, options.freq or remembered.freq, zone)
    elif len(columns) == 1 and pd.api.types.is_datetime64_any_dtype(table.cells[columns[0]]):
        times = pd.DatetimeIndex(table.cells[columns[0]])
    else:
        times, order = _parsed(table, columns, options.date_order, remembered.date_order, zone)
    if times.hasnans:
        _refuse(table, int(times.isna().argmax()), columns[0])
    if times.tz is None and zone is not None:
        times = _localised(table, times, sensors, zone)
    return (times if times.tz is None else times.tz_convert(_clock(times.tz, options, remembered))), order


def _clock(own: tzinfo, options: ReadOptions, remembered: ReadOptions) -> tzinfo:
    """The zone for times of day. A model's comes first, unless it is a fixed offset, which may be another season's."""
    if remembered.timezone:
        home = parse_zone(remembered.timezone)
        if isinstance(home, ZoneInfo) or (options.timezone or str(own)) == "UTC":
            return home
    elif remembered.freq and not options.timezone and str(own) == "UTC":
        raise CitycastError(
            "These times are in UTC, but the model learnt its times of day from times without a zone. "
            "Name the zone of the training data, as in --timezone Europe/Paris or --timezone UTC."
        )
    return parse_zone(options.timezone or str(own))


def _refuse(table: Table, row: int, column: int) -> NoReturn:
    cell = table.text(column)[row]
    if is_numeric(table, column) and cell:
        hint = "If the column counts steps, date it with --start and --freq; otherwise save it as dates and times"
    else:
        hint = "Write times as 2012-06-04 08:00, or remove the row"
    raise CitycastError(f"{table.place(row, column)}: {cell[:60]!r} is not a date and time. {hint}.")


def _counted(
    table: Table,
    columns: list[int],
    sensors: Array,
    options: ReadOptions,
    freq: str | None,
    zone: tzinfo | None,
) -> pd.DatetimeIndex:
    """Times for a table that has none, or that only numbers its steps."""
    if not freq:
        raise CitycastError("--start needs --freq, the time between rows, as in --freq 5min.")
    if not columns:
        steps = pd.Series(sensors).groupby(sensors).cumcount().to_numpy()
    else:
        steps = numbers(table, columns[:1])[:, 0] if is_numeric(table, columns[0]) else np.array([np.nan])
        steps = steps - steps.min()
        if not ((steps == np.rint(steps)) & (steps < 1000 * len(steps))).all():
            raise CitycastError(
                f"{table.name} has times of its own in {table.header[columns[0]]!r}. --start is for a table with "
                "none, or with a column that counts steps."
            )
    start = parse_time(options.start or "", zone, "--start")
    return start + pd.TimedeltaIndex(steps.astype(np.int64) * parse_step(freq).to_timedelta64())


def _parsed(
    table: Table, columns: list[int], given: DateOrder, remembered: DateOrder, zone: tzinfo | None
) -> tuple[pd.DatetimeIndex, DateOrder]:
    if len(columns) == 1:
        codes, texts = table.labels(columns[0])
    else:
        dates = pd.Series(table.text(columns[0]), dtype=str).str.removesuffix(" 00:00:00")
        codes, distinct = pd.factorize(dates + " " + table.text(columns[1]))
        texts = list(distinct)
    texts, order = _year_first(table, texts, given, remembered)
    matches = [re.fullmatch(_STAMP, text) for text in texts]
    stamps = pd.Series([match and match[0] for match in matches], dtype=object)
    offsets = [match and match["offset"] for match in matches]
    times = pd.DatetimeIndex(pd.to_datetime(stamps, format="mixed", errors="coerce", utc=any(offsets)))
    if times.hasnans or not any(offsets):
        return times[codes], order
    if None in offsets:
        row = int(np.argmax(codes == offsets.index(None)))
        raise CitycastError(f"{table.place(row, columns[0])}: this time has no UTC offset, but others have one.")
    if len(set(offsets)) == 1:
        times = times.tz_convert(pd.Timestamp(texts[0]).tzinfo)
    elif zone is None:
        raise CitycastError(
            f"{table.name}: the times have several UTC offsets. Name their zone, as in --timezone Europe/Paris."
        )
    return times[codes], order


def _year_first(table: Table, texts: list[str], given: DateOrder, remembered: DateOrder) -> tuple[list[str], DateOrder]:
    """Rewrite dates such as 31/01/2024, in the one order of day and month that fits all of them."""
    matches = [re.match(_DAY_AND_MONTH, text) for text in texts]
    pairs = {(int(match[1]), int(match[2])): match[0] for match in matches if match}
    if not pairs:
        return texts, None
    order = given
    if order is None:
        firsts, seconds = zip(*pairs, strict=True)
        order = "dmy" if max(firsts) > 12 else "mdy" if max(seconds) > 12 else remembered
    if order is None and (unclear := [text for (first, second), text in pairs.items() if first != second]):
        raise CitycastError(
            f"{table.name}: in {unclear[0]!r} the day or the month may come first. Pass --date-order dmy or mdy."
        )
    day, month = (1, 2) if order == "dmy" else (2, 1)

    def rewritten(match: re.Match[str]) -> str:
        year = match[3] or ("20" if int(match[4]) < 69 else "19") + match[4]
        return f"{year}-{match[month]:0>2}-{match[day]:0>2}{match[5]}" if int(match[month]) <= 12 else ""

    return [rewritten(match) if match else text for match, text in zip(matches, texts, strict=True)], order


def _localised(table: Table, times: pd.DatetimeIndex, sensors: Array, zone: tzinfo) -> pd.DatetimeIndex:
    """Put local times in a zone. Of a time that occurs twice as the clocks go back, the first is summer time."""
    first = ~pd.DataFrame({"sensor": sensors, "time": times}).duplicated().to_numpy()
    local = times.tz_localize(zone, ambiguous=first, nonexistent="NaT")
    if local.hasnans:
        row = int(local.isna().argmax())
        raise CitycastError(f"{table.place(row)}: {times[row]} does not exist in {zone}; the clocks went forward.")
    twice = np.flatnonzero(times.tz_localize(zone, ambiguous="NaT").isna())
    if len(twice) and not pd.Series(local[twice]).groupby(sensors[twice]).is_monotonic_increasing.all():
        raise CitycastError(
            f"{table.place(int(twice[0]))}: {times[twice[0]]} occurs twice in {zone}, and the rows are not in "
            "order, so the two cannot be told apart. Write the times with their UTC offsets."
        )
    return local
