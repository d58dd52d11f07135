"""From steps to the table of integers that runs them: each kernel's address, followed by its sizes and addresses."""

import ctypes
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from minigrad.buffers import LINE, round_up
from minigrad.compiler.lowering.arena import Arena
from minigrad.compiler.lowering.steps import Ending, KernelStep, Loop, NumpyCall, Parallel, Product, Repeat, Step
from minigrad.compiler.lowering.to_kernel import to_kernel
from minigrad.compiler.lowering.views import Counter, View
from minigrad.compiler.passes.machine import Machine
from minigrad.runtime import job_layout, threads
from minigrad.runtime.cache import library, loop_kernel
from minigrad.runtime.durations import nanoseconds
from minigrad.runtime.numpy_calls import Callback

LONG_STEP = 10**6  # nanoseconds. A longer step is a repeat of one round, since only repeats look for signals.


class Timer(NamedTuple):
    """Ticks that one loop or product took in one task, over all its rounds, and then the number of those."""

    step: KernelStep
    tasks: int  # that ran side by side
    ticks: np.ndarray


class Linker:
    """Builds the `template` of a program. If it `is_timed`, each loop and product adds to one of the `timers`."""

    def __init__(self, steps: Sequence[Step], machine: Machine, is_timed: bool = False) -> None:
        self.machine, self.is_timed = machine, is_timed
        self.timers: list[Timer] = []
        self.constants: list[object] = []  # the table has their addresses, so they must stay alive
        self.workers = 0
        self.whole = np.zeros(2, np.int64)  # the ticks of the whole program

        self._table: list[int] = [0] * job_layout.FIRST_STAGE
        self._table[job_layout.THIS_THREAD : job_layout.FIRST_COUNTDOWN] = _python_functions(
            job_layout.PYTHON_FUNCTIONS
        )
        self._table[job_layout.FIRST_COUNTDOWN] = job_layout.BETWEEN_SIGNALS
        self._countdowns = [job_layout.FIRST_COUNTDOWN]  # the entry of each task's. The first task is the caller's own.
        self._task = 0
        self._addresses: list[tuple[int, int]] = []  # an entry of the table, and the entry of the call that it is from
        self._in_arena: list[int] = []  # entries that count from the end of the table
        self._arenas: list[tuple[Arena, int]] = []  # at each depth, and where it begins
        self._rounds: dict[Counter, range] = {}  # the values that each counter takes here
        self._moves: dict[Counter, list[int]] = {}  # for each open repeat: entries, each with what a round adds to it
        self._tasks = 1
        self._kernels: dict[Loop, tuple[int, list[int | View]]] = {}  # tasks have the same loops

        arena = Arena(steps)
        with self._timing(self.whole):
            self._stages(steps, arena, 0)
        self._table.append(0)
        table_bytes = round_up(8 * len(self._table), LINE)
        for entry in self._in_arena:
            self._table[entry] += table_bytes
        self.arena_bytes = table_bytes + arena.size
        pairs = [number for pair in self._addresses for number in pair]
        self.template = np.array([len(self._table), len(self._addresses), *self._table, *pairs], np.int64)
        del self._table, self._addresses, self._in_arena, self._kernels

    @contextmanager
    def _stage(self, kernel: int) -> Iterator[int]:
        """What is appended meanwhile is the kernel's job. Gives the entry at which that begins."""
        self._table += [kernel, 0]
        yield (job := len(self._table))
        self._table[job - 1] = len(self._table) - job

    @contextmanager
    def _timing(self, ticks: np.ndarray) -> Iterator[None]:
        if not self.is_timed:
            yield
            return
        with self._stage(library("stages", "timed")):
            self._table.append(ticks.ctypes.data)
            yield
            self._table.append(0)

    @contextmanager
    def _shared(self, kernel: int, tasks: int) -> Iterator[int]:
        """A stage of so many tasks."""
        self.workers = max(self.workers, min(tasks, self.machine.threads) - 1)
        with self._stage(kernel if tasks == 1 else library("sharing", "share")):
            if tasks > 1:
                self._table += [threads.board(), tasks, kernel]
                self._entry_address(0)
            yield len(self._table)

    def _stages(self, steps: Sequence[Step], arena: Arena, start: int) -> None:
        self._arenas.append((arena, start))
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step, arena.inner[step][0], start + arena.offsets[step])
            elif isinstance(step, Parallel):
                self._parallel(step, arena.inner[step], start + arena.offsets[step])
            else:
                rounds = prod(map(len, self._rounds.values()))
                ticks = np.zeros(16 * self.is_timed, np.int64)  # a cache line to itself
                self.timers += [Timer(step, self._tasks, ticks)] * self.is_timed
                is_long = (time := nanoseconds([step], self.machine)) > LONG_STEP
                with (
                    self._repeating(Repeat(Counter(1), range(1), []), time) if is_long else nullcontext(),
                    self._timing(ticks),
                ):
                    if isinstance(step, Loop):
                        self._loop(step, rounds * self._tasks)
                    else:
                        self._product(step) if isinstance(step, Product) else self._numpy_call(step)
        self._arenas.pop()

    @contextmanager
    def _repeating(self, repeat: Repeat, round_time: int) -> Iterator[list[int]]:
        """The stages that are appended meanwhile are repeated. Gives a list for their moves."""
        moves: list[int] = []
        with self._stage(library("stages", "repeat")) as job:
            self._table += [-1 if repeat.ending is Ending.NEVER else len(repeat.rounds), repeat.flushes_denormals, 0, 0]
            self._entry_address(0)
            self._entry_address(self._countdowns[self._task])
            self._table += [round_time, repeat.ending is Ending.TAPE_IS_FULL]
            self._address(repeat.test) if repeat.test else self._table.append(0)
            yield moves
            self._table.append(0)
            self._table[job + job_layout.FIRST_MOVE] = len(self._table) - job
            self._table += [number - job if k % 2 == 0 else number for k, number in enumerate(moves)]
            self._table[job + job_layout.END_OF_MOVES] = len(self._table) - job

    def _repeat(self, repeat: Repeat, arena: Arena, start: int) -> None:
        round_time = nanoseconds(repeat.steps, self.machine)
        with self._repeating(repeat, round_time) as moves:
            self._rounds[repeat.counter], self._moves[repeat.counter] = repeat.rounds, moves
            self._stages(repeat.steps, arena, start)
            del self._rounds[repeat.counter], self._moves[repeat.counter]

    def _parallel(self, parallel: Parallel, arenas: Sequence[Arena], start: int) -> None:
        outer_rounds, self._tasks = self._rounds, len(parallel.tasks)
        with self._shared(library("stages", "run_task"), len(parallel.tasks)) as job:
            self._table += [0] * len(parallel.tasks)
            for k, (task, arena) in enumerate(zip(parallel.tasks, arenas)):
                self._table += [0] * (-len(self._table) % 16)  # repeats write to the table, so tasks share no line
                if k == len(self._countdowns):
                    self._countdowns.append(len(self._table))
                    self._table += [job_layout.BETWEEN_SIGNALS, *[0] * 7]
                self._task = k
                self._table[job + k] = len(self._table) - job
                self._rounds = outer_rounds | {counter: range(n, n + 1) for counter, n in task.numbers.items()}
                self._stages(task.steps, arena, start)
                self._table.append(0)
                start += arena.size
        self._rounds, self._tasks, self._task = outer_rounds, 1, 0

    def _entry_address(self, entry: int) -> None:
        """Append the address of one of the table's own entries."""
        self._addresses.append((len(self._table), job_layout.ARENA))
        self._table.append(8 * entry)

    def _address(self, view: View) -> None:
        buffer, entry, itemsize = view.buffer.memory, len(self._table), view.dtype.itemsize
        offset = itemsize * (view.offset + sum(stride * self._rounds[counter].start for counter, stride in view.moves))
        if buffer.data is not None:
            self.constants.append(buffer.data)
            offset += buffer.data.ctypes.data
        elif buffer.argument is not None:
            self._addresses.append((entry, job_layout.ARRAYS + buffer.argument))
        elif buffer.is_in_arena:
            arena, start = self._arenas[buffer.depth]
            offset += start + arena.offsets[buffer]
            self._addresses.append((entry, job_layout.ARENA))
            self._in_arena.append(entry)
        self._table.append(offset)
        for counter, stride in view.moves:
            if stride and counter in self._moves:
                self._moves[counter] += [entry, stride * itemsize]

    def _check_bounds(self, view: View, extents: Sequence[tuple[int, int]]) -> None:
        """Kernels check nothing, so no view may reach outside its buffer. `extents` are sizes with their strides."""
        low = high = view.offset
        for size, stride in extents:
            low, high = (low, high + (size - 1) * stride) if stride > 0 else (low + (size - 1) * stride, high)
        for counter, stride in view.moves:
            first, last = sorted((self._rounds[counter][0] * stride, self._rounds[counter][-1] * stride))
            low, high = low + first, high + last
        assert 0 <= low <= high < view.buffer.size, f"elements {low} to {high} of a buffer of {view.buffer.size}"

    def _loop(self, loop: Loop, rounds: int) -> None:
        for statement in loop.statements:
            if statement.view:
                self._check_bounds(
                    statement.view, [*zip(loop.sizes, statement.view.strides, strict=True), *statement.tables]
                )
        if loop not in self._kernels:
            kernel, entries = to_kernel(loop, self.machine.vector_bytes, rounds)
            self._kernels[loop] = loop_kernel(kernel), entries
        address, entries = self._kernels[loop]
        with self._stage(address):
            self._entry_address(job_layout.ALARM)
            for entry in entries:
                self._address(entry) if isinstance(entry, View) else self._table.append(entry)

    def _numpy_call(self, call: NumpyCall) -> None:
        self.constants.append(callback := Callback(call))
        with self._stage(library("callbacks", "call_python")):
            self._table += [*_python_functions(job_layout.CALLING_FUNCTIONS), _address_of(callback)]
            self._entry_address(0)
            for view, shape in (*call.operands, call.result):
                if prod(shape):
                    self._check_bounds(view, [*zip(shape, view.strides, strict=True)])
                self._address(view) if prod(shape) else self._table.append(0)

    def _product(self, product: Product) -> None:
        """Its tasks each take a range of c's longer side."""
        (M, K, N), b, c, size = product.sizes, product.b, product.c, product.c.dtype.itemsize
        a, packs, panel = product.a or b, product.a is None, self.machine.panel(size)
        for view, shape, is_packed in (b, (K, N), product.is_packed), (c, (K, N) if packs else (M, N), packs):
            self._check_bounds(view, [(K * round_up(N, panel), 1)] if is_packed else [*zip(shape, view.strides)])
        if not packs:
            self._check_bounds(a, [*zip((M, K), a.strides)])

        rows, columns = M, N
        if N >= M:
            columns = round_up(-(-N // product.tasks), panel if packs else self.machine.lanes(size))
        else:
            rows = round_up(-(-M // product.tasks), self.machine.tile_rows)
        with self._shared(library("product", "product", c.dtype), max(-(-M // rows), -(-N // columns))):
            self._address(a)
            self._table += [0, 0] if packs else [stride * size for stride in a.strides]
            self._address(b)
            self._table += [0, 0] if product.is_packed else [stride * size for stride in b.strides]
            self._address(c)
            self._table += [
                0 if packs else c.strides[0] * size,
                M,
                K,
                N,
                rows if rows < M else 0,
                columns,
                product.adds,
                0,
            ]
            if self._moves:
                self._moves[next(reversed(self._moves))] += [len(self._table) - 1, 1]


def _address_of(thing: object) -> int:
    return ctypes.c_void_p.from_buffer(ctypes.py_object(thing)).value or 0


@cache
def _python_functions(names: Sequence[str]) -> list[int]:
    functions = [getattr(ctypes.pythonapi, name) for name in names]
    return [ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions]
