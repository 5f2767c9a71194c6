"""Tables with 12 hour columns, and a code that says which half of the day a row holds."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.numbers import numbers
from citycast.io.options import ReadOptions
from citycast.io.readings.clocks import minute_of, written
from citycast.io.readings.ids import WITHIN_A_SITE
from citycast.io.readings.reshaping import Reshaping, rewritten
from citycast.io.readings.slots import HOUR_PREFIXES, numbered_runs
from citycast.io.tables import Table

_HOURS = 12
_HALF = names.containing("am_?pm|half|meridiem")
_CODE = re.compile(r"(?i)(.*?)[ _]?([ap]\.?m\.?|.)")
_NIGHT, _LATE = slice(1, 5), slice(8, 11)


def by_half_days(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Spread the 12 columns over 24. What stands before a code, such as a direction, stays in its column."""
    name = options.half_day_col or remembered.half_day_col
    hours, are_hours = ([], False) if options.wide or options.value_col else _hour_columns(table)
    if options.half_day_col and not hours:
        raise CitycastError(f"{table.name} has no 12 columns of hours. Leave out {option('half_day_col')}.")
    if options.half_day_col:
        table.column(options.half_day_col, option("half_day_col"))
    if not hours:
        return None
    named = table.find_all([name] if name else [])
    halves = {column: marks for column in named or table.other_columns(hours) if (marks := _marks(table, column))}
    if named and not halves:  # a batch of one half can be placed only if its code speaks for itself
        raise CitycastError(
            f"{table.name}: {name!r} does not end in two codes for the halves of a day ({option('half_day_col')}). "
            f"It has {listing(table.labels(named[0])[1])}."
        )
    doubted = [column for column in halves if column not in table.matching(f"{WITHIN_A_SITE}|{names.ID}")]
    sure = named or [one for one in doubted if _is_evident(table, one, halves[one], hours if are_hours else [])]
    if len(sure) != 1:
        if are_hours and (doubted := sure or [one for one in doubted if _comes_in_pairs(table, one, halves[one])]):
            column = table.header[doubted[-1]]
            raise CitycastError(
                f"{table.name} has 12 columns of hours, so {column!r} may say which half of the day a row holds. If "
                f"{halves[doubted[-1]][0]!r} there is the morning, pass {option('half_day_col', column)}. If not, name "
                "the columns by the 24-hour clock."
            )
        return None
    code, (morning, afternoon) = sure[0], halves[sure[0]]
    has_more = any(_split(text)[0] for text in table.labels(code)[1])

    def spread(piece: Table) -> Table:
        later = _is_later(piece, code, morning, afternoon)
        own = piece.cells[hours].set_axis(range(_HOURS), axis=1)
        piece = rewritten(piece, code, lambda texts: [_split(text)[0] for text in texts])
        piece = piece.without_columns(hours if has_more else [*hours, code])
        parts = [own.where(np.repeat(half[:, None], _HOURS, axis=1)) for half in (~later, later)]
        header = *piece.header, *(written(60 * hour) for hour in range(2 * _HOURS))
        return replace(piece, header=header, cells=pd.concat([piece.cells, *parts], axis=1, ignore_index=True))

    name = table.header[code]
    said = f"in {name!r}, {morning!r} marks the morning and {afternoon!r} the afternoon ({option('half_day_col')})"
    return Reshaping(spread, said, {"half_day_col": name}, {"half_day_col": name})


def _hour_columns(table: Table) -> tuple[list[int], bool]:
    """Twelve columns that may be the hours of half a day, and whether their names say that they are hours."""
    if not _HOURS + 1 < len(table.header) < 5 * _HOURS:
        return [], False
    clocks = {column: minute for column, name in enumerate(table.header) if (minute := minute_of(name)) is not None}
    hours = [minute / 60 for minute in clocks.values()]
    if hours in ([*range(_HOURS)], [_HOURS, *range(1, _HOURS)], [*range(1, _HOURS + 1)]):
        return list(clocks), True
    runs = [(prefix, columns) for prefix, columns in numbered_runs(table) if len(columns) == _HOURS]
    return (runs[0][1], runs[0][0] in HOUR_PREFIXES) if runs else ([], False)


def _split(text: str) -> tuple[str, str]:
    match = _CODE.fullmatch(text)
    return (match[1], match[2].upper().replace(".M", "M").replace("M.", "M")) if match else ("", "")


def _marks(table: Table, column: int) -> list[str] | None:
    """The two endings that a column's short codes have. The one that sorts first is the morning's: AM, 0, 1 or '-'."""
    texts = [text for text in table.labels(column)[1] if text]
    marks = sorted({_split(text)[1] for text in texts})
    if marks in (["AM"], ["PM"]):
        return ["AM", "PM"]
    return marks if len(marks) == 2 and max(map(len, texts)) <= 5 else None


def _is_later(table: Table, column: int, morning: str, afternoon: str) -> Array:
    codes, texts = table.labels(column)
    marks = np.array([_split(text)[1] for text in texts], object)[codes]
    if (wrong := ~np.isin(marks, [morning, afternoon]) & (table.cells.count(axis=1) > _HOURS / 2).to_numpy()).any():
        row = int(wrong.argmax())
        raise CitycastError(
            f"{table.place(row, column)}: {texts[codes[row]][:60]!r} ends in neither {morning!r} nor {afternoon!r}, "
            "which mark the halves of a day. Mend or remove the row."
        )
    return np.asarray(marks == afternoon)


def _comes_in_pairs(table: Table, column: int, marks: list[str]) -> bool:
    return bool(0.4 < np.mean([_split(text)[1] == marks[1] for text in table.text(column)[:10_000]]) < 0.6)


def _is_evident(table: Table, column: int, marks: list[str], hours: list[int]) -> bool:
    """Whether the codes or their column are named as halves, or the first code's rows alone have a night's lull."""
    if marks == ["AM", "PM"] or (column in table.matching(_HALF) and marks in (["0", "1"], ["1", "2"], ["A", "P"])):
        return True
    if not hours or not _comes_in_pairs(table, column, marks):
        return False
    top = table.rows(slice(10_000))
    values = np.nan_to_num(numbers(top, hours, ".", strict=False))
    later = np.array([_split(text)[1] == marks[1] for text in top.text(column)])
    first, second = values[~later].sum(axis=0), values[later].sum(axis=0)
    night, day = first[_NIGHT].sum(), second[_NIGHT].sum()
    return bool(2 * night < day and 2 * night * second[_LATE].sum() < day * first[_LATE].sum())
