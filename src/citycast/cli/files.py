"""The files that a command is given: those that it reads, and the table that it writes."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citycast.core.notes import note

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas as pd


def _split_target(argument: str | Path) -> tuple[str | None, str]:
    """The two halves of TARGET=FILE. A path that exists as it is written, such as year=2024, names no target."""
    target, sign, file = str(argument).partition("=")
    if (
        target
        and sign
        and file
        and {"/", os.sep}.isdisjoint(target)
        and not Path(str(argument).partition("::")[0]).exists()
    ):
        return target, file
    return None, str(argument)


def by_target(arguments: Sequence[str | Path]) -> list[str] | dict[str, list[str]]:
    """Each target's files if every argument is TARGET=FILE, and otherwise the arguments."""
    files: dict[str, list[str]] = {}
    for target, file in map(_split_target, arguments):
        if target is None:
            return list(map(str, arguments))
        files.setdefault(target, []).append(file)
    return files or []


def input_files(arguments: Sequence[str | Path], options: dict[str, Any]) -> list[str]:
    """All the files that a command reads, which it must not write over."""
    arguments = [file for _, file in map(_split_target, arguments)]
    flagged = [
        options[name] for name in ("locations", "config", "ids", "events", "groups", "routes") if name in options
    ]
    repeated = [file for name in ("graph", "basemap", "covariates") for file in options.get(name, [])]
    return [*arguments, *repeated, *flagged]


def check_table_file(out: Path | None, inputs: list[str]) -> None:
    """Refuse, before any long work, a table's file that cannot be written."""
    from citycast.io.atomic import check_writable
    from citycast.io.output import table_format

    if out:
        check_writable(out, inputs)
        table_format(out)


def write_out(chunks: Iterable[pd.DataFrame], out: Path | None) -> None:
    """Write a table to its file or, without one, as CSV to standard output."""
    from citycast.io.output import write_csv, write_table

    if out:
        write_table(chunks, out)
        note(f"Wrote {out}.")
    else:
        write_csv(chunks, sys.stdout.buffer)
