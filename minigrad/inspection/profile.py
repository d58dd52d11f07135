"""Time and memory by op, and time by product and loop inside compiled code."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import TypeVar
from weakref import ref

import numpy as np

from minigrad.compiler.graphs.lines import BackwardLine
from minigrad.compiler.rolling.rolling import PythonLoop
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Hub
from minigrad.engine.node import Node, Shares
from minigrad.engine.op import Op
from minigrad.engine.sums import Gradient
from minigrad.engine.tensor import value_of
from minigrad.runtime.executable import Observer
from minigrad.runtime.timing import Timing
from minigrad.tables import html_table, text_table
from minigrad.tree import leaves

Result = TypeVar("Result")
Table = tuple[Sequence[str], list[list[str]]]  # headings and rows
SUMMED = "calls", "forward", "backward", "bytes"
SHORT = 8  # the rows of each table that a notebook shows


@dataclass
class Row:
    """One op's totals: seconds spent, and bytes that graphs held for it, though perhaps not all at once."""

    op: str
    calls: int = 0
    forward: float = 0.0
    backward: float = 0.0
    bytes: int = 0


@dataclass
class ProfilePart:
    """The totals of one product or fused loop in compiled code. A function such as `exp` counts as one operation."""

    what: str
    is_backward: bool
    file: str
    line: int
    seconds: float = 0.0
    operations: int = 0

    @property
    def gflops(self) -> float:
        """Billions of operations a second."""
        return self.operations / self.seconds / 1e9 if self.seconds else 0.0


class Holdings:
    """Counts the memory behind arrays, each block once, from when it is first seen until it is freed."""

    def __init__(self) -> None:
        self.now = self.peak = 0
        self._blocks: dict[int, ref[np.ndarray]] = {}

    def add(self, arrays: Iterable[Array], scratch: int = 0) -> int:
        """The bytes that are new. `scratch` more are in use beside them for a moment."""
        new = 0
        for key, block in _blocks_behind(arrays).items():
            if key not in self._blocks:
                self._blocks[key] = ref(block, partial(self._freed, key, block.nbytes))
                new += block.nbytes
        self.now += new
        self.peak = max(self.peak, self.now + scratch)
        return new

    def _freed(self, key: int, size: int, _: object) -> None:
        del self._blocks[key]
        self.now -= size


def _blocks_behind(values: Iterable[Array]) -> dict[int, np.ndarray]:
    """The arrays that own the memory of these tensors and views, by their ids."""
    blocks = {}
    for array in map(value_of, values):
        if isinstance(array, np.ndarray):
            while isinstance(array.base, np.ndarray):
                array = array.base
            blocks[id(array)] = array
    return blocks


class Profile(Observer):
    """What `profile()` measured. Print it for tables.

    As data, `rows` has a row for each op, `self[op]` is one of them, `parts` has what ran inside `scan` and `jit`,
    `loops` has the Python loops that `jit` traced, and `peak_bytes` is the most memory that was held at once.
    """

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        self._parts: dict[tuple[str, bool, str, int], ProfilePart] = {}
        self._loops: set[PythonLoop] = set()
        self._is_backward = False
        self._by_graphs, self._by_all = Holdings(), Holdings()  # the second counts gradients and compiled code too
        self._inner = 0.0  # seconds already given to ops that ran inside the current one

    @property
    def rows(self) -> list[Row]:
        """One row per op, slowest first."""
        return sorted(self._rows.values(), key=lambda row: -row.forward - row.backward)

    @property
    def parts(self) -> list[ProfilePart]:
        """The products and loops of compiled code: the forward ones and then the backward ones, slowest first."""
        return sorted(self._parts.values(), key=lambda part: (part.is_backward, -part.seconds))

    @property
    def loops(self) -> list[PythonLoop]:
        """The Python loops in compiled code. Each has `file`, `line`, `steps`, `is_rolled`, and else `why_not`."""
        return sorted(self._loops)

    @property
    def peak_bytes(self) -> int:
        """The most that was held at once: what graphs saved, the gradients in hand, and compiled code's memory."""
        return self._by_all.peak

    def __getitem__(self, op: str) -> Row:
        return self._rows[op]

    def __repr__(self) -> str:
        return "\n\n".join([*(text_table(*table) for table in self._tables(len(self._rows), 100)), self._peak()])

    def _repr_html_(self) -> str:
        return "".join(html_table(*table) for table in self._tables(SHORT, SHORT)) + f"<p>{self._peak()}</p>"

    def _peak(self) -> str:
        return f"Graphs and compiled code held at most {self.peak_bytes:,} bytes at once."

    def _tables(self, most_ops: int, most_parts: int) -> Iterator[Table]:
        if self._rows or not self._parts:
            yield self._by_op(most_ops)
        if self._parts:
            yield self._inside(most_parts)
        if self._loops:
            yield ("Python loop", "steps", "line"), [*map(_loop_cells, self.loops)]

    def _by_op(self, most: int) -> Table:
        def cells(name: str, rows: list[Row]) -> list[str]:
            calls, forward, backward, held = (sum(getattr(row, key) for row in rows) for key in SUMMED)
            return [name, f"{calls:,}", f"{forward * 1e3:.3f}", f"{backward * 1e3:.3f}", f"{held:,}"]

        lines = [cells(row.op, [row]) for row in self.rows[:most]]
        if others := self.rows[most:]:
            lines.append(cells(f"{len(others)} more", others))
        total = [*cells("total", self.rows)[:-1], ""]  # a sum of bytes would count memory that was freed and used again
        return ("op", "calls", "forward ms", "backward ms", "bytes saved"), [*lines, total]

    def _inside(self, most: int) -> Table:
        """A line for each of the slowest parts, if it took at least a hundredth of the time."""
        slowest = sorted(self.parts, key=lambda part: -part.seconds)[:most]
        total = sum(part.seconds for part in self.parts)
        shown = [part for part in self.parts if part in slowest and part.seconds >= total / 100]
        lines = []
        for part in shown:
            direction = "backward" if part.is_backward else "forward"
            place = f"{Path(part.file).name}:{part.line}" if part.line else ""
            lines.append([part.what, direction, f"{part.seconds * 1e3:.3f}", f"{part.gflops:.1f}", place])
        if smaller := len(self._parts) - len(shown):
            rest = total - sum(part.seconds for part in shown)
            lines.append([f"{smaller} smaller parts", "", f"{rest * 1e3:.3f}", "", ""])
        return ("inside compiled code", "pass", "ms", "GFLOP/s", "line"), lines

    def holds(self, outputs: Sequence[np.ndarray], scratch: int) -> None:
        self._by_all.add(outputs, scratch)

    def has_loops(self, loops: Sequence[PythonLoop]) -> None:
        self._loops.update(loops)

    def ran(self, timing: Timing) -> None:
        key = timing.what, self._is_backward or isinstance(timing.line, BackwardLine), *timing.line
        part = self._parts.setdefault(key, ProfilePart(*key))
        part.seconds += timing.seconds
        part.operations += timing.operations

    def forward(self, op: Op, values: Sequence[Array], run: Callable[[], Array]) -> Array:
        out, seconds = self._time(run)
        row = self._row(op)
        row.calls += 1
        row.forward += seconds
        return out

    def recorded(self, node: Node) -> None:
        held = node.linearized.saved if isinstance(node, Hub) else [saved for _, _, saved in node.edges]
        self._row(node.op).bytes += self._by_graphs.add(leaves(held))
        self._by_all.add(leaves(held))

    def backward(self, pull_back: mode.PullBack, node: Node, gradient: Gradient) -> Shares:
        was_backward, self._is_backward = self._is_backward, True
        try:
            shares, seconds = self._time(lambda: pull_back(node, gradient))
        finally:
            self._is_backward = was_backward
        self._row(node.op).backward += seconds
        self._by_all.add(leaves([gradient, [share for _, share in shares]]))
        return shares

    def _row(self, op: Op | None) -> Row:
        assert op is not None, "leaves are neither recorded nor visited"
        return self._rows.setdefault(op.name, Row(op.name))

    def _time(self, run: Callable[[], Result]) -> tuple[Result, float]:
        """The result, and the seconds that it took, less those of the ops that ran inside it."""
        before, start = self._inner, perf_counter()
        result = run()
        seconds = perf_counter() - start
        own, self._inner = seconds - (self._inner - before), before + seconds
        return result, own


def _loop_cells(loop: PythonLoop) -> list[str]:
    verdict = "rolled into a scan" if loop.is_rolled else f"not rolled, because {loop.why_not}"
    return [verdict, f"{loop.steps:,}", f"{Path(loop.file).name}:{loop.line}"]


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the ops that run on tensors within this block, and what runs inside `scan` and `jit`.

    Print the result for tables. As data, `p.rows` has each op's `calls`, its `forward` and `backward` seconds and the
    `bytes` held for it, `p[name]` is one of those rows, and `p.parts` has the products and loops of compiled code.
    `p.loops` says which Python loops under `jit` were rolled into scans, and why any other was not.
    `p.peak_bytes` is the most memory that graphs and compiled code held at once.

    >>> with mg.profile() as p:
    ...     slope = mg.grad(np.tanh)(1.0)
    >>> p["tanh"].calls
    1
    """
    with mode.watched_by(result := Profile()):
        yield result
