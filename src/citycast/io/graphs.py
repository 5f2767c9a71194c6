"""Edge lists and square matrices. In both, the first or row id is where an edge comes from."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from citycast.core.data import Array, numbered, positions
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note
from citycast.core.places import Graph, Links, Matrix
from citycast.core.wording import option
from citycast.io import libcity, names
from citycast.io.bundles import has_edges
from citycast.io.formats import Source, arrays, holds_several, one_file, pickles, read_table
from citycast.io.formats.files import PICK, File
from citycast.io.frames import is_frame
from citycast.io.graph_values import DISTANCE, WEIGHT, Meaning, guess, refuse_unlike_its_size, value_column
from citycast.io.numbers import Decimal, is_number, is_numeric, numbers, without_notes
from citycast.io.tables import Table, as_text, from_frame

type GraphSource = Source | File | Array | Matrix | Graph | Links


@dataclass(frozen=True)
class Context:
    """What a graph is read for, and what the user says of it."""

    ids: Sequence[str] = ()
    """The sensors of the readings, or else of the locations. With none, a graph stands by itself."""
    ordered: bool = True
    """Whether those come in an order by which a file without ids can be matched."""
    meaning: Meaning = None
    ends: Literal["ids", "positions"] | None = None
    decimal: Decimal = None
    encoding: str | None = None
    column: str | None = None
    """The column of an edge list that holds its values, where that is named."""

    @property
    def order(self) -> Sequence[str] | None:
        """The ids by position, if positions mean anything."""
        count = len(self.ids)
        return self.ids if self.ordered or tuple(self.ids) in (numbered(count), numbered(count, 1)) else None


def read_links(source: GraphSource, context: Context) -> list[Links]:
    """The graphs of a source. Only a file of arrays can hold more than one."""
    if isinstance(source, Links):
        return [source]
    if isinstance(source, Graph):
        ids = tuple(_ids_or_positions("the graph", source.ids, context))
        return [Links("the graph", ids, *source.edges(), context.meaning or "weights", complete=True)]
    if isinstance(source, pd.DataFrame):
        # With a name, an index of numeric ids counts as a column.
        frame = source.rename_axis("id") if _has_ids_on_both_sides(source) else source
        return [_from_table(from_frame(frame, "the DataFrame"), context)]
    given: Any = source
    if not (isinstance(given, str | os.PathLike | File) or is_frame(given)):
        return [_from_matrix("the matrix", given, None, context)]
    file = one_file(given, has_edges, context.encoding)
    if file.suffix in pickles.SUFFIXES:
        labels, matrix = pickles.read_pickled_matrix(file)
        return [_from_matrix(file.name, matrix, labels, context)]
    if not arrays.holds_arrays(file):
        config = libcity.config_of(file)
        # After '::' comes a column, unless the file is of a kind that holds several tables.
        column = file.part if file.part and not holds_several(file) else config.weight_col
        links = _from_table(read_table(file, context.encoding), replace(context, column=column))
        return [_both_ways(links) if config.both_ways else links]
    found = arrays.read_arrays(file)
    numeric = {key: array for key, array in found.items() if array.dtype.kind in "biuf" and array.ndim > 1}
    square = {key: array for key, array in numeric.items() if array.ndim == 2 and len(set(array.shape)) == 1} or numeric
    if not square:
        raise CitycastError(f"{file.name} holds no matrix of numbers.")
    listed = [array for key, array in found.items() if array.ndim == 1 and re.search(r"(?i)(id|name)s?$", key)]
    labels = (
        [as_text(one.decode() if isinstance(one, bytes) else one) for one in np.asarray(listed[0]).tolist()]
        if listed
        else None
    )
    named = {file.name + PICK + key if len(square) > 1 else file.name: array for key, array in square.items()}
    return [_from_matrix(name, array, labels, context) for name, array in named.items()]


def _both_ways(links: Links) -> Links:
    """Add the reverse of each edge, where that is not listed."""
    size = np.int64(len(links.ids))
    lone = ~np.isin(links.target * size + links.source, links.source * size + links.target)
    source, target = np.r_[links.source, links.target[lone]], np.r_[links.target, links.source[lone]]
    return replace(links, source=source, target=target, value=np.r_[links.value, links.value[lone]])


def _has_ids_on_both_sides(frame: pd.DataFrame) -> bool:
    rows, columns = ({str(label) for label in labels} for labels in frame.axes)
    return rows == columns and not isinstance(frame.index, pd.RangeIndex)


def _from_table(table: Table, context: Context) -> Links:
    """Tell which of the layouts a table has: those with names first, then those that are all data."""
    header, width, rows = table.header, len(table.header), len(table.cells)
    ids, decimal = context.ids, context.decimal
    # A symmetric matrix's first column repeats its first row, just as ids would; but its corner is a number.
    if rows == width - 1 > 0 and not is_number(header[0]) and sorted(set(table.text(0))) == sorted(header[1:]):
        matrix = numbers(table, range(1, width), decimal)[positions(header[1:], list(table.text(0)))]
        return _from_matrix(table.name, matrix, header[1:], context)
    labels = set(header)
    if has_edges(table) and not (rows == width and labels <= set(ids)):  # sensors may be named start and end
        return _from_edges(table, table.matching(names.SOURCE)[0], table.matching(names.TARGET)[0], context)
    is_header = width > 3 or labels <= set(ids) or header == numbered(width) or (not ids and is_numeric(table, 0))
    if rows == width == len(labels) and is_header and (ids or width > 3 or not any(map(is_number, header))):
        return _from_matrix(table.name, numbers(table, range(width), decimal), header, context)

    bare = table.headerless()
    if width > 3 or _is_small_matrix(bare, ids):
        _check_square(table.name, bare.cells.shape)
        return _from_matrix(table.name, numbers(bare, range(width), decimal), None, context)
    is_named = table.matching("|".join([names.SOURCE, names.TARGET, names.ID, WEIGHT, DISTANCE]))
    known = ids or (() if is_named else header[:2])
    if width == 1 or not all(name in known or is_number(name) for name in header):
        raise CitycastError(
            f"{table.name} is neither a square matrix nor an edge list with the columns source, target and weight "
            f"or distance. Its first line has {listing(header)}. Coordinates go to {option('locations')}."
        )
    return _from_edges(bare, 0, 1, context)


def _is_small_matrix(table: Table, ids: Sequence[str]) -> bool:
    """Whether a table without a header, and no wider than an edge list, is the matrix of that many sensors."""
    width = len(table.header)
    if not len(table.cells) == width == (len(ids) or width) or not is_numeric(table, 0):
        return False
    if width == 1 or (ids and not {*table.text(0), *table.text(1)} <= set(ids)):
        return True
    raise CitycastError(
        f"{table.name} may be a matrix or an edge list. Add a header: the sensors' ids, or source,target,weight."
    )


def _ids_or_positions(name: str, labels: Sequence[str] | None, context: Context, size: int = 0) -> Sequence[str]:
    """A matrix's labels; but it goes by position if they, or the readings' ids, only count from 0."""
    ids, size = tuple(context.ids), len(labels) if labels else size
    if labels and len(set(labels)) < size:
        raise CitycastError(f"{name} names a sensor twice. Give each row and column its own id.")
    unnamed = not labels or tuple(labels) == numbered(size) or ids == numbered(size)
    by_position = context.ends == "positions" or not labels or (unnamed and not set(ids) <= set(labels))
    if not ids or (labels and (context.ends == "ids" or not by_position)):
        return labels or numbered(size)
    if context.order is None:
        raise CitycastError(
            f"{name} has no ids, and readings in a long table have no order to match it by. "
            "Add the ids as a header line, or give an edge list."
        )
    if size != len(ids):
        raise CitycastError(
            f"{name} has no ids and is for {size} sensors, but the readings have {len(ids)}. "
            "Add the ids as a header line."
        )
    note(f"{name} is matched by position: its rows are taken in the order of the sensors.")
    return ids


def _check_square(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise CitycastError(
            f"{name} is {' by '.join(map(str, shape))}, so it is not a square matrix. "
            f"An edge list needs columns named source and target, and coordinates go to {option('locations')}."
        )


def _ends(name: str, ends: list[str], context: Context) -> list[str]:
    """The sensors that an edge list's ends stand for: themselves, unless they are positions."""
    ids, order = context.ids, context.order
    fit = set(ends) <= set(numbered(len(ids)))
    evident = fit and "0" in ends and order is not None and not set(ends) <= set(ids)
    if not ids or not (context.ends == "positions" or (evident and not context.ends)):
        return ends
    if order is None or not fit:
        cause = "a long table's sensors have no order" if order is None else f"they do not lie in 0 to {len(ids) - 1}"
        raise CitycastError(f"The ends in {name} cannot be positions: {cause}.")
    note(
        f"{name} gives positions from 0, not ids: taken in the order of the sensors. {option('graph_ends')} overrides "
        "this."
    )
    return [order[int(end)] for end in ends]


def _from_edges(table: Table, source: int, target: int, context: Context) -> Links:
    table = without_notes(table, [source, target], context.ids)
    (starts, start_ids), (ends, end_ids) = table.ids(source), table.ids(target)
    ids = list(dict.fromkeys(start_ids + end_ids))
    starts, ends = positions(start_ids, ids)[starts], positions(end_ids, ids)[ends]
    column, meaning = value_column(table, {source, target}, context.column, context.meaning)
    values = np.ones(len(starts)) if column is None else numbers(table, [column], context.decimal)[:, 0]
    if context.column:  # among several columns of values, an empty cell says that this graph lacks the edge
        kept = ~np.isnan(values)
        table, starts, ends, values = table.rows(kept), starts[kept], ends[kept], values[kept]
    loops = values[starts == ends]
    meaning = meaning or guess(table.name, values, len(loops) == len(ids) and bool((loops > 0).all()))
    links = Links(table.name, tuple(_ends(table.name, ids, context)), starts, ends, values, meaning, complete=False)
    return _checked(links, lambda edge: table.place(edge, column))


def _from_matrix(name: str, matrix: Array | Matrix, labels: Sequence[str] | None, context: Context) -> Links:
    _check_square(name, shape := np.shape(matrix))
    if labels and len(labels) != shape[0]:
        raise CitycastError(f"{name} has {len(labels)} ids for a matrix of {shape[0]} rows.")
    ids = _ids_or_positions(name, labels, context, shape[0])
    entries = sparse.coo_array(matrix if sparse.issparse(matrix) else np.asarray(matrix, np.float64))
    source, target, values = entries.row, entries.col, entries.data.astype(np.float64)
    pairs, filled = len(ids) * (len(ids) - 1), np.count_nonzero(source != target)
    self_weights = bool((values[source == target] > 0).any())
    if not (context.meaning or self_weights) and filled >= 0.9 * pairs:
        refuse_unlike_its_size(name, entries.toarray())
    meaning = context.meaning or guess(name, values, self_weights)
    if meaning == "distances" and pairs > filled >= 0.9 * pairs:  # the few zeros are sensors in one place
        values = entries.toarray().astype(np.float64).ravel()
        source, target = (one.astype(np.int32) for one in np.divmod(np.arange(len(values)), len(ids)))
    elif meaning == "distances":  # self-distances count towards the kernel's scale
        loops = np.setdiff1d(np.arange(len(ids)), source[source == target])
        source, target, values = (np.r_[source, loops], np.r_[target, loops], np.r_[values, np.zeros(len(loops))])
    links = Links(name, tuple(ids), source, target, values, meaning, complete=True)
    return _checked(links, lambda edge: f"{name}, from {ids[int(source[edge])]!r} to {ids[int(target[edge])]!r}")


def _checked(links: Links, place: Callable[[int], str]) -> Links:
    """Refuse impossible values, and leave out unknown and infinite distances. ``place`` says where an edge is."""
    known, wrong, rule = np.isfinite(links.value), links.value < 0, "a distance cannot be negative"
    if links.meaning == "weights":
        wrong, rule = wrong | ~known, "a weight must be a finite number, 0 or more"
    if wrong.any():
        raise CitycastError(f"{place(int(wrong.argmax()))}: {rule}.")
    return replace(links, source=links.source[known], target=links.target[known], value=links.value[known])
