"""The rows of a query or a table, in pieces."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io.databases import Database
from citycast.io.limits import check_values

if TYPE_CHECKING:
    from sqlalchemy import Connection, CursorResult

_CELLS_AT_ONCE = 1_000_000
_OF_A_GEOPACKAGE = ("gpkg_", "rtree_")


def frames(
    database: Database, query: str | None, parameters: Mapping[str, Any] | None = None, seconds: float | None = None
) -> Iterator[pd.DataFrame]:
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


def _whole_table(connection: Connection, database: Database) -> CursorResult[*tuple[Any, ...]]:
    import sqlalchemy as sql

    (schema, name), catalogue = database.schema_and_table, sql.inspect(connection)
    every = sorted(catalogue.get_table_names(schema) + catalogue.get_view_names(schema))
    every = [one for one in every if not one.startswith(_OF_A_GEOPACKAGE)]
    if not name and len(every) == 1:
        name = every[0]
    if not (name and catalogue.has_table(name, schema)):
        if not every:
            raise CitycastError(f"{database.name} has no tables{f' in the schema {schema!r}' if schema else ''}.")
        example = f"{database.name}::{f'{schema}.' if schema else ''}{every[0]}"
        raise CitycastError(
            f"{database.name} has {f'no table {name!r}. It has ' if name else ''}the tables {listing(every, 20)}. "
            f"Pick one, as in {example!r}; readings may also come from a {option('query')}."
        )
    table = sql.table(sql.quoted_name(name, True), schema=schema and sql.quoted_name(schema, True))
    return connection.execute(sql.select(sql.literal_column("*")).select_from(table))
