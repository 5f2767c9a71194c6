"""The rows of a query or a table, in pieces."""

import itertools
from collections.abc import Generator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io.databases import Database, own_keys
from citycast.io.limits import check_values

if TYPE_CHECKING:
    from sqlalchemy import Connection, CursorResult

_CELLS_AT_ONCE = 1_000_000
_OF_A_GEOPACKAGE = ("gpkg_", "rtree_")


def frames(
    database: Database, query: str | None, parameters: Mapping[str, Any] | None = None, seconds: float | None = None
) -> Generator[pd.DataFrame]:
    """The result of a query; or else the table that is named, or the only one. There is always a first piece.

    With ``parameters``, the query names them as ``:name``. Without, it goes to the database as it is written.
    """
    from sqlalchemy import text

    with database.connection(seconds=seconds) as connection:
        connection = connection.execution_options(stream_results=True)
        if query and parameters:
            result = connection.execute(text(query), parameters)
        elif query:
            result = connection.exec_driver_sql(query, execution_options={"no_parameters": True})
        else:
            result = _whole_table(connection, database)
        if not result.returns_rows:
            raise CitycastError(f"{option('query')} gives no rows of {database.name}. Give a SELECT.")
        names, done = list(result.keys()), 0
        for rows in result.partitions(max(_CELLS_AT_ONCE // len(names), 4096)):
            check_values(database.name, done := done + len(rows), max(len(names) - 2, 1))
            yield pd.DataFrame.from_records(list(map(tuple, rows)), columns=names, coerce_float=True)
        if not done:
            yield pd.DataFrame(columns=names)


def table_meant(connection: Connection, database: Database) -> str:
    """The table that is named; or else the only one, beside any results that citycast wrote."""
    import sqlalchemy as sql

    (schema, name), catalogue = database.schema_and_table, sql.inspect(connection)
    if name and catalogue.has_table(name, schema):
        return name
    every = sorted(catalogue.get_table_names(schema) + catalogue.get_view_names(schema))
    if not (every := [one for one in every if not one.startswith(_OF_A_GEOPACKAGE)]):
        raise CitycastError(f"{database.name} has no tables{f' in the schema {schema!r}' if schema else ''}.")
    likely = list(itertools.islice((one for one in every if not own_keys(catalogue, one, schema)), 2)) or every
    if not name and len(likely) == 1:
        return likely[0]
    example = f"{database.name}::{f'{schema}.' if schema else ''}{likely[0]}"
    raise CitycastError(
        f"{database.name} has {f'no table {name!r}. It has ' if name else ''}the tables {listing(every, 20)}. "
        f"Pick one, as in {example!r}; readings may also come from a {option('query')}."
    )


def _whole_table(connection: Connection, database: Database) -> CursorResult[*tuple[Any, ...]]:
    import sqlalchemy as sql

    name, schema = table_meant(connection, database), database.schema_and_table[0]
    table = sql.table(sql.quoted_name(name, True), schema=schema and sql.quoted_name(schema, True))
    return connection.execute(sql.select(sql.literal_column("*")).select_from(table))
