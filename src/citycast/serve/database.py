"""Opening the store's SQLite file: its tables, its format, and the lock that keeps it to one service."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path

from citycast.core.errors import CitycastError
from citycast.core.wording import option

STORE_FORMAT = 3
_APPLICATION = 0x43495459
_SINCE_3 = """
    CREATE TABLE stops (
        time INTEGER NOT NULL, side INTEGER NOT NULL, first INTEGER NOT NULL, last INTEGER NOT NULL,
        trips INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (time, side)
    );
    CREATE TABLE polled (source TEXT NOT NULL, part TEXT NOT NULL, stamp TEXT NOT NULL, PRIMARY KEY (source, part));
"""
_TABLES = f"""
    CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE series (position INTEGER PRIMARY KEY, id TEXT NOT NULL, channel TEXT NOT NULL, UNIQUE (id, channel));
    CREATE TABLE readings (time INTEGER PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE forecasts (cutoff INTEGER PRIMARY KEY, description TEXT NOT NULL, content BLOB NOT NULL);
    CREATE TABLE errors (cutoff INTEGER PRIMARY KEY, sums TEXT NOT NULL);
    {_SINCE_3}
    PRAGMA application_id = {_APPLICATION};
"""
_MIGRATIONS = {
    1: """
        CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
        INSERT INTO facts SELECT 'about', description FROM about;
        DROP TABLE about;
        ALTER TABLE readings RENAME TO counted;
        CREATE TABLE readings (time INTEGER PRIMARY KEY, content BLOB NOT NULL);
        INSERT INTO readings SELECT time, content FROM counted;
        DROP TABLE counted;
    """,
    2: _SINCE_3,
}
"""From each format to the next."""


def open_database(path: Path) -> sqlite3.Connection:
    """The file in the present format, locked until it is closed. One that is refused is left as it was."""
    try:
        with ExitStack() as on_failure:
            db = sqlite3.connect(path, timeout=1, isolation_level=None, check_same_thread=False)
            on_failure.callback(db.close)
            # The exclusive mode only keeps the locks that it gets, so the empty transaction takes one.
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT; PRAGMA synchronous = FULL")
            if changes := _changes_due(db, path):
                db.executescript(f"BEGIN; {changes} PRAGMA user_version = {STORE_FORMAT}; COMMIT")
            db.executescript("PRAGMA journal_mode = WAL")
            on_failure.pop_all()
    except sqlite3.Error as error:
        hint = "Another service is using it" if "locked" in str(error) else f"Give {option('store')} another file"
        raise CitycastError(f"Cannot open the store {path}: {error}. {hint}.") from error
    return db


def _changes_due(db: sqlite3.Connection, path: Path) -> str:
    if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
        return _TABLES
    application, version = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version"))
    if application != _APPLICATION or version > STORE_FORMAT:
        cause = "is not a citycast store" if application != _APPLICATION else "is from a later citycast"
        raise CitycastError(f"{path} {cause}. Give {option('store')} another file.")
    return "".join(script for source, script in _MIGRATIONS.items() if source >= version)
