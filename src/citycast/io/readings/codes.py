"""The numbers and words that a feed writes in place of a reading: those of ``--missing``, or one that stands out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from citycast.core import spill
from citycast.core.data import Array, Readings
from citycast.core.errors import CitycastError
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io.numbers import Decimal, NotANumberError, is_numeric, marked_numbers
from citycast.io.options import ReadOptions
from citycast.io.readings.reshaping import Reshaping
from citycast.io.tables import TEXT, Table
from citycast.preprocessing.sentinels import ordinary

_SAMPLED, _FEWEST_CODES, _FEWEST_OTHERS = 100_000, 3, 20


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
    if not (coded := [number for code in codes if (number := _number(code)) is not None]):
        return values
    with np.errstate(over="ignore"):
        return np.where(np.isin(values, np.array(coded, np.float32)), np.float32("nan"), values)


def without_own_code(readings: Readings, layout: ReadOptions) -> tuple[Readings, ReadOptions]:
    """Take for missing a value that can only be a code: it looks like one, recurs, and lies far above all the rest."""
    target = readings.values[..., 0]
    few, many = (target[:: target.size // most + 1] for most in (_SAMPLED, spill.MOST_IN_MEMORY))
    if not (code := _code_among(ordinary(few)) and _code_among(ordinary(many))):  # the few clear most files
        return readings, layout
    warn(
        f"{code} is taken for no reading: it recurs, and is over twice any other value. "
        f"{option('missing', 'none')} keeps it."
    )
    values = spill.by_rows(lambda rows: without_numbers(readings.values[rows], [code]), readings.values)
    return replace(readings, values=values), layout.model_copy(update={"missing": (code,)})


def _code_among(values: Array) -> str | None:
    """Codes repeat a digit, as 7777 and 99990 do, or fill a register, as 1023 does."""
    highest = np.fmax.reduce(values, None, initial=0)
    text = np.format_float_positional(highest, trim="-")
    fills_register = highest >= 511 and highest % 1 == 0 and not int(highest) & (int(highest) + 1)
    if not (fills_register or re.fullmatch(r"(\d)\1{2,}\d?", text.replace(".", ""))):
        return None
    is_code, is_other = values == highest, values < highest
    others = np.unique(values[is_other])
    is_stuck = not is_other[:, is_code.any(axis=0)].any()  # as a large car park that is always empty
    stands_out = len(others) >= _FEWEST_OTHERS and 2 * others[-1] < highest
    return text if stands_out and is_code.sum() >= _FEWEST_CODES and not is_stuck else None


def coded_numbers(table: Table, columns: Sequence[int], options: ReadOptions) -> tuple[Array, Decimal]:
    """Readings in float32 with NaN for the codes, and their decimal mark. A word's refusal names the flag for codes."""
    try:
        with np.errstate(over="ignore"):
            values, decimal = marked_numbers(table, columns, options.decimal, dtype=np.float32)
    except NotANumberError as error:
        if not re.fullmatch(r"\D{1,40}", error.cell):
            raise
        raise CitycastError(f"{error} If it stands for no reading, pass {option('missing', error.cell)}.") from None
    return without_numbers(values, options.missing), decimal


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
