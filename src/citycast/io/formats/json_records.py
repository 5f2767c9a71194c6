"""Tables in JSON: a list of records, which may be nested or wrapped in an object; JSON lines; and GeoJSON."""

import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.io.formats.files import PICK, File
from citycast.io.limits import check_values
from citycast.io.tables import Table, from_frame

LINES = (".jsonl", ".ndjson")
SUFFIXES = (".json", ".geojson", *LINES)
_LINES_AT_ONCE = 100_000
_BYTES_TO_JUDGE_BY = 1 << 16

type _Path = tuple[str, ...]
"""The keys that lead to a value."""


def may_hold_records(file: File) -> bool:
    """Whether a file is JSON that begins as records do, and not as settings or a map."""
    if file.suffix != ".json":
        return False
    with suppress(CitycastError), file.open() as stream:
        start = stream.read(_BYTES_TO_JUDGE_BY).replace(b"\0", b"")
        return bool(re.search(rb"\[\s*\{|\}\s*\n\s*\{", start)) and b'"FeatureCollection"' not in start
    return True  # reading it will say what is wrong


def json_tables(file: File) -> Iterator[Table]:
    """The file's table. It is read whole, since a record may leave out any column."""
    with file.open(RecursionError) as stream:
        if file.suffix in LINES:
            frame = _lines(stream, file.name)
        else:
            try:
                frame = _frame(_rows(json.load(stream), file), file.name)
            except json.JSONDecodeError as error:
                if error.msg != "Extra data":
                    raise
                frame = _frame([json.loads(line) for line in error.doc.split("\n") if line.strip()], file.name)
    table = from_frame(frame.set_axis(_names(frame.columns), axis=1), file.name)
    yield Table(table.name, table.header, table.cells, unit="record")


def _lines(stream: IO[bytes], name: str) -> pd.DataFrame:
    def record(number: int, line: str) -> Any:
        try:
            return decode(line)
        except json.JSONDecodeError as error:
            raise CitycastError(f"{name}, line {number}: this is not JSON ({error.msg}).") from None

    decode = json.JSONDecoder().decode
    with io.TextIOWrapper(stream, "utf-8-sig") as lines:
        records = (record(number, line) for number, line in enumerate(lines, 1) if not line.isspace())
        pieces = [_frame(list(some), name) for some in itertools.batched(records, _LINES_AT_ONCE, strict=False)]
    return pd.concat(pieces, ignore_index=True).infer_objects() if pieces else _frame([], name)


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _lists(document: dict[str, Any], above: _Path = ()) -> Iterator[tuple[str, list[Any]]]:
    """Each list of records in an object, under its keys."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _lists(value, (*above, key))
        elif _is_records(value):
            yield ".".join((*above, key)), value


def _rows(document: Any, file: File) -> Any:
    """The records of a document, or its columns."""
    if not isinstance(document, dict):
        return document
    found = dict(_lists(document))
    if file.part:
        if file.part not in found:
            raise CitycastError(
                f"There are no records {file.name}. The file has {listing(found) or 'no list of them'}."
            )
        return found[file.part]
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list) and not found:
        return pd.DataFrame(document["data"], document.get("index"), document["columns"])
    found = {
        key: one for key, one in found.items() if not re.search(r"(?i)(^|\.)(fields|links|columns)$", key)
    } or found
    if len(found) > 1:
        raise CitycastError(f"{file.name} holds {listing(found)}. Pick one, as in '{file.name}{PICK}{min(found)}'.")
    if found:
        return next(iter(found.values()))
    if document and all(isinstance(one, dict) for one in document.values()):
        raise CitycastError(
            f"{file.name} has objects within an object, of which either may be the rows. Save it as a list of "
            "records, as pandas does with orient='records'."
        )
    columns = {key: one for key, one in document.items() if isinstance(one, list)}
    if len(columns) > 1 and len({*map(len, columns.values())}) == 1:
        return pd.DataFrame(columns | {key: one for key, one in document.items() if isinstance(one, str | int)})
    return [] if [] in document.values() else [document]


def _frame(rows: Any, name: str) -> pd.DataFrame:
    """A flat frame, whose columns go by their keys."""
    if isinstance(rows, pd.DataFrame):
        if rows.index.dtype.kind not in "iu" or rows.index.max() >= 1000 * len(rows):
            rows = rows.reset_index(names="")
        return rows.set_axis(pd.Index([(str(key),) for key in rows], tupleize_cols=False), axis=1)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise CitycastError(f'{name} is not a list of records, such as [{{"id": "a", "time": "...", "value": 1}}].')
    keys = dict.fromkeys(itertools.chain.from_iterable(rows))
    check_values(name, len(rows), max(len(keys) - 2, 1))
    if {dict, list}.isdisjoint(map(type, itertools.chain.from_iterable(map(dict.values, rows)))):
        paths: list[_Path] = [(key,) for key in keys] or [("",)]
        return pd.DataFrame(rows, columns=list(keys) or [""]).set_axis(pd.Index(paths, tupleize_cols=False), axis=1)
    flat = [one for row in rows for one in _flattened(_with_point(row), (), name)]
    paths = list(dict.fromkeys(itertools.chain.from_iterable(flat)))
    check_values(name, len(flat), max(len(paths) - 2, 1))
    columns = {at: [row.get(path) for row in flat] for at, path in enumerate(paths)}
    return pd.DataFrame(columns).set_axis(pd.Index(paths, tupleize_cols=False), axis=1)


def _with_point(record: dict[str, Any]) -> dict[str, Any]:
    """A feature of GeoJSON as its properties, and its coordinates if it is a point."""
    if record.get("type") != "Feature" or not isinstance(own := record.get("properties") or {}, dict):
        return record
    shape = record.get("geometry")
    is_point = isinstance(shape, dict) and shape.get("type") == "Point" and isinstance(shape.get("coordinates"), list)
    point = dict(zip(("longitude", "latitude"), shape["coordinates"], strict=False)) if is_point else {}  # type: ignore[index]
    return own | {key: one for key, one in point.items() if key not in own}


def _flattened(record: dict[str, Any], above: _Path, name: str) -> list[dict[_Path, Any]]:
    """A record's row; or, if it holds a list of records, a row for each of those."""
    shared: dict[_Path, Any] = {}
    inner: dict[str, list[dict[_Path, Any]]] = {}
    for key, value in record.items():
        if isinstance(value, dict) or _is_records(value):
            each = [value] if isinstance(value, dict) else [one for one in value if isinstance(one, dict)]
            rows = [row for one in each for row in _flattened(one, (*above, key), name)]
            if rows[1:]:
                inner[key] = rows
            else:
                shared |= rows[0]
        elif value not in (None, []):
            shared[*above, key] = json.dumps(value) if isinstance(value, list) else value
    if len(inner) > 1:
        raise CitycastError(f"{name}: a record has several lists, {listing(inner)}. Keep the one that is its rows.")
    return [shared | row for rows in inner.values() for row in rows] or [shared]


def _names(paths: pd.Index[Any]) -> list[str]:
    """Each column's last key, or all its keys where that is not enough."""
    uses = Counter(path[-1] for path in paths)
    return [path[-1] if uses[path[-1]] == 1 else ".".join(path) for path in paths]
