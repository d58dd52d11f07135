"""The charts of time and memory. Plotly is slow to import, so that waits until one is drawn."""

from collections.abc import Hashable, Iterable, Mapping
from html import escape
from numbers import Real
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from minigrad.bench.results import Measurement

COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"


def are_numbers(sizes: Iterable[Hashable]) -> bool:
    """Whether these sizes are positive numbers. Otherwise they are labels."""
    return all(isinstance(size, Real) and float(size) > 0 for size in sizes)


def _panels(*titles: str) -> "Figure":
    from plotly.subplots import make_subplots

    figure = make_subplots(1, len(titles), subplot_titles=titles)
    margin = {"l": 40, "r": 20, "t": 40, "b": 40}
    return figure.update_layout(template="simple_white", height=360, margin=margin, legend_traceorder="normal")


def bars(routes: Mapping[str, "Measurement"]) -> "Figure":
    """For each route, the times of its two passes end to end, and its memory."""
    figure, names, found = _panels("Time (ms)", "Peak memory (MB)"), list(routes), routes.values()
    figure.add_bar(x=names, y=[1e3 * m.forward for m in found], name="forward", marker_color=COLOURS[0], row=1, col=1)
    figure.add_bar(x=names, y=[1e3 * m.backward for m in found], name="backward", marker_color=COLOURS[1], row=1, col=1)
    figure.add_bar(x=names, y=[m.peak_bytes / 1e6 for m in found], name="memory", marker_color="grey", row=1, col=2)
    return figure.update_layout(barmode="stack")


def lines(routes: Mapping[str, Mapping[Hashable, "Measurement"]]) -> "Figure":
    """A line for each route. The axes are logarithmic, so what grows in proportion to the size is a straight line."""
    figure = _panels("Forward (ms)", "Backward (ms)", "Peak memory (MB)")
    sizes = {size for found in routes.values() for size in found}
    is_log = are_numbers(sizes)
    for (route, found), colour in zip(routes.items(), COLOURS):
        x = [size if is_log else escape(str(size), quote=False) for size in found]
        columns = zip(*((1e3 * m.forward, 1e3 * m.backward, m.peak_bytes / 1e6) for m in found.values()))
        for k, y in enumerate(columns, 1):
            style = {"mode": "lines+markers", "line_color": colour, "legendgroup": route, "showlegend": k == 1}
            figure.add_scatter(x=x, y=y, name=route, row=1, col=k, **style)
    figure.update_xaxes(title="size", type="log" if is_log else "category")
    if is_log:
        figure.update_xaxes(tickvals=list(sizes))
    return figure.update_yaxes(type="log")
