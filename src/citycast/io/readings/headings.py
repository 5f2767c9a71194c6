"""Headers of two rows, in which one name stands over several columns: a site over its directions."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from citycast.core.errors import CitycastError, listing
from citycast.io.formats.header import FIGURE
from citycast.io.options import ReadOptions
from citycast.io.readings.reshaping import Reshaping
from citycast.io.readings.time_columns import lone_clock
from citycast.io.tables import Table, as_text


def with_one_header(table: Table, options: ReadOptions, _: ReadOptions) -> Reshaping | None:
    """Join the two rows' names with a slash, where the header alone does not tell the columns apart."""
    if not table.separator or (len(set(table.header)) == len(table.header) and all(table.header[2:])):
        return None
    below = ["" if pd.isna(cell) else as_text(cell) for cell in table.cells.iloc[0]]
    above = list(map(as_text, table.preamble[-1])) if table.preamble else []
    is_below = not any(map(FIGURE.fullmatch, below)) and _joined(table.header, below)
    if not (header := is_below or _joined(above, table.header)):
        return None
    line = table.cells.index[0]

    def joined(piece: Table) -> Table:
        return replace(piece.rows(piece.cells.index != line) if is_below else piece, header=header)

    if lone_clock(joined(table), options) is not None:
        upper, lower = (table.header, below) if is_below else (above, table.header)
        raise CitycastError(
            f"{table.name}: the header has two rows, {listing(filter(None, upper), 3)} over {listing(lower[1:], 3)}, "
            "and the times have no dates. Give each sensor one column, and each row a date and a time."
        )
    return Reshaping(joined, "the header has two rows, whose names are joined with a slash")


def _joined(upper: Sequence[str], lower: Sequence[str]) -> tuple[str, ...] | None:
    """Each lower name after the upper one that it stands under. None unless that makes all of them differ."""
    if len(set(filter(None, upper))) < 2 or not all(lower[1:]):
        return None
    pairs, over = [], ""
    for name, own in zip([*upper, *[""] * len(lower)], lower, strict=False):
        pairs.append((over := name or over, own))
    first = pairs[0][1] or pairs[0][0]  # the time's name stands in either row, and the other may label the row
    header = first, *("/".join(filter(None, pair)) for pair in pairs[1:])
    return header if len(set(header)) == len(header) and all(header[1:]) else None
