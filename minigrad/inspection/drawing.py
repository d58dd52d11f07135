"""A graph as an SVG picture that flows from left to right. It needs no program such as Graphviz."""

from collections import defaultdict
from html import escape
from typing import NamedTuple

MOST_VERTICES = 300  # no screen could show more
LETTER, LINE, GAP = 7.5, 16, 36  # pixels: the width of a letter, the height of a line, and from column to column
BOX, LANE = 3 * LINE + 8, 4  # the heights of a vertex, and of an arrow that passes a column


class Vertex(NamedTuple):
    """Up to three lines of text, and the numbers of the vertices whose arrows lead here, which are all higher."""

    label: list[str]
    is_round: bool
    parents: list[int]


Stop = tuple[int, int]  # a vertex and a column: the vertex itself, or its arrows on their way through a later column


def svg(vertices: list[Vertex]) -> str:
    """The picture of a graph in which every path ends at vertex 0."""
    if len(vertices) > MOST_VERTICES:
        return svg(
            [Vertex([f"{len(vertices):,} nodes are too many to draw here.", "Give the text to Graphviz."], False, [])]
        )
    columns = [0] * len(vertices)  # counted from the right
    for i, vertex in enumerate(vertices):
        for parent in vertex.parents:
            columns[parent] = max(columns[parent], columns[i] + 1)
    leads_to = _routes(vertices, columns)
    ys = _heights(leads_to, columns)
    width = LETTER * max(len(line) for vertex in vertices for line in vertex.label) + 16

    def left(column: int) -> float:
        return 8 + (max(columns) - column) * (width + GAP)

    drawn = []
    for stop, targets in leads_to.items():
        for target in targets:
            (x, y), (x_to, y_to) = (left(stop[1]), ys[stop]), (left(target[1]), ys[target])
            curve = f"M{x} {y}h{width}C{x_to - GAP / 2} {y} {x_to - GAP / 2} {y_to} {x_to} {y_to}"
            head = "m-6 -4l6 4l-6 4" if columns[target[0]] == target[1] else ""
            drawn.append(f'<path d="{curve}{head}" fill="none" stroke="#566170"/>')
    drawn += [_box(vertex, left(columns[i]), ys[i, columns[i]], width) for i, vertex in enumerate(vertices)]
    size = left(0) + width + 8, max(ys.values()) + BOX / 2 + 8
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" '.format(*size)
        + 'font-family="monospace" font-size="12" text-anchor="middle">'
        + f'<rect width="100%" height="100%" fill="white"/>{"".join(drawn)}</svg>'
    )


def _routes(vertices: list[Vertex], columns: list[int]) -> dict[Stop, set[Stop]]:
    """The stops of the next column that each stop leads to. A long arrow has a stop in each column that it passes."""
    leads_to: dict[Stop, set[Stop]] = defaultdict(set)
    for i, vertex in enumerate(vertices):
        for parent in vertex.parents:
            for column in range(columns[i], columns[parent]):
                leads_to[parent, column + 1].add((i if column == columns[i] else parent, column))
    return leads_to


def _heights(leads_to: dict[Stop, set[Stop]], columns: list[int]) -> dict[Stop, float]:
    """The middle of each stop: level with what it leads to, or as far below that as it must be to fit."""
    ys = {(0, 0): 8 + BOX / 2}
    for column in range(1, max(columns) + 1):
        wishes = [(sum(ys[t] for t in to) / len(to), stop) for stop, to in leads_to.items() if stop[1] == column]
        free = 8.0
        for wish, stop in sorted(wishes):
            height = BOX if columns[stop[0]] == column else LANE
            ys[stop] = max(wish, free + height / 2)
            free = ys[stop] + height / 2 + 10
    return ys


def _box(vertex: Vertex, x: float, y: float, width: float) -> str:
    look = 'rx="24" fill="#fdf0d5"' if vertex.is_round else 'rx="4" fill="#f3f5f8"'
    first = y + 4 - LINE * (len(vertex.label) - 1) / 2
    lines = [f'<text x="{x + width / 2}" y="{first + i * LINE}">{escape(s)}</text>' for i, s in enumerate(vertex.label)]
    return f'<rect x="{x}" y="{y - BOX / 2}" width="{width}" height="{BOX}" {look} stroke="#566170"/>{"".join(lines)}'
