"""Stamps as they are written, parsed to a wall clock and a UTC offset."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, NoReturn, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from citycast.data import Array
from citycast.errors import CitycastError
from citycast.io.readings.parts import Part

DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"] | None

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = rf"(?:\d\d?(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}|{_MONTH}[ -]\d\d?(?:st|nd|rd|th)?),?[ /-]?(?:\d{{4}}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DATE = rf"{_WEEKDAY}(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
_STAMP = (
    rf"(?i)^(?P<date>{DATE}|[2-7]\d{{4}})(?:(?:,? +|[T_])(?P<hour>\d\d?)(?P<minute>:\d\d?|[.h]?\d\d)?"
    r"(?P<second>[:.]?\d\d(?:[.,]\d+)?)?h? ?(?P<half>[AP]\.?M\.?)? ?"
    r"(?P<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-] ?\d\d?(?::?\d\d)?)?(?:\[[\w/+-]+\])?)?$"
)
"""Only what has a whole date is a time: a lenient parser would date '08:00' today, and drop a zone such as 'CET'."""

_DAY = 86_400
_SERIAL_OF_1970, _SERIAL_OF_2100 = 25_569, 73_051
_UNIX_TIMES = 3e8, 4.1e9


@dataclass(frozen=True)
class Written:
    """A part's stamps, cut into their fields. The days wait for the order of day and month, which all files settle."""

    part: Part
    day: Array
    """Each stamp's position in ``dates``."""
    dates: list[str]
    seconds: Array
    """Since that day's midnight, NaN for a stamp that is not a time."""
    offsets: Array
    """Seconds ahead of UTC, NaN where none is written."""
    has_hour_24: bool = False

    @classmethod
    def of(cls, part: Part) -> Self:
        """Cut up a part's stamps."""
        texts = pa.array(part.stamps, pa.large_string())
        texts = pc.replace_substring_regex(texts, r"^((?:199|20\d)\d{5})(\d\d|\d{4}|\d{6})$", r"\1T\2")
        if pc.all(pc.match_substring_regex(texts, r"^(\d{1,7}|\d{9,})([.,]\d*)?([eE]\+?\d+)?$")).as_py():
            return cls._of_numbers(part, pc.replace_substring(texts, ",", ".").cast(pa.float64()).to_numpy())
        fields = pc.extract_regex(texts, _STAMP)
        day, dates = _distinct(fields, "date")
        hour, minute, second = (_field(fields, name, _amount) for name in ("hour", "minute", "second"))
        half = _field(fields, "half", lambda text: {"a": 0, "p": 12}.get(text[:1].lower(), np.nan))
        wrong = (minute >= 60) | (second >= 61) | ((hour > 12) & (half == 0))
        seconds = np.rint(3600 * np.where(np.isnan(half), hour, hour % 12 + half) + 60 * minute + second)
        seconds[wrong | (seconds > _DAY)] = np.nan
        offsets = _field(fields, "offset", _offset)
        if (offsets <= 0).all() and len(np.unique(offsets)) > 3 and not np.ptp((offsets + seconds) % _DAY):
            offsets[:] = np.nan  # these are the ends of ranges such as 08:00-09:00
        return cls(part, day, dates, seconds, offsets, bool((hour == 24).any()))

    @classmethod
    def _of_numbers(cls, part: Part, numbers: Array) -> Self:
        """Days as spreadsheets count them, or Unix times in any usual unit."""
        middle, seconds, offset = np.median(numbers), numbers * np.nan, np.nan
        if _SERIAL_OF_1970 <= numbers.min() <= numbers.max() < _SERIAL_OF_2100:
            seconds = (numbers - _SERIAL_OF_1970) * _DAY
            part.conclusions.append("the times are a spreadsheet's day numbers")
        for unit in (1, 1e3, 1e6, 1e9):
            if _UNIX_TIMES[0] < middle / unit < _UNIX_TIMES[1]:
                seconds, offset = np.where(numbers / unit < _UNIX_TIMES[1], numbers / unit, np.nan), 0
                part.conclusions.append("the times are Unix times, which are in UTC (--timezone names the local clock)")
        return cls(part, np.zeros(len(numbers), int), ["1970-01-01"], np.rint(seconds), np.full(len(numbers), offset))

    def _day_and_month(self) -> dict[tuple[int, ...], str]:
        matches = (re.search(rf"(?<!\d)({_YEAR_LAST})$", text) for text in self.dates)
        return {tuple(map(int, re.findall(r"\d+", match[0])[:2])): match[0] for match in matches if match}

    def evident_order(self) -> DateOrder:
        """The order of day and month, if one of these dates shows it."""
        pairs = self._day_and_month()
        if self._year_may_come_first():
            return None
        return "dmy" if any(a > 12 for a, _ in pairs) else "mdy" if any(b > 12 for _, b in pairs) else None

    def _year_may_come_first(self) -> bool:
        """Whether the years have two digits, and the dates look like 24-03-13 or differ only in their last number."""
        short = [text for text in self.dates if re.fullmatch(r"\d\d([-/.])\d\d\1\d\d", text)]
        return bool(short) and ("-" in short[0] or (len(short) > 1 and len({text[:5] for text in short}) == 1))

    def _refuse_swapped(self) -> None:
        """A spreadsheet of another locale makes dates of the days up to the 12th, swapped, and leaves the rest text."""
        pairs, others = self._day_and_month(), [text for text in self.dates if re.fullmatch(r"\d{4}-\d\d-\d\d", text)]
        if pairs and len(others) > 1 and min(map(max, pairs)) > 12 >= max(int(text[-2:]) for text in others):
            months = {text[5:7] for text in others}
            if len(months) > len({text[-2:] for text in others}):
                raise CitycastError(
                    f"{self.part.name} has dates such as {next(iter(pairs.values()))!r} beside others such as "
                    f"{others[-1]!r}, whose day and month a spreadsheet seems to have swapped. Use the original file."
                )

    def has_order(self) -> bool:
        """Whether the dates put day and month before the year."""
        return bool(self._day_and_month())

    def wall_clock(self, order: DateOrder) -> pd.DatetimeIndex:
        """The times as they are written, with 24:00 as the next day's start."""
        self._refuse_swapped()
        if order is None and self._year_may_come_first():
            raise CitycastError(
                f"{self.part.name}: in {self.dates[0]!r} the year may come first or last. "
                "Pass --date-order ymd, dmy or mdy."
            )
        if order is None and (unclear := [text for (a, b), text in self._day_and_month().items() if a != b]):
            raise CitycastError(
                f"{self.part.name}: in {unclear[0]!r} the day or the month may come first. "
                "Pass --date-order dmy or mdy."
            )
        seconds = np.array([_days(text, order) for text in self.dates])[self.day] * _DAY + self.seconds
        if np.isnan(seconds).any():
            refuse(self.part, int(np.isnan(seconds).argmax()))
        return pd.DatetimeIndex(seconds.astype("datetime64[s]").astype("datetime64[us]"))


def ends_days(written: Sequence[Written]) -> bool:
    """Whether days run up to 24:00 and have no 00:00, as they do when stamps mark the ends of intervals."""
    return any(one.has_hour_24 for one in written) and not any((one.seconds == 0).any() for one in written)


def refuse(part: Part, stamp: int) -> NoReturn:
    """Raise the error for a stamp that is not a time."""
    text = "" if pd.isna(part.stamps[stamp]) else str(part.stamps[stamp])
    if re.fullmatch(r"-?[\d.]+", text):
        hint = "If the column counts steps, date it with --start and --freq; otherwise save it as dates and times"
    elif re.match(_YEAR_LAST, text):
        hint = "Write all dates in one order of day and month, or remove the row"
    else:
        hint = "Write times as 2012-06-04 08:00, or remove the row"
    raise CitycastError(
        f"{part.place(stamp)}, column {part.layout.time_col or 1!r}: {text[:60]!r} is not a date and time. {hint}."
    )


def _distinct(fields: Any, name: str) -> tuple[Array, list[str]]:
    encoded = pc.struct_field(pa.chunked_array(fields).combine_chunks(), name).fill_null("").dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def _field(fields: Any, name: str, parse: Any) -> Array:
    codes, texts = _distinct(fields, name)
    return np.array([parse(text) for text in texts], float)[codes]


def _amount(text: str) -> float:
    return float(text.lstrip(":.hH").replace(",", ".") or 0)


def _offset(text: str) -> float:
    if not (match := re.search(r"([+-]) ?(\d\d?):?(\d\d)?$", text)):
        return 0 if text else np.nan
    return int(match[1] + "1") * (3600 * int(match[2]) + 60 * int(match[3] or 0))


def _days(text: str, order: DateOrder) -> float:
    """A date as days since 1970, or NaN if there is no such date."""
    text = re.sub(rf"(?i)^{_WEEKDAY}", "", text)
    if len(text) == 5 and text.isdigit():
        return int(text) - _SERIAL_OF_1970
    try:
        if re.fullmatch(_YEAR_FIRST, text):
            year, month, day = map(int, re.findall(r"^\d{4}|\d\d?", text))
        elif re.fullmatch(_YEAR_LAST, text):
            month, day, year = map(int, re.findall(r"\d+", text))
            month, day = (day, month) if order == "dmy" else (month, day)
            year, month, day = (month, day, year) if order == "ymd" else (year, month, day)
        else:
            day, year = map(int, re.findall(r"\d+", text))
            month = _MONTH.index(re.findall(r"[a-z]{3}", re.sub(r"\d(st|nd|rd|th)", " ", text.lower()))[0]) // 4 + 1
        year += 0 if year > 99 else 2000 if year < 69 else 1900
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan
