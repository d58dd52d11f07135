"""`unroll`, compiled: trace one step of the cell, and run that step many times as a program."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from minigrad.compiler.graphs.graph import Graph, NotCompilable
from minigrad.compiler.graphs.linearize import Form
from minigrad.compiler.graphs.symbols import NeedsIntegers
from minigrad.compiler.graphs.tracing import is_tracing
from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.levels import Level, innermost
from minigrad.engine.tensor import Tensor
from minigrad.transforms.calls import Calls, Traced
from minigrad.transforms.guards import Guards
from minigrad.transforms.impurity import Draws
from minigrad.transforms.reach import Reach, codes_of
from minigrad.transforms.signatures import describe
from minigrad.transforms.steps import Params, Repetition, Step
from minigrad.transforms.uncompiled import needs_each_op, warn
from minigrad.transforms.unroll import Cell, Loop, checked_loop
from minigrad.tree import Nest, leaves

C = TypeVar("C", bound=Cell)
STEPS_TO_CHECK = 256  # a new cell is traced once for each step up to this many, to see whether it is pure
_pure: WeakKeyDictionary[Cell, Calls] = WeakKeyDictionary()


def scan(
    cell: Cell,
    state: Nest,
    xs: Nest,
    *params: Nest,
    mask: Array = None,
    axis: int = 1,
    reverse: bool = False,
    length: int | None = None,
) -> tuple[Nest, Nest]:
    """`(final_state, ys)` from `state, y = cell(state, xs[:, t], *params)` for each step t, by compiled code.

    It takes and gives what `unroll` does. By default xs is (N, T, ...), each part of the state is (N, ...), and ys is
    (N, T, ...). `axis` is the time axis, `reverse` runs the last step first, `length` is the number of steps if xs is
    None, and where `mask` (N, T) is false a step is skipped.

    A cell that cannot be compiled runs through `unroll`, with a `NotCompiledWarning` that says why.

    >>> mg.scan(lambda total, x: (total + x, total), 0.0, np.array([1.0, 2.0, 3.0]), axis=0)
    (np.float64(6.0), array([0., 1., 3.]))
    """
    arguments = state, xs, params, mask, axis, reverse, length
    now = mode.current()
    if now.watchers and needs_each_op(now):
        return checked_loop(cell, *arguments).run()
    try:
        calls = _pure.get(cell)
    except TypeError:  # it cannot be hashed or held weakly, so `pure` has not taken it
        calls = None
    if calls is not None and not is_tracing(now) and (result := _scan_traced_once(cell, calls, arguments)):
        return result

    loop = checked_loop(cell, *arguments)
    try:
        return _compiled(loop, _history_of(loop), is_pure=calls is not None)
    except Stopped as stopped:
        rest, refusal = stopped.rest, stopped.refusal
    result = rest.run()
    warn("scan", cell, refusal)
    return result


def pure(cell: C) -> C:
    """A decorator that promises that a cell reads nothing but its arguments, as the built-in cells do.

    `scan` then traces it once for each set of shapes, and not at every call. Any function among its params must keep
    the same promise.

    >>> @mg.pure
    ... def leaky(h, x, rate):
    ...     return h + rate * (x - h), h
    """
    _pure.setdefault(cell, Calls())
    return cell


def scan_source(
    cell: Cell,
    state: Nest,
    xs: Nest,
    *params: Nest,
    mask: Array = None,
    axis: int = 1,
    reverse: bool = False,
    length: int | None = None,
) -> str:
    """The code that `scan` runs for these arguments, as text: the forward pass, and then the backward pass.

    >>> source = mg.scan_source(lambda h, x: (np.tanh(h + x), h), np.zeros((2, 3)), np.ones((2, 5, 3)))
    >>> "tanh" in source
    True
    """
    loop = checked_loop(cell, state, xs, params, mask, axis, reverse, length)
    try:
        loop, step = _settled(loop, History(), careful=True)
        if step is None:
            raise ValueError("scan compiles nothing for these arguments, since it has no steps to repeat")
        program = step.repetition(loop).program
        wanted = [x.dtype.kind == "f" for x in program.graph.inputs]
        for k, x in enumerate(step.captured, len(wanted) - len(step.captured)):
            wanted[k] &= type(x) is not np.ndarray or x.ndim > 0  # a number in the cell's code has no gradient
        derivative = program.derivative(tuple(wanted))
        forms = [Form.PLAIN if varies else Form.ABSENT for varies in derivative.varies]
        backward, _ = derivative.backward(tuple(forms))
    except (Stopped, NotCompilable) as error:
        raise ValueError(f"scan cannot compile this cell, because {error}") from None
    return f"# forward\n{derivative.forward.executable.text}\n\n# backward\n{backward.executable.text}"


class Checked(NamedTuple):
    steps: int  # for how many steps in a row the cell has given one trace
    graph: Graph  # that trace, for its lines


@dataclass
class History:
    """What has been learned of a cell's code. All the closures that one `def` makes share it."""

    checked: dict[Hashable, Checked] = field(default_factory=dict)  # by the structure of the trace
    impurity: NotCompilable | None = None
    reaches_generators: bool = False
    params: Params = Params.SYMBOLS


_history = lru_cache(1024)(lambda *codes: History())


def _history_of(loop: Loop) -> History:
    return _history(*[code for f in (loop.cell, *leaves(loop.params)) if callable(f) for code in codes_of(f)])


class Stopped(Exception):
    """The loop cannot be compiled. `rest` has the steps for which the cell is still to be called."""

    def __init__(self, rest: Loop, refusal: NotCompilable) -> None:
        super().__init__(refusal.reason)
        self.rest, self.refusal = rest, refusal


def _scan_traced_once(cell: Cell, calls: Calls, arguments: tuple[Nest, ...]) -> tuple[Nest, Nest] | None:
    """The results for a pure cell, as from a `jit` with no guards; or None if it has to be traced at each call."""
    signature: list[object] = []
    operands: list[Array] = []
    describe(arguments, signature, operands)
    slot = calls.slot(tuple(signature))
    try:
        if slot.traced is None and slot.refusal is None:
            if any(type(nest) is list and set(map(type, leaves(nest))) <= {float, int} for nest in arguments[:2]):
                return None  # each number would be an operand of its own
            traced = Traced("scan", partial(_whole_scan, cell), arguments, {})
            if traced.supplies or innermost(traced.captured):
                raise NotCompilable("it reads more than its arguments")
            slot.traced = traced
        return None if slot.traced is None else slot.traced(operands)
    except (NotCompilable, Stopped):
        if slot.traced is None:
            slot.refusal = NotCompilable("it is traced at each call")
        return None


def _whole_scan(cell: Cell, *arguments: Nest) -> tuple[Nest, Nest]:
    return _compiled(checked_loop(cell, *arguments), History(), is_pure=True)


def _compiled(loop: Loop, history: History, is_pure: bool) -> tuple[Nest, Nest]:
    if history.impurity:
        raise Stopped(loop, history.impurity)
    draws = Draws(Reach(loop.cell, loop.params).generators) if history.reaches_generators else None
    with nullcontext() if history.checked else _watching_for_stores(loop, history):
        loop, step = _settled(loop, history, careful=not history.checked)
        if step is None:
            return loop.run()
        repetition = step.repetition(loop)
        if draws and draws.were_made():
            raise _found_impure(step.run_once(loop), history, _DRAWS)
        _check_purity(loop, step, repetition, history, 1 if is_pure else min(len(loop.steps), STEPS_TO_CHECK))
    try:
        return step.run_rest(loop, repetition.program)
    except NotCompilable as refusal:  # of the gradient
        raise Stopped(loop, refusal) from None


@contextmanager
def _watching_for_stores(loop: Loop, history: History) -> Iterator[None]:
    """If the block leaves a symbol in the cell's variables, undo all that it did to them, and start the loop again."""
    reach, depth = Reach(loop.cell, loop.params), Level().depth
    before, draws = Guards(reach), Draws(reach.generators)

    def stop_if_stored() -> None:
        if before.undo_stores(Reach(loop.cell, loop.params), depth):
            before.undo_all()
            draws.undo()
            raise _found_impure(loop, history, _STORES) from None

    try:
        yield
    except Exception:
        stop_if_stored()
        raise
    stop_if_stored()


def _settled(loop: Loop, history: History, careful: bool) -> tuple[Loop, Step | None]:
    """The loop from the step on at which its state keeps its shapes and dtypes, and the trace of that step."""
    for _ in range(len(leaves(loop.state)) + 3):  # a wider dtype may be handed on from part to part
        if not loop.steps:
            return loop, None
        try:
            step = _trace(loop, history, careful)
        except NotCompilable as refusal:
            raise Stopped(loop, refusal) from None
        if step.repeats:
            return loop, step
        loop = step.run_once(loop)
    raise Stopped(loop, NotCompilable("its state keeps changing its shape or dtype"))


def _trace(loop: Loop, history: History, careful: bool) -> Step:
    while True:
        try:
            return Step(loop, history.params, careful)
        except NotCompilable as refusal:
            if history.params is Params.SYMBOLS and any(
                isinstance(p, np.ndarray | Tensor) for p in leaves(loop.params)
            ):
                history.params = Params.THEMSELVES
            elif history.params is not Params.TABLES and _may_want_tables(loop, refusal):
                history.params = Params.TABLES
            else:
                raise


def _may_want_tables(loop: Loop, refusal: NotCompilable) -> bool:
    return isinstance(refusal, NeedsIntegers) and not Reach(loop.cell, loop.params).rebinds


_DRAWS = "it draws random numbers (draw them outside, and pass them in with xs)"
_STORES = "it stores a traced value outside itself (keep it in the state, or return it as y)"
_DIFFERS = "two traces of it differ, as when it counts its calls or draws random numbers (pass those in with xs)"


def _check_purity(loop: Loop, step: Step, repetition: Repetition, history: History, steps: int) -> None:
    """Unless this has been done before, trace the cell for so many steps in all, as `unroll` would call it."""
    checked = history.checked.get(repetition.structure)
    if checked is None or checked.steps < steps:
        generators = Reach(loop.cell, loop.params).generators if steps > 1 else []
        history.reaches_generators |= bool(generators)
        draws, last = Draws(generators), step
        for done in range(1, steps):
            try:
                last = _trace(loop, history, careful=True)
            except NotCompilable:
                raise _found_impure(_replayed(loop, step, done), history, _DIFFERS) from None
            if not last.is_same_as(step):
                raise _found_impure(last.run_once(_replayed(loop, step, done)), history, _DIFFERS)
        if draws.were_made():
            raise _found_impure(_replayed(loop, step, steps), history, _DRAWS)
        if len(history.checked) >= 64:
            history.checked.clear()
        checked = history.checked[repetition.structure] = Checked(steps, last.graph)
    repetition.take_lines(checked.graph)


def _replayed(loop: Loop, step: Step, steps: int) -> Loop:
    """The loop after so many steps that have been traced. To call the cell for them again would advance it twice."""
    for _ in range(steps):
        loop = step.run_once(loop)
    return loop


def _found_impure(rest: Loop, history: History, reason: str) -> Stopped:
    history.impurity = NotCompilable(reason)
    return Stopped(rest, history.impurity)
