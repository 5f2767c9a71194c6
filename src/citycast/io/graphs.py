"""Edge lists and square matrices. In both, the first or row id is where an edge comes from."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from citycast.data import Array, Graph, Links, Matrix, positions
from citycast.errors import CitycastError, listing
from citycast.io.numbers import Decimal, is_number, is_numeric, numbers
from citycast.io.tables import FilePath, Source, Table, read_table
from citycast.notes import note

GraphSource: TypeAlias = "Source | Array | Matrix | Graph"
Meaning: TypeAlias = Literal["weights", "distances"] | None

_SOURCE = r"(source|from|src|origin|start|upstream)(_?(id|sensor|node|station))?"
_TARGET = r"(target|to|dst|dest|destination|end|downstream)(_?(id|sensor|node|station))?"
_WEIGHT = r"(.*_)?weight|w|similarity"
_DISTANCE = r"(.*_)?(distance|dist|cost|length)(_.*)?|m|km|metres|meters|miles"


def read_links(
    source: GraphSource, ids: Sequence[str], ordered: bool, meaning: Meaning = None, decimal: Decimal = None
) -> Links:
    """Read a graph for the readings' ``ids``. One without ids goes by position, if those are ``ordered``."""
    order = ids if ordered or list(ids) in (_numbered(0, len(ids)), _numbered(1, len(ids))) else None
    if isinstance(source, Graph):
        return Links(
            "the graph",
            tuple(_ids_or_positions("the graph", source.ids, ids, order)),
            *source.edges(),
            meaning or "weights",
            complete=True,
        )
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npy":
        matrix = _read_npy(source)
        return _from_matrix(str(source), matrix, _by_position(str(source), matrix.shape, order), meaning)
    if not isinstance(source, str | os.PathLike | pd.DataFrame):
        return _from_matrix("the matrix", source, _by_position("the matrix", np.shape(source), order), meaning)
    if isinstance(source, pd.DataFrame) and _has_ids_on_both_sides(source):
        source = source.rename_axis("id")  # so that an index of numeric ids counts as a column
    return _from_table(read_table(source), ids, order, meaning, decimal)


def _has_ids_on_both_sides(frame: pd.DataFrame) -> bool:
    rows, columns = ({str(label) for label in labels} for labels in frame.axes)
    return rows == columns and not isinstance(frame.index, pd.RangeIndex)


def _read_npy(path: FilePath) -> Array:
    try:
        with Path(path).open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)
    except (OSError, ValueError, EOFError) as error:
        raise CitycastError(f"Cannot read {path} as a NumPy matrix: {error}.") from error


def _numbered(first: int, count: int) -> list[str]:
    return [str(number) for number in range(first, first + count)]


def _from_table(
    table: Table, ids: Sequence[str], order: Sequence[str] | None, meaning: Meaning, decimal: Decimal
) -> Links:
    """Tell which of the layouts a table has: those with names first, then those that are all data."""
    header, width, rows = table.header, len(table.header), len(table.cells)
    sources, targets = table.matching(_SOURCE), table.matching(_TARGET)
    if sources and targets:
        return _from_edges(table, sources[0], targets[0], ids, order, meaning, decimal)
    # A symmetric matrix's first column repeats its first row, just as ids would; but its corner is a number.
    if rows == width - 1 > 0 and not is_number(header[0]) and sorted(set(table.text(0))) == sorted(header[1:]):
        matrix = numbers(table, range(1, width), decimal)[positions(header[1:], list(table.text(0)))]
        return _from_matrix(table.name, matrix, _ids_or_positions(table.name, header[1:], ids, order), meaning)
    labels = set(header)
    if rows == width == len(labels) and (width > 3 or labels <= set(ids) or list(header) == _numbered(0, width)):
        matrix = numbers(table, range(width), decimal)
        return _from_matrix(table.name, matrix, _ids_or_positions(table.name, header, ids, order), meaning)

    bare = table.headerless()
    if width > 3 or _is_small_matrix(bare, ids):
        in_order = _by_position(table.name, bare.cells.shape, order)
        return _from_matrix(table.name, numbers(bare, range(width), decimal), in_order, meaning)
    if width == 1 or not all(name in ids or is_number(name) for name in header):
        raise CitycastError(
            f"{table.name} is neither a square matrix nor an edge list with the columns source, target and weight "
            f"or distance. Its first line has {listing(header)}. Coordinates go to --locations."
        )
    return _from_edges(bare, 0, 1, ids, order, meaning, decimal)


def _is_small_matrix(table: Table, ids: Sequence[str]) -> bool:
    """Whether a table without a header, and no wider than an edge list, is the matrix of that many sensors."""
    width = len(table.header)
    if not len(table.cells) == width == len(ids) or not is_numeric(table, 0):
        return False
    if width == 1 or not {*table.text(0), *table.text(1)} <= set(ids):
        return True
    raise CitycastError(
        f"{table.name} may be a matrix or an edge list. Add a header: the sensors' ids, or source,target,weight."
    )


def _ids_or_positions(
    name: str, labels: Sequence[str], ids: Sequence[str], order: Sequence[str] | None
) -> Sequence[str]:
    """A matrix's labels, unless they only count from 0, as pandas labels one by default."""
    if list(labels) != _numbered(0, len(labels)) or set(ids) <= set(labels):
        return labels
    return _by_position(name, (len(labels), len(labels)), order)


def _by_position(name: str, shape: tuple[int, ...], order: Sequence[str] | None) -> Sequence[str]:
    if len(shape) != 2 or shape[0] != shape[1]:
        raise CitycastError(
            f"{name} is {' by '.join(map(str, shape))}, so it is not a square matrix. "
            "An edge list needs columns named source and target, and coordinates go to --locations."
        )
    if order is None:
        raise CitycastError(
            f"{name} has no ids, and readings in a long table have no order to match it by. "
            "Add the ids as a header line, or give an edge list."
        )
    if shape[0] != len(order):
        raise CitycastError(
            f"{name} has no ids and is for {shape[0]} sensors, but the readings have {len(order)}. "
            "Add the ids as a header line."
        )
    note(f"{name} has no ids: its rows are taken in the order of the readings' columns.")
    return order


def _from_edges(
    table: Table,
    source: int,
    target: int,
    ids: Sequence[str],
    order: Sequence[str] | None,
    meaning: Meaning,
    decimal: Decimal,
) -> Links:
    (starts, start_ids), (ends, end_ids) = table.ids(source), table.ids(target)
    names = list(dict.fromkeys(start_ids + end_ids))
    starts, ends = positions(start_ids, names)[starts], positions(end_ids, names)[ends]
    numbered = "0" in names and set(names) <= set(_numbered(0, len(ids)))
    if numbered and order is not None and not set(names) <= set(ids):
        note(f"{table.name} gives positions from 0, not ids: taken in the order of the readings' columns.")
        names = [order[int(name)] for name in names]

    column, meaning = _value_column(table, {source, target}, meaning)
    values = np.ones(len(starts)) if column is None else numbers(table, [column], decimal)[:, 0]
    links = Links(table.name, tuple(names), starts, ends, values, meaning or _guess(table.name, values), complete=False)
    if (wrong := _wrong(links)).any():
        raise CitycastError(f"{table.place(int(wrong.argmax()), column)}: {_WRONG[links.meaning]}.")
    return _known(links)


def _value_column(table: Table, ends: set[int], meaning: Meaning) -> tuple[int | None, Meaning]:
    named = {"weights": table.matching(_WEIGHT), "distances": table.matching(_DISTANCE)}
    if meaning and named[meaning]:
        return named[meaning][0], meaning
    if named["weights"] or named["distances"]:
        return (named["weights"] or named["distances"])[0], meaning or ("weights" if named["weights"] else "distances")
    others = [column for column in range(max(ends) + 1, len(table.header)) if is_numeric(table, column)]
    unexplained = [table.header[column] for column in others if table.header[column].lower() not in ("", "value")]
    if len(others) > 1 or (unexplained and not meaning):
        raise CitycastError(
            f"{table.name}: cannot tell whether {listing(unexplained)} holds the edges' weights or distances. "
            "Name a column weight or distance, or keep only source and target."
        )
    return (others[0], meaning) if others else (None, "weights")


def _from_matrix(name: str, matrix: "Array | Matrix", ids: Sequence[str], meaning: Meaning) -> Links:
    entries = sparse.coo_array(matrix)
    source, target, values = entries.row, entries.col, entries.data.astype(np.float64)
    pairs, filled = len(ids) * (len(ids) - 1), np.count_nonzero(source != target)
    self_weights = bool((values[source == target] > 0).any())
    meaning = meaning or _guess(name, values, self_weights)
    if meaning == "distances" and pairs > filled >= 0.9 * pairs:  # the few zeros are sensors in one place
        values = entries.toarray().astype(np.float64).ravel()
        source, target = np.divmod(np.arange(len(values)), len(ids))
    elif meaning == "distances":  # self-distances count towards the kernel's scale
        loops = np.setdiff1d(np.arange(len(ids)), source[source == target])
        source, target, values = (
            np.r_[source, loops],
            np.r_[target, loops],
            np.r_[values, np.zeros(len(loops))],
        )
    links = Links(name, tuple(ids), source, target, values, meaning, complete=True)
    if (wrong := _wrong(links)).any():
        edge = int(wrong.argmax())
        raise CitycastError(f"{name}, from {ids[source[edge]]!r} to {ids[target[edge]]!r}: {_WRONG[meaning]}.")
    return _known(links)


def _guess(name: str, values: Array, self_weights: bool = False) -> Literal["weights", "distances"]:
    """Tell unnamed values apart, and say so."""
    large = bool((values > 1 + 1e-6).any())
    meaning: Literal["weights", "distances"] = "distances" if large and not self_weights else "weights"
    reason = "its diagonal is not 0" if self_weights else "some are above 1" if large else "none is above 1"
    if len(values):
        note(f"{name} is taken to hold {meaning}, since {reason}. --graph-values overrides this.")
    return meaning


_WRONG = {
    "weights": "a weight must be a finite number, 0 or more",
    "distances": "a distance cannot be negative",
}


def _wrong(links: Links) -> Array:
    return (links.value < 0) | (~np.isfinite(links.value) & (links.meaning == "weights"))


def _known(links: Links) -> Links:
    """Leave out unknown and infinite distances."""
    keep = np.isfinite(links.value)
    return replace(links, source=links.source[keep], target=links.target[keep], value=links.value[keep])
