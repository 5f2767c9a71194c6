"""Sources that stand where a file does, but have no bytes: databases, and frames and arrays in memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io.databases import Database, is_database, reading
from citycast.io.formats.columnar import arrow_frames
from citycast.io.formats.files import PICK, File
from citycast.io.frames import as_arrow, is_frame
from citycast.io.tables import Table, from_frames

_NO_PATH = PurePath("table")


def _no_bytes() -> NoReturn:
    raise CitycastError("A file is needed here, and not a database, a frame or an array.")


@dataclass(frozen=True, kw_only=True)
class Supplied(File):
    """A source that gives its own rows."""

    path: PurePath = _NO_PATH
    raw: Any = _no_bytes

    def __str__(self) -> str:
        return self.name

    def frames(self) -> Iterator[pd.DataFrame]:
        """Its rows, in pieces."""
        raise CitycastError(f"{self.name} has no names for its columns. Give a DataFrame.")

    def tables(self) -> Iterator[Table]:
        """Its table, in pieces."""
        return from_frames(self.frames(), self.name)


@dataclass(frozen=True, kw_only=True)
class Query(Supplied):
    """Rows of a database."""

    database: Database
    sql: str | None = None

    def frames(self) -> Iterator[pd.DataFrame]:
        """The result, in pieces."""
        return reading.frames(self.database, self.sql)


@dataclass(frozen=True, kw_only=True)
class HeldFrame(Supplied):
    """A frame of polars, Arrow or the like."""

    frame: Any = field(compare=False)

    def frames(self) -> Iterator[pd.DataFrame]:
        """The frame, in pieces."""
        return arrow_frames(as_arrow(self.frame))


@dataclass(frozen=True, kw_only=True)
class HeldArray(Supplied):
    """A NumPy array."""

    array: Array = field(compare=False)


def supplied(source: Any) -> Supplied | None:
    """The source as one of these, unless it is of another kind."""
    if is_database(source):
        database = Database.at(source)
        return Query(name=database.name + (PICK + database.table if database.table else ""), database=database)
    if isinstance(source, np.ndarray):
        if source.dtype.names:
            return HeldFrame(name="the array", frame=pd.DataFrame(source))
        return HeldArray(name="the array", array=source)
    return HeldFrame(name="the DataFrame", frame=source) if is_frame(source) else None


def queried(sources: list[Any], sql: str | None) -> list[Any]:
    """The sources, with each database among them standing for the result of the query."""
    if not sql:
        return sources
    found = [supplied(source) if is_database(source) else source for source in sources]
    if not any(isinstance(one, Query) and not one.database.table for one in found):
        raise CitycastError(
            f"{option('query')} needs a database among the readings, such as sqlite:///FILE or "
            "postgresql://USER@HOST/NAME, with no table after it."
        )
    return [replace(one, sql=sql) if isinstance(one, Query) and not one.database.table else one for one in found]
