"""A list of kernel calls, prepared once for a set of shapes and then run on any arrays of those shapes."""

import threading
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, repeat
from operator import le
from struct import Struct
from typing import NamedTuple

import numpy as np

from minigrad import buffers
from minigrad.buffers import LINE, address, round_up
from minigrad.compiler import threads
from minigrad.compiler.cache import library

BYTE = np.dtype(np.uint8)


class At(NamedTuple):
    """A place in memory: so many bytes into one of the arrays that the script is run on.

    In an arena, they count from the first whole cache line.
    """

    array: int
    offset: int = 0
    in_arena: bool = False

    def plus(self, offset: int) -> "At":
        return self._replace(offset=self.offset + offset)


Job = Sequence[int | At]


class Stage(NamedTuple):
    """`kernel(job, task)`, for each of so many tasks."""

    kernel: int
    tasks: int
    job: Job

    def entries(self) -> Job:
        return [threads.board(), self.kernel, self.tasks, len(self.job), *self.job]


def side_by_side(lists: list[list[Stage]]) -> Stage:
    """A stage in which each task runs one of these lists of stages."""
    tables = [[entry for stage in stages for entry in stage.entries()] + [0] * (LINE // 8) for stages in lists]
    starts = accumulate(map(len, tables[:-1]), initial=len(tables))
    return Stage(library("sharing", "run_list"), len(lists), [*starts, *chain(*tables)])


class Arena:
    """Hands out places in one block of memory."""

    def __init__(self, array: int) -> None:
        self.array, self.size = array, 0

    def take(self, size: int) -> At:
        place = At(self.array, self.size, in_arena=True)
        self.size += round_up(size, LINE)
        return place

    def maker(self) -> Callable[[], np.ndarray]:
        return buffers.maker((self.size + LINE,), BYTE)


class _Spare(threading.local):
    """Scratch space, kept from call to call so that each block stays in the cache of the core that uses it."""

    kept: tuple[object, Sequence[np.ndarray]] = object(), ()  # a token that is new whenever the blocks are

    def fitting(self, sizes: list[int]) -> tuple[object, Sequence[np.ndarray]]:
        old = self.kept[1]
        if len(old) == len(sizes) and all(map(le, sizes, map(len, old))):
            return self.kept
        padded = chain(old, repeat(np.empty(0, BYTE)))
        blocks = [block if len(block) >= size else np.empty(size, BYTE) for size, block in zip(sizes, padded)]
        if sum(map(len, blocks)) > buffers.KEPT // 2:
            return object(), blocks
        self.kept = object(), blocks
        return self.kept


_spare = _Spare()


class Script:
    """Stages that run one after another, in a single native call. The tasks of a stage run side by side."""

    def __init__(self, arrays: int, threads: int) -> None:
        self.scratch = [Arena(arrays + i) for i in range(threads + 1)]  # each task's own, and last a common one
        self.threads, self.workers = threads, 0
        self._entries: list[int | At] = []

    def add(self, stage: Stage) -> None:
        self._entries += stage.entries()
        self.workers = max(self.workers, min(stage.tasks, self.threads) - 1)

    def finish(self) -> "Script":
        """Write down the template from which `sharing.start` fills in the table, in scratch space, at each call."""
        entries = [*self._entries, 0]
        entries = [len(entries), self.scratch[-1].take(8 * len(entries)), *entries]
        rows = [(e.offset, e.array, LINE if e.in_arena else 1) if isinstance(e, At) else (e, 0, 0) for e in entries]
        self._template = np.array(rows, np.int64)
        self._address, self._pack = address(self._template), Struct(f"{self.scratch[-1].array + 2}q").pack
        self._sizes = [arena.size + LINE for arena in self.scratch]
        self._fits: object = None
        self._start = threads.Kernel(library("sharing", "start"))
        return self

    def __call__(self, *arrays: np.ndarray | None) -> None:
        """Run. Nothing is checked: the arrays must have the shapes, strides and dtypes that the stages assume."""
        if self.workers:
            threads.wake(self.workers)
        token, scratch = _spare.kept
        if token is not self._fits:
            self._fits, scratch = _spare.fitting(self._sizes)
        self._start(self._pack(self._address, *map(id, arrays), *map(id, scratch)), 0)
