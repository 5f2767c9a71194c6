"""What a user can say about a table of readings."""

import os
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from citycast.core.settings import Names, SettingsGroup, setting


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise ValueError("it should name a text encoding, such as utf-8, cp1250 or gbk") from None
    return name


def _dates_fully(pattern: str | None) -> str | None:
    day = datetime(2001, 11, 25, tzinfo=UTC)
    with suppress(ValueError, re.error):
        has_year = re.search("%[YyGFDcx]", pattern or "")
        if pattern is None or (has_year and datetime.strptime(day.strftime(pattern), pattern).month == day.month):
            return pattern
    raise ValueError("it should have strptime's codes for the year and the rest of a date, as '%d.%m.%Y %H:%M' does")


def _each_as_text(codes: Any) -> Any:
    return tuple(map(str, codes if isinstance(codes, list | tuple) else [codes]))


Encoding = Annotated[str | None, AfterValidator(_known_encoding)]
TimeFormat = Annotated[str | None, AfterValidator(_dates_fully)]
Codes = Annotated[tuple[str, ...], BeforeValidator(_each_as_text)]
type Duplicates = Literal["missing", "first", "last", "mean", "sum"]


class ReadOptions(SettingsGroup):
    """Overrides for what is otherwise concluded from the table, described in docs/readings.md."""

    query: Annotated[str | None, Field(exclude=True)] = setting(
        None, "The query that gives the readings, where they are a database's URL or file.", "SQL"
    )
    time_col: str | None = setting(None, "The column of times.", "NAME")
    id_col: Names = setting((), "The column of sensor ids. Several are joined with a slash.", "NAME")
    value_col: str | None = setting(None, "The column to forecast, or several for one model of them all.", "NAME")
    further_targets: Names = setting((), "The columns to forecast after the first, as several of value_col give them.")
    input_col: Names | None = setting(None, "A further column to use as input. By default, all that vary.", "NAME")
    skip_col: Names = setting((), "A column to leave out.", "NAME")
    start: str | None = setting(None, "The first row's time, for a table without times.", "TIME")
    freq: str | None = setting(None, "The time between readings, such as 5min.", "STEP")
    weekdays: bool = setting(False, "The rows of a table without times leave out Saturdays and Sundays.", True)
    wide: bool = setting(False, "Every column but the time's and a named id's is a sensor.", True)
    no_header: bool = setting(False, "The first line is readings. The columns are numbered from 0.", True)
    ids: str | None = setting(None, "The sensors' ids in order, for a file that has none.", "FILE")
    axes: str | None = setting(
        None, "An array's axes in order, such as time,row,column or time,sensor,channel or sensor,time.", "NAME,..."
    )
    timezone: str | None = setting(None, "The local clock, such as Europe/Paris or +02:00.", "ZONE")
    stamp: Literal["start", "end"] | None = setting(None, "Which end of its interval a time marks.", True)
    day_starts: str | None = setting(None, "When a date's rows begin. Earlier times fall on the next date.", "HH:MM")
    half_day_col: str | None = setting(None, "The column that says which half of a day 12 columns hold.", "NAME")
    rounding: Literal["nearest", "down"] | None = setting(None, "Which step a time off the grid goes to.", True)
    rounded_to: str | None = setting(None, "The step that times were rounded to, as a model remembers it.")
    time_format: TimeFormat = setting(None, "How the time column is written, such as '%d%m%Y %H%M'.", "FORMAT")
    date_order: Literal["dmy", "mdy", "ymd"] | None = setting(None, "How to read 03/04/2016.", True)
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark. The other groups thousands.", True)
    missing: Codes = setting((), "A number or a word that stands for no reading, such as 9999.", "VALUE")
    duplicates: Duplicates | None = setting(None, "What to make of a sensor's several readings at one time.", True)
    encoding: Encoding = setting(None, "For text that is not UTF-8, UTF-16 or Windows-1252.", "NAME")
    unit_check: bool = setting(True, "Refuse files that seem to differ in unit from each other or the model.", True)

    @property
    def is_learnt(self) -> bool:
        """Whether this is the layout that a model remembers, whose sensors are settled."""
        return bool(self.freq or self.time_col)

    def further_targets_over(self, remembered: Self) -> tuple[str, ...]:
        """The names of the targets after the first: those that are given, or else those that a model remembers."""
        return self.further_targets or remembered.further_targets

    @model_validator(mode="before")
    @classmethod
    def _several_targets(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("value_col"), list | tuple):
            return given
        first, *further = dict.fromkeys(given["value_col"]) or [None]
        return given | {"value_col": first} | ({"further_targets": further} if further else {})

    @field_validator("day_starts", mode="before")
    @classmethod
    def _time_of_day(cls, given: Any) -> str | None:
        match = re.fullmatch(r"([01]?\d|2[0-3])(?::([0-5]\d)(?::00)?)?", str(given))
        if given is not None and not match:
            raise ValueError("it should be a time of day, such as 06:00")
        return match and f"{int(match[1]):02}:{match[2] or '00'}"

    @field_validator("ids", mode="before")
    @classmethod
    def _path_as_text(cls, path: Any) -> Any:
        return os.fspath(path) if isinstance(path, os.PathLike) else path
