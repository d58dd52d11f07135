"""Giving each buffer its place in one arena. Buffers that are never needed at the same time get the same place."""

from collections.abc import Hashable, Sequence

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
            for view in (*reads(step), *writes(step)):
                buffer = view.buffer.memory
                if buffer.depth == depth and buffer.is_in_arena:
                    spans[buffer] = range(spans.get(buffer, range(k, k))[:0].start, k + 1)
                    sizes[buffer] = room_for(buffer)
            if isinstance(step, Repeat | Parallel):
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
    live: list[Hashable] = []
    for thing, span in spans.items():
        live = sorted([other for other in live if spans[other].stop > span.start], key=offsets.__getitem__)
        offset = 0
        for other in live:
            if offsets[other] - offset >= sizes[thing]:
                break
            offset = max(offset, offsets[other] + sizes[other])
        offsets[thing] = offset
        live.append(thing)
    return offsets
