"""Stamps as they are written, parsed to a wall clock and a UTC offset."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.readings.months import WORD, month_numbers

type DateOrder = Literal["dmy", "mdy", "ymd"] | None

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{8}"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_NAMED = rf"(?:\d\d?(?:st|nd|rd|th|\.)?[ /-]?{_MONTH}|{_MONTH}[ -]\d\d?(?:st|nd|rd|th)?),?[ /-]?(?:\d{{4}}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
DATE = rf"{_WEEKDAY}(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED})"
_ANY_WEEKDAY = rf"(?:{WORD}(?:-feira)?\.?,? )?"
_IN_WORDS = rf"\d\d?(?:(?:\.|er)? (?:de )?{WORD}\.?,? (?:de )?(?:19|20)\d\d|-{WORD}\.?-(?:\d{{4}}|\d\d))"
ANY_DATE = rf"(?:{DATE}|{_ANY_WEEKDAY}(?:{_IN_WORDS}|\d\d?[/.]\d\d?[/.]\d{{4}}))"
"""A date in any language. Its words may turn out to be no month, so this is for cells and not for names or titles."""
_CLOCK = (
    r"(?P<hour>\d\d?)(?P<minute>:\d\d?|[.h]?\d\d)?(?P<second>[:.]?\d\d(?:[.,]\d+)?)?h? ?(?P<half>[AP]\.?M\.?)? ?"
    r"(?P<offset>Z|UTC|GMT|(?:UTC|GMT)?[+-] ?\d\d?(?::?\d\d)?)?(?:\[[\w/+-]+\])?"
)
_STAMP = rf"(?i)^(?P<date>{ANY_DATE}|[2-7]\d{{4}})(?:(?:,? +|[T_])(?P<clock>\d.*))?$"
"""Only what has a whole date is a time: a lenient parser would date '08:00' today, and drop a zone such as 'CET'."""

_NUMBER = r"^(\d{1,7}|\d{9,})([.,]\d*)?([eE]\+?\d+)?$"
_DAY = 86_400
_SERIAL_OF_1970, _SERIAL_OF_2100 = 25_569, 73_051
_UNIX_TIMES = 3e8, 4.1e9


@dataclass(frozen=True)
class Written:
    """A file's stamps, cut into their fields. The days wait for the order of day and month, which all files settle."""

    name: str
    day: Array
    """Each stamp's position in ``dates``."""
    dates: list[str]
    seconds: Array
    """Each stamp's seconds since midnight, NaN for a stamp that is not a time."""
    offsets: Array
    """Seconds ahead of UTC, NaN where none is written."""
    has_hour_24: bool = False
    conclusion: str | None = None

    @classmethod
    def of(cls, texts: Any, name: str) -> Self:
        """Cut up an Arrow array of stamps. Only distinct dates and distinct times of day are parsed."""
        texts = pa.chunked_array(texts).cast(pa.large_string()).combine_chunks().fill_null("")
        sample = texts[:: len(texts) // 200 + 1]
        if pc.any(pc.match_substring_regex(sample, r"^\d+([.,eE]|$)")).as_py():
            texts = pc.replace_substring_regex(texts, r"^((?:199|20\d)\d{5})(\d\d|\d{4}|\d{6})$", r"\1T\2")
            numeric = pc.match_substring_regex(texts, _NUMBER)
            if pc.mean(numeric).as_py() > 0.5:
                numbers = pc.if_else(numeric, pc.replace_substring(texts, ",", "."), None).cast(pa.float64())
                return cls._of_numbers(name, numbers.to_numpy(zero_copy_only=False))
        (day, dates), (clock, clocks) = map(_distinct, _dates_and_clocks(texts, sample))
        fields = pc.extract_regex(clocks, rf"(?i)^(?:{_CLOCK})?$")
        hour, minute, second = (_field(fields, name, _amount) for name in ("hour", "minute", "second"))
        half = _field(fields, "half", lambda text: {"a": 0, "p": 12}.get(text[:1].lower(), np.nan))
        wrong = (minute >= 60) | (second >= 61) | ((hour > 12) & (half == 0)) | fields.is_null().to_numpy(False)
        seconds = np.rint(3600 * np.where(np.isnan(half), hour, hour % 12 + half) + 60 * minute + second)
        seconds[wrong | (seconds > _DAY)] = np.nan
        offsets = _field(fields, "offset", _offset)
        if (offsets <= 0).all() and len(np.unique(offsets)) > 3 and not np.ptp((offsets + seconds) % _DAY):
            offsets[:] = np.nan  # these are the ends of ranges such as 08:00-09:00
        return cls(name, day, dates.to_pylist(), seconds[clock], offsets[clock], bool((hour == 24).any()))

    @classmethod
    def _of_numbers(cls, name: str, numbers: Array) -> Self:
        """Days as spreadsheets count them, or Unix times in any usual unit."""
        middle, seconds, offset, conclusion = np.nanmedian(numbers), numbers * np.nan, np.nan, None
        if _SERIAL_OF_1970 <= np.nanmin(numbers) <= np.nanmax(numbers) < _SERIAL_OF_2100:
            seconds, conclusion = (numbers - _SERIAL_OF_1970) * _DAY, "the times are a spreadsheet's day numbers"
        for unit in (1, 1e3, 1e6, 1e9):
            if _UNIX_TIMES[0] < middle / unit < _UNIX_TIMES[1]:
                seconds, offset = np.where(numbers / unit < _UNIX_TIMES[1], numbers / unit, np.nan), 0
                conclusion = f"the times are Unix times, which are in UTC ({option('timezone')} names the local clock)"
        days, offsets = np.zeros(len(numbers), int), np.full(len(numbers), offset, float)
        return cls(name, days, ["1970-01-01"], np.rint(seconds), offsets, conclusion=conclusion)

    @property
    def at_24(self) -> Array:
        """Which stamps are written as 24:00."""
        return self.seconds == _DAY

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
                    f"{self.name} has dates such as {next(iter(pairs.values()))!r} beside others such as "
                    f"{others[-1]!r}, whose day and month a spreadsheet seems to have swapped. Use the original file."
                )

    def has_order(self) -> bool:
        """Whether the dates put day and month before the year."""
        return bool(self._day_and_month())

    def since_1970(self, order: DateOrder) -> Array:
        """The times as they are written, in seconds, with 24:00 as the next day's start. NaN for what is no time."""
        self._refuse_swapped()
        if order is None and self._year_may_come_first():
            raise CitycastError(
                f"{self.name}: in {self.dates[0]!r} the year may come first or last. Pass "
                f"{option('date_order', 'ymd')}, {option('date_order', 'dmy')} or {option('date_order', 'mdy')}."
            )
        if order is None and (unclear := [text for (a, b), text in self._day_and_month().items() if a != b]):
            raise CitycastError(
                f"{self.name}: in {unclear[0]!r} the day or the month may come first. Pass "
                f"{option('date_order', 'dmy')} or {option('date_order', 'mdy')}."
            )
        words = list(map(_month_word, self.dates))
        try:
            months = month_numbers(filter(None, words))
        except CitycastError as error:
            raise CitycastError(f"{self.name}: {error}") from None
        days = [_days(text, order, months.get(word, 0)) for text, word in zip(self.dates, words, strict=True)]
        return np.array(days, float)[self.day] * _DAY + self.seconds


def ends_days(written: Sequence[Written]) -> bool:
    """Whether days run up to 24:00 and have no 00:00, as they do when stamps mark the ends of intervals."""
    return any(one.has_hour_24 for one in written) and not any((one.seconds == 0).any() for one in written)


def _dates_and_clocks(texts: Any, sample: Any) -> tuple[Any, Any]:
    """Cut stamps in two. Most have one space or T between the two, which is ten times as quick to find."""
    for mark in " T":
        if pc.mean(pc.match_substring_regex(sample, rf"^({_YEAR_FIRST}|{_YEAR_LAST}){mark}\d")).as_py() == 1:
            halves = pc.split_pattern(texts, mark, max_splits=1)
            if len(both := halves.flatten()) == 2 * len(texts):
                dates = both.take(np.arange(0, len(both), 2)).dictionary_encode()
                if pc.all(pc.match_substring_regex(dates.dictionary, rf"^({_YEAR_FIRST}|{_YEAR_LAST})$")).as_py():
                    return dates, both.take(np.arange(1, len(both), 2))
    fields = pc.extract_regex(texts, _STAMP)
    return pc.struct_field(fields, "date"), pc.struct_field(fields, "clock")


def _distinct(texts: Any) -> tuple[Array, Any]:
    encoded = (texts.fill_null("") if texts.null_count else texts).dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary


def _field(fields: Any, name: str, parse: Callable[[str], float]) -> Array:
    codes, texts = _distinct(pc.struct_field(fields, name))
    return np.array([parse(text) for text in texts.to_pylist()], float)[codes]


def _amount(text: str) -> float:
    return float(text.lstrip(":.hH").replace(",", ".") or 0)


def _offset(text: str) -> float:
    if not (match := re.search(r"([+-]) ?(\d\d?):?(\d\d)?$", text)):
        return 0 if text else np.nan
    return int(match[1] + "1") * (3600 * int(match[2]) + 60 * int(match[3] or 0))


def _month_word(text: str) -> str:
    """The word for a date's month, if it has one. It comes after any weekday."""
    if text[:1].isdigit() and not re.search(WORD, text):
        return ""
    words = re.findall(WORD, re.sub(r"(?i)(?<=\d)(st|nd|rd|th|er)(?![a-z])| de ", " ", text))
    return words[-1] if len(re.findall(r"\d+", text)) == 2 and words else ""


def _days(text: str, order: DateOrder, month: int) -> float:
    """A date as days since 1970, or NaN if there is no such date. ``month`` is for one that names its month."""
    text = re.sub(r"^\D+", "", text)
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
        year += 0 if year > 99 else 2000 if year < 69 else 1900
        return (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan
