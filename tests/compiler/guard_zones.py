"""Kernels check no bounds. One that strays is caught inside `guard_zones()`, or by `pytest --guard-zones`.

No two buffers of the arena share memory, and the gaps between them must stay as they were. Each input and output
touches a page that may not be read, so a step beyond it ends the process. Inputs cannot be written.
Memory starts out as NaN, so that reading what was never written shows in the result.
"""

import ctypes
import mmap
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, count
from math import prod
from unittest.mock import patch

import numpy as np

from minigrad.buffers import round_up
from minigrad.compiler.lowering import arena
from minigrad.runtime import executable, job_layout, threads
from minigrad.runtime.executable import Executable, Linked
from minigrad.runtime.linking import Linker

CANARY = 0xFF  # any float that is made of these bytes is NaN
GAP = 256
PAGE = mmap.PAGESIZE

can_guard = hasattr(mmap, "PROT_READ")  # Windows has other calls for this
_turns = count()


def _protect(address, size, access):
    if size:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(size), access) == 0


class Fenced:
    """An array in pages of its own, between two that may not be touched. It lies against the first or the last."""

    def __init__(self, shape, dtype, at_end, order="C"):
        size = prod(shape) * np.dtype(dtype).itemsize
        whole = np.frombuffer(mmap.mmap(-1, round_up(size, PAGE) + 2 * PAGE), np.uint8)
        self.pages = whole[PAGE:-PAGE]
        self.pages[:] = CANARY
        start = len(self.pages) - size if at_end else 0
        self.spare = self.pages[:start] if at_end else self.pages[size:]
        self.array = np.ndarray(shape, dtype, whole, PAGE + start, order=order)
        for fence in whole[:PAGE], whole[-PAGE:]:
            _protect(fence.ctypes.data, PAGE, 0)


def _apart(spans, sizes):
    return dict(zip(spans, accumulate([sizes[thing] + GAP for thing in spans], initial=GAP)))


class NotingLinker(Linker):
    """It notes where each of the arena's buffers lies, in bytes after the table."""

    def __init__(self, *args, **options):
        self.extents = set()
        with patch.object(arena, "place", _apart):
            super().__init__(*args, **options)

    def _address(self, view):
        super()._address(view)
        buffer = view.buffer.memory
        if buffer.is_in_arena:
            layout, start = self._arenas[buffer.depth]
            self.extents.add((start + layout.offsets[buffer], buffer.size * buffer.dtype.itemsize))


def _run(linked, call):
    linker = linked._linker
    arena = Fenced((linker.arena_bytes + GAP,), np.uint8, at_end=False)
    threads.wake(linker.workers)
    call[job_layout.ARENA] = arena.array.ctypes.data
    linked._start(call.buffer_info()[0], 0)
    if isinstance(linker, NotingLinker):  # otherwise it was linked before the guard zones were set up
        after_table = arena.pages[round_up(8 * int(linker.template[0]), 64) :]
        for start, size in linker.extents:
            after_table[start : start + size] = CANARY
        assert (after_table == CANARY).all(), "a kernel wrote outside the arena's buffers"


def _call(call, self, arrays):
    at_end, outputs = next(_turns) % 3 > 0, []

    def guarded_input(x):
        x = np.asarray(x)
        if not x.flags.forc:  # it will be copied
            return x
        fenced = Fenced(x.shape, x.dtype, at_end, "F" if x.flags.fnc else "C")
        fenced.array[...] = x
        _protect(fenced.pages.ctypes.data, len(fenced.pages), mmap.PROT_READ)
        return fenced.array

    def guarded_output(y):
        outputs.append(Fenced(y.shape, y.dtype, at_end))
        return outputs[-1].array

    twin = object.__new__(type(self))  # other threads may be calling the executable itself
    vars(twin).update(vars(self), _makers=[partial(guarded_output, y) for y in self.graph.outputs])
    results = call(twin, [*map(guarded_input, arrays)])
    assert all((y.spare == CANARY).all() for y in outputs), "a kernel wrote outside an output"
    return [*map(np.array, results)]


@contextmanager
def guard_zones():
    call = Executable.__call__
    with (
        patch.object(Executable, "__call__", lambda self, arrays: _call(call, self, arrays)),
        patch.object(Linked, "run", _run),
        patch.object(executable, "Linker", NotingLinker),
    ):
        yield
