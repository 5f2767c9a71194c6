"""Which columns of a table of readings tell the sensors apart."""

import re
from collections.abc import Sequence

import numpy as np

from citycast.core.errors import CitycastError
from citycast.core.wording import option
from citycast.io import names
from citycast.io.names import containing, plain
from citycast.io.numbers import is_numeric, numbers
from citycast.io.options import ReadOptions
from citycast.io.readings import roles
from citycast.io.readings.time_columns import TimeColumns
from citycast.io.tables import Table

WITHIN_A_SITE = rf"{names.DIRECTION}|(lane|approach|channel|detector)(_?(id|no|number))?"
_FEWEST_ROWS = 4
_MORE_ROWS_THAN_TIMES, _ONE_WAY = 1.2, 0.7


def settled_ids(table: Table, options: ReadOptions, remembered: ReadOptions) -> list[int]:
    """The id columns that the user names or a model remembers. No more are added to those."""
    if options.id_col:
        return [table.column(name, option("id_col")) for name in options.id_col]
    known = table.find_all(remembered.id_col)
    return known if len(known) == len(remembered.id_col) else []


def named_id(table: Table, but: Sequence[int] = ()) -> list[int]:
    """The column that is named as the sensors' id, if there is one."""
    return [] if (named := table.id_column(but)) is None else [named]


def row_keys(table: Table, time: TimeColumns, remembered: ReadOptions, by_day: bool) -> list[int]:
    """The columns that number the rows: pandas' index, and ids that never come again as a sensor's would."""
    keys = [column for column in table.matching(names.ROW_NUMBER) if _numbers_rows(table, column)]
    named = {*table.matching("id"), *roles.labels(table).difference(table.matching(names.ID))} - {*time.columns}
    unique = [column for column in sorted(named) if len(table.cells) >= _FEWEST_ROWS and _is_unique(table, column)]
    if not unique or time.is_one_moment(table):
        return keys
    # A sensor may well have just one row, if that is a whole day, or in a batch for a model.
    if (by_day and len(table.matching(names.ID)) < 2) or (remembered.is_learnt and table.matching("value")):
        return keys + [column for column in unique if _counts_up(table, column) and not repeats(table, time, [])]
    return keys + unique


def _numbers_rows(table: Table, column: int) -> bool:
    """A column with gaps, or one named by signs alone, may be a sensor's. It must mostly run one way, or count up."""
    if not is_numeric(table, column):
        return False
    cells, name = numbers(table, [column]).ravel(), table.header[column]
    if not len(values := cells[np.isfinite(cells)]) or (values % 1).any():
        return False
    if len(values) == len(cells) and (names.plain(name) or not name.strip()):
        return True
    runs_one_way = abs(np.sign(np.diff(values)).sum()) >= _ONE_WAY * (len(cells) - 1)
    return bool(runs_one_way or (len(values) == len(cells) and (np.diff(np.sort(values)) == 1).all()))


def _is_unique(table: Table, column: int) -> bool:
    """Whether no filled cell is like another, and they have digits, as serial numbers and hashes do."""
    first = table.cells[column].iloc[:1000].dropna()
    is_serial = first.is_unique and all(re.search(r"\d", str(cell)) for cell in first)
    return is_serial and table.cells[column].dropna().is_unique


def _counts_up(table: Table, column: int) -> bool:
    labels = table.labels(column)[1]
    return all(map(str.isdigit, labels)) and np.ptp(list(map(int, labels))) == len(labels) - 1


def _distinct(table: Table, columns: Sequence[int]) -> int:
    return len(table.cells[list(columns)].drop_duplicates())


def repeats(table: Table, time: TimeColumns, ids: Sequence[int]) -> bool:
    """Whether any two rows have the same time and ids."""
    key = [*time.columns, *ids]
    if len(key) == 1:
        return bool(time.columns) and not table.cells[key[0]].is_unique
    return bool(time.columns) and bool(table.cells[key].duplicated().any())


def id_by_cells(table: Table, time: TimeColumns, columns: list[int]) -> list[int]:
    """The column that tells apart the rows of one time, where most times have several. A remark does not."""
    enough = _MORE_ROWS_THAN_TIMES * _distinct(table, time.columns)
    if len(table.cells) <= enough:
        return []
    texts = [column for column in columns if not is_numeric(table, column)]
    if len(texts) == 1 and _distinct(table, [*time.columns, *texts]) > enough:
        return texts
    # A reading may tell the rows apart too, but it takes far more values than a time has rows.
    rows, at_once = _distinct(table, [*time.columns, *columns]), table.cells.groupby(list(time.columns)).size().max()
    unlikely = {*roles.named_as_target(table, columns), *roles.asides(table)} - roles.labels(table)
    few = [c for c in columns if c not in unlikely and table.cells[c].nunique() <= min(1.5 * at_once, rows / 3)]
    keys = [column for column in few if _distinct(table, [*time.columns, column]) > max(enough, 0.99 * rows)]
    if not keys:  # such as a line and a stop
        several = unique_key(table, time, [], [column for column in texts if column not in unlikely], columns)
        return several if _distinct(table, [*time.columns, *several]) > max(enough, 0.95 * rows) else []
    if _distinct(table, keys) > min(_distinct(table, [column]) for column in keys):
        return []
    return [min(keys, key=lambda column: (column not in roles.labels(table), column not in texts))]


def id_of_one_site(table: Table, columns: list[int]) -> list[int]:
    """A column such as 'Installation ID' that is the same in every row. One that changes in stretches is a question."""
    for column in sorted(roles.labels(table).intersection(columns) - roles.weather(table)):
        codes, texts = table.labels(column)
        if len(texts) == 1 and texts[0]:
            return [column]
        if 1 < len(texts) == np.count_nonzero(np.diff(codes)) + 1 <= len(codes) / 2:
            name = table.header[column]
            raise CitycastError(
                f"{table.name}: {name!r} may name the sensors, one after another. If it does, pass "
                f"{option('id_col', name)}; if not, {option('skip_col', name)}."
            )
    return []


def unique_key(table: Table, time: TimeColumns, ids: list[int], candidates: list[int], values: list[int]) -> list[int]:
    """Add to the id those columns, left to right, that tell apart rows of one time that differ in their values."""
    for column in candidates if ids or time.columns else []:
        key = [*time.columns, *ids]
        if (distinct := _distinct(table, key)) == _distinct(table, key + values):
            break
        is_total = re.fullmatch(containing(names.TOTAL), plain(table.header[column]))
        if column not in key and not is_total and _distinct(table, [*key, column]) > distinct:
            ids = [*ids, column]
    return ids
