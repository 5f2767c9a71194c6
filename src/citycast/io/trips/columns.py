"""Which columns of a table of trips hold what."""

import itertools
import re
from dataclasses import dataclass, replace

from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io.names import LATITUDE, LONGITUDE, plain
from citycast.io.options import ReadOptions
from citycast.io.readings.file_readings import NotReadingsError
from citycast.io.readings.reshaping import Reshaping
from citycast.io.readings.time_columns import TimeColumns, find_time
from citycast.io.readings.time_formats import by_time_format
from citycast.io.tables import Table
from citycast.io.trips.counts import count_column
from citycast.io.trips.durations import Durations
from citycast.io.trips.ends import End
from citycast.io.trips.options import TripOptions

_STARTS = r"(.*_)?(pick_?up|pu|start|started|starting|begin|origin|from|departure)_?"
_ENDS = r"(.*_)?(drop_?off|do|end|ended|ending|stop|dest|destination|to|arrival)_?"
_TIME = r"(date_?time|time_?stamp|time|date|at|dt)(_.*)?"
_ZONE = r"(location|zone|region|taz|community_area|station)_?(id|no|number|code)?"
_NAME = r"((location|zone|region|station|stop)_?)?name"
_OTHER_ZONES = (
    rf"(origin|source|from)(_?(id|code))?|{_STARTS}stop(_?(id|code))?",
    rf"(dest|destination|target|to)(_?(id|code))?|{_ENDS}stop(_?(id|code))?",
)
"""What tables of pairs call the two ends, where no column is named as a zone."""


@dataclass(frozen=True)
class TripColumns:
    """The columns that are read."""

    ends: tuple[End, ...]
    """Pickups, and drop-offs if there are any."""
    durations: Durations | None
    count: int | None
    """How many trips a row stands for, in a table that is counted already."""

    def describe(self, table: Table) -> str:
        """The columns in words."""
        each = [listing(table.names_of([*end.time.columns, *end.place])) for end in self.ends]
        if self.durations:
            each[1] = f"{listing(table.names_of(self.ends[1].place))} after {self.durations.describe(table)}"
        ends = " and ".join(f"{what} from {one}" for what, one in zip(("pickups", "drop-offs"), each, strict=False))
        return ends if self.count is None else f"{ends}, with each row's trips in {table.header[self.count]!r}"


def find_columns(table: Table, options: TripOptions, by_zone: bool) -> TripColumns:
    """Take the columns that are given, and else the usual ones. ``by_zone`` puts a zone id before coordinates."""
    pickups = _pickups(table, options, by_zone)
    dropoffs = None if options.no_dropoffs else _dropoffs(table, options, pickups)
    if dropoffs is None:
        return TripColumns((pickups,), None, count_column(table, options, [pickups]))
    if options.dropoff_time_col and options.duration_col:
        raise CitycastError(f"Give either {option('dropoff_time_col')} or {option('duration_col')}.")
    durations, others = None, table.other_columns(pickups.time.columns)
    if options.dropoff_time_col or (set(table.matching(_ENDS + _TIME)) & set(others) and not options.duration_col):
        dropoffs = replace(dropoffs, time=_time(table, options.dropoff_time_col, "dropoff_time_col", _ENDS, _STARTS))
    else:
        durations = Durations.find(table, options)
    ends = pickups, dropoffs
    return TripColumns(ends, durations, count_column(table, options, ends, timed=bool(durations)))


def time_rewritings(table: Table, options: TripOptions) -> list[Reshaping]:
    """What brings times that are written in the user's format into a usual one: the pickups', then any drop-offs'."""
    own = ReadOptions(time_format=options.time_format, time_col=options.time_col)
    if not options.time_format or not (first := by_time_format(table, own, ReadOptions())):
        return []
    other = ReadOptions(time_format=options.time_format, time_col=options.dropoff_time_col)
    return [first, *filter(None, [by_time_format(first.apply(table), ReadOptions(), other)])]


def _given(table: Table, options: TripOptions, key: str) -> int | None:
    return table.column(name, option(key)) if (name := getattr(options, key)) else None


def _first(*columns: int | None) -> int | None:
    return next((column for column in columns if column is not None), None)


def _pickups(table: Table, options: TripOptions, by_zone: bool) -> End:
    taken = [_given(table, options, f"dropoff_{what}_col") for what in ("lon", "lat", "zone")]

    def column(pattern: str, key: str) -> int | None:
        others = (one for one in table.matching(pattern) if one not in table.matching(f"{_ENDS}({pattern})"))
        exact = table.matching(pattern.removeprefix("(.*_)?"))
        usual = itertools.chain(table.matching(f"{_STARTS}({pattern})"), exact, others)
        return _first(_given(table, options, key), *(one for one in usual if one not in taken))

    lon, lat = column(LONGITUDE, "lon_col"), column(LATITUDE, "lat_col")
    point = None if lon is None or lat is None else (lon, lat)
    name = _first(*table.matching(_STARTS + _NAME))
    zone = _first(column(_ZONE, "zone_col"), *table.matching(_OTHER_ZONES[0]), name)
    if point is None and zone is None:
        raise CitycastError(
            f"{table.name} has no pickup position; its columns are {listing(table.header, 20)}. "
            f"Name them with {option('lat_col')} and {option('lon_col')}, or with {option('zone_col')}."
        )
    asked = bool(options.zone_col or options.dropoff_zone_col) or (by_zone and not options.lat_col)
    if asked and zone is None:
        raise CitycastError(
            f"{table.name} names no station or zone; its columns are {listing(table.header, 20)}. Give their column "
            f"with {option('zone_col')}."
        )
    time = _time(table, options.time_col, "time_col", _STARTS, _ENDS, _given(table, options, "dropoff_time_col"))
    return End(time, point, zone, name, by_zone=point is None or asked)


def _dropoffs(table: Table, options: TripOptions, pickups: End) -> End | None:
    """The drop-offs' columns, with the pickups' time."""

    def column(pattern: str, key: str) -> int | None:
        return _first(_given(table, options, key), *table.matching(f"{_ENDS}({pattern})"))

    lon, lat = column(LONGITUDE, "dropoff_lon_col"), column(LATITUDE, "dropoff_lat_col")
    zone = _first(
        _given(table, options, "dropoff_zone_col"),
        *_counterparts(table, pickups.zone),
        *table.matching(f"{_ENDS}({_ZONE})"),
        *table.matching(_OTHER_ZONES[1]),
    )
    point = None if lon is None or lat is None else (lon, lat)
    end = replace(pickups, point=point, zone=zone, name=_first(*table.matching(_ENDS + _NAME)))
    if end.place:
        return end
    if any(value for key, value in options if key.startswith(("dropoff", "duration_col"))):
        flags = ["dropoff_zone_col"] if end.by_zone else ["dropoff_lat_col", "dropoff_lon_col"]
        raise CitycastError(
            f"{table.name} has no drop-off position; its columns are {listing(table.header, 20)}. Name it with "
            f"{' and '.join(map(option, flags))}."
        )
    return None


def _counterparts(table: Table, start: int | None) -> list[int]:
    """The drop-offs' columns that are named like this one of the pickups, so that names are not set beside ids."""
    match = None if start is None else re.fullmatch(f"{_STARTS}(?P<rest>.+)", plain(table.header[start]))
    return [column for column in (table.matching(_ENDS + re.escape(match["rest"])) if match else []) if column != start]


def _time(table: Table, given: str | None, key: str, own: str, other: str, taken: int | None = None) -> TimeColumns:
    """The time of one end of a trip, found among the columns that are not the other end's."""
    named = [column for column in table.matching(own + _TIME) if column != taken]
    rest = table.other_columns([*table.matching(other + _TIME), taken])
    kept = named if named and not given else [table.column(given, option(key)), *rest] if given else rest
    kept = list(dict.fromkeys([*kept, *(table.matching("date") if named else [])]))
    sample = table.rows(slice(1000)).with_columns(kept)
    only = sample.header[0] if given or len(named) == 1 else None
    try:
        found = find_time(sample, ReadOptions(time_col=only), ReadOptions())
    except NotReadingsError:
        raise CitycastError(
            f"{table.name} has no {'pickup' if own == _STARTS else 'drop-off'} time; its columns are "
            f"{listing(table.header, 20)}. Name it with {option(key)}."
        ) from None
    return TimeColumns(tuple(kept[at] for at in found.columns), found.glue)
