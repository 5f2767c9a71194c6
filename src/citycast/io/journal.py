"""Changing several files of a folder together, so that an interruption leaves all of them old or all new.

The new files are drafted in a hidden folder. One rename makes that the journal, and the change is then certain: whoever
next opens the folder moves any files that are still in the journal into their places.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from citycast.core.errors import CitycastError

_DRAFT, _JOURNAL, _LOCK = ".citycast-draft", ".citycast-journal", ".citycast-lock"


def settle(folder: Path) -> None:
    """Finish a change that was committed, if there is one. An empty file in the journal stands for a removal."""
    if not (journal := folder / _JOURNAL).is_dir():
        return
    try:
        with _locked(folder):
            _apply(journal)
    except OSError as error:
        raise CitycastError(
            f"A change to {folder} was interrupted, and cannot be finished: {error.strerror or error}. Open the folder "
            "once as a user who may write to it."
        ) from error


@contextmanager
def transaction(folder: Path) -> Iterator[Path]:
    """A folder for drafts, which replace the files of their names at the end. Other writers wait until then."""
    draft, is_new = folder / _DRAFT, not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            _apply(folder / _JOURNAL)
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                yield draft
                for path in draft.iterdir():
                    with path.open("r+b") as file:
                        os.fsync(file.fileno())
                draft.rename(folder / _JOURNAL)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
                _apply(folder / _JOURNAL)
    except OSError as error:
        raise CitycastError(f"Cannot write {folder}: {error.strerror or error}.") from error
    finally:
        if is_new:
            with suppress(OSError):  # only a folder that was left empty goes
                folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock

    with FileLock(folder / _LOCK):
        try:
            yield
        finally:
            with suppress(OSError):  # filelock gives up a file that was removed while it waited, and makes another
                (folder / _LOCK).unlink()


def _apply(journal: Path) -> None:
    if not journal.is_dir():
        return
    for path in sorted(journal.iterdir()):
        target = journal.parent / path.name
        if not path.stat().st_size:
            target.unlink(missing_ok=True)
            path.unlink()
            continue
        if target.exists():
            shutil.copymode(target, path)
        path.replace(target)
    journal.rmdir()
