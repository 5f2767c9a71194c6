"""Rows into a table of a database, in one transaction that can be repeated."""

import itertools
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import sqlalchemy as sql

from citycast.core.errors import CitycastError, counted, listing
from citycast.core.notes import warn
from citycast.io.atomic import draft_of
from citycast.io.databases import OWN, Database, own_keys
from citycast.io.writers.cells import as_list, pieces_of, with_doubles

_KEYS = ("cutoff", "start", "source", "id", "unique_id", "target", "time", "ds", "step", "sample", "kind")
"""The columns that tell a table's rows apart."""
_ROWS_AT_ONCE = 50_000


def write_rows(chunks: Iterable[pd.DataFrame], database: Database) -> None:
    """Add the rows to the database's table, which is made if need be, as is a SQLite file."""
    rest = iter(chunks)
    first = next(rest)  # which may read the same database
    if database.file and not database.file.exists():
        with draft_of(database.file) as draft:
            write_rows(itertools.chain([first], rest), replace(database, url=database.url.set(database=str(draft))))
        return
    if not (keys := [name for name in _KEYS if name in first]):
        raise CitycastError(f"A table for a database needs a column that tells its rows apart: {listing(_KEYS, 12)}.")
    schema, name = database.schema_and_table
    columns = [sql.Column(column, _type(first[column], database), quote=True) for column in first.columns]
    table = sql.Table(name, sql.MetaData(), *columns, schema=schema, quote=True, quote_schema=True)
    with database.connection(writes=True) as connection:
        if sql.inspect(connection).has_table(name, schema):
            is_own = _checked_as_own(connection, table, keys, f"The table {database.table!r} in {database.name}")
            staged = _staged(connection, table, itertools.chain([first], rest))
            _merge(connection, staged, table, keys, is_own)
        else:
            table.create(connection)
            _insert(connection, table, itertools.chain([first], rest))
            sql.Index(OWN + uuid.uuid4().hex[:12], *(table.c[key] for key in keys)).create(connection)


def _type(column: pd.Series[Any], database: Database) -> sql.types.TypeEngine[Any]:
    if column.dtype.kind == "M" and not database.file:
        return sql.DateTime(timezone=column.dt.tz is not None)
    types: dict[str, Any] = {"b": sql.Boolean, "i": sql.BigInteger, "u": sql.BigInteger, "f": sql.Double}
    return types.get(column.dtype.kind, sql.Text)()


def _checked_as_own(connection: sql.Connection, table: sql.Table, keys: list[str], called: str) -> bool:
    """Whether citycast made the table that is there. One that is for other rows than these is refused."""
    catalogue, way_out = sql.inspect(connection), "Nothing was written. Name another table after '::'."
    types = {one["name"]: one["type"] for one in catalogue.get_columns(table.name, table.schema)}
    if lacking := [column.name for column in table.c if column.name not in types]:
        raise CitycastError(f"{called} has no column {listing(lacking)}. {way_out}")
    for column in table.c:
        if isinstance(ours := column.type, sql.DateTime) and getattr(types[column.name], "timezone", None) == (
            not ours.timezone
        ):
            these = "have one" if ours.timezone else "have none"
            raise CitycastError(
                f"{called} differs in whether {column.name!r} has a time zone: these {these}. {way_out}"
            )
    own = own_keys(catalogue, table.name, table.schema)
    results = (name for name in types if re.fullmatch(r"q0\.\d+|p_(below|above)_.+", name))
    if stale := [name for name in (*own, *results) if own and name not in table.c]:
        raise CitycastError(f"{called} also has {listing(stale)}, which these rows lack. {way_out}")
    return bool(own)


def _staged(connection: sql.Connection, table: sql.Table, chunks: Iterable[pd.DataFrame]) -> sql.Table:
    """The rows in a temporary table, whose columns have the types of the one that they are for."""
    making = sql.select(table).where(sql.false()).into(OWN + uuid.uuid4().hex[:12], temporary=True)
    connection.execute(making)
    _insert(connection, making.table, chunks)
    return making.table


def _merge(connection: sql.Connection, staged: sql.Table, table: sql.Table, keys: list[str], is_own: bool) -> None:
    """Add the rows that are new. Only in a table of citycast's own do the others take the place of earlier ones."""
    same = sql.and_(*(table.c[key] == staged.c[key] for key in keys))
    values = {column.name: column for column in staged.c if column.name not in keys}
    if is_own and keys == ["source", "target"]:  # edges are a graph only all together
        connection.execute(table.delete())
    elif is_own and values:
        differs = sql.or_(*(table.c[name].is_distinct_from(column) for name, column in values.items()))
        connection.execute(table.update().where(same, differs).values(values))
    new = sql.select(staged).select_from(staged.outerjoin(table, same)).where(table.c[keys[0]].is_(None))
    adding = table.insert().from_select(list(table.c), new).execution_options(preserve_rowcount=True)
    added = connection.execute(adding).rowcount
    if not is_own and (
        known := connection.execute(sql.select(sql.func.count()).select_from(staged)).scalar_one() - added
    ):
        warn(
            f"{table.name!r} already had {counted(known, 'row')} with the same {', '.join(keys)}. As citycast did not "
            "make that table, it left those as they were."
        )


def _insert(connection: sql.Connection, table: sql.Table, chunks: Iterable[pd.DataFrame]) -> None:
    """Through the driver's own bulk path where it has one, which is many times quicker."""
    quote, dialect = connection.dialect.identifier_preparer, connection.dialect
    into = f"{quote.format_table(table)} ({', '.join(quote.quote_identifier(column.name) for column in table.c)})"
    for rows in _rows(chunks, times_as_text=dialect.driver in ("pysqlite", "psycopg")):
        if dialect.driver == "pysqlite":
            connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join('?' * len(table.c))})", rows)
        elif dialect.driver == "psycopg":
            _copy(connection, f"COPY {into} FROM STDIN".replace("%%", "%"), rows)
        else:
            connection.execute(table.insert(), [dict(zip(table.c.keys(), row, strict=True)) for row in rows])


def _copy(connection: sql.Connection, statement: str, rows: list[tuple[Any, ...]]) -> None:
    import psycopg

    cursor: Any = connection.connection.cursor()
    try:
        with cursor, cursor.copy(statement) as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.Error as error:
        raise sql.exc.DBAPIError(statement, None, error) from None


def _rows(chunks: Iterable[pd.DataFrame], times_as_text: bool) -> Iterator[list[tuple[Any, ...]]]:
    """Python's own values, with None for those that are missing."""
    for piece in pieces_of(chunks, _ROWS_AT_ONCE):
        columns = []
        for _, column in with_doubles(piece).items():
            if column.dtype.kind == "M" and times_as_text:
                codes, times = pd.factorize(column)
                columns.append(pd.Index([*map(str, times), None], dtype=object).take(codes).tolist())
            else:
                columns.append(as_list(column))
        yield list(zip(*columns, strict=True))
