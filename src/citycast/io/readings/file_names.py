"""What a table leaves to its title or its path: its date, its time, or whose readings it holds."""

import itertools
import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from citycast.core.clock import parse_time
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.bundles import has_coordinates, has_edges
from citycast.io.formats.files import PICK
from citycast.io.numbers import is_numeric
from citycast.io.options import ReadOptions
from citycast.io.readings import roles
from citycast.io.readings.ids import WITHIN_A_SITE
from citycast.io.readings.reshaping import Reshaping, with_column
from citycast.io.readings.stamps import DATE
from citycast.io.readings.time_columns import lone_clock
from citycast.io.tables import Table

_DATE = re.compile(rf"(?i)(?<!\d)(?=({DATE})(?!\d))")
_YEAR = r"(?<!\d)(?:19|20)\d\d(?=\d{4}|\b)"
_OF_THE_EXPORT = re.compile(r"(?i)export|print|creat|generat|download|erstellt")
_MOMENT = re.compile(
    r"(?<!\d)((?:19|20)\d\d)[-_.]?([01]\d)[-_.]?([0-3]\d)"
    r"(?:[-_T ]?([0-2]\d)(?:[-_:.h]?([0-5]\d)(?:[-_:.]?([0-5]\d))?)?(Z)?)?(?!\d)"
)
_FIGURES = re.compile(r"\d[-\d_.:T]*")
_PARTITION = re.compile(r"^[a-z]+=")
_ENDINGS = re.compile(r"(?i)(\.[a-z][a-z0-9]{1,7}){1,2}$")
_COLUMN = "date of the file"


def date_of(table: Table, corner: Sequence[str], options: ReadOptions) -> str:
    """The table's date: from ``--start``, else from the header's ``corner``, else from titles and the file's path."""
    if options.start:
        return f"{parse_time(options.start[:10], None, option('start')):%Y-%m-%d}"
    if len(found := _written_dates(table, corner)) != 1:
        cause = f"its date may be any of {listing(found.values())}" if found else "no date"
        raise CitycastError(
            f"{table.name} has times of day, but {cause}. Give the date, as in {option('start', '2024-03-04')}, or put "
            "it in the file's name."
        )
    return next(iter(found.values()))


def _written_dates(table: Table, corner: Sequence[str]) -> dict[tuple[int, ...], str]:
    titles = [title for row in table.preamble if not _OF_THE_EXPORT.search(title := " ".join(row))]
    return _dates(corner) or _dates(titles) | next(filter(None, (_dates([text]) for text in _path_texts(table))), {})


def with_date(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Add the date to a table that has only times of day. With a step too, ``--start`` counts the rows instead."""
    if (clock := lone_clock(table, options)) is None:
        return None
    is_counted = options.freq or remembered.freq if options.start else not _written_dates(table, table.header[:1])
    is_named = bool(options.time_col) or clock in table.matching(names.TIME)
    if is_counted and (not is_named or is_numeric(table, clock)):
        return None
    return _dating(date_of(table, table.header[:1], options), options)


def with_moment(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Add the time in its path to a table that has none, if it holds a measure and is no list of places or edges."""
    if not (moment := next(filter(None, map(_MOMENT.findall, _path_texts(table))), None)) or moment[1:]:
        return None
    is_named = table.find_all(filter(None, [options.value_col, remembered.value_col]))
    is_measure = roles.bare_measures(table) or roles.named_as_target(table, range(len(table.header)))
    if not is_named and (has_coordinates(table) or has_edges(table) or not is_measure):
        return None
    keys = {*table.matching(f"{names.ID}|{names.LABEL}|{WITHIN_A_SITE}"), *table.find_all(options.id_col)}
    keys |= {column for column in range(len(table.header)) if not is_numeric(table, column)}
    if not keys or table.cells[list(keys)].duplicated().mean() >= 0.5:  # the rows are steps, and not sensors
        return None
    year, month, day, hour, minute, second, utc = moment[0]
    return _dating(f"{year}-{month}-{day} {hour or '00'}:{minute or '00'}:{second or '00'}{utc}", options)


def _dating(text: str, options: ReadOptions) -> Reshaping:
    said = f"the date is that of {option('start')}" if options.start else "the date is in the file's title or path"
    return Reshaping(lambda piece: with_column(piece, _COLUMN, text), said, {"start": None, "time_col": _COLUMN})


def with_own_name(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Add the name of the file, or of its folder, where an id column of 'file' or 'folder' is named and not there."""
    wanted = [name for name in options.id_col or remembered.id_col if name in ("file", "folder")]
    if not (wanted := [name for name in wanted if table.find(name) is None]):
        return None
    if not options.id_col and not set(table.matching(names.ID)) <= set(table.find_all(remembered.id_col)):
        return None
    *_, folder, file = "", "", *_path(table)
    cells = {"file": _ENDINGS.sub("", file), "folder": _ENDINGS.sub("", folder)}

    def named(piece: Table) -> Table:
        for name in wanted:
            piece = with_column(piece, name, cells[name])
        return piece

    return Reshaping(named)


def _path(table: Table) -> list[str]:
    """The folders, the file and any sheet. Windows' paths split at either slash."""
    return [_PARTITION.sub("", part) for part in PureWindowsPath(table.name.replace(PICK, "/")).parts]


def _path_texts(table: Table) -> list[str]:
    """Where a path may have its date, likeliest first: its last name, a run such as 2024/03/04, and its folder."""
    *folders, last = "", *(_ENDINGS.sub("", part) for part in _path(table))
    names_up = reversed([*folders, last] if _FIGURES.fullmatch(last) else folders)
    run = "-".join(reversed(list(itertools.takewhile(_FIGURES.fullmatch, names_up))))
    return [last, run, *([] if _OF_THE_EXPORT.search(folders[-1]) else folders[-1:])]


def _dates(texts: Sequence[str]) -> dict[tuple[int, ...], str]:
    """The dates that have a whole year, each under its sorted numbers, so that one written in two ways counts once."""
    slashed = (re.sub(r"(?<=\d)_(?=\d)", "/", text) for text in texts)
    dates = (date for text in slashed for date in _DATE.findall(text) if re.search(_YEAR, date))
    dates = (date for date in dates if not re.fullmatch(r"\D+\d{4}", date))  # 'March 2024' is not 20 March
    return {tuple(sorted(map(int, re.findall(rf"{_YEAR}|\d\d?", date)))): date for date in dates}
