"""The service's readings, its own forecasts with their errors, and what it remembers. See docs/service.md."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pydantic_core

from citycast.core.data import Array
from citycast.serve.database import open_database
from citycast.serve.progress import Progress

TARGET = ""
"""The channel's name for the first target, whatever a table calls it."""
END = 2**62
"""Later than any time."""
_FLOAT = np.dtype("<f4")
_SCORED_SECONDS, _SCORED_CUTOFFS = 56 * 86_400, 2000
_LOOKUPS_KEPT = 8


class StoreError(Exception):
    """The file cannot be read or written just now, as on a full disk."""


class Store:
    """Times are whole seconds. A row of ``readings`` holds all series at one time, so that a week is read at once."""

    def __init__(self, path: Path) -> None:
        self.path, self.db = path, open_database(path)
        self._load()

    def _load(self) -> None:
        rows = self.db.execute("SELECT id, channel, position FROM series ORDER BY position")
        self._positions: dict[tuple[str, str], int] = {(name, channel): at for name, channel, at in rows}
        self._steps: int | None = None
        """The number of rows, once they have been counted."""
        self._progress: Progress | None = None
        self._index_series()

    def _index_series(self) -> None:
        self.ids = tuple(name for name, channel in self._positions if channel == TARGET)
        """Every sensor that has been taken in, in that order."""
        self._sensors = {name: at for at, name in enumerate(self.ids)}
        self._columns = lru_cache(_LOOKUPS_KEPT)(self._look_up_columns)
        self._places = lru_cache(_LOOKUPS_KEPT)(lambda ids: np.array([self._sensors.get(one, -1) for one in ids], int))

    def close(self) -> None:
        """Fold the log into the file, and release it."""
        self.db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is done within this is on the disk when it ends, or none of it is."""
        progress = self._progress
        try:
            with self.db:
                self.db.execute("BEGIN IMMEDIATE")
                yield
        except BaseException as error:
            self._load()
            self._progress = progress
            if isinstance(error, sqlite3.Error):
                raise StoreError(f"The store cannot be written: {error}. Nothing was changed.") from error
            raise

    def places(self, ids: Sequence[str]) -> Array:
        """Each sensor's position in ``ids``, or -1."""
        return self._places(tuple(ids))

    @property
    def progress(self) -> Progress:
        """How far each sensor has reported."""
        if self._progress is None or len(self._progress.newest) != len(self.ids):
            self._progress = Progress.of(
                len(self.ids), vars(self._progress) if self._progress else self.fact("progress")
            )
        return self._progress

    def keep_progress(self, progress: Progress, on_disk: bool = True) -> None:
        """Replace it, perhaps only in memory."""
        if on_disk:
            self.remember(progress=progress.stored())
        self._progress = progress

    @property
    def channels(self) -> set[str]:
        """The names of all channels that have been taken in."""
        return {channel for _, channel in self._positions}

    def fact(self, name: str) -> Any:
        """What is remembered under a name, or None."""
        found = self.db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return found and json.loads(found[0])

    def remember(self, **facts: Any) -> None:
        """Keep these as JSON, each in place of the one of its name."""
        query = """
            INSERT INTO facts VALUES (:name, :value)
            ON CONFLICT (name) DO UPDATE SET value = :value WHERE value != :value
        """
        self.db.executemany(query, [{"name": name, "value": _as_json(value)} for name, value in facts.items()])

    def stamps(self, source: str) -> dict[str, str]:
        """The stamp of each part of a polled source, when it was last taken."""
        return dict(self.db.execute("SELECT part, stamp FROM polled WHERE source = ?", [source]))

    def keep_stamps(self, source: str, stamps: Mapping[str, str | None]) -> None:
        """Remember these, and forget the parts that have None."""
        self.db.executemany("DELETE FROM polled WHERE source = ? AND part = ?", [(source, part) for part in stamps])
        kept = [(source, part, stamp) for part, stamp in stamps.items() if stamp]
        self.db.executemany("INSERT INTO polled VALUES (?, ?, ?)", kept)

    def enrol(self, ids: Sequence[str], channels: Sequence[str]) -> None:
        """Give a position to each of these series that has none."""
        if (self.columns(ids, channels) >= 0).all():
            return
        for key in product(ids, channels):
            if key not in self._positions:
                self._positions[key] = len(self._positions)
                self.db.execute("INSERT INTO series VALUES (?, ?, ?)", [self._positions[key], *key])
        self._index_series()

    def put(self, times: Array, ids: Sequence[str], channels: Sequence[str], values: Array, erased: Array) -> Array:
        """Lay (time, id, channel) values over those held, and erase where that mask says. NaN changes nothing.

        Gives for each time how many values are new, and how many were corrected or erased.
        """
        self.enrol(ids, channels)
        columns, counts = self.columns(ids, channels).ravel(), np.zeros((len(times), 2), int)
        for time, given, gone, count in zip(times.tolist(), values, erased, counts, strict=True):
            stored = self.db.execute("SELECT content FROM readings WHERE time = ?", [time]).fetchone()
            row = self._table(stored or [b""])[0]
            before, given = row[columns], given.ravel()
            row[columns] = after = np.where(gone.ravel(), np.nan, np.where(np.isnan(given), before, given))
            absent = np.isnan(before)
            count[:] = np.count_nonzero(absent & ~np.isnan(after)), np.count_nonzero(~absent & (after != before))
            if count.any():
                self._write(time, row[:-1], was_stored=bool(stored))
        return counts

    def _write(self, time: int, row: Array, was_stored: bool) -> None:
        if is_stored := not np.isnan(row).all():
            # An update writes only the pages of the row that differ.
            query = "INSERT INTO readings VALUES (?, ?) ON CONFLICT (time) DO UPDATE SET content = excluded.content"
            self.db.execute(query, [time, row.tobytes()])
        else:
            self.db.execute("DELETE FROM readings WHERE time = ?", [time])
        if self._steps is not None:
            self._steps += is_stored - was_stored

    def get(self, first: int, last: int, ids: Sequence[str], channels: Sequence[str]) -> tuple[Array, Array]:
        """The times from ``first`` to ``last`` that have a row, and their (time, id, channel) values."""
        rows = self.db.execute(
            "SELECT time, content FROM readings WHERE time BETWEEN ? AND ?", [first, last]
        ).fetchall()
        table = self._table([content for _, content in rows])
        return np.array([time for time, _ in rows], np.int64), table.take(self.columns(ids, channels), axis=1)

    def latest(self, count: int, ids: Sequence[str], channels: Sequence[str], last: int = END) -> tuple[Array, Array]:
        """The newest times up to ``last`` that have a row, oldest first, and their (time, id, channel) values."""
        return self.get(min(self.latest_times(count, last), default=END), last, ids, channels)

    def latest_times(self, count: int, last: int) -> list[int]:
        """The newest times up to ``last`` that have a row, newest first."""
        query = "SELECT time FROM readings WHERE time <= ? ORDER BY time DESC LIMIT ?"
        return [time for (time,) in self.db.execute(query, [last, count])]

    def times(self, first: int = -END) -> Array:
        """The times from ``first`` on that have a row."""
        return np.fromiter(
            (time for (time,) in self.db.execute("SELECT time FROM readings WHERE time >= ?", [first])), np.int64
        )

    def oldest(self, first: int = -END) -> int | None:
        """The earliest time from ``first`` on that has a row."""
        found: int | None = self.db.execute("SELECT min(time) FROM readings WHERE time >= ?", [first]).fetchone()[0]
        return found

    def keep_forecast(self, cutoff: int, description: dict[str, Any], values: Array) -> None:
        """Keep a forecast until its actual values are in."""
        entry = cutoff, json.dumps(description | {"shape": values.shape}), values.astype(_FLOAT).tobytes()
        self.db.execute("INSERT OR REPLACE INTO forecasts VALUES (?, ?, ?)", entry)

    def forecasts(self, first: int, last: int) -> Iterator[tuple[int, dict[str, Any], Array]]:
        """The forecasts that are kept, with cutoffs from ``first`` to ``last``."""
        for cutoff, text, content in self.db.execute(
            "SELECT * FROM forecasts WHERE cutoff BETWEEN ? AND ?", [first, last]
        ):
            description = json.loads(text)
            yield cutoff, description, np.frombuffer(content, _FLOAT).reshape(description["shape"])

    def keep_errors(self, cutoff: int, sums: dict[str, Any]) -> None:
        """For each method, the sums of its errors from one cutoff."""
        self.db.execute("INSERT OR REPLACE INTO errors VALUES (?, ?)", [cutoff, json.dumps(sums)])

    def errors(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """The errors of the last 56 days, or of the last 2,000 cutoffs if that is more, oldest first.

        They are fetched at once and decoded as they are taken, which is slow and does not touch the store.
        """
        query = """
            SELECT * FROM errors WHERE cutoff >= (
                SELECT min(min(cutoff), max(cutoff) - ?) FROM (SELECT cutoff FROM errors ORDER BY cutoff DESC LIMIT ?)
            )
        """
        rows = self.db.execute(query, [_SCORED_SECONDS, _SCORED_CUTOFFS]).fetchall()
        return ((cutoff, json.loads(sums)) for cutoff, sums in rows)

    def keep_steps(self, count: int, last: int) -> int:
        """Delete all that is before the ``count`` newest rows up to ``last``. Gives the first time kept."""
        if self._steps is None:
            self._steps = self.db.execute("SELECT count(*) FROM readings").fetchone()[0]
        (ahead,) = self.db.execute("SELECT count(*) FROM readings WHERE time > ?", [last]).fetchone()
        if (excess := self._steps - ahead - count) <= 0:
            return -END
        (first,) = self.db.execute("SELECT time FROM readings ORDER BY time LIMIT 1 OFFSET ?", [excess]).fetchone()
        self._steps -= self.db.execute("DELETE FROM readings WHERE time < ?", [first]).rowcount
        self.db.execute("DELETE FROM errors WHERE cutoff < ?", [first])
        self.db.execute("DELETE FROM stops WHERE time < ?", [first])
        return int(first)

    def forget_forecasts(self, before: int) -> None:
        """Delete those with earlier cutoffs. Their errors stay."""
        self.db.execute("DELETE FROM forecasts WHERE cutoff < ?", [before])

    def columns(self, ids: Sequence[str], channels: Sequence[str]) -> Array:
        """(id, channel) each series' position. One that is not held gets -1, the last column, which is always NaN."""
        return self._columns(tuple(ids), tuple(channels))

    def _look_up_columns(self, ids: tuple[str, ...], channels: tuple[str, ...]) -> Array:
        found = [self._positions.get(key, -1) for key in product(ids, channels)]
        return np.array(found, int).reshape(len(ids), len(channels))

    def _table(self, contents: Sequence[bytes]) -> Array:
        """A row that was written before some series were known is shorter."""
        table = np.full((len(contents), len(self._positions) + 1), np.nan, _FLOAT)
        for row, content in zip(table, contents, strict=True):
            row[: len(content) // _FLOAT.itemsize] = np.frombuffer(content, _FLOAT)
        return table


def _as_json(value: Any) -> str:
    return pydantic_core.to_json(value).decode()
