"""Delimited text, a few megabytes at a time."""

import codecs
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from citycast.core.data import Array
from citycast.core.errors import CitycastError, counted
from citycast.core.notes import warn
from citycast.core.wording import option
from citycast.io.formats.files import File, encoding_of, is_binary, refuse_binary
from citycast.io.formats.header import FIGURE, ROWS_SAMPLED, as_cells, as_columns, find_header, used_width
from citycast.io.tables import Table, from_text_file

BLOCK_BYTES = 32 << 20
_BYTES_A_COLUMN = 12_000
"""Each piece costs some time for each column, so the pieces of a wide table are longer."""
_LONGEST_LINE = 16 << 20
_SWALLOWED = r"\n.*\d[-/.]\d\d?[-/.]\d.*[\t;|,]"
_SEPARATORS = "\t;|,"


def text_tables(file: File, encoding: str | None = None, lenient: bool = False) -> Iterator[Table]:
    """The file's table in pieces, of which there is always one. If ``lenient``, a malformed row is the one cell '?'."""
    with file.open() as stream:
        blocks = _blocks(stream, file.name, encoding)
        first = next(blocks)
        separator = _separator(first)
        sample = _sample(first, separator)
        if (index := find_header([row for row, _ in sample])) is None:
            raise CitycastError(f"{file.name} is empty.")
        header, start = sample[index]
        preamble = tuple(row for row, _ in sample[:index] if row)
        line, width = first.count("\n", 0, start) + 1, 0
        blocks, first = itertools.chain([first[start:]], blocks), ""
        for block in blocks:
            while len(block) < _BYTES_A_COLUMN * len(header) and (more := next(blocks, None)):
                block += more
            columns, lines, line = _parse(block, separator, line, file.name, len(header) if lenient else 0)
            width = width or used_width(header, columns)
            cells = as_cells(columns, lines, width, f"{file.name}, line")
            yield Table(file.name, tuple(map(from_text_file, header[:width])), cells, separator, "line", preamble)


def _blocks(stream: IO[bytes], name: str, encoding: str | None) -> Iterator[str]:
    """The text in blocks of whole rows, with every kind of line ending as a line feed."""
    content, ahead = stream.read(BLOCK_BYTES), stream.read(BLOCK_BYTES)
    refuse_binary(name, content)
    way_out = f"Save it as UTF-8. Or name its encoding with {option('encoding')}."
    if not (encoding := encoding or encoding_of(_whole_lines(content) if ahead else content)):
        if is_binary(content):
            raise CitycastError(
                f"{name} is not text, and its name's ending is of no other format. Save its table as CSV."
            )
        raise CitycastError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. {way_out}")
    decoder, rest = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True), ""
    while True:
        try:
            text = (rest + decoder.decode(content, final=not ahead)).removeprefix("\ufeff")
        except UnicodeError:
            raise CitycastError(f"{name} is not {encoding} text throughout. {way_out}") from None
        end = _end_of_rows(text) if ahead else len(text)
        block, rest, content, text = text[:end], text[end:], ahead, ""
        if len(rest) > _LONGEST_LINE:
            raise CitycastError(f"{name} has a line of over {_LONGEST_LINE >> 20} MB, which is past the limit.")
        if block or not ahead:
            yield block
        if not ahead:
            return
        ahead = stream.read(BLOCK_BYTES)


def _whole_lines(content: bytes) -> bytes:
    """A block up to its last line break, so that no character is cut in two. The length is even, as UTF-16 needs."""
    end = max(content.rfind(b"\n"), content.rfind(b"\r"))
    return content if end < 0 else content[: end + end % 2]


def _end_of_rows(text: str) -> int:
    """The end of the last whole line that does not end within quotes."""
    last = end = text.rfind("\n") + 1
    quotes = text.count('"', 0, end) if '"' in text else 0
    for _ in range(100):
        if quotes % 2 == 0:
            return end
        earlier = text.rfind("\n", 0, end - 1) + 1
        quotes, end = quotes - text.count('"', earlier, end), earlier
    return last  # the odd quote is a stray one


def _sample(text: str, separator: str) -> list[tuple[list[str], int]]:
    """The first rows, each with the place in the text where it ends."""
    end = 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in re.finditer(r".+\n?", text):
            end = line.end()
            yield line[0]

    rows = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    return [(row, end) for row in itertools.islice(rows, ROWS_SAMPLED)]


def _separator(text: str) -> str:
    """The separator that cuts the most rows into equally many cells. Spaces come last, since times have them."""

    def agreement(separator: str) -> int:
        try:
            widths = Counter(len(row) for row, _ in _sample(text, separator) if len(row) > 1)
        except csv.Error:  # under the wrong separator a wide line is one cell, and too long
            return 0
        return max(widths.values(), default=0) + widths.total()

    best = max(_SEPARATORS, key=agreement)
    spaced = not agreement(best) and agreement(" ") > len(_sample(text, " "))
    return " " if spaced else best if agreement(best) else ","


def _parse(block: str, separator: str, line: int, name: str, expected: int) -> tuple[list[Any], Array | range, int]:
    """A block's columns, each row's line, and the line after it. ``expected`` is the width, if lenient."""
    content = block.encode()
    feeds = np.frombuffer(content, np.uint8) == ord("\n")
    after = line + int(np.count_nonzero(feeds))
    if not (first_row := re.search(r".+", block)):
        return [], range(0), after
    width = len(next(csv.reader([first_row[0]], delimiter=separator)))
    padded = separator == " " or ('"' in block and f'{separator} "' in block)
    try:
        columns = None if padded else _even_rows(content, separator, width)
    except pa.ArrowInvalid:
        columns = None
    if columns is None:
        return *_uneven_rows(block, separator, line, name, expected), after
    rows = len(columns[0])
    if rows >= after - line:
        return columns, range(line, line + rows), after
    if '"' in block and any(pc.any(pc.match_substring_regex(column, _SWALLOWED)).as_py() for column in columns):
        raise CitycastError(f"{name}: a quote that is not closed takes in the rows after it. Remove or double it.")
    starts = np.r_[True, feeds[:-1]]
    return columns, line + np.flatnonzero(~feeds[starts])[:rows], after


def _even_rows(content: bytes, separator: str, width: int) -> list[Any]:
    """The columns of rows that all have ``width`` cells, parsed quickly by Arrow."""
    labels = list(map(str, range(width)))
    return pyarrow.csv.read_csv(
        pa.py_buffer(content),
        pyarrow.csv.ReadOptions(block_size=max(4 << 20, len(content) // 2 + 1), column_names=labels),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=b'"' in content),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(labels, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    ).columns


def _uneven_rows(block: str, separator: str, line: int, name: str, expected: int) -> tuple[list[Any], Array]:
    """The columns and lines of rows among which are remarks, or whose empty last cells were left off."""
    reader = csv.reader(io.StringIO(block), delimiter=separator, skipinitialspace=True)
    numbered = ((line + reader.line_num - 1, row) for row in reader)
    rows = {at: row for at, row in numbered if len(row) > 1 or any(map(str.strip, row))}
    if expected:
        cut_short = None if block.endswith("\n") or len(rows[max(rows)]) >= expected else max(rows)
        kept = [["?"] if any(row[expected:]) or at == cut_short else row[:expected] for at, row in rows.items()]
        return as_columns(kept), np.array(list(rows), np.int64)
    widths = Counter(map(len, rows.values()))
    if max(widths, default=0) * len(rows) > 4 * len(block) + 1_000_000:
        raise CitycastError(f"{name}: most rows from line {line} on are far shorter than the longest. Mend that one.")
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    short = [at for at, row in rows.items() if len(row) < usual and any(map(FIGURE.fullmatch, row))]
    if short and short[-1] == max(rows) and not block.endswith("\n"):
        raise CitycastError(
            f"{name}, line {short[-1]}: {counted(len(rows[short[-1]]), 'field')} where other rows have {usual}, and "
            "no line ending. The file seems to be cut short. Mend or remove that line."
        )
    if short:
        warn(f"{name}: {counted(len(short), 'short row')}, the first on line {short[0]}, taken to end in empty cells.")
    return as_columns(list(rows.values())), np.array(list(rows), np.int64)
