"""Tables in the bodies of requests and replies, as CSV or JSON."""

import asyncio
import gzip
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from email.message import Message
from typing import Any, NamedTuple, Self

import pandas as pd
import pydantic_core
from fastapi import HTTPException, Response
from starlette.types import Receive, Scope, Send

from citycast.core.errors import CitycastError
from citycast.io.formats.files import File, in_memory, reading
from citycast.io.output import write_csv
from citycast.io.writers.json_text import write_records
from citycast.serve.guard import too_large

CSV, JSON = "text/csv", "application/json"
BODY = "the body"
"""What messages call a request's table."""
TABLES = ("events", "groups", "routes")
type Body = File | pd.DataFrame
_LONGEST_HEADER, _MOST_CELLS = 2000, 20_000_000
_BYTES_AT_ONCE = 1 << 20
_GZIP = ("gzip", "x-gzip")


@dataclass(frozen=True)
class Sent:
    """What a request's headers say of its body."""

    kind: str
    charset: str | None
    packed: bool

    @classmethod
    def of(cls, headers: Mapping[str, str]) -> Self:
        """A web form can send neither of the two formats without asking first."""
        if (plain := headers.get("content-type")) in (CSV, JSON) and "content-encoding" not in headers:
            return cls(plain, None, False)
        described = Message()
        described["Content-Type"] = headers.get("content-type", "")
        if (kind := described.get_content_type()) not in (CSV, JSON):
            raise HTTPException(415, f"Send the header Content-Type: {CSV}, or {JSON}.")
        if (packing := headers.get("content-encoding", "").lower()) not in ("", "identity", *_GZIP):
            detail = f"Content-Encoding {packing!r} cannot be read. Send the body as it is, or with gzip."
            raise HTTPException(415, detail, {"Accept-Encoding": "gzip"})
        return cls(kind, described.get_content_charset(), packing in _GZIP)

    def plain(self, content: bytes, most_bytes: int) -> bytes:
        """The body unpacked. Text in a named charset becomes UTF-8, with the mark that tells a reader so."""
        if self.packed:
            with reading("the body as gzip"), gzip.open(io.BytesIO(content)) as unpacked:
                content = unpacked.read(most_bytes + 1)
            if len(content) > most_bytes:
                raise HTTPException(413, too_large(most_bytes))
        try:
            return content.decode(self.charset).removeprefix("\ufeff").encode("utf-8-sig") if self.charset else content
        except LookupError:
            raise HTTPException(415, f"The charset {self.charset!r} is unknown. Send the body as UTF-8.") from None
        except UnicodeError:
            raise CitycastError(f"The body is not {self.charset} text, as its Content-Type says it is.") from None


def wanted(accept: str, usual: str) -> str:
    """The reply's format: the one that ``Accept`` rates higher, and otherwise the usual one."""
    rates = {}
    for entry in (accept or "*/*").lower().replace(" ", "").split(","):
        kind, _, rate = entry.partition(";q=")
        rates[kind.partition(";")[0]] = float(rate) if rate.replace(".", "", 1).isdecimal() else 1.0

    def rating(kind: str) -> tuple[float, bool]:
        return rates.get(kind, rates.get(kind.partition("/")[0] + "/*", rates.get("*/*", 0))), kind in rates

    if not rating(best := max((usual, CSV, JSON), key=rating))[0]:
        raise HTTPException(406, f"The reply can be {CSV} or {JSON}. Accept one of them.")
    return best


class Parsed(NamedTuple):
    """What a body holds."""

    readings: Body
    covariates: list[pd.DataFrame] | None = None
    tables: Mapping[str, pd.DataFrame] = {}
    """Any of ``events``, ``groups`` and ``routes``."""


def parse(content: bytes, kind: str) -> Parsed:
    """Only JSON can hold more than the readings."""
    if kind == CSV:
        return Parsed(in_memory(BODY, content))
    try:
        document = pydantic_core.from_json(content.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise CitycastError(f"The body is not JSON: {error}.") from error
    if not isinstance(document, dict):
        return Parsed(_frame(document))
    if "readings" not in document or document.keys() - {"readings", "covariates", *TABLES}:
        raise CitycastError(
            'A JSON body is a list of rows, or an object with "readings" and perhaps "covariates", "events", "groups" '
            'or "routes".'
        )
    covariates = document.get("covariates") or None
    several = isinstance(covariates, list) and isinstance(covariates[0], list)
    covariates = covariates and list(map(_frame, covariates if several else [covariates]))
    tables = {name: _frame(document[name]) for name in TABLES if document.get(name)}
    return Parsed(_frame(document["readings"]), covariates, tables)


def has_no_rows(content: bytes, kind: str) -> bool:
    """Whether a table is empty, or has only its header."""
    return b"\n" not in content.strip() if kind == CSV else content.strip() in (b"", b"[]")


def _frame(rows: Any) -> pd.DataFrame:
    flat = isinstance(rows, list) and all(isinstance(row, dict) for row in rows)
    if not flat or not rows or {type(cell) for row in rows for cell in row.values()} & {list, dict}:
        raise CitycastError(
            'A table in JSON is a list of rows such as {"id": "a", "time": "2025-03-21T07:00", "value": 54}.'
        )
    if len(rows) * len(set().union(*rows)) > _MOST_CELLS:
        raise CitycastError(f"The rows have so many different keys that they make over {_MOST_CELLS:,} cells.")
    try:
        return pd.DataFrame(rows)
    except OverflowError as error:
        raise CitycastError("The body has a number that is too large to be a reading.") from error


def as_csv(table: pd.DataFrame, header: bool = True) -> bytes:
    """As the commands write it."""
    write_csv([table], content := io.BytesIO(), header)
    return content.getvalue()


def reply(table: pd.DataFrame, kind: str, facts: dict[str, Any], key: str = "forecast") -> Response:
    """A table, which JSON has under this key. The ``facts`` go in headers, and in JSON also beside the rows."""
    return encoded_reply(encoded(table, kind), kind, facts, key)


def encoded(table: pd.DataFrame, kind: str) -> bytes:
    """A table's rows in either format."""
    if kind == CSV:
        return as_csv(table)
    write_records([table], content := io.BytesIO())
    return content.getvalue()


def encoded_reply(rows: bytes, kind: str, facts: dict[str, Any], key: str = "forecast") -> Response:
    """As ``reply``, for rows that are encoded already."""
    headers = {header_name(name): _header(value) for name, value in facts.items() if value not in (None, [])}
    parts = [rows] if kind == CSV else [f'{json.dumps(facts)[:-1]}, "{key}": '.encode(), rows, b"}"]
    return _InPieces(parts, kind, headers)


class _InPieces(Response):
    """It is sent a piece at a time, so that a large one is never copied whole and other requests go on meanwhile."""

    def __init__(self, parts: Sequence[bytes], kind: str, headers: Mapping[str, str]) -> None:
        super().__init__(media_type=kind, headers={**headers, "Content-Length": str(sum(map(len, parts)))})
        self._parts = parts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        for part in self._parts:
            for start in range(0, len(part), _BYTES_AT_ONCE):
                piece = part[start : start + _BYTES_AT_ONCE]
                await send({"type": "http.response.body", "body": piece, "more_body": True})
                await asyncio.sleep(0)
        await send({"type": "http.response.body"})


def header_name(fact: str) -> str:
    """The header that a reply has this fact in."""
    return f"Citycast-{fact.replace('_', '-').title()}"


def _header(value: Any) -> str:
    """Warnings quote users' ids, so they go as ASCII JSON."""
    return (
        json.dumps([text[: _LONGEST_HEADER // 6 // len(value) + 100] for text in value])
        if isinstance(value, list)
        else str(value)
    )
