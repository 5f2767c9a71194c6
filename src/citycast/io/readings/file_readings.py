"""One file's readings, after its cells are parsed and before they are put on a grid."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError
from citycast.io.bundles import Tallied
from citycast.io.options import ReadOptions
from citycast.io.readings.sketches import Sketch
from citycast.io.tables import Table


class NotReadingsError(CitycastError):
    """The file has no times or no rows, so it may be something other than readings."""


@dataclass(frozen=True)
class Block:
    """Rows of a table, whatever its layout. ``time`` and ``sensor`` each broadcast to (row, cell)."""

    time: Array
    """Positions in the file's stamps."""
    sensor: Array
    """Positions in the file's ids."""
    values: Array
    """(row, cell, channel) in float32."""
    lines: pd.Index[int]


@dataclass(frozen=True)
class FileReadings:
    """A file's blocks, and the stamps and ids that they point to."""

    name: str
    stamps: pd.Index[Any]
    """Text as it was written, until the file is dated; then times."""
    ids: tuple[str, ...]
    channels: tuple[str, ...]
    blocks: list[Block]
    layout: ReadOptions
    conclusions: list[str] = field(default_factory=list)
    """What was made of the file, in words."""
    unit: str = "row"
    places: Table | None = None
    """Each sensor's id, and its coordinates from the file's own columns."""
    tallied: Tallied | None = None
    """The demand folder that counted the file. Of two counts for one interval, the larger is the more complete."""
    sketch: Sketch | None = None

    @property
    def cells(self) -> int:
        """How many cells its blocks have for each channel."""
        return sum(block.values[..., 0].size for block in self.blocks)

    def place(self, stamp: int) -> str:
        """Where a stamp first occurs, for a message."""
        for block in self.blocks:
            if len(rows := np.flatnonzero((block.time == stamp).any(axis=1))):
                return f"{self.name}, {self.unit} {block.lines[int(rows[0])]}"
        return self.name
