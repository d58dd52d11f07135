"""How a result shows in a notebook."""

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
