"""Giving each buffer its place in one arena. Buffers that are never needed at the same time get the same place."""

import sys
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from heapq import heappop, heappush

from minigrad.buffers import LINE, round_up
from minigrad.compiler.lowering.steps import Parallel, Repeat, Step, reads, writes
from minigrad.compiler.lowering.views import Buffer


class Arena:
    """The places of the buffers that a list of steps owns, in bytes from its start, and the arenas further in."""

    def __init__(self, steps: Sequence[Step], depth: int = 0) -> None:
        self.inner: dict[Step, list[Arena]] = {}  # one for a repeat, and one for each task
        spans: dict[Hashable, range] = {}  # the steps during which something is needed
        sizes: dict[Hashable, int] = {}
        for k, step in enumerate(steps):
            for buffer in dict.fromkeys([view.buffer.memory for view in (*reads(step), *writes(step))]):
                if buffer.depth == depth and buffer.is_in_arena:
                    spans[buffer] = range(spans.get(buffer, range(k, k))[:0].start, k + 1)
                    sizes[buffer] = room_for(buffer)
            if isinstance(step, (Repeat, Parallel)):
                lists = [step.steps] if isinstance(step, Repeat) else [task.steps for task in step.tasks]
                self.inner[step] = [Arena(inner, depth + 1) for inner in lists]
                spans[step], sizes[step] = range(k, k + 1), sum(arena.size for arena in self.inner[step])
        self.offsets = place(spans, sizes)
        self.size: int = max([self.offsets[thing] + size for thing, size in sizes.items()], default=0)


def room_for(buffer: Buffer) -> int:
    """Whole cache lines. Buffers that began a multiple of 1,024 bytes apart would crowd the same sets of a cache."""
    size = round_up(buffer.size * buffer.dtype.itemsize, LINE)
    return size + LINE * (size % 1024 == 0)


def place(spans: dict[Hashable, range], sizes: dict[Hashable, int]) -> dict[Hashable, int]:
    """In the order in which they are first needed, each takes the lowest gap that is large enough."""
    offsets: dict[Hashable, int] = {}
    live: list[tuple[int, int, int]] = []  # a heap: when each is last needed, and where it begins and ends
    edges = [0, sys.maxsize]  # where each gap begins and ends, in order
    for thing, span in spans.items():
        while live and live[0][0] <= span.start:
            _flip(edges, heappop(live)[1:])
        offsets[thing] = start = next(a for a, b in zip(edges[::2], edges[1::2]) if b - a >= sizes[thing])
        _flip(edges, (start, start + sizes[thing]))
        heappush(live, (span.stop, start, start + sizes[thing]))
    return offsets


def _flip(edges: list[int], ends: Sequence[int]) -> None:
    """Turn a stretch of memory from taken to free, or back. Where there was an edge, there is then none."""
    for end in ends:
        k = bisect_left(edges, end)
        edges[k : k + 1] = [] if edges[k] == end else [end, edges[k]]
