"""How a table was seen, which goes with any refusal of it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from citycast.core.errors import CitycastError, counted
from citycast.core.wording import option
from citycast.io.tables import Table, as_text

_ROWS, _COLUMNS, _WIDTH = 3, 12, 26
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces", "|": "bars"}


@dataclass
class Sketch:
    """A table's first cells, and the role of each column as far as it is concluded. It holds on to no other cell."""

    name: str
    unit: str = "row"
    separator: str | None = None
    header: tuple[str, ...] = ()
    rows: dict[object, list[Any]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    """By the column's name."""
    otherwise: str = "undecided"

    def look_at(self, table: Table) -> None:
        """Take the header and the first cells of a table."""
        top = table.cells.iloc[:_ROWS, :_COLUMNS]
        self.header, self.unit, self.separator = table.header, table.unit, table.separator
        self.rows = dict(zip(top.index, top.to_numpy(object).tolist(), strict=False))

    def mark(self, role: str, names: Iterable[str]) -> None:
        """Give these columns a role."""
        self.roles |= dict.fromkeys(names, role)

    def __str__(self) -> str:
        grid = [["column", "taken as", *(f"{self.unit} {line}" for line in self.rows)]]
        for column, name in enumerate(self.header[:_COLUMNS]):
            cells = ("" if pd.isna(row[column]) is True else as_text(row[column]) for row in self.rows.values())
            grid.append([_short(name or "(no name)"), self.roles.get(name, self.otherwise), *map(_short, cells)])
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in grid]
        if rest := self.header[_COLUMNS:]:
            roles = dict.fromkeys(self.roles.get(name, self.otherwise) for name in rest)
            lines.append(f"and {counted(len(rest), 'more column')}, up to {_short(rest[-1])}: {', '.join(roles)}")
        cut = f", cut at {_SEPARATORS[self.separator]}" if self.unit == "line" and self.separator else ""
        flags = ", ".join(map(option, ("time_col", "id_col", "value_col", "input_col")))
        return "\n  ".join([f"How {self.name} was seen{cut}:", *lines]) + (
            f"\nTo give a column another role, name it with {flags} or {option('skip_col')}. "
            f"{option('wide', True)} takes each column as a sensor."
        )


def _short(text: str) -> str:
    """A cell that keeps to its column, and cannot steer a terminal."""
    text = "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text[: _WIDTH + 1])
    return text if len(text) <= _WIDTH else f"{text[: _WIDTH - 3]}..."


@contextmanager
def shown(*sketches: Sketch | None) -> Iterator[None]:
    """Add to a refusal, as its note, the sketch of the table that it names, or else of the first."""
    try:
        yield
    except CitycastError as error:
        drawn = [sketch for sketch in sketches if sketch and sketch.header]
        named = sorted((one for one in drawn if str(error).startswith(one.name)), key=lambda one: -len(one.name))
        if drawn and not hasattr(error, "__notes__"):
            error.add_note(str((named or drawn)[0]))
        raise
