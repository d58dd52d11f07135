"""Time and memory by op."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from minigrad.engine.mode import MODE, using
from minigrad.engine.tensor import Op
from minigrad.ops.fusion import Bundle


@dataclass
class Row:
    """One op's totals: seconds spent, and bytes that the graph holds for it until backward."""

    op: str
    calls: int = 0
    forward: float = 0.0
    backward: float = 0.0
    bytes: int = 0


class Profile:
    """What `profile()` measured. Print it for a table; `rows` is the same as data, and `self[op]` is one row."""

    def __init__(self) -> None:
        self._rows: dict[str, Row] = {}
        self._counted: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        self._inner = 0.0  # seconds already given to ops that ran inside the current one

    @property
    def rows(self) -> list[Row]:
        """One row per op, slowest first."""
        return sorted(self._rows.values(), key=lambda row: -row.forward - row.backward)

    def __getitem__(self, op: str) -> Row:
        return self._rows[op]

    def __repr__(self) -> str:
        columns = ("calls", "forward", "backward", "bytes")
        total = Row("total", *[sum(getattr(row, column) for row in self.rows) for column in columns])
        lines = [f"{'op':<22}{'calls':>8}{'forward ms':>13}{'backward ms':>13}{'bytes held':>15}"]
        for r in [*self.rows, total]:
            lines.append(f"{r.op:<22}{r.calls:>8,}{r.forward * 1e3:>13.3f}{r.backward * 1e3:>13.3f}{r.bytes:>15,}")
        return "\n".join(lines)

    def _watch(self, op: Op, recorded: bool, keep: Any) -> Op:
        if op.kind == "output":  # part of the fused op before it
            return op
        row = self._rows.setdefault(op.name, Row(op.name))

        def forward(*args: Any) -> Any:
            out, seconds = self._time(op.forward, args)
            row.calls += 1
            row.forward += seconds
            if recorded:
                row.bytes += sum(
                    map(self._new_bytes, (*args, *([*out.outputs, *out.held] if type(out) is Bundle else [out])))
                )
            return out

        def timed(rule: Any) -> Any:
            def run(*args: Any) -> Any:
                d, seconds = self._time(rule, args)
                row.backward += seconds
                return d

            return rule and run

        return replace(op, forward=forward, rules=[timed(rule) for rule in op.rules], joint=timed(op.joint))

    def _time(self, f: Any, args: Any) -> tuple[Any, float]:
        before, start = self._inner, perf_counter()
        result = f(*args)
        seconds = perf_counter() - start
        own, self._inner = seconds - (self._inner - before), before + seconds
        return result, own

    def _new_bytes(self, array: Any) -> int:
        """The size of the buffer behind `array`, the first time that it is seen."""
        while isinstance(getattr(array, "base", None), np.ndarray):
            array = array.base
        if not isinstance(array, np.ndarray) or id(array) in self._counted:
            return 0
        self._counted[id(array)] = array
        return array.nbytes


@contextmanager
def profile() -> Iterator[Profile]:
    """Measure the ops that run on tensors within this block: `with mg.profile() as p: ...`, then `print(p)`."""
    result = Profile()
    with using(watchers=(*MODE.get().watchers, result._watch)):
        yield result
