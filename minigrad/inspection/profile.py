"""Time and memory by op, and time by product and loop inside compiled code."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import TypeVar
from weakref import WeakValueDictionary

import numpy as np

from minigrad.compiler.graphs.lines import BackwardLine
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Hub
from minigrad.engine.node import Node, Shares
from minigrad.engine.op import Op
from minigrad.engine.sums import Gradient
from minigrad.engine.tensor import value_of
from minigrad.runtime.executable import Observer
from minigrad.runtime.timing import Timing
from minigrad.tree import leaves

Result = TypeVar("Result")


@dataclass
class Row:
    """One op's totals: seconds spent, and bytes that the graph holds for it until backward."""

    op: str
    calls: int = 0
    forward: float = 0.0
    backward: float = 0.0
    bytes: int = 0


@dataclass
class Part:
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


class Profile(Observer):
    """What `profile()` measured. Print it for tables.

    As data, `rows` has a row for each op, `self[op]` is one of them, and `parts` has what ran inside `scan` and `jit`.
    """

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        self._parts: dict[tuple[str, bool, str, int], Part] = {}
        self._is_backward = False
        self._counted: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        self._inner = 0.0  # seconds already given to ops that ran inside the current one

    @property
    def rows(self) -> list[Row]:
        """One row per op, slowest first."""
        return sorted(self._rows.values(), key=lambda row: -row.forward - row.backward)

    @property
    def parts(self) -> list[Part]:
        """The products and loops of compiled code: the forward ones and then the backward ones, slowest first."""
        return sorted(self._parts.values(), key=lambda part: (part.is_backward, -part.seconds))

    def __getitem__(self, op: str) -> Row:
        return self._rows[op]

    def __repr__(self) -> str:
        columns = ("calls", "forward", "backward", "bytes")
        total = Row("total", *[sum(getattr(row, column) for row in self.rows) for column in columns])
        lines = [f"{'op':<22}{'calls':>8}{'forward ms':>13}{'backward ms':>13}{'bytes held':>15}"]
        for r in [*self.rows, total]:
            lines.append(f"{r.op:<22}{r.calls:>8,}{r.forward * 1e3:>13.3f}{r.backward * 1e3:>13.3f}{r.bytes:>15,}")
        return "\n".join([*(lines if self._rows or not self._parts else []), *self._inside()]).strip("\n")

    def _inside(self) -> list[str]:
        """A line for each part that took at least a hundredth of the time."""
        total = sum(part.seconds for part in self.parts)
        shown = [part for part in self.parts if part.seconds >= total / 100]
        lines = ["", f"{'inside compiled code':<58}{'pass':<10}{'ms':>9}{'GFLOP/s':>9}  line"]
        for part in shown:
            direction = "backward" if part.is_backward else "forward"
            place = f"{Path(part.file).name}:{part.line}" if part.line else ""
            lines.append(f"{part.what:<58}{direction:<10}{part.seconds * 1e3:>9.3f}{part.gflops:>9.1f}  {place}")
        if smaller := len(self._parts) - len(shown):
            lines.append(f"{f'{smaller} smaller parts':<68}{(total - sum(part.seconds for part in shown)) * 1e3:>9.3f}")
        return lines if self._parts else []

    def ran(self, timing: Timing) -> None:
        key = timing.what, self._is_backward or isinstance(timing.line, BackwardLine), *timing.line
        part = self._parts.setdefault(key, Part(*key))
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
        self._row(node.op).bytes += sum(map(self._new_bytes, leaves(held)))

    def backward(self, pull_back: mode.PullBack, node: Node, gradient: Gradient) -> Shares:
        was_backward, self._is_backward = self._is_backward, True
        try:
            shares, seconds = self._time(lambda: pull_back(node, gradient))
        finally:
            self._is_backward = was_backward
        self._row(node.op).backward += seconds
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

    def _new_bytes(self, value: Array) -> int:
        """The size of the buffer behind `value`, the first time that it is seen."""
        array = value_of(value)
        if not isinstance(array, np.ndarray):
            return 0
        while isinstance(array.base, np.ndarray):
            array = array.base
        if id(array) in self._counted:
            return 0
        self._counted[id(array)] = array
        return array.nbytes


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the ops that run on tensors within this block, and what runs inside `scan` and `jit`.

    Print the result for tables. As data, `p.rows` has each op's `calls`, its `forward` and `backward` seconds and the
    `bytes` held for it, `p[name]` is one of those rows, and `p.parts` has the products and loops of compiled code.

    >>> with mg.profile() as p:
    ...     slope = mg.grad(np.tanh)(1.0)
    >>> p["tanh"].calls
    1
    """
    result, now = Profile(), mode.current()
    with mode.using(now._replace(watchers=(*now.watchers, result))):
        yield result
