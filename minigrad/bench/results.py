"""What `compare` and `sweep` return: figures that print as a table, and show as a chart."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from rich.filesize import decimal

from minigrad.bench import charts
from minigrad.files import FilePath, replace_file
from minigrad.tables import html_table, text_table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class Measurement:
    """One route's figures.

        >>> Measurement.of(np.array([[1.0, 1.0, 9.0], [2.0, 2.0, 2.0]]), peak_bytes=0, first_call=10.0).total
        3.0

    Attributes:
        forward: The median seconds of the forward pass, which keeps what the backward pass will need.
        backward: The median seconds of the backward pass, and of freeing what was kept.
        spread: How much the rounds differ: the range of the middle half of their times, as a share of the median.
        peak_bytes: The most memory that one round of both passes holds, beside the arguments and the upstream gradient.
        first_call: The seconds of the first round, which include any compiling.
        times: The seconds of every timed round, with a row for each pass.
    """

    forward: float
    backward: float
    spread: float
    peak_bytes: int
    first_call: float
    times: np.ndarray = field(repr=False, compare=False)

    @classmethod
    def of(cls, times: np.ndarray, peak_bytes: int, first_call: float) -> "Measurement":
        forward, backward = np.median(times, axis=1).tolist()
        low, middle, high = np.quantile(times.sum(axis=0), [0.25, 0.5, 0.75]).tolist()
        return cls(forward, backward, (high - low) / middle, peak_bytes, first_call, times)

    @property
    def total(self) -> float:
        """The seconds of both passes."""
        return self.forward + self.backward


class Shown:
    """Figures as text, as a table and a chart in a notebook, and as a page."""

    headings: Sequence[str]
    notes: Sequence[str]

    def rows(self) -> list[list[str]]:
        """The cells of the table."""
        raise NotImplementedError

    def chart(self) -> "Figure":
        """A Plotly figure of the times and the memory."""
        raise NotImplementedError

    def save(self, path: FilePath) -> None:
        """Write the table and the chart as one HTML page, which needs no network. It replaces any file at `path`."""
        head = '<!doctype html><meta charset="utf-8"><title>minigrad.bench</title>'
        style = "<style>body { font-family: sans-serif; margin: 2em } td, th { padding-right: 1em }</style>"
        page = head + style + self._repr_html_() + self.chart().to_html(full_html=False)
        replace_file(path, lambda file: file.write(page.encode("utf-8")))

    def __repr__(self) -> str:
        return "\n".join([text_table(self.headings, self.rows()), *self.notes])

    def _repr_html_(self) -> str:
        return html_table(self.headings, self.rows()) + "".join(f"<p>{escape(note)}</p>" for note in self.notes)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._repr_html_()}, raw=True)
        display(self.chart())


class Comparison(Shown, dict[str, Measurement]):
    """A `Measurement` for each route, by its name. `notes` says which routes were left out, or did not compile.

    >>> from minigrad.bench import compare
    >>> result = compare(np.tanh, np.ones(3), routes=["graph"], seconds=0)
    >>> [*result], result.notes
    (['graph'], [])
    """

    headings = "route", "forward ms", "backward ms", "both ms", "spread", "× fastest", "peak memory", "first call s"

    def __init__(self, measurements: Iterable[tuple[str, Measurement]] = (), notes: Sequence[str] = ()) -> None:
        super().__init__(measurements)
        self.notes = notes

    def rows(self) -> list[list[str]]:
        fastest = min((m.total for m in self.values()), default=0)
        return [
            [
                route,
                *(_number(1e3 * seconds) for seconds in (m.forward, m.backward, m.total)),
                f"{m.spread:.0%}",
                _number(m.total / fastest),
                decimal(m.peak_bytes),
                f"{m.first_call:.2f}",
            ]
            for route, m in self.items()
        ]

    def chart(self) -> "Figure":
        return charts.bars(self)


class Sweep(Shown, dict[Hashable, Comparison]):
    """A `Comparison` for each size.

    >>> from minigrad.bench import sweep
    >>> result = sweep(lambda n: (np.tanh, [np.ones(n)]), [1, 10], routes=["graph"], seconds=0)
    >>> [*result.by_route()["graph"]]
    [1, 10]
    """

    headings = "size", *Comparison.headings

    def by_route(self) -> dict[str, dict[Hashable, Measurement]]:
        """The same measurements, by route and then by size."""
        routes = dict.fromkeys(route for comparison in self.values() for route in comparison)
        return {route: {size: found[route] for size, found in self.items() if route in found} for route in routes}

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        """How each route's figures changed from the first size, and then the comparisons' own notes."""
        changes = []
        for route, found in self.by_route().items():
            (start, first), *later = found.items()
            for end, last in later[-1:] if charts.are_numbers(self) else later:
                time, memory = _number(last.total / first.total), _number(last.peak_bytes / max(first.peak_bytes, 1))
                changes.append(f"From {start} to {end}, {route} takes {time}× the time and {memory}× the memory.")
        return [*changes, *dict.fromkeys(note for comparison in self.values() for note in comparison.notes)]

    def rows(self) -> list[list[str]]:
        return [[str(size), *row] for size, comparison in self.items() for row in comparison.rows()]

    def chart(self) -> "Figure":
        return charts.lines(self.by_route())


def _number(value: float) -> str:
    """To three digits, and never with an exponent."""
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(value or 1))))}f}"
