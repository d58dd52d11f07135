"""Small jobs around a pass. As stages of its script they cost less than NumPy calls, and run on the right thread."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from minigrad.buffers import COPIERS
from minigrad.compiler.cache import library
from minigrad.compiler.fields import COPY
from minigrad.compiler.script import At, Script, Stage
from minigrad.compiler.threads import get_threads, has_workers

Rows = tuple[At | int, int]  # the first row, and the bytes to the next


class Chore(NamedTuple):
    """COPY or ZERO so many rows, SUM them into one, ADD them to one, or CHECK them: see `fields` for the kinds.

    A check makes one number NaN if any in the rows is not finite.
    """

    kind: int
    rows: int
    width: int
    target: Rows
    source: Rows = (0, 0)


def chores_stage(chores: list[Chore], dtype: np.dtype[Any], tasks: int = 1) -> Stage:
    """The tasks share each chore by columns."""
    job: list[int | At] = [len(chores), tasks]
    for kind, rows, width, target, source in chores:
        job += [kind, rows, width, target[0], 0, 0, target[1], source[0], 0, 0, source[1]]
    return Stage(library("rows", "chores", dtype), tasks, job)


@lru_cache(1024)
def _copy_script(size: int, dtype: np.dtype[Any], threads: int) -> Script:
    script = Script(2, threads)
    script.add(chores_stage([Chore(COPY, 1, size, (At(0), 0), (At(1), 0))], dtype, threads))
    script.workers *= size * dtype.itemsize >= 1 << 22  # a smaller copy is not worth waking anyone for
    return script.finish()


def _copy_in_parts(target: np.ndarray, source: np.ndarray) -> None:
    """Copy a contiguous array, a part on each thread. Each core then has its part of a batch in its cache."""
    if has_workers():
        _copy_script(source.size, source.dtype, get_threads())(target, source)
    else:
        np.copyto(target, source)


COPIERS.update({np.dtype(dtype): _copy_in_parts for dtype in (np.float32, np.float64)})
