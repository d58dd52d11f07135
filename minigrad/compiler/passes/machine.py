"""What the compiler needs to know about the processor, and how it judges the size of a piece of work."""

from itertools import pairwise
from typing import NamedTuple

from minigrad.compiler.graphs.graph import Graph, Value
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.scans import Scan

# Work is counted in multiplications and additions of a matrix product. This much takes some microseconds.
WORTH_A_THREAD = 1 << 20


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


def instructions(value: Value) -> int:
    """About how many scalar instructions it takes to compute one value that is no scan."""
    return record_of(value).instructions(value)


def work(graph: Graph) -> int:
    return sum(
        value.op.length * work(value.op.body)
        if isinstance(value.op, Scan)
        else instructions(value) * record_of(value).work_per_instruction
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
