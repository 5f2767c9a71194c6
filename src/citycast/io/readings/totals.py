"""Noticing a column of a wide table that is the sum of others, as a site's is of its two directions."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError, listing
from citycast.core.wording import option
from citycast.io import names
from citycast.io.names import containing, plain

_ROWS_COMPARED, _MOST_PARTS = 200, 12
_FEWEST_SUMS, _BEYOND_CHANCE = 4, 6
"""How many different sums have to come out right: where the names also show a total, and where they do not."""
_ROUNDING = 1e-4
"""The share of a total by which it may differ from its parts' sum."""
_TOTAL = containing(f"{names.TOTAL}|all|both|combined")
_PART = containing(names.PART)


def totals(readings: Readings) -> list[str]:
    """The sensors that are sums of those beside them, or of all others. If no name bears that out, it is a question."""
    rows = np.flatnonzero(readings.listed)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, _ROWS_COMPARED).astype(int))]
    values, ids = np.nan_to_num(readings.values[rows, :, 0], posinf=0, neginf=0).astype(float), readings.ids
    named: list[str] = []
    doubted: dict[str, list[str]] = {}
    for total, parts in _sums(values):
        different = len(np.unique(values[np.count_nonzero(values[:, parts], axis=1) > 1, total]))
        if different >= _FEWEST_SUMS and _is_named_so(ids[total], [ids[part] for part in parts]):
            named.append(ids[total])
        elif different >= _BEYOND_CHANCE and _are_independent(values[:, parts]):
            doubted.setdefault(ids[total], [ids[part] for part in parts])
    if name := next((name for name in doubted if name not in named), None):
        raise CitycastError(
            f"The column {name!r} is the sum of {listing(doubted[name])}, so it may be their total and no sensor. "
            f"Leave it out with {option('skip_col', name)}, or keep every column with {option('wide', True)}."
        )
    return list(dict.fromkeys(named))


def _sums(values: Array) -> Iterator[tuple[int, list[int]]]:
    """Each column that nearly always equals the sum of a run of its neighbours or of all others, with those."""
    count = values.shape[1]
    running = np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))
    for size in range(2, min(_MOST_PARTS + 1, count)):
        runs = running[:, size:] - running[:, :-size]
        for total in _equal(values[:, :-size], runs[:, 1:]):
            yield total, list(range(total + 1, total + 1 + size))
        for first in _equal(values[:, size:], runs[:, :-1]):
            yield first + size, list(range(first, first + size))
    for total in _equal(values, running[:, -1:] - values):
        yield total, [column for column in range(count) if column != total]


def _equal(totals: Array, sums: Array) -> list[int]:
    filled = totals != 0
    right = np.count_nonzero(filled & (np.abs(totals - sums) < _ROUNDING * np.abs(totals)), axis=0)
    return np.flatnonzero(right > 0.9 * np.count_nonzero(filled, axis=0)).tolist()


def _is_named_so(total: str, parts: Sequence[str]) -> bool:
    """Whether the name says total, or the others are named after it, or they alone as directions or lanes."""
    stem = "|".join(map(re.escape, {plain(total), plain(re.sub(r"^\d+\W+", "", total))}))
    pattern = containing(stem) if re.fullmatch(_PART, plain(total)) else f"{_PART}|{containing(stem)}"
    is_part = [re.fullmatch(pattern, plain(part)) for part in parts]
    return bool(re.fullmatch(_TOTAL, plain(total))) or all(is_part)


def _are_independent(parts: Array) -> bool:
    return bool(np.linalg.matrix_rank(parts - parts.mean(axis=0)) > 1)
