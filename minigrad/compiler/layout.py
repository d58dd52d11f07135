"""Step 6: give a pass its sizes. Cut up the batch, place each buffer, and fill in the job table."""

from typing import Any, NamedTuple

import numpy as np

from minigrad.buffers import LINE
from minigrad.compiler.fields import PRODUCT_FIELDS
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.products import Matrix, product_parts, product_stage, round_up
from minigrad.compiler.schedule import DURING, PRODUCTS, Buffer, Loop, Product, Schedule, reads, writes
from minigrad.compiler.script import Arena, At, Stage
from minigrad.compiler.threads import parts

CHUNK_ROWS = 128  # rows times steps in a chunk: tall enough for a product, small enough for the cache
BLOCK_ROWS = 48  # at most this many rows go through time together
CACHE_BYTES = 1 << 21  # weights larger than this do not stay near a core


class Split(NamedTuple):
    """How the work is cut up: into a task for each thread, those into blocks of rows, and time into chunks."""

    T: int
    dtype: np.dtype[Any]
    threads: int
    tasks: list[list[range]]
    rows: int  # in the largest block
    span: int  # steps in a chunk. It is even, so that a step's parity is the same within its chunk.
    heavy: bool  # the weights are too large for each task to have its own copy

    def stride(self, width: int) -> int:
        """Bytes from row to row in our own buffers. Multiples of 512 would crowd into a few cache sets."""
        size = round_up(width * self.dtype.itemsize, LINE) if width > 1 else self.dtype.itemsize
        return size + LINE * (size % 512 == 0)


def split(N: int, T: int, dtype: np.dtype[Any], threads: int, weights: int, work: int) -> Split:
    """`weights` counts the elements of all matrices, and `work` the operations in the loops for one row."""
    heavy = weights * dtype.itemsize > CACHE_BYTES
    tasks = min(N, parts(N * T * (2 * weights + 10 * work), threads))
    if heavy and 6 * tasks > N:  # too few rows each to pay for reading the weights: threads share the columns instead
        tasks = 1
    blocks = -(-N // (tasks * BLOCK_ROWS * (4 if heavy else 1)))
    cuts = [N * i // (tasks * blocks) for i in range(tasks * blocks + 1)]
    ranges = list(map(range, cuts, cuts[1:]))
    rows = max(map(len, ranges))
    tall = max(
        CHUNK_ROWS, min(weights // 1500, 1024)
    )  # each chunk reads all the weights, so more weights need more rows
    chunks = -(-T * rows // tall)
    span = round_up(-(-T // chunks), 2)
    return Split(T, dtype, threads, [ranges[i * blocks :][:blocks] for i in range(tasks)], rows, span, heavy)


class Place(NamedTuple):
    """Where a block's first row is, and the bytes to the next chunk, step and row."""

    at: At
    chunk: int = 0
    step: int = 0
    row: int = 0


def live_steps(schedule: Schedule, wanted: Any) -> set[Loop | Product]:
    """The steps that lead to a buffer whose name is wanted. The others stay in the code, with nothing to do."""
    live: set[Loop | Product] = set()
    needed: set[Buffer] = set()
    for step in reversed(schedule.steps):
        if any(view.buffer in needed or view.buffer.name in wanted for view in writes(step)):
            live.add(step)
            needed.update(view.buffer for view in reads(step))
    return live


class Layout:
    """One task's tables. Buffers that are given no place get scratch space, as little as their lifetime allows."""

    def __init__(
        self, scratch: Arena, split: Split, code: Code, live: set[Any], weights: dict[Product, Matrix]
    ) -> None:
        self.scratch, self.split, self.code, self.live, self.weights = scratch, split, code, live, weights
        self._own: dict[Buffer, At] = {}

    def table(self, rows: int, places: dict[Any, Place], first: bool) -> list[int | At]:
        """For a block of so many rows. The task's `first` block starts its weight gradients, and the others add."""
        split = self.split

        def place(view: Any) -> Place:
            if view is SCALARS:
                return places[view]
            found = places.get(view.buffer.name) or self._scratch(view.buffer, rows)
            return found._replace(at=found.at.plus(view.start * split.dtype.itemsize))

        entries: list[int | At] = [rows, split.T, split.span, -(-split.T // split.span)]
        for item in self.code.table:
            if isinstance(item, Loop):
                entries.append(item.width if item in self.live else 0)
            elif not isinstance(item, Product):
                entries += place(item)
            elif item in self.live:
                entries += self._product(
                    item, rows, [place(view) for view in (item.target, *item.sources)], first
                ).entries()
            else:
                entries += Stage(0, 0, [0] * PRODUCT_FIELDS).entries()
        return entries

    def _scratch(self, buffer: Buffer, rows: int) -> Place:
        split, row, levels = self.split, self.split.stride(buffer.width), buffer.levels
        if len({level[:2] for level in levels}) == 1 and all(level.round != PRODUCTS for level in levels):
            count, strides = 1, (0, 0)  # it lives only while one row goes through its loops
        elif all(level.phase == DURING for level in levels):
            count, strides = split.rows, (0, row)
        else:
            count, strides = split.rows * min(split.span, split.T), (rows * row, row)
        if buffer not in self._own:
            self._own[buffer] = self.scratch.take(count * row)
        return Place(self._own[buffer], 0, *strides)

    def _product(self, step: Product, rows: int, places: list[Place], first: bool) -> Stage:
        """The kernel fills in the addresses and the number of rows, which change from call to call."""
        split = self.split
        rows *= 1 if step.level.phase == DURING else min(split.span, split.T)
        c, a, *others = (
            Matrix(p.at, rows, width, p.row, split.dtype.itemsize) for p, width in zip(places, step.widths)
        )
        a, b = (a.T, others[0]) if others else (a, self.weights[step])
        count = product_parts(a.rows, b, split.threads) if split.heavy and len(split.tasks) == 1 else 1
        a = a if others else a._replace(rows=1)  # so that any split is by columns
        return product_stage(c, a, b, split.dtype, count, adding=bool(others) and not first)
