"""The numbers and words that ``--missing`` says a feed writes in place of a reading."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.core.data import Array
from citycast.io.numbers import is_numeric
from citycast.io.options import ReadOptions
from citycast.io.readings.reshaping import Reshaping
from citycast.io.tables import TEXT, Table


def codes_of(options: ReadOptions, remembered: ReadOptions) -> tuple[str, ...]:
    """The codes that a model remembers, and those that are given."""
    return tuple(dict.fromkeys([*remembered.missing, *options.missing]))


def words_among(codes: Sequence[str]) -> tuple[str, ...]:
    """The codes that are no numbers."""
    return tuple(code for code in codes if _number(code) is None)


def _number(code: str) -> float | None:
    with suppress(ValueError):
        return float(code)
    return None


def without_numbers(values: Array, codes: Sequence[str]) -> Array:
    """Values in float32, with NaN for the codes that are numbers. Ids and times are never compared with them."""
    if not (numbers := [number for code in codes if (number := _number(code)) is not None]):
        return values
    with np.errstate(over="ignore"):
        return np.where(np.isin(values, np.array(numbers, np.float32)), np.float32("nan"), values)


def without_words(table: Table, options: ReadOptions, remembered: ReadOptions) -> Reshaping | None:
    """Empty the cells that hold a code's word, in columns that are otherwise numbers: 'N' may also be a direction."""
    if not (words := [word.strip().casefold() for word in words_among(codes_of(options, remembered))]):
        return None
    keys = table.find_all([*options.id_col, *remembered.id_col])

    def emptied(piece: Table) -> Table:
        cells = piece.cells.copy(deep=False)
        for column in piece.other_columns(keys):
            if pd.api.types.is_numeric_dtype(cells[column]) or cells[column].dtype.kind == "M":
                continue
            codes, texts = pd.factorize(own := cells[column].astype(TEXT), use_na_sentinel=False)
            if (is_code := texts.str.strip().str.casefold().isin(words)).any():
                cells[column] = own.mask(is_code[codes])
                if not is_numeric(replace(piece, cells=cells), column):
                    cells[column] = own
        return replace(piece, cells=cells)

    return Reshaping(emptied)
