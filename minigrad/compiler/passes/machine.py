"""What the compiler needs to know about the processor, and how it judges the size of a piece of work."""

from itertools import pairwise
from math import prod
from typing import NamedTuple

from minigrad.compiler.graphs.graph import Graph, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.source.elementwise import cost

# Work is counted in multiplications and additions of a matrix product. This much takes some microseconds.
WORTH_A_THREAD = 1 << 20
PER_ELEMENT = 4  # the work of one instruction of a loop, for one element

VIEWS = {"reshape", "transpose", "broadcast_to", "getitem", "constant", "result"}  # ops that compute nothing


class Machine(NamedTuple):
    vector_bytes: int
    tile_rows: int  # a product is computed in tiles of this many rows
    tile_vectors: int  # and this many vectors across, which fill most of the registers
    threads: int = 1

    def lanes(self, itemsize: int) -> int:
        return self.vector_bytes // itemsize

    def panel(self, itemsize: int) -> int:
        """Columns in a tile."""
        return self.tile_vectors * self.lanes(itemsize)


def tasks_for(work: float, threads: int) -> int:
    """How many of the threads this much work can keep busy."""
    return max(1, min(threads, int(work // WORTH_A_THREAD)))


def letter_sizes(product: Value) -> dict[str, int]:
    """The size of each axis of a contraction, by its letter."""
    return dict(zip(product.options["left"] + product.options["right"], product.args[0].shape + product.args[1].shape))


def instructions(value: Value) -> int:
    """About how many scalar instructions it takes to compute one value that is no scan."""
    if value.op.name in VIEWS:
        return 0
    if value.op.name == "matmul":
        return prod(letter_sizes(value).values())
    if value.op.name in ("sum", "max", "min", "scatter"):
        return value.args[0].size
    return value.size * cost(value.op.name)


def work(graph: Graph) -> int:
    return sum(
        value.op.length * work(value.op.body)
        if isinstance(value.op, Scan)
        else instructions(value) * (2 if value.op.name == "matmul" else PER_ELEMENT)
        for value in graph.values
    )


class Pieces(NamedTuple):
    """`count` neighbouring pieces of an axis, each of `size` elements, from `start` on."""

    start: int
    size: int
    count: int  # type: ignore[assignment]


def cut(total: int, count: int) -> list[Pieces]:
    """An axis in `count` pieces whose sizes differ by at most 1."""
    size, larger = divmod(total, count)
    groups = [Pieces(0, size + 1, larger), Pieces(larger * (size + 1), size, count - larger)]
    return [group for group in groups if group.count]


def ranges(total: int, count: int, unit: int = 1) -> list[range]:
    """An axis in at most `count` ranges of about equal size, which begin at multiples of `unit`."""
    units = -(-total // unit)
    ends = [min(total, units * k // count * unit) for k in range(count + 1)]
    return [range(a, b) for a, b in pairwise(ends) if a < b]
