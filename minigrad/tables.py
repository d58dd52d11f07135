"""How a result shows as a table, in a notebook and in a terminal."""

from collections.abc import Iterable, Sequence
from html import escape

STYLE = "text-align: left; vertical-align: top; white-space: pre-wrap"


def html_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table for `_repr_html_`. Each cell shows as plain text, with its line breaks."""

    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f'<{tag} style="{STYLE}">{escape(str(cell))}</{tag}>' for cell in cells) + "</tr>"

    body = "".join(row("td", cells) for cells in rows)
    # The two classes keep Jupyter from reading what stands between two dollar signs as a formula.
    return f'<table class="tex2jax_ignore mathjax_ignore">{row("th", headings)}{body}</table>'


def text_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table for `__repr__`. A column in which every cell begins with a digit is set to the right."""
    columns = []
    for heading, *cells in zip(headings, *rows):
        align = str.rjust if all(cell[:1].isdigit() for cell in cells if cell) else str.ljust
        width = max(map(len, [heading, *cells]))
        columns.append([align(cell, width) for cell in (heading, *cells)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns))
