"""A database's table or query as a source."""

import hashlib
import re
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import pandas as pd

from citycast.core.errors import CitycastError
from citycast.io.databases import Database
from citycast.io.databases.reading import frames
from citycast.serve.polling.source import SECONDS_TO_ANSWER, Part, check_size

_SINCE = re.compile(r"(?<![:\w]):since\b")


class QuerySource:
    """The query is run at each poll, in a transaction that can change nothing."""

    def __init__(self, address: str, query: str | None, since: Callable[[], str], most_bytes: int) -> None:
        """``since`` gives the value of ``:since``, if the query has that."""
        database = Database.at(address)
        self.name = database.name.partition("?")[0] + (f"::{database.table}" if database.table else "")
        self.secrets = [str(database.url.password)] if database.url.password else []
        self._database = replace(database, name=database.name.partition("?")[0])
        self._query, self._since, self._most_bytes = query, since, most_bytes

    def parts(self) -> list[Part]:
        """Its rows, whose stamp does not depend on their order."""
        parameters = {"since": self._since()} if _SINCE.search(self._query or "") else None
        deadline, size, pieces = time.monotonic() + SECONDS_TO_ANSWER, 0, []
        with closing(frames(self._database, self._query, parameters, SECONDS_TO_ANSWER)) as rows:
            for piece in rows:
                pieces.append(piece)
                check_size("The result", size := size + int(piece.memory_usage(deep=True).sum()), self._most_bytes)
                if time.monotonic() > deadline:
                    raise CitycastError(f"It gave no whole answer in {SECONDS_TO_ANSWER:g} seconds.")
        table = pd.concat(pieces, ignore_index=True)
        stamp = hashlib.sha256(pd.util.hash_pandas_object(table, index=False).sort_values().to_numpy().tobytes())
        return [Part("", stamp.hexdigest(), lambda: table if len(table) else None)]
