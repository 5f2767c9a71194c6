"""Times that are written in a way of their own, which ``--time-format`` spells out in strptime's codes."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.options import ReadOptions
from citycast.io.readings.months import WORD, month_numbers
from citycast.io.readings.reshaping import Reshaping, rewritten
from citycast.io.tables import Table

_CELLS_TRIED, _COLUMNS_TRIED, _TEXTS_FOR_ADVICE = 20, 30, 500
_WORD_CODES = "aAbBpZ"
_BY_LENGTH = {6: ["%y%m%d"], 7: ["%Y%j"], 8: ["%Y%m%d", "%d%m%Y", "%m%d%Y"]}


def by_time_format(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Rewrite in ISO 8601 the column, or the column names, that have the format. A model's format may fit none."""
    if not (pattern := options.time_format or remembered.time_format):
        return None
    name = options.time_col or (None if options.time_format else remembered.time_col)
    if options.time_col:
        columns = [table.column(options.time_col, option("time_col"))]
    else:
        columns = table.find_all([name] if name else []) or list(range(len(table.header)))[:_COLUMNS_TRIED]
    columns = [column for column in columns if table.cells[column].dtype.kind != "M"]
    top, kept = table.rows(slice(_CELLS_TRIED)), {"time_format": pattern}
    said = f"the times are written as {pattern!r} ({option('time_format')})"
    for form, column in itertools.product((pattern, re.sub(r"[ T,]+%[HI]([:. ]?%[MSfpz])*$", "", pattern)), columns):
        if _fits(top.labels(column)[1], form):  # the second form is for a date that has its clock in another column
            return Reshaping(
                lambda piece: rewritten(piece, column, lambda texts: _in_iso(texts, form)),  # noqa: B023
                said,
                {"time_col": table.header[column] or None},
                kept,
            )
    if _fits(table.header, pattern):
        header = tuple(_in_iso(table.header, pattern))
        return Reshaping(lambda piece: replace(piece, header=header), said, remembers=kept)
    if not options.time_format or not columns:
        return None
    texts = table.labels(columns[0])[1]
    raise CitycastError(
        f"{table.name}: no times are written as {pattern!r}. {table.header[columns[0]]!r} begins with "
        f"{texts[0][:60]!r}. {format_advice(texts)}"
    )


def format_advice(texts: Sequence[str]) -> str:
    """The way out for a column of times that cannot be read: a format that reads its texts, if one is found."""
    texts = [text for text in texts[:_TEXTS_FOR_ADVICE] if re.search(r"\d", text)]
    for pattern in _guesses(texts[0]) if texts else ():
        with suppress(CitycastError):
            if all(times := _parsed(texts, pattern)):
                return (
                    f"Pass {option('time_format', pattern)} if that is {times[0]:%d %B %Y, %H:%M}, or mend its codes."
                )
    return f"Give strptime's codes for it with {option('time_format')}, or write times as 2012-06-04 08:00."


def _guesses(text: str) -> Iterator[str]:
    """Formats with the text's own marks and words, and the usual orders of its numbers."""
    text = re.sub(r"\b\d\d?:\d\d(:\d\d)?", lambda clock: "\0H:\0M" + ":\0S" * bool(clock[1]), text[:60])
    parts = re.split(r"(\d+)", text.replace("%", "%%").replace("\0", "%"))
    numbers, has_clock = parts[1::2], "\0" in text
    dates = [[form] for form in _BY_LENGTH.get(len(numbers[0]), ())] if numbers else []
    if len(numbers) >= 3 and not dates:
        year = "%Y" if 4 in (len(numbers[0]), len(numbers[2])) else "%y"
        dates = [["%d", "%m", year], ["%m", "%d", year], [year, "%m", "%d"]]
    for date in dates:
        rest = numbers[len(date) :]
        clock = ["%H%M%S"[: len(rest[0])]] if len(rest) == 1 and len(rest[0]) > 2 else ["%H", "%M", "%S"][: len(rest)]
        if len(date + clock) == len(numbers) and not (has_clock and rest):
            parts[1::2] = date + clock
            yield "".join(parts)


def _fits(texts: Sequence[str], pattern: str) -> bool:
    filled = [text for text in texts if text]
    return 2 * sum(map(bool, _parsed(filled, pattern))) > len(filled)


def _in_iso(texts: Sequence[str], pattern: str) -> list[str]:
    """The texts that have the format as ISO 8601 has them, and the others as they are."""
    has_clock = re.search("%[HIcXTR]", pattern)
    return [
        text if time is None else time.isoformat(" ") if has_clock else time.date().isoformat()
        for text, time in zip(texts, _parsed(texts, pattern), strict=True)
    ]


def _parsed(texts: Sequence[str], pattern: str) -> list[datetime | None]:
    texts, pattern = _without_names(texts, pattern) if re.search("%[aAbB]", pattern) else (texts, pattern)

    def parse(text: str) -> datetime | None:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, pattern)
        return None

    return list(map(parse, texts))


def _without_names(texts: Sequence[str], pattern: str) -> tuple[list[str], str]:
    """strptime knows one language, so months become numbers and weekdays go. Each is found by its place."""
    tokens = re.findall(rf"%.|{WORD}", pattern)
    codes = [token.lower() for token in tokens if token[0] != "%" or token[1] in _WORD_CODES]
    cut = [re.split(f"({WORD})", text) for text in texts]
    places = [(2 * index + 1, code) for index, code in enumerate(codes) if code in ("%a", "%b")]
    whole = [parts for parts in cut if len(parts) > 2 * len(codes)]
    months = month_numbers(parts[at] for parts in whole for at, code in places if code == "%b")
    for parts, (at, code) in itertools.product(whole, places):
        parts[at] = f"<{months.get(parts[at], '')}>" if code == "%b" else "<>"
    return list(map("".join, cut)), re.sub("%[bB]", "<%m>", re.sub("%[aA]", "<>", pattern))
