"""Steps, time zones and times as users write and read them."""

import re
from datetime import date, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from citycast.core.errors import CitycastError
from citycast.core.wording import option

DAY = pd.Timedelta(days=1)
MONTH = pd.Timedelta(seconds=2_629_746)
"""The mean month. Readings with this step are dated by the first day of each calendar month."""
TimeLike = str | date

_UNITS = {"mo": int(MONTH.total_seconds()), "d": 86_400, "h": 3_600, "min": 60, "s": 1}


def duration(span: pd.Timedelta) -> str:
    """Write a span in the largest unit that divides it: '5 min', '1 h', '7 d'."""
    seconds = span.total_seconds()
    for unit, size in _UNITS.items():
        if seconds % size == 0 and (seconds or unit != "mo"):
            return f"{seconds // size:.0f} {unit}"
    return f"{seconds:g} s"


def parse_step(text: str, name: str = "freq") -> pd.Timedelta:
    """Read a step such as '5min', '1h' or '1d'."""
    match = re.fullmatch(r"([1-9]\d{0,4})? ?(mo|w|d|h|min|s)", text.strip().lower())
    if not match:
        raise CitycastError(f"{option(name)} {text!r} is not a step. Write it as 30s, 5min, 1h, 1d or 1mo.")
    return pd.Timedelta(seconds=int(match[1] or 1) * _UNITS.get(match[2], 7 * _UNITS["d"]))


def steps_per_day(step: pd.Timedelta) -> int:
    """The whole number of steps nearest to a day, and at least 1."""
    return max(1, round(DAY / step))


def steps_between(earlier: pd.Timestamp, later: pd.Timestamp, step: pd.Timedelta) -> int:
    """The whole number of steps nearest to the time between the two. If only one has a zone, their clocks count."""
    if (earlier.tz is None) != (later.tz is None):
        earlier, later = earlier.tz_localize(None), later.tz_localize(None)
    return round((later.timestamp() - earlier.timestamp()) / step.total_seconds())


def continued(times: pd.DatetimeIndex, step: pd.Timedelta, before: int, after: int) -> pd.DatetimeIndex:
    """The times with that many steps before them and after them."""
    instants, unit = times.to_numpy(f"datetime64[{times.unit}]"), step.as_unit(times.unit).to_timedelta64()
    earlier, later = instants[0] + np.arange(-before, 0) * unit, instants[-1] + np.arange(1, after + 1) * unit
    if step == MONTH:
        first, last = instants[[0, -1]].astype("datetime64[M]")
        earlier, later = first + np.arange(-before, 0).astype("m8[M]"), last + np.arange(1, after + 1).astype("m8[M]")
    joined = pd.DatetimeIndex(np.concatenate([earlier, instants, later]).astype(instants.dtype))
    return joined.tz_localize("UTC").tz_convert(times.tz) if times.tz else joined


def fits_days(step: pd.Timedelta) -> bool:
    """Whether a step divides a day or is a whole number of days, so that intervals can start at midnight."""
    return not (DAY % step and step % DAY)


def parse_zone(name: str) -> tzinfo:
    """Read a zone such as 'Europe/Paris', or a fixed offset such as '+02:00'."""
    if offset := re.fullmatch(r"(?:UTC)?([+-])([01]\d):(\d\d)", name):
        minutes = int(offset[2]) * 60 + int(offset[3])
        return timezone(timedelta(minutes=minutes if offset[1] == "+" else -minutes))
    try:
        return ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise CitycastError(
            f"Unknown time zone {name!r}. Give {option('timezone')} a name such as Europe/Paris."
        ) from None


def zone_at(latitude: float, longitude: float) -> ZoneInfo | None:
    """The time zone of a place on land or near its coast. None on the open sea."""
    import tzfpy

    name = tzfpy.get_tz(longitude, latitude)
    return None if not name or name.startswith("Etc/") else ZoneInfo(name)


def local_times(times: pd.DatetimeIndex, zone: str | None) -> pd.DatetimeIndex:
    """The times as a clock on the wall shows them: in this zone if one is given, or else in their own."""
    return (times.tz_convert(zone) if zone and times.tz else times).tz_localize(None)


def parse_time(value: TimeLike, zone: tzinfo | None, flag: str) -> pd.Timestamp:
    """Read an ISO 8601 time from a setting, on the readings' clock unless it has an offset."""
    try:
        time = pd.to_datetime(str(value), format="ISO8601")
    except ValueError:
        time = None
    if not isinstance(time, pd.Timestamp):
        raise CitycastError(f"{flag} {str(value)!r} is not a time. Write 2012-06-04 or '2012-06-04 08:00'.")
    if time.tzinfo is None:
        return time.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return time.tz_convert(zone) if zone else time.tz_localize(None)


def show(time: pd.Timestamp) -> str:
    """Write a time for a message, to the minute unless it has seconds."""
    return time.isoformat(" ", "seconds" if time.second else "minutes")
