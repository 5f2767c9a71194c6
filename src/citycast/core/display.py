"""Results that show as aligned text in a terminal, and as tables in a notebook."""

from collections.abc import Sequence
from html import escape

type Rows = Sequence[Sequence[str]]
"""A header and the rows under it. The first column names the rows."""


def aligned(rows: Rows) -> str:
    """A table as text, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in rows)
    return "\n".join(lines)


def as_html(blocks: Sequence[str | Rows], align: str = "right") -> str:
    """Paragraphs and tables as HTML, with all their text escaped."""

    def row(cells: Sequence[str], tag: str) -> str:
        others = "".join(f'<{tag} style="text-align: {align}">{escape(cell)}</{tag}>' for cell in cells[1:])
        return f'<tr><th style="text-align: left">{escape(cells[0])}</th>{others}</tr>'

    def block(one: str | Rows) -> str:
        if isinstance(one, str):
            return "<p>" + escape(one).replace("\n", "<br>") + "</p>"
        body = "".join(row(cells, "td") for cells in one[1:])
        return f"<table><thead>{row(one[0], 'th')}</thead><tbody>{body}</tbody></table>"

    # Those classes keep a notebook from reading the dollar signs in a name as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(block, blocks))}</div>'
