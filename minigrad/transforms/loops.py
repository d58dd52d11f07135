"""Running a loop by compiled code, as far as the rule in `trust` allows, and by Python from there on."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.compiler.graphs.tracing import is_tracing
from minigrad.engine import mode
from minigrad.engine.arraylike import Function
from minigrad.transforms.attempts import Slot, attempt, names_for, slots
from minigrad.transforms.calls import TracedCall
from minigrad.transforms.signatures import Call
from minigrad.transforms.steps import TracedStep
from minigrad.transforms.traces import CallTrace, StepTrace
from minigrad.transforms.trust.guards import Nodes
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.uncompiled import FAILURES, as_refusal, parameters_of, runs_plainly, warn
from minigrad.transforms.unroll import CellLoop
from minigrad.tree import Nest, leaves, tree_map

_slot = slots(1024)  # shared by all loops, since a cell is often a new closure at each call


class LoopArguments(NamedTuple):
    """Those of a loop. `make(cell, params, *data, *options)` checks them, and gives the `CellLoop`."""

    make: Callable[..., CellLoop]
    cell: Function
    params: Sequence[Nest]
    data: Sequence[Nest]  # the state, and whatever else holds only arrays and numbers
    options: Sequence[object]

    def loop(self) -> CellLoop:
        return self.make(self.cell, self.params, *self.data, *self.options)

    def call(self) -> Call:
        call = Call.of(self.cell, self.params, {})
        call.add(self.data, is_data=True)
        call.signature += self.make, getattr(self.cell, "__code__", type(self.cell)), len(self.params), *self.options
        return call


def slot_for(call: Call) -> Slot:
    """Nothing is kept of a loop inside a traced function, since that function's trace is."""
    now = mode.current()
    return Slot() if now is not mode.DEFAULT and is_tracing(now) else _slot(tuple(call.signature))


class Stopped(Exception):
    """The loop cannot be compiled. `rest` has the steps for which the cell is still to be called."""

    def __init__(self, rest: CellLoop, refusal: NotCompilable) -> None:
        super().__init__(refusal.reason)
        self.rest, self.refusal = rest, as_refusal(refusal)


def run_loop(name: str, arguments: LoopArguments) -> tuple[Nest, Nest]:
    """`arguments.loop().run()`, compiled."""
    now = mode.current()
    if now is not mode.DEFAULT and runs_plainly(now):
        return arguments.loop().run()
    try:
        call = arguments.call()
        slot = slot_for(call)
        state = call.state()
        if found := slot.history.find(state):
            traced, nodes = found
            return _run(traced, arguments, call, nodes)
        if known := slot.history.refusal(state):
            raise Stopped(arguments.loop(), known)
        return _traced(arguments, call, slot, keeps=not is_tracing(now))
    except Stopped as stopped:
        rest, refusal = stopped.rest, stopped.refusal
    except NotCompilable as error:  # of the arguments
        rest, refusal = arguments.loop(), as_refusal(error)
    result = rest.run()
    warn(name, arguments.cell, refusal)
    return result


class Plan(NamedTuple):
    """A loop that has been traced."""

    rest: CellLoop  # from the step on at which its state keeps its shapes and dtypes
    steps: list[TracedStep]  # those up to there, and the one that repeats
    reach: Reach | None  # None if there are no steps left
    is_unchanging: bool  # whether the cell left its variables as they were at every one of these steps


def planned(arguments: LoopArguments, call: Call, slot: Slot) -> Plan:
    """Trace the cell, a step at a time, until a trace is good for all the remaining steps."""
    loop, steps, changes = arguments.loop(), list[TracedStep](), 0
    cell, params = arguments.cell, arguments.params
    names = names_for(cell, dict(zip(parameters_of(cell, len(params) + 2)[2:], params)), arguments.data)
    for _ in range(len(leaves(loop.state)) + 4):  # a wider dtype may be handed on from part to part
        if not loop.steps:
            return Plan(loop, steps, None, False)
        try:
            step, reach, change = attempt(
                slot, call, names, StepTrace, partial(TracedStep, loop, call), may_be_eager=True
            )
        except NotCompilable as refusal:
            raise Stopped(loop, refusal) from None
        steps.append(step)
        if step.repeats and not change:
            return Plan(loop, steps, reach, not changes)
        if change:
            step.extras.keep_settings()
        loop, changes = step.run_once(loop, call, reach.nodes), changes + bool(change)
        if change and (slot.history.doubt(change, reach) or changes > 1):
            raise Stopped(loop, change)
    raise Stopped(loop, NotCompilable("its state keeps changing its shape, its dtype or its form"))


def _traced(arguments: LoopArguments, call: Call, slot: Slot, keeps: bool) -> tuple[Nest, Nest]:
    rest, steps, reach, is_unchanging = planned(arguments, call, slot)
    if reach is None:
        return rest.run()
    if keeps and is_unchanging and all(step.serves_later_calls for step in steps):
        # One program for the whole call is the quickest, but it is not worth making for a cell that keeps changing.
        if not slot.history.has_traced and (whole := _as_one_call(arguments, steps, call, reach)):
            slot.history.keep(whole, reach)
            return _run(whole, arguments, call, reach.nodes)
        slot.history.keep(steps, reach)
    try:
        return steps[-1].run_rest(rest, call, reach.nodes)
    except FAILURES as error:
        raise Stopped(rest, as_refusal(error)) from None


def _run(
    traced: TracedCall | list[TracedStep], arguments: LoopArguments, call: Call, nodes: Nodes
) -> tuple[Nest, Nest]:
    try:
        return _replayed(traced, arguments.loop(), call, nodes) if isinstance(traced, list) else traced(call, nodes)
    except FAILURES as error:
        raise Stopped(arguments.loop(), as_refusal(error)) from None


def _replayed(steps: Sequence[TracedStep], loop: CellLoop, call: Call, nodes: Nodes) -> tuple[Nest, Nest]:
    for step in steps[:-1]:
        loop = step.run_once(loop, call, nodes)
    return steps[-1].run_rest(loop, call, nodes)


def _as_one_call(arguments: LoopArguments, steps: Sequence[TracedStep], call: Call, reach: Reach) -> TracedCall | None:
    trace = CallTrace(lifts=False)
    try:
        given = arguments._replace(
            params=trace.arguments(arguments.params), data=tree_map(trace.argument, arguments.data)
        )
        result = trace.call(lambda: _replayed(steps, given.loop(), call, reach.nodes))
        return TracedCall("scan", result, trace, call, reach)
    except NotCompilable:
        return None
