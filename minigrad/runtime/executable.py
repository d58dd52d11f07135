"""A graph as native code: one call, from arrays to new arrays."""

import ctypes
import operator
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from time import perf_counter

import numpy as np

from minigrad import buffers
from minigrad.compiler.graphs.graph import Graph
from minigrad.compiler.lowering import steps
from minigrad.compiler.rolling.rolling import PythonLoop
from minigrad.compiler.schedule import optimise, schedule
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.runtime import job_layout, room, threads
from minigrad.runtime.cache import library
from minigrad.runtime.cpu import cpu
from minigrad.runtime.linking import Linker
from minigrad.runtime.timing import Timing, timings

_as_ctypes: Callable[[Array], ctypes.Array[ctypes.c_char]] = (ctypes.c_char * 0).from_buffer
_shape_and_dtype = operator.attrgetter("shape", "dtype")
_Start = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)  # it lets go of the GIL itself: see `signals.py`


class Executable:
    """It is planned and linked on first use, and again for another thread count or for inputs that lie transposed."""

    def __init__(self, graph: Graph, tape_bytes: int | None = None) -> None:
        graph.check()
        self.graph, self._tape_bytes = graph, tape_bytes or room.FIRST_TAPE
        self._roomier: Executable | None = None  # for the calls whose loops take more steps than the tapes hold
        self._types = [*map(_shape_and_dtype, graph.inputs)]
        self._makers = [
            partial(np.empty if y.nbytes < buffers.SMALL else buffers.empty, y.shape, y.dtype) for y in graph.outputs
        ]
        self._optimised: dict[int, Graph] = {}
        self._linked: dict[tuple[int, tuple[int, ...], bool], Linked] = {}

    def optimised(self, thread_count: int) -> Graph:
        if thread_count not in self._optimised:
            self._optimised[thread_count] = optimise(
                self.graph, cpu().machine._replace(threads=thread_count), self._tape_bytes
            )
        return self._optimised[thread_count]

    def adopt(self, thread_count: int, optimised: Graph) -> None:
        """Take this for the optimised graph, when that is known already."""
        self._optimised[thread_count] = optimised

    def steps(self, thread_count: int, transposed: Sequence[int] = ()) -> list[steps.Step]:
        return schedule(self.optimised(thread_count), cpu().machine._replace(threads=thread_count), transposed)

    @property
    def text(self) -> str:
        """The loops and products that a call runs."""
        return steps.text(self.steps(threads.get_threads()))

    def __call__(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        if (types := [*map(_shape_and_dtype, arrays)]) != self._types:  # kernels would read outside them
            raise TypeError(f"compiled code for {self._types} was given {types}")
        outputs = [*map(operator.call, self._makers)]
        transposed: tuple[int, ...] = ()
        try:  # the quickest way to an address, for arrays that are contiguous and writable
            addresses = [*map(ctypes.addressof, map(_as_ctypes, (*arrays, *outputs)))]
        except (TypeError, ValueError):
            arrays = [x if x.flags.c_contiguous and type(x) is np.ndarray else _without_gaps(x) for x in arrays]
            transposed = tuple([k for k, x in enumerate(arrays) if not x.flags.c_contiguous])
            addresses = [*map(_address, (*arrays, *outputs))]

        watchers = mode.current().watchers
        observers = [watcher for watcher in watchers if isinstance(watcher, Observer)] if watchers else ()
        key = threads.get_threads(), transposed, bool(observers)
        if (linked := self._linked.get(key)) is None:
            linker = Linker(self.steps(*key[:2]), cpu().machine._replace(threads=key[0]), key[2])
            linked = self._linked[key] = Linked(linker)
        call = array("q", [linked.template, 0, *addresses])
        if observers:
            for observer in observers:
                observer.holds(outputs, linked.arena_bytes)
            for timing in linked.run_timed(call):
                for observer in observers:
                    observer.ran(timing)
        else:
            linked.run(call)
        if call[job_layout.TEMPLATE] == job_layout.TAPE_IS_FULL:
            self._roomier = self._roomier or Executable(
                self.graph, room.larger_tape(self._tape_bytes, linked.arena_bytes)
            )
            return self._roomier(arrays)
        if call[job_layout.TEMPLATE]:  # the alarm. NumPy raises the error, in its own words.
            with np.errstate(all="ignore"):
                return [np.array(y, order="C") for y in self.graph(*arrays)]
        return outputs


class Observer(mode.Watcher):
    """A watcher that is told what ran inside compiled code."""

    def ran(self, timing: Timing) -> None:
        raise NotImplementedError

    def holds(self, outputs: Sequence[np.ndarray], scratch: int) -> None:
        """Compiled code is about to fill these new arrays, with this many bytes of memory of its own."""

    def has_loops(self, loops: Sequence[PythonLoop]) -> None:
        """Compiled code is about to run that was traced from these loops."""


class Linked:
    def __init__(self, linker: Linker) -> None:
        self._linker, self.template, self.arena_bytes = linker, linker.template.ctypes.data, linker.arena_bytes
        self._start = _Start(library("stages", "start"))

    def run(self, call: "array[int]") -> None:
        if self._linker.workers:
            threads.wake(self._linker.workers)
        arena, home = buffers.borrow(self.arena_bytes)
        call[job_layout.ARENA] = arena.address
        self._start(call.buffer_info()[0], 0)
        home.append(arena)

    def run_timed(self, call: "array[int]") -> list[Timing]:
        start = perf_counter()
        self.run(call)
        return timings(self._linker, perf_counter() - start)


def _address(x: np.ndarray) -> int:
    return ctypes.addressof(_as_ctypes(x)) if x.flags.carray else x.ctypes.data


def _without_gaps(x: np.ndarray) -> np.ndarray:
    """x, or a copy, in C's order. A large transposed matrix stays as it is, since reordering it would be slow."""
    x = np.asarray(x)
    if x.flags.c_contiguous or (x.flags.f_contiguous and x.ndim == 2 and x.size > 1024):
        return x
    result = buffers.empty(x.shape, x.dtype)
    result[...] = x
    return result
