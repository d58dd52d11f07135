"""What a traced value would have been without the trace. That decides what a write to it means."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TypeVar

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, RESULT, Value
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Box
from minigrad.engine.memory import current, root_of
from minigrad.engine.op import Op
from minigrad.engine.tensor import WEIGHTS
from minigrad.engine.writable import holds_box
from minigrad.ops.elementwise import copied_in_c_order

T = TypeVar("T")
_KEEP_ORDER = ("getitem", "reshape", "broadcast_to", "concatenate", "sum", "max", "min")


class Origin(IntEnum):
    """The result of an op has the greatest origin among its operands."""

    PLAIN = 0
    WEIGHTS = 1  # a tensor of `mg.tensor`, or one computed from those
    TRANSFORM = 2  # a box of `grad` or `vmap`


def origin_of(x: Array) -> Origin:
    if not holds_box(x):
        return Origin.PLAIN
    root = root_of(x)
    if type(root) is Symbol:
        own, now = root.level.origins.origin(root.value), current(x)
        return own if now is x else max(own, origin_of(now))
    return Origin.WEIGHTS if root.level is WEIGHTS else Origin.TRANSFORM


class Origins:
    """What is noted of a trace's inputs, and what follows from that for the values made from them."""

    def __init__(self) -> None:
        self._origins: dict[Value, Origin] = {}
        self._in_c_order: dict[Value, bool] = {}
        self._was_asked = False  # whether the meaning of some `+=` has depended on an origin
        self.minds_order = False  # whether the trace may depend on the order in which its inputs lie

    def note(self, value: Value, x: Array) -> None:
        """This input or constant stands for x."""
        if isinstance(x, Box):
            self._origins[value] = origin_of(x)

    def note_same(self, value: Value, old: Value) -> None:
        """This value has been computed in another way, and takes the place of the old one."""
        self._origins.setdefault(value, self.origin(old))

    def note_order(self, value: Value, in_c_order: bool) -> None:
        self._in_c_order[value] = in_c_order

    def origin(self, value: Value) -> Origin:
        def derived(new: Value) -> Origin:
            origin = max([self._origins[arg] for arg in new.args], default=Origin.PLAIN)
            has_no_gradient = isinstance(new.op, Op) and not new.op.rules and new.op is not RESULT
            return Origin.PLAIN if has_no_gradient else origin

        return _worked_out(value, self._origins, derived)

    def is_on_weights(self, value: Value) -> bool:
        """For `+=`, which makes a new tensor of such a value, and writes into any other."""
        self._was_asked = True
        return self.origin(value) is Origin.WEIGHTS

    def stay(self, carried: Iterable[tuple[Value, Value]]) -> bool:
        """Whether the trace would be the same if each of these inputs stood for the output that is paired with it."""
        return not self._was_asked or all(self.is_on_weights(x) == self.is_on_weights(y) for x, y in carried)

    def is_in_c_order(self, value: Value) -> bool:
        def derived(new: Value) -> bool:
            op = new.op
            if np.count_nonzero(np.greater(new.shape, 1)) < 2:
                return True
            if not isinstance(op, Op) or op is CONSTANT or not new.args:
                return False
            if op.forward is copied_in_c_order:
                return True
            return (op.dtypes is not None or op.name in _KEEP_ORDER) and all(self._in_c_order[x] for x in new.args)

        self.minds_order = True
        return _worked_out(value, self._in_c_order, derived)


def _worked_out(value: Value, known: dict[Value, T], derived: Callable[[Value], T]) -> T:
    waiting = [value]
    while waiting:
        if missing := [arg for arg in waiting[-1].args if arg not in known and waiting[-1] not in known]:
            waiting += missing
        elif (new := waiting.pop()) not in known:
            known[new] = derived(new)
    return known[value]
