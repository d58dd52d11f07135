"""A list of kernel calls, prepared once for a set of shapes and then run on any arrays of those shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad import buffers
from minigrad.buffers import LINE, address
from minigrad.compiler import fields, threads

BYTE = np.dtype(np.uint8)


class At(NamedTuple):
    """A place in memory: so many bytes into one of the arrays that the script is run on, or into its scratch space."""

    array: int
    offset: int = 0

    def plus(self, offset: int) -> "At":
        return At(self.array, self.offset + offset)


SCRATCH = -1
Job = Sequence[int | At]


class Stage(NamedTuple):
    """`kernel(job, task)`, for each of so many tasks."""

    kernel: int
    tasks: int
    job: Job

    def entries(self) -> Job:
        return [self.kernel, self.tasks, len(self.job), *self.job]


class Arena:
    """Hands out places in one block of memory."""

    def __init__(self, array: int) -> None:
        self.array, self.size = array, 0

    def take(self, size: int) -> At:
        place = At(self.array, self.size)
        self.size += -(-size // LINE) * LINE
        return place

    def allocate(self) -> np.ndarray:
        block = buffers.empty((self.size + LINE,), BYTE)
        return block[-address(block) % LINE :]


class Script:
    """Stages that run one after another, in a single native call. The tasks of a stage run side by side."""

    def __init__(self) -> None:
        self.scratch = Arena(SCRATCH)
        self.threads = 1
        self._entries: list[int | At] = [threads.board()]
        self._table = self._arrays = np.empty(0, np.int64)

    def add(self, stage: Stage, most_threads: int) -> None:
        self._entries += stage.entries()
        self.threads = max(self.threads, min(stage.tasks, most_threads))

    def finish(self) -> "Script":
        entries = [e if isinstance(e, At) else At(-2, e) for e in [*self._entries, 0]]
        self._arrays, self._table = np.array(entries, np.int64).T.copy()
        self._share = threads.Kernel(int(threads._board[fields.SHARE]))
        return self

    def __call__(self, *arrays: np.ndarray) -> None:
        """Run. Nothing is checked: the arrays must have the shapes, strides and dtypes that the stages assume."""
        if self.threads > 1:
            threads.wake(self.threads - 1)
        scratch = self.scratch.allocate() if self.scratch.size else self._table
        table = np.array([*map(address, arrays), 0, address(scratch)])[self._arrays]
        table += self._table
        self._share(address(table), -1)
