"""Which column of a graph file holds its values, and whether those are weights or distances."""

from typing import Literal

import numpy as np

from citycast.core.data import Array
from citycast.core.errors import CitycastError, listing
from citycast.core.notes import note
from citycast.core.wording import option
from citycast.io.formats.files import PICK
from citycast.io.numbers import is_numeric
from citycast.io.tables import Table

type Meaning = Literal["weights", "distances"] | None

WEIGHT = r"(.*_)?weight|w|similarity|connection|connected|adjacency|adjacent"
DISTANCE = r"(.*_)?(distance|dist|cost|length)(_.*)?|m|km|metres|meters|miles"
_FEWEST_TO_JUDGE = 10


def value_column(table: Table, ends: set[int], column: str | None, given: Meaning) -> tuple[int | None, Meaning]:
    """The column of the edges' values, and what they are if the user or the column's name says so."""
    named: dict[Meaning, list[int]] = {"weights": table.matching(WEIGHT), "distances": table.matching(DISTANCE)}
    is_libcity = bool(table.matching("rel_id"))
    others = [at for at in range(max(ends) + 1, len(table.header)) if is_numeric(table, at)]
    unexplained = [at for at in others if table.header[at].lower() not in ("", "value")]
    if column:
        found = [table.column(column, "named as the edges' values")]
    elif is_libcity and not named.get(given):
        found = others
    else:
        weights, distances = table.matching("weight") or named["weights"], named["distances"][:1]
        found = (distances or weights if given == "distances" else weights or distances) or others
    if not found:
        return None, "weights"
    by_name = next((meaning for meaning, columns in named.items() if found[0] in columns), None)
    if len(found) > 1 or (unexplained and not (by_name or given or column)):
        raise CitycastError(
            f"{table.name}: cannot tell whether {listing(table.names_of(found))} holds the edges' weights or "
            f"distances. Pick a column, as in {option('graph')} 'FILE{PICK}{table.header[found[0]]}'; or name one "
            "weight or distance, or keep only source and target."
        )
    is_unsure = is_libcity and by_name == "weights"  # LibCity calls distances weights too
    return found[0], given or (None if is_unsure else by_name)


def refuse_unlike_its_size(name: str, matrix: Array) -> None:
    """In a full matrix of distances no detour is a short cut. Ask where that and the values' size disagree."""
    if len(matrix) < _FEWEST_TO_JUDGE:
        return
    first, middle, last = np.random.default_rng(0).integers(len(matrix), size=(3, 2000))
    direct, detour = matrix[first, last], matrix[first, middle] + matrix[middle, last]
    known = np.isfinite(direct + detour) & (direct * matrix[first, middle] * matrix[middle, last] > 0)
    if not known.any():
        return
    direct, short_cuts = direct[known], np.mean(1.01 * detour[known] < direct[known])
    if direct.max() > 1 + 1e-6 and short_cuts > 0.15:
        doubt = "values above 1, but they do not add up as distances do"
    elif direct.max() <= 1 + 1e-6 and short_cuts == 0 and direct.max() > 3 * direct.min():
        doubt = "no value above 1, but they add up as distances do"
    else:
        return
    raise CitycastError(
        f"{name} has {doubt}. Pass {option('graph_values', 'weights')} or {option('graph_values', 'distances')}."
    )


def guess(name: str, values: Array, self_weights: bool = False) -> Literal["weights", "distances"]:
    """Tell unnamed values apart, and say so."""
    large = bool((values > 1 + 1e-6).any())
    meaning: Literal["weights", "distances"] = "distances" if large and not self_weights else "weights"
    reason = "its diagonal is not 0" if self_weights else "some are above 1" if large else "none is above 1"
    if len(values):
        note(f"{name} is taken to hold {meaning}, since {reason}. {option('graph_values')} overrides this.")
    return meaning
