"""Databases, through SQLAlchemy: where one is, and a connection to it. The rules are in docs/databases.md."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from citycast.core.errors import CitycastError, require, without_passwords

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection, Engine, Inspector

SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".gpkg")
OWN = "citycast_"
"""How the name of the index starts by which citycast knows the tables that it made."""
_SCHEME = re.compile(r"(?i)[a-z][\w+]+://")
_PICK = re.compile(r"::([^@\]/]+)\Z")
"""The table after an address. A password or an IPv6 host may hold two colons too."""
_SECONDS_TO_WAIT = 30


def is_url(source: object) -> bool:
    """Whether a source is text that starts as a URL does."""
    return isinstance(source, str) and bool(_SCHEME.match(source))


def is_database(source: object) -> bool:
    """Whether a source is a database's URL or a SQLite file, with or without a table after it."""
    if is_url(source):
        return not re.match(r"(?i)(https?|s?ftp|file|s3|gs)://", str(source))
    if not isinstance(source, str | os.PathLike):
        return False
    return os.fspath(source).partition("::")[0].lower().endswith(SUFFIXES) and not Path(source).is_dir()


@dataclass(frozen=True)
class Database:
    """A database, and perhaps one of its tables."""

    name: str
    """What messages call it, which has no password."""
    url: URL = field(repr=False)
    table: str | None = None

    @classmethod
    def at(cls, source: str | os.PathLike[str]) -> Self:
        """From a URL or a SQLite file's path, either of which may end in ``::TABLE``."""
        require("sql", "sqlalchemy")
        from sqlalchemy import URL, exc, make_url

        address, table, *_ = *_PICK.split(os.fspath(source)), None
        assert address is not None
        if not is_url(address):
            return cls(address, URL.create("sqlite", database=address), table)
        try:
            url = make_url(re.sub(r"^postgres://", "postgresql://", address))
        except exc.ArgumentError, ValueError:
            url = None
        if url is None or "@" in f"{url.host}{url.database if url.host else ''}":
            raise CitycastError(
                "A database's URL has the form postgresql://USER@HOST:PORT/NAME or sqlite:///FILE. In a password "
                "after the user, write @ as %40 and / as %2F."
            )
        if url.get_backend_name() == "sqlite" and (url.host or url.database in (None, "", ":memory:")):
            raise CitycastError(f"{address} names no file. Write sqlite:///FILE, or sqlite:////FOLDER/FILE.")
        return cls(without_passwords(url.render_as_string()), url, table)

    @property
    def file(self) -> Path | None:
        """Its file, if it is SQLite."""
        return Path(self.url.database or "") if self.url.get_backend_name() == "sqlite" else None

    @property
    def schema_and_table(self) -> tuple[str | None, str]:
        """The halves of SCHEMA.TABLE. SQLite has no schemas, so there a dot is part of the name."""
        schema, dot, table = (self.table or "").partition(".")
        return (schema, table) if dot and not self.file else (None, self.table or "")

    def is_same(self, other: Self) -> bool:
        """Whether both name one database, as far as their addresses show."""
        if self.file and other.file:
            return self.file.resolve() == other.file.resolve()
        return all(getattr(self.url, part) == getattr(other.url, part) for part in ("host", "port", "database"))

    @contextmanager
    def connection(self, writes: bool = False, seconds: float | None = None) -> Iterator[Connection]:
        """One transaction. It is committed only if it ``writes``, and otherwise the database refuses any change.

        ``seconds`` limits the wait for a connection, and then for each statement.
        """
        from sqlalchemy import exc

        try:
            with self._engine(writes, seconds).connect() as connection:
                connection.execution_options(postgresql_readonly=not writes)
                if seconds and connection.dialect.name == "postgresql":
                    connection.exec_driver_sql(f"SET LOCAL statement_timeout = {math.ceil(1000 * seconds)}")
                yield connection
                if writes:
                    connection.commit()
        except exc.SQLAlchemyError as error:
            cause = re.split(r"\n(?:LINE \d|Multiple connection)", str(getattr(error, "orig", None) or error))[0]
            verb = "write to" if writes else "read"
            raise CitycastError(f"Cannot {verb} {self.name}: {' '.join(cause.split()).rstrip('.')}.") from None

    def _engine(self, writes: bool, seconds: float | None) -> Engine:
        from sqlalchemy import NullPool, create_engine

        if self.file:
            if not self.file.is_file():
                raise CitycastError(f"Cannot read {self.name}: there is no file {self.file}.")
            return create_engine("sqlite://", creator=partial(_sqlite, self.file, writes, seconds), poolclass=NullPool)
        url = self.url
        if url.get_backend_name() == "postgresql" and url.get_driver_name() == "psycopg":
            require("sql", "psycopg")
            url = url.set(query={"connect_timeout": str(math.ceil(seconds or _SECONDS_TO_WAIT)), **url.query})
        try:
            return create_engine(url, poolclass=NullPool)
        except ImportError as error:
            raise CitycastError(f"{self.name} needs its driver, {error.name!r}. Install that with pip.") from None


def own_keys(catalogue: Inspector, table: str, schema: str | None) -> list[str]:
    """The columns that tell apart the rows of a table that citycast made. Any other table has none."""
    own = (one for one in catalogue.get_indexes(table, schema) if (one["name"] or "").startswith(OWN))
    return [name for one in own for name in one["column_names"] if name]


def _sqlite(file: Path, writes: bool, seconds: float | None) -> Any:
    """A connection that makes no file, and whose transactions also cover the making of tables."""
    import sqlite3

    address = f"{file.resolve().as_uri()}?mode={'rw' if writes else 'ro'}"
    connection = sqlite3.connect(address, timeout=seconds or _SECONDS_TO_WAIT, uri=True, autocommit=False)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    if seconds:
        deadline = time.monotonic() + seconds
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    return connection
