"""`while_loop`: Python's `while`, compiled. Its body is traced as the cell of a loop, whose y is the next test."""

from collections.abc import Callable
from functools import lru_cache, partial
from operator import index

import numpy as np

from minigrad.compiler.graphs.control import TEST, USUAL_STEPS, Cond, While
from minigrad.compiler.graphs.graph import Graph, NotCompilable, type_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.engine import mode
from minigrad.engine.arraylike import Array, as_array
from minigrad.errors import IdError
from minigrad.ops.checks import unless
from minigrad.transforms.attempts import Slot, attempt, names_for
from minigrad.transforms.cond import as_test, common_type, give_up, is_known
from minigrad.transforms.loops import LoopArguments, slot_for
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import Call, is_number
from minigrad.transforms.steps import TracedStep
from minigrad.transforms.traces import StepTrace
from minigrad.transforms.trust.guards import Nodes
from minigrad.transforms.uncompiled import FAILURES, as_refusal, runs_plainly, warn
from minigrad.transforms.unroll import Cell, CellLoop, checked_loop, own_state
from minigrad.tree import Nest, leaves, refill, tree_map

ENDLESS = 1 << 62
_TOO_MANY = "steps beyond max_steps"


def while_loop(
    goes_on: Callable[[Nest], Array], body: Callable[[Nest], Nest], state: Nest, max_steps: int | None = None
) -> Nest:
    """The state after `while goes_on(state): state = body(state)`, by compiled code.

    The state is any nest of arrays and numbers, and both functions may close over tensors. The loop can be
    differentiated to any order, in time and memory that follow the steps that it takes. Under `vmap`, each example
    takes its own. A loop that needs more than `max_steps` steps raises `RuntimeError`.

    A loop that cannot be compiled runs in Python, with a `NotCompiledWarning` that says why.

    >>> root = lambda a: mg.while_loop(lambda r: abs(r * r - a) > 1e-12, lambda r: (r + a / r) / 2, a)
    >>> mg.value_and_grad(root)(4.0)
    (array(2.), array(0.25))
    """
    if max_steps is not None and is_known(max_steps) and index(max_steps) < 0:
        raise ValueError(f"max_steps must be 0 or more, got {max_steps}")
    run = _Underway(goes_on, body, state, max_steps)
    if runs_plainly(mode.current()) and is_known(run.test):
        return run.in_python()
    try:
        return run.compiled()
    except FAILURES as error:
        if isinstance(error, IdError) and _TOO_MANY in str(error):
            raise run.too_many_steps() from None
        if not (is_known(run.test) or isinstance(error, NotCompilable)):
            raise
        refusal = as_refusal(error)
    result = run.in_python(refusal)
    warn("while_loop", body, refusal)
    return result


class _Underway:
    """A loop that is under way: its state, its test for that state, and the steps that it has taken."""

    def __init__(
        self, goes_on: Callable[[Nest], Array], body: Callable[[Nest], Nest], state: Nest, most: Array
    ) -> None:
        self._goes_on_from, self._body, self._most, self._taken = goes_on, body, most, 0
        self._cell = _as_cell(goes_on, body, keeps_dtypes=False)
        self._codes = [getattr(f, "__code__", type(f)) for f in (goes_on, body)]
        self.state = state
        self.state = tree_map(own_state, self._arguments().loop().state)
        self.test = as_test(goes_on(self.state), "while_loop")

    def _arguments(self) -> LoopArguments:
        return LoopArguments(checked_loop, self._cell, (), (self.state, None, None), (0, False, ENDLESS))

    def too_many_steps(self) -> RuntimeError:
        return RuntimeError(f"while_loop has taken max_steps={self._most} steps, and its test is still true")

    def _goes_on(self) -> bool:
        """For a test that is known."""
        if self.test and self._most is not None and is_known(self._most) and self._taken >= self._most:
            raise self.too_many_steps()
        return bool(self.test)

    def in_python(self, refusal: NotCompilable | None = None) -> Nest:
        while is_known(self.test):
            if self._most is not None and self.test and not is_known(self._most):
                break
            if not self._goes_on():
                return self.state
            self.state, self.test = self._cell(self.state, None)
            self._taken += 1
        if refusal is None:
            return self.compiled()
        give_up("while_loop", self._most if is_known(self.test) else self.test, refusal)

    def compiled(self) -> Nest:
        """As in `scan`, steps are taken one at a time until the state keeps its types and the body changes nothing."""
        changes = 0
        for _ in range(len(leaves(self.state)) + 4):
            if is_known(self.test) and not self._goes_on():
                return self.state
            arguments = self._arguments()
            call, loop = arguments.call(), arguments.loop()
            call.signature += self._codes
            step, nodes, change = self._traced(loop, call, slot_for(call))
            if step.repeats and not change:
                return self._rest(step, loop, call, nodes)
            if not is_known(self.test):
                self.state = _widened(self.state, step)
                self._cell = _as_cell(self._goes_on_from, self._body, keeps_dtypes=True)
                continue
            loop = step.run_once(loop, call, nodes)
            self.state, self.test, self._taken = loop.state, loop.ys[-1], self._taken + 1
            if change and (changes := changes + 1) > 1:
                raise change
        raise NotCompilable("its state keeps changing its shape, its dtype or its form")

    def _traced(self, loop: CellLoop, call: Call, slot: Slot) -> tuple[TracedStep, Nodes, NotCompilable | None]:
        may_not_run = not is_known(self.test)
        if found := slot.history.find(call.state()):
            return *found, None
        if refusal := slot.history.refusal(call.state()):
            raise refusal
        names, trace = names_for(self._body, {}, [self.state]), partial(StepTrace, may_not_run)
        step, reach, change = attempt(slot, call, names, trace, partial(TracedStep, loop, call), may_be_eager=True)
        if change:
            step.extras.keep_settings()
        elif step.serves_later_calls:
            slot.history.keep(step, reach)
        return step, reach.nodes, change

    def _rest(self, step: TracedStep, loop: CellLoop, call: Call, nodes: Nodes) -> Nest:
        test = [] if is_known(self.test) else [self.test]
        left = [] if self._most is None else [as_array(self._most - self._taken).astype(np.int64)]
        program = _program(step.graph, step.counts[0], bool(test), bool(left))
        results = program(*test, *left, *map(as_array, leaves(self.state)), *step.shared(loop, nodes))
        return step.nested([*results, None], call, nodes)[0]


def _as_cell(goes_on: Callable[[Nest], Array], body: Callable[[Nest], Nest], keeps_dtypes: bool) -> Cell:
    def cell(state: Nest, _: None) -> tuple[Nest, Array]:
        before, state = leaves(state), body(state)
        if keeps_dtypes:
            state = refill(state, map(_no_narrower, leaves(state), before))
        return state, as_test(goes_on(state), "while_loop")

    return cell


def _no_narrower(x: Array, like: Array) -> Array:
    """x, in the dtype that `np.where(test, x, like)` has. It is a Python number only if both are."""
    dtype = common_type(type_of(as_array(x)), is_number(x), type_of(as_array(like)), is_number(like)).dtype
    if is_number(x) and is_number(like):
        return x if as_array(x).dtype == dtype else x + dtype.type(0).item()
    return x if not is_number(x) and x.dtype == dtype else as_array(x).astype(dtype)[()]


def _widened(state: Nest, step: TracedStep) -> Nest:
    """The state in the dtypes that a step gives it. The loop may take no step, so the first cannot be taken apart."""
    before, after = leaves(state), step.graph.outputs[:-1]
    if not step.keeps_form or any(np.shape(x) != y.shape for x, y in zip(before, after)):
        raise NotCompilable("its body changes the shapes or the form of the state")
    likes = [y.dtype.type(0).item() if is_weak else y.dtype.type(0) for y, is_weak in zip(after, step.stays_number)]
    return refill(state, map(_no_narrower, before, likes))


@lru_cache(256)
def _program(step: Graph, count: int, takes_test: bool, is_bounded: bool) -> Program:
    """It takes the first test, unless that is known to be true; the steps left, if they are bounded; and the operands.

    `step` goes from the `count` parts of the state and some further operands, to the next state and its test.
    """

    def one_step(trace: Trace, _: Array, *operands: Array) -> list[Array]:
        *state, test = trace.inline(step, *operands[is_bounded:])
        if not is_bounded:
            return [test, *state]
        return [_within(test, operands[0] - 1), operands[0] - 1, *state]

    types = [*[TEST] * is_bounded, *[x.type for x in step.inputs]]
    loop = While(Scan(retrace(one_step, [TEST, *types]), USUAL_STEPS, 1 + is_bounded + count, 0, 0))

    def some_steps(trace: Trace, *operands: Array) -> list[Array]:
        return loop(trace.symbol(np.int64(1)), *operands)[1 + is_bounded :]

    def any_steps(_: Trace, test: Array, *operands: Array) -> list[Array]:
        no_steps = retrace(lambda _, *operands: operands[is_bounded : is_bounded + count], types)
        return Cond(retrace(some_steps, types), no_steps)(_within(test, operands[0]) if is_bounded else test, *operands)

    return Program("while_loop", retrace(any_steps, [TEST, *types]) if takes_test else retrace(some_steps, types))


def _within(test: Array, steps_left: Array) -> Array:
    return unless((test != 0) & (steps_left <= 0), test, _TOO_MANY)
