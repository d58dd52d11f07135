"""Step 6: give a pass its sizes. Split the batch into tasks, place each buffer, and fill in the job table."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.buffers import LINE
from minigrad.compiler.fields import PRODUCT_FIELDS
from minigrad.compiler.generate import SCALARS, Code
from minigrad.compiler.products import Matrix, product_parts, product_stage, round_up
from minigrad.compiler.schedule import DURING, PRODUCTS, Buffer, Loop, Product, Schedule, View, reads, writes
from minigrad.compiler.script import Arena, At, Script, Stage
from minigrad.compiler.threads import board, parts

CHUNK_ROWS = 96  # rows times steps in a chunk: tall enough for a product, small enough for the cache
TASK_ROWS = 48  # a task takes at most about this many rows


class Split(NamedTuple):
    """How the work is cut up. Both passes use the same, since they share the tapes."""

    N: int
    T: int
    dtype: np.dtype[Any]
    threads: int
    tasks: list[range]  # the rows of each
    span: int  # steps in a chunk. It is even, so that a step's parity is the same within its chunk.

    def stride(self, width: int) -> int:
        """Bytes from row to row in our own buffers. Multiples of 512 would crowd into a few cache sets."""
        size = round_up(width * self.dtype.itemsize, LINE) if width > 1 else self.dtype.itemsize
        return size + LINE * (size % 512 == 0)


def split(N: int, T: int, dtype: np.dtype[Any], threads: int, weights: int, width: int) -> Split:
    """`weights` counts the elements of all matrices, and `width` those that the loops handle for one row."""
    count = min(N, parts(N * T * (2 * weights + 40 * width), threads))
    big = weights * dtype.itemsize > 1 << 21
    if big and 24 * count > N:  # too few rows each to pay for reading the weights: share out their columns instead
        count = 1
    elif not big:
        count *= -(-N // (count * TASK_ROWS))
    tasks = [range(N * i // count, N * (i + 1) // count) for i in range(count)]
    return Split(N, T, dtype, threads, tasks, round_up(-(-CHUNK_ROWS * (4 if big else 1) // len(tasks[-1])), 2))


class Place(NamedTuple):
    """Where a buffer's first row is, and the bytes to the next step and row. A tape's steps depend on the task."""

    at: At
    step: int
    row: int


def live_steps(schedule: Schedule, wanted: Callable[[Buffer], bool]) -> set[Loop | Product]:
    """The steps that lead to a wanted buffer. The others stay in the code, but are given nothing to do."""
    live: set[Loop | Product] = set()
    needed: set[Buffer] = set()
    for step in reversed(schedule.steps):
        if any(view.buffer in needed or wanted(view.buffer) for view in writes(step)):
            live.add(step)
            needed.update(view.buffer for view in reads(step))
    return live


def add_pass(
    script: Script,
    kernel: int,
    code: Code,
    live: set[Loop | Product],
    split: Split,
    places: dict[Any, Place],
    weights: dict[Product, Matrix],
) -> None:
    """Append a pass. Buffers that have no place yet get scratch space, as little as their lifetime allows."""
    job: list[int | At] = []
    for rows in split.tasks:
        task = _Task(script.scratch, split, rows, places)
        entries: list[int | At] = [len(rows), split.T, split.span, -(-split.T // split.span)]
        for item in code.table:
            if isinstance(item, Loop):
                entries.append(item.width if item in live else 0)
            elif isinstance(item, Product):
                stage = task.product(item, weights[item]) if item in live else Stage(0, 0, [0] * PRODUCT_FIELDS)
                entries += [board(), *stage.entries()]
                script.threads = max(script.threads, stage.tasks)
            else:
                entries += task.view(item)
        job += entries + [0] * (code.size - len(entries))
    script.add(Stage(kernel, len(split.tasks), job), split.threads)


class _Task:
    def __init__(self, scratch: Arena, split: Split, rows: range, places: dict[Any, Place]) -> None:
        self.scratch, self.split, self.rows, self.places = scratch, split, rows, places
        self.own: dict[Buffer, list[Any]] = {}

    def view(self, view: Any) -> list[Any]:
        """Its address, and the bytes to the next chunk, step and row."""
        if view is SCALARS:
            return [self.places[view].at, 0, 0, 0]
        buffer, split, first, count = view.buffer, self.split, self.rows.start, len(self.rows)
        if buffer not in self.places:
            if buffer not in self.own:
                self.own[buffer] = self._scratch(buffer)
            at, *strides = self.own[buffer]
        elif buffer.role in ("own", "tape"):  # each task has its own stretch of a tape, step after step
            at, _, row = self.places[buffer]
            at, strides = at.plus(first * split.T * row), [split.span * count * row, count * row, row]
        else:
            at, step, row = self.places[buffer]
            at, strides = at.plus(first * row), [0 if buffer.role == "carry" else split.span * step, step, row]
        return [at.plus(view.start * split.dtype.itemsize), *strides]

    def _scratch(self, buffer: Buffer) -> list[Any]:
        row, count, levels = self.split.stride(buffer.width), len(self.rows), buffer.levels
        if len({level[:2] for level in levels}) == 1 and all(level.round != PRODUCTS for level in levels):
            return [self.scratch.take(row), 0, 0, 0]  # it lives only while one row goes through its loops
        if all(level.phase == DURING for level in levels):
            return [self.scratch.take(count * row), 0, 0, row]
        return [self.scratch.take(min(self.split.span, self.split.T) * count * row), 0, count * row, row]

    def product(self, step: Product, weight: Matrix) -> Stage:
        split, size = self.split, self.split.dtype.itemsize
        rows = len(self.rows) * (1 if step.level.phase == DURING else min(split.span, split.T))
        a, c = (self._matrix(view, size) for view in (step.source, step.target))
        count = product_parts(rows, weight, split.threads) if len(split.tasks) == 1 else 1
        return product_stage(c, a, weight, split.dtype, count)

    def _matrix(self, view: View, size: int) -> Matrix:
        """With one row, so that any split is by columns. The kernel fills in the address and the real number."""
        at, _, _, row = self.view(view)
        return Matrix(at, 1, 0, row, size)
