"""Step 6: give a pass its sizes. Cut up the batch, place each buffer, and fill in the job table."""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from minigrad.buffers import LINE, round_up
from minigrad.compiler.fields import PRODUCT_FIELDS
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.products import Matrix, product_parts, product_stage
from minigrad.compiler.schedule import DURING, PRODUCTS, Buffer, Loop, Product, Schedule, View, reads, writes
from minigrad.compiler.script import Arena, At, Job, Stage
from minigrad.compiler.threads import parts

CHUNK_ROWS = 128  # rows times steps in a chunk: tall enough for a product, small enough for the cache
BLOCK_ROWS = 48  # at most this many rows go through time together,
MOST_BLOCKS = 32  # unless that gives a task more blocks than this
CACHE_BYTES = 1 << 21  # weights larger than this do not stay near a core
BYTES_A_ROW = 250_000  # with fewer rows than this gives, reading the weights takes longer than multiplying by them


class Split(NamedTuple):
    """How the work is cut up: into a task for each thread, those into blocks of rows, and time into chunks."""

    T: int
    dtype: np.dtype[Any]
    threads: int
    tasks: list[list[range]]
    rows: int  # in the largest block
    span: int  # steps in a chunk. It is even, so that a step's parity is the same within its chunk.
    heavy: bool  # the weights are too large for each task to have its own copy

    @property
    def sums_last(self) -> bool:
        """Whether the matrices' gradients wait for all tasks, which then share their columns and need no copies.

        Their factors must still be there by then: each task's one chunk.
        """
        return self.heavy and len(self.tasks[0]) == 1 and self.span >= self.T

    def fetches_ahead(self, tape_bytes: int) -> bool:
        """Whether to ask the cache for each step's rows a step early. That slows down small tapes, and short rows."""
        return tape_bytes > max(1 << 23, 1024 * self.T * self.tasks[-1][-1].stop)

    def stride(self, width: int, spaced: bool = True) -> int:
        """Bytes from row to row in our own buffers. In a product, multiples of 512 would crowd a few cache sets."""
        size = round_up(width * self.dtype.itemsize, LINE) if width > 1 else self.dtype.itemsize
        return size + LINE * (spaced and size % 512 == 0)


def split(N: int, T: int, dtype: np.dtype[Any], threads: int, weights: int, work: int) -> Split:
    """`weights` counts the elements of all matrices, and `work` the operations in the loops for one row."""
    heavy = weights * dtype.itemsize > min(CACHE_BYTES, BYTES_A_ROW * (N + 1))
    tasks = min(N, parts(N * T * (2 * weights + 10 * work), threads))
    if heavy and 6 * tasks > N:  # too few rows each to pay for reading the weights: threads share the columns instead
        tasks = 1
    blocks = min(-(-N // (tasks * BLOCK_ROWS * (4 if heavy else 1))), MOST_BLOCKS)
    cuts = [N * i // (tasks * blocks) for i in range(tasks * blocks + 1)]
    ranges = list(map(range, cuts, cuts[1:]))
    rows = max(map(len, ranges))
    # Each chunk reads all the weights, so heavy ones need more rows to pay for that.
    tall = max(CHUNK_ROWS, min(weights // 1500, 1024)) if heavy else CHUNK_ROWS
    chunks = -(-T * rows // tall)
    span = round_up(-(-T // chunks), 2)
    return Split(T, dtype, threads, [ranges[i * blocks :][:blocks] for i in range(tasks)], rows, span, heavy)


class Place(NamedTuple):
    """Where a block's first row is, and the bytes to the next chunk, step and row."""

    at: At
    chunk: int = 0
    step: int = 0
    row: int = 0


def live_steps(schedule: Schedule, wanted: Container[Any]) -> list[Loop | Product]:
    """The steps that lead to a buffer whose name is wanted. The others stay in the code, with nothing to do."""
    live: list[Loop | Product] = []
    needed: set[Buffer] = set()
    for step in reversed(schedule.steps):
        if any(view.buffer in needed or view.buffer.name in wanted for view in writes(step)):
            live.append(step)
            needed.update(view.buffer for view in reads(step))
    return live


class Layout:
    """One task's tables. Buffers that are given no place get scratch space, as little as their lifetime allows."""

    def __init__(self, scratch: Arena, split: Split, code: Code, flags: tuple[int, bool, bool]) -> None:
        self.scratch, self.split, self.code, self.flags = scratch, split, code, flags  # from WRAP on
        self._rooms: dict[Any, At] = {}

    def room(self, name: Any, rows: int, width: int) -> Place:
        """Scratch space for so many rows. All the task's blocks get the same for the same name."""
        row = self.split.stride(width)
        if name not in self._rooms:
            self._rooms[name] = self.scratch.take(rows * row)
        return Place(self._rooms[name], row=row)

    def table(
        self, rows: int, places: dict[Any, Place], live: list[Any], weights: dict[Any, Matrix], first: bool
    ) -> Job:
        """For a block of so many rows. The task's `first` block starts its weight gradients, and the others add."""
        split = self.split
        entries: list[int | At] = [rows, split.T, split.span, -(-split.T // split.span), *self.flags]
        for item in self.code.table:
            if isinstance(item, Loop):
                entries.append(item.width if item in live else 0)
            elif not isinstance(item, Product):
                entries += places[item] if item is SCALARS else self._place(item, rows, places)
            elif item in live:
                threads = split.threads if split.heavy and len(split.tasks) == 1 else 1
                entries += self.product(item, rows, places, weights.get(item), threads, first).entries()
            else:
                entries += Stage(0, 0, [0] * PRODUCT_FIELDS).entries()
        return entries

    def _place(self, view: View, rows: int, places: dict[Any, Place]) -> Place:
        found = places.get(view.buffer.name) or self._temporary(view.buffer, rows)
        return found._replace(at=found.at.plus(view.start * self.split.dtype.itemsize))

    def _temporary(self, buffer: Buffer, rows: int) -> Place:
        split, levels = self.split, buffer.levels
        if len(levels) == 1 and all(level.round != PRODUCTS for level in levels):
            return Place(self.room(buffer, 1, buffer.width).at)  # it lives only while one row goes through its loops
        if all(level.phase == DURING for level in levels):
            return self.room(buffer, split.rows, buffer.width)
        place = self.room(buffer, split.rows * min(split.span, split.T), buffer.width)
        return place._replace(step=rows * place.row)

    def product(
        self, step: Product, rows: int, places: dict[Any, Place], weight: Matrix | None, threads: int, first: bool
    ) -> Stage:
        """For the first step or chunk. A kernel fills in the addresses and the number of rows for the others."""
        split, size = self.split, self.split.dtype.itemsize
        found = [self._place(view, rows, places) for view in (step.target, *step.sources)]
        rows *= 1 if step.level.phase == DURING else min(split.span, split.T)
        c, a, *other = (Matrix(place.at, rows, width, place.row, size) for place, width in zip(found, step.widths))
        if weight is None:
            return product_stage(c, a.T, other[0], split.dtype, product_parts(a.columns, other[0], threads), not first)
        one_row = a._replace(rows=1)  # so that any split is by columns
        return product_stage(c, one_row, weight, split.dtype, product_parts(rows, weight, threads))
