"""Putting all files' stamps on one clock."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NoReturn
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa

from citycast.core.clock import DAY, parse_zone
from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.options import ReadOptions
from citycast.io.readings.day_starts import on_calendar_days
from citycast.io.readings.file_readings import FileReadings
from citycast.io.readings.stamps import DateOrder, Written, ends_days
from citycast.io.readings.time_formats import format_advice

_USUAL_ZONES = (
    *(f"Europe/{city}" for city in ("London", "Paris", "Helsinki")),
    *(f"America/{city}" for city in ("New_York", "Chicago", "Denver", "Los_Angeles")),
    *("Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland"),
)


def dated(
    files: Sequence[FileReadings], options: ReadOptions, remembered: ReadOptions
) -> tuple[list[FileReadings], ReadOptions]:
    """The files with times for stamps, and the first file's layout with what the stamps showed."""
    written = {
        index: Written.of(pa.array(file.stamps), file.name)
        for index, file in enumerate(files)
        if not isinstance(file.stamps, pd.DatetimeIndex)
    }
    evident = {one.evident_order() for one in written.values()} - {None}
    shared: DateOrder = next(iter(evident)) if len(evident) == 1 else None
    files, offsets, order = list(files), {}, None
    for index, one in written.items():
        order = options.date_order or one.evident_order() or shared or files[index].layout.date_order
        order = (order or remembered.date_order) if one.has_order() else None
        files[index] = replace(files[index], stamps=_with_offsets(files[index], one, order))
        offsets[index] = one.offsets
        first = {"dmy": "day", "mdy": "month", "ymd": "year"}.get(order or "")
        files[index].conclusions.extend(filter(None, [one.conclusion, first and f"the dates have the {first} first"]))
    for file in files:
        if file.stamps.hasnans:
            _refuse(file, int(file.stamps.isna().argmax()))
    day_starts = None
    for index, file in enumerate(files):
        at_24 = index in written and written[index].at_24
        times, applied = on_calendar_days(file, at_24, options, remembered)
        files[index], day_starts = replace(file, stamps=times), day_starts or applied

    zoned = [index for index, file in enumerate(files) if _times(file).tz]
    name = options.timezone or remembered.timezone
    if name is None and zoned and len(zoned) < len(files):
        naive = next(file for file in files if not _times(file).tz)
        raise CitycastError(
            f"{files[zoned[0]].name} and {naive.name} are on different clocks. Name one zone for both with "
            f"{option('timezone')}."
        )
    zone = None
    if zoned or name:
        own = _own_zone([files[index] for index in zoned], [offsets.get(index) for index in zoned], name)
        zone = _clock(own, options, remembered)
        files = [file if _times(file).tz else _localised(file, parse_zone(name or "")) for file in files]
        files = [replace(file, stamps=_times(file).tz_convert(zone)) for file in files]
    found = {"timezone": zone and str(zone), "date_order": order or options.date_order, "day_starts": day_starts}
    found |= {"stamp": "end"} if day_starts in (None, "00:00") and ends_days(list(written.values())) else {}
    return files, files[0].layout.model_copy(update=found)


def _times(file: FileReadings) -> pd.DatetimeIndex:
    assert isinstance(file.stamps, pd.DatetimeIndex)
    return file.stamps


def _with_offsets(file: FileReadings, written: Written, order: DateOrder) -> pd.DatetimeIndex:
    """The times, in UTC if they have offsets."""
    seconds, lacking = written.since_1970(order), np.isnan(written.offsets)
    if np.isnan(seconds).any():
        _refuse(file, int(np.isnan(seconds).argmax()))
    times = pd.DatetimeIndex(seconds.astype("datetime64[s]").astype("datetime64[us]"))
    if lacking.all():
        return times
    if lacking.any():
        place = file.place(int(lacking.argmax()))
        raise CitycastError(f"{place}: this time has no UTC offset, but others have one.")
    return (times - written.offsets.astype("timedelta64[s]")).tz_localize("UTC")


def _own_zone(files: list[FileReadings], written: list[Array | None], name: str | None) -> tzinfo:
    """The zone that the stamps were written in: their own, their one offset, or one whose clock changes fit theirs."""
    zones = {_zone_name(_times(file).tz) for file in files}
    if not files:
        return parse_zone(name or "")
    if len(zones) == 1 and all(offsets is None for offsets in written):
        with suppress(CitycastError):  # a zone without a name is known by its offsets
            return parse_zone(zones.pop())
    utc = [_times(file).tz_convert(None) for file in files]
    walls = (_times(file).tz_localize(None) for file in files)
    offsets = np.concatenate(
        [(w - u).total_seconds() if o is None else o for w, u, o in zip(walls, utc, written, strict=True)]
    )
    if zone := zone_of_offsets(np.concatenate(utc).astype("datetime64[s]").astype(np.int64), offsets):
        if not name and isinstance(zone, ZoneInfo):
            files[0].conclusions.append(f"the UTC offsets are those of {zone} ({option('timezone')} overrides this)")
        return zone
    if name:
        return UTC
    raise CitycastError(
        f"{files[0].name}: the times have several UTC offsets, which fit no one zone. "
        f"Name the local clock, as in {option('timezone', 'Europe/Paris')}."
    )


def _zone_name(zone: tzinfo | None) -> str:
    """A zone's name, whichever library made it. dateutil's has only the path of its file."""
    return match[1] if (match := re.fullmatch(r"tzfile\('(?:.*zoneinfo/)?(.+)'\)", str(zone))) else str(zone)


def zone_of_offsets(seconds: Array, offsets: Array) -> tzinfo | None:
    """The one offset of these Unix times, or else a zone whose clock changes fit theirs."""
    if (offsets == offsets[0]).all() and abs(offsets[0]) < 20 * 3600:
        return timezone(timedelta(seconds=int(offsets[0])))
    order = np.argsort(seconds)
    changes = np.flatnonzero(np.diff(offsets[order]))
    probes = order[np.r_[changes, changes + 1, np.linspace(0, len(order) - 1, 50).astype(int)]]
    expected = [(seconds[at], timedelta(seconds=int(offsets[at]))) for at in probes]
    for name in itertools.chain(_USUAL_ZONES, sorted(name for name in available_timezones() if "/" in name)):
        zone = ZoneInfo(name)
        if all(datetime.fromtimestamp(time, zone).utcoffset() == offset for time, offset in expected):
            return zone
    return None


def _clock(own: tzinfo, options: ReadOptions, remembered: ReadOptions) -> tzinfo:
    """The zone for times of day. A model's comes first, unless it is a fixed offset, which may be another season's."""
    if remembered.timezone:
        home = parse_zone(remembered.timezone)
        if isinstance(home, ZoneInfo) or (options.timezone or str(own)) == "UTC":
            return home
    elif remembered.freq and not options.timezone and str(own) == "UTC":
        raise CitycastError(
            "These times are in UTC, but the model learnt its times of day from times without a zone. Name the zone "
            f"of the training data, as in {option('timezone', 'Europe/Paris')} or {option('timezone', 'UTC')}."
        )
    return parse_zone(options.timezone or str(own))


def _localised(file: FileReadings, zone: tzinfo) -> FileReadings:
    """Put local times in a zone. A time that occurs twice as the clocks go back gets a second stamp."""
    times = _times(file)
    summer, winter = (times.tz_localize(zone, np.full(len(times), dst), "shift_forward") for dst in (True, False))
    skipped = np.asarray(summer.tz_localize(None) != times)
    for block in file.blocks if skipped.any() else []:
        cells = np.broadcast_to(skipped[block.time], block.values.shape[:2])
        if (counted := cells & (block.values[..., 0] > 0)).any():  # exports fill these with nothing, 0 or -1
            stamp = int(np.broadcast_to(block.time, cells.shape)[counted][0])
            winter_offset = f"{summer[stamp] - DAY:%:z}"
            raise CitycastError(
                f"{file.place(stamp)}: {times[stamp]} does not exist in {zone}; the clocks went forward. "
                f"If the times ignore summer time, give their offset, as in {option('timezone', winter_offset)}."
            )
        block.values[cells] = np.nan
    twice = np.asarray(summer != winter)
    if not twice.any():
        return replace(file, stamps=summer)
    second = _point_to_winter(file, twice, summer, winter)
    return replace(file, stamps=summer.append(winter.where(np.isin(np.arange(len(times)), second), summer)))


def _point_to_winter(file: FileReadings, twice: Array, summer: pd.DatetimeIndex, winter: pd.DatetimeIndex) -> Array:
    """Find the repeated hour's second pass by the rows' order, oldest or newest first, and give its stamps."""
    cells = [np.nonzero(twice[block.time]) for block in file.blocks]
    pairs = list(zip(file.blocks, cells, strict=True))
    stamps = np.concatenate([block.time[at] for block, at in pairs])
    sensors = np.concatenate([block.sensor[np.minimum(at[0], len(block.sensor) - 1), 0] for block, at in pairs])
    rows = pd.DataFrame({"sensor": sensors, "time": summer[stamps]})
    for keep, ordered in (("first", "is_monotonic_increasing"), ("last", "is_monotonic_decreasing")):
        second = rows.duplicated(keep=keep).to_numpy()  # type: ignore[arg-type]
        local = pd.Series(winter[stamps].where(second, summer[stamps]))
        if not second.any() or getattr(local.groupby(sensors), ordered).all():
            by_block = np.split(second, np.cumsum([len(at[0]) for at in cells]))
            for (block, at), moved in zip(pairs, by_block, strict=False):
                block.time[at] += (len(summer) * moved).astype(block.time.dtype)
            return stamps[second]
    raise CitycastError(
        f"{file.place(int(stamps[0]))}: {summer[stamps[0]]:%Y-%m-%d %H:%M} occurs twice in {summer.tz}, and the rows "
        "are not in order, so the two cannot be told apart. Sort the rows, or write the times with their UTC offsets."
    )


def _refuse(file: FileReadings, stamp: int) -> NoReturn:
    """Raise the error for a stamp that is not a time."""
    text = "" if pd.isna(file.stamps[stamp]) else str(file.stamps[stamp])
    if re.fullmatch(r"-?[\d.]{1,5}", text):
        hint = f"If the column counts steps, date it, as in {option('start', '2012-03-01')} {option('freq', '5min')}."
    elif stamp == 0 and text:
        hint = format_advice(list(map(str, file.stamps[:1000])))
    elif re.match(r"\d\d?[-/.]\d\d?[-/.]\d", text):
        hint = "Write all dates in one order of day and month, or remove the row."
    else:
        hint = "Write times as 2012-06-04 08:00, or remove the row."
    raise CitycastError(
        f"{file.place(stamp)}, column {file.layout.time_col or 1!r}: {text[:60]!r} is not a date and time. {hint}"
    )
