"""The files that a command is given: those that it reads, and the table that it writes."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from citycast.core.errors import CitycastError
from citycast.core.notes import note

if TYPE_CHECKING:
    from collections.abc import Iterable

    import pandas as pd

    from citycast.api.forecaster import Forecaster
    from citycast.io.writers.geometry import Geometry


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


class TableOut:
    """Where a command's table goes: to ``--out`` or, without that, as CSV to standard output."""

    def __init__(self, out: str | None, name: str, inputs: Sequence[str | Path], options: dict[str, Any]) -> None:
        """Refuse, before any long work, a place that cannot be written. ``name`` is for a table, sheet or layer."""
        from citycast.io.output import destination_of

        self.destination = destination_of(out, name) if out else None
        self._options = dict(options)
        self._geometry: Geometry | None = None
        if self.destination:
            self.destination.check(input_files(inputs, options), options.get("query"))

    def readings(self, arguments: Sequence[str], model: Forecaster | None = None) -> list[str] | dict[str, list[str]]:
        """The readings that the arguments name, once it is known where their places are, if the table needs that."""
        readings = by_target(arguments)
        if self.destination and self.destination.takes_geometry:
            from citycast.api.writing import geometry_for

            self._geometry = geometry_for(self.destination, readings, model, self._options)
        return readings

    def take_locations(self, options: dict[str, Any]) -> None:
        """Take ``--locations`` out of the options of a model, which needs none, if the table has a use for them."""
        if self.destination and self.destination.takes_geometry:
            options.pop("locations", None)
        elif "locations" in options:
            raise CitycastError(
                "A model has its graphs. --locations goes with a map as --out, or a backtest's --folds."
            )

    def expect(self, rows: int) -> None:
        """Refuse a table that will have more rows than its format holds."""
        from citycast.io.writers.workbook import check_rows

        if self.destination and self.destination.ending == ".xlsx":
            check_rows(rows)

    def write(self, chunks: Iterable[pd.DataFrame]) -> None:
        """Write the table."""
        from citycast.io.output import write_csv

        if self.destination:
            self.destination.write(chunks, self._geometry)
            note(f"Wrote {self.destination}.")
        else:
            write_csv(chunks, sys.stdout.buffer)
