"""Times of day that stand apart from their date: in a column of their own, or in the header."""

import re
from collections.abc import Sequence

import numpy as np

_TIME = r"(\d\d?)(?:[:h_](\d\d)(?::(\d\d)(?:\.\d+)?)?)? ?([ap])?(?(4)\.?m\.?)"
_CLOCK = re.compile(r"(?i)" + _TIME + r"(Z|[+-]\d\d:?\d\d)?")
_TO = r"\s*(?:-|\u2013|to|till|until|bis|à)\s*"
_RANGE = re.compile(rf"(?i)(.+?){_TO}(\d.*)")
_OPEN_END = re.compile(rf"(?i)(?<=\d:\d\d)(?:{_TO}[a-z ]+|\s+(?:onwards?|and later))$")
_UNIT = re.compile(r"(?i)(?<=\d)\s*(?:hours?|hrs?|uhr|uur)\b\.?|(?<=:\d\d)\s*h\b")
_HOURS = re.compile(rf"(?i)([012]?\d)h?{_TO}([012]?\d)h?")
_NO_DATE = re.compile(r"^((1899-12-3[01]|1900-01-0[01]|30[/.]12[/.]1899|12/30/1899)([ T]|$)|0 days )")
"""What spreadsheets, databases and pandas put before a time that has no date."""
_WORDS = {"midnight": "00:00", "noon": "12:00"}
DAY = 1440


def _bare(text: str) -> str:
    """A time without a word for its unit, and without what stands for no date."""
    return text and (_NO_DATE.sub("", _UNIT.sub("", text)) or "00:00")


def is_open_ended(text: str) -> bool:
    """Whether a range ends in words, as '23:00 to last train' does."""
    return bool(_OPEN_END.search(_bare(text)))


def with_hour_ranges(texts: Sequence[str]) -> list[str]:
    """The texts with '08:00-09:00' for '8-9', if they have half a day or more of such hours."""
    matches = [_HOURS.fullmatch(_bare(text)) for text in texts]
    hours = [int(match[1]) if match and (int(match[2]) - int(match[1])) % 24 == 1 else None for match in matches]
    if len(set(hours) - {None}) < 12:
        return list(texts)
    return [text if hour is None else f"{hour}:00-{hour + 1}:00" for text, hour in zip(texts, hours, strict=True)]


def minute_of(text: str) -> int | None:
    """The minute of the day at which '08:15', '8 AM' or '11:00-12:00PM' starts. A bare number is no time."""
    text = _WORDS.get(text.lower(), _OPEN_END.sub("", _bare(text)))
    ranged = _RANGE.fullmatch(text)
    start, end = (_CLOCK.fullmatch(part) for part in (ranged.groups() if ranged else (text, text)))
    if not (start and end and (start[2] or start[4] or end[4])) or int(start[1]) > 24 or int(start[2] or 0) > 59:
        return None
    hour, half = int(start[1]), (start[4] or end[4] or "").lower()
    if half:
        crosses_twelve = not start[4] and int(end[1]) == 12 != hour  # only the end of 11:00-12:00PM is PM
        hour = hour % 12 + (12 if (half == "p") != crosses_twelve else 0)
    return 60 * hour + int(start[2] or 0)


def length_of(text: str) -> int | None:
    """The minutes in a range such as '08:00-08:15', on a clock of 12 hours."""
    ranged = _RANGE.fullmatch(_bare(text))
    start, end = minute_of(text), minute_of(ranged[2]) if ranged else None
    return None if start is None or end is None else (end - start) % (DAY // 2)


def starts_after_one_step(minutes: Sequence[int]) -> bool:
    """Whether rising times begin one step after midnight, as the ends of a day's intervals do."""
    return bool(minutes[0] <= np.median(np.diff(minutes)))


def written(minute: int) -> str:
    """A minute of the day as '08:15'."""
    return f"{minute // 60:02}:{minute % 60:02}"


def plain_clocks(texts: Sequence[str], numbers_too: bool) -> list[str]:
    """A column's distinct cells in forms that a stamp can end in. ``numbers_too`` reads 815, 8.15 and day fractions."""
    texts = with_hour_ranges(list(map(_bare, texts)))
    if numbers_too and all(re.fullmatch(r"\d+\.0|\D*", text) for text in texts):  # as pandas writes whole numbers
        texts = [text.removesuffix(".0") for text in texts]
    figures = [text for text in texts if re.match(r"\d", text)]
    if numbers_too and figures and all(re.fullmatch(r"\d{1,4}", text) for text in figures):
        if set(map(int, figures)) in (set(range(24)), set(range(1, 25))):
            return [f"{text}:00" if text.isdigit() else text for text in texts]
        is_clock = max(map(int, figures)) > 95 and all(int(text) % 100 < 60 for text in figures)
        return [f"{text.zfill(4)[:2]}:{text.zfill(4)[2:]}" if is_clock and text.isdigit() else text for text in texts]
    if numbers_too and figures and all(re.fullmatch(r"\d\d?\.[0-5]\d", text) for text in figures):
        return [text.replace(".", ":") for text in texts]
    if numbers_too and len(figures) > 1 and all(re.fullmatch(r"0(\.\d+)?", text) for text in figures):
        return [written(round(float(text) * DAY)) if text in figures else text for text in texts]
    # A UTC offset looks like the end of a range, but does not move with the start.
    lengths = [length for text in texts if (length := length_of(text)) is not None]
    is_range = len(lengths) > 1 and np.unique(lengths, return_counts=True)[1].max() > 0.75 * len(lengths)
    starts = (minute_of(text) if is_range or text.lower() in _WORDS else None for text in texts)
    return [text if start is None else written(start) for text, start in zip(texts, starts, strict=True)]
