"""Tables that are counted already, in which a row stands for a number of trips."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io.names import COORDINATES, ROW_NUMBER
from citycast.io.numbers import is_numeric, numbers
from citycast.io.tables import Table
from citycast.io.trips.ends import End
from citycast.io.trips.options import TripOptions

_NAME = (
    r"((n|num|number|no|total|sum)(_of)?_?)?(trips|rides|journeys|ridership)|(trip|ride|journey)s?_?count"
    r"|count|flow|volume|demand"
)
_UNLIKELY = 20
"""So many pairs of alike trips are never absent by chance."""
_LARGEST = 100_000_000


def count_column(table: Table, options: TripOptions, ends: Sequence[End], timed: bool = False) -> int | None:
    """The column of each row's trips, if there is one. It is not guessed for rows with durations or end times."""
    if options.count_col:
        return None if options.count_col == "off" else table.column(options.count_col, option("count_col"))
    used = [column for end in ends for column in (*end.time.columns, *end.place, end.zone, end.name)]
    sample = table.rows(slice(20_000))
    spare = table.other_columns([*used, *table.matching(f"{ROW_NUMBER}|{COORDINATES}|(.*_)?id")])
    named = [column for column in table.matching(_NAME) if column in spare and is_numeric(sample, column)]
    timed = timed or ends[0].time != ends[-1].time
    if len(named) == 1 and not timed:
        return named[0]
    if not named and (timed or not _never_repeats(sample, ends)):
        return None
    if not (likely := named or [column for column in spare if is_numeric(sample, column)]):
        return None
    raise CitycastError(
        f"{table.name} seems to be counted already, with each row's trips in a column such as "
        f"{listing(table.names_of(likely))}. Name it, as in {option('count_col', table.header[likely[0]])}; or pass "
        f"{option('count_col', 'off')} if each row is one trip."
    )


def _never_repeats(table: Table, ends: Sequence[End]) -> bool:
    """Whether no two rows have the same time and places, although among single trips many would."""

    def codes(columns: Sequence[int]) -> pd.Series[int]:
        return table.cells.groupby(list(dict.fromkeys(columns)), dropna=False, sort=False).ngroup()

    if not ends[0].by_zone:
        return False
    time, place = codes(ends[0].time.columns), codes([column for end in ends for column in end.place])
    at_one_time, at_one_place = ((n * (n - 1)).sum() / 2 for n in (time.value_counts(), place.value_counts()))
    by_chance = at_one_time * at_one_place / max(len(time) * (len(time) - 1) / 2, 1)
    return bool(by_chance > _UNLIKELY and (time * len(time) + place).is_unique)


def trips_in(table: Table, column: int) -> Array:
    """Each row's number of trips; -1 where it is unreadable."""
    values = numbers(table, [column], strict=False)[:, 0]
    readable = ~np.isnan(values)
    if (wrong := readable & ((values != np.rint(values)) | (values < 0) | (values > _LARGEST))).any():
        row = int(wrong.argmax())
        raise CitycastError(
            f"{table.place(row, column)}: {values[row]:g} is no number of trips. They must be whole, from 0 to "
            f"{_LARGEST:,}. If each row is one trip, pass {option('count_col', 'off')}."
        )
    return np.where(readable, values, -1).astype(np.int64)
