"""The trace of one step of a loop, and what `h += x` means in it.

On an array, `h += x` changes h in place, and on a tensor it makes a new one. A step may get either, so it compiles only
where the two come to the same: the result has h's type, and nothing reads the old h, or a view of it, afterwards.
"""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graph import Graph, Value, apply_op, type_of
from minigrad.compiler.tracing import Symbol, Trace
from minigrad.engine.arraylike import Array

_VIEWS = ("getitem", "reshape", "transpose")
_ADVICE = "(write a = a + b for a += b)"


class StepTrace(Trace):
    def __init__(self, notes_lines: bool, steady: Sequence[int]) -> None:
        super().__init__(lifts=True, notes_lines=notes_lines, steady=steady, is_inner=True)
        self._updates: list[tuple[Value, Value]] = []  # each old value, and the new one

    def update(self, target: Symbol, result: Array) -> Array:
        if _base(target.value) in self.captured:  # NumPy would change the caller's array
            self.write(target)
        if target.shape:  # NumPy's scalars never change in place
            if type_of(result) != target.value.type:
                self.refuse(f"an operator such as += would change the shape or dtype of its array {_ADVICE}")
            self._updates.append((target.value, self.value(result)))
        return result

    def check_updates(self, graph: Graph) -> None:
        for old, new in self._updates:
            later = [value for value in graph.values if value.birth > new.birth and value.op.name not in _VIEWS]
            read = {*graph.outputs, *[arg for value in later for arg in value.args]}
            base = _base(old)
            memory = np.empty(base.shape, bool)
            if any(_base(x) is base and np.shares_memory(_view(x, memory), _view(old, memory)) for x in read):
                self.refuse(f"it changes an array in place while another name for it is in use {_ADVICE}")


def _base(value: Value) -> Value:
    while value.op.name in _VIEWS:
        value = value.args[0]
    return value


def _view(value: Value, memory: np.ndarray) -> np.ndarray:
    """The part of its base's memory that the value would be."""
    return apply_op(value, [_view(value.args[0], memory)]) if value.op.name in _VIEWS else memory
