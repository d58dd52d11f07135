"""One step of a loop as a graph, and the program that runs that step many times."""

from collections.abc import Callable, Hashable, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from itertools import count

import numpy as np

from minigrad.compiler.graphs.graph import Graph, dependents, type_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.compiler.passes.invariants import with_invariants_outside
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.levels import Box
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import Tensor
from minigrad.transforms.impurity import same_values
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import as_number, as_scalar, as_tensors, is_number
from minigrad.transforms.tables import as_tables, with_tables
from minigrad.transforms.unroll import Loop, time_axis, without_axis
from minigrad.tree import NESTS, Nest, leaves, refill, tree_map

_ARRAYS = {np.ndarray, Tensor}


class Params(Enum):
    """What a traced cell is given for its arrays. If it cannot be traced with one of these, the next is tried."""

    SYMBOLS = auto()  # the work on them alone is then compiled too, and done once before the loop
    THEMSELVES = auto()  # that work is done at once, so it may be anything
    TABLES = auto()  # likewise, and traced ids can index them and the arrays that the cell closes over


class StepTrace(Trace):
    def update(self, target: Box, result: Array) -> Array:
        """A step may be given arrays or tensors, so `h += x` compiles only where it means the same for both."""
        assert isinstance(target, Symbol)
        whole = target.value
        while isinstance(whole.op, Op) and whole.op.is_view:
            whole = whole.args[0]
        if whole in self.captured:  # NumPy would change the caller's array
            self.write(target)
        if target.shape and type_of(result) != target.value.type:
            self.refuse("an operator such as += would change the shape or dtype of its array (write a = a + b)")
        return super().update(target, result)


class Step:
    """A trace of the next step of a loop.

    A `careful` trace notes the user's lines, and copies the params in case the cell changes them.
    """

    def __init__(self, loop: Loop, given: Params, careful: bool) -> None:
        steady = () if careful else [*map(id, leaves(loop.params))]
        trace = StepTrace(lifts=True, notes_lines=careful, steady=steady, is_inner=True)
        if given is Params.SYMBOLS:
            loop = loop._replace(params=[_as_symbols(param, trace) for param in loop.params])
        elif given is Params.TABLES:
            loop = loop._replace(params=[*map(as_tables, loop.params)]).with_users_cell(with_tables(loop.users_cell))
        state = tree_map(lambda h: trace.input(type_of(as_array(h)), weak=is_number(h)), loop.state)
        x = tree_map(lambda x: trace.input(ArrayType(without_axis(x.shape, loop.axis), x.dtype)), loop.xs)
        before, inputs, layout = leaves(state), leaves(x), _layout(state)  # the cell may change a list or dict
        params = leaves(loop.params)
        self.result = trace.run(loop.call, state, x, loop.steps[0])
        if given is Params.SYMBOLS and [*map(id, params)] != [*map(id, leaves(loop.params))]:
            trace.refuse("it changes a list or dict among its params")
        after, ys = leaves(self.result[0]), leaves(self.result[1])
        self.graph, self.captured = trace.closed([*before, *inputs], [*after, *ys])
        self.counts = len(after), len(inputs), len(ys)
        self.gives_tensors = trace.met_tensor
        self.stays_number = [*map(is_number, after)]
        self.repeats = layout == _layout(self.result[0]) and self._settle(before, trace.narrowed, len(loop.steps))

    def _settle(self, before: Sequence[Symbol], narrowed: bool, steps: int) -> bool:
        """Whether the graph serves for every later step too, given that the state keeps its nesting."""
        pairs = [*zip(self.graph.inputs[: len(before)], self.graph.outputs)]
        if any(x.shape != y.shape or x.dtype != y.dtype for x, y in pairs):
            return False
        was_number = [*map(is_number, before)]
        if was_number == self.stays_number:
            return True
        if narrowed or any(now and not was for was, now in zip(was_number, self.stays_number)):
            return False
        # Some Python numbers have become NumPy's scalars, and so will those that are computed from them.
        for _ in range(steps - 1):
            scalars = dependents(self.graph, [x for (x, _), stays in zip(pairs, self.stays_number) if not stays])
            settled = [stays and y not in scalars for (_, y), stays in zip(pairs, self.stays_number)]
            if settled == self.stays_number:
                break
            self.stays_number = settled
        return True

    def is_same_as(self, other: "Step") -> bool:
        return self.graph == other.graph and same_values(self.captured, other.captured)

    def run_once(self, loop: Loop) -> Loop:
        """Take the loop's next step by the graph's ops, without calling the cell again."""
        operands = map(as_array, leaves([loop.state, loop.input_at(loop.steps[0])]))
        return loop.after(*self._nested(self.graph(*operands, *self.captured, constant=np.array)))

    def repetition(self, loop: Loop) -> "Repetition":
        return _repetition(Scan(self.graph, len(loop.steps), *self.counts, loop.reverse), loop.axis, loop.ys_axis)

    def operands(self, loop: Loop) -> list[Array]:
        """Those of the repetition's program."""
        xs = leaves(loop.xs)
        if loop.ys:
            first = min(loop.steps[0], loop.steps[-1])
            xs = [x[(slice(None),) * loop.axis + (slice(first, first + len(loop.steps)),)] for x in xs]
        return [*map(as_array, leaves(loop.state)), *xs, *self.captured]

    def run_rest(self, loop: Loop, program: Program) -> tuple[Nest, Nest]:
        """The loop's results, with all its remaining steps taken by the program."""
        results = program(*self.operands(loop))
        state, ys = self._nested(as_tensors(results) if self.gives_tensors else results)
        return state, tree_map(partial(_join, loop), ys, loop.stacked(loop.ys)) if loop.ys else ys

    def _nested(self, results: Sequence[Array]) -> tuple[Nest, Nest]:
        state = [as_number(y) if stays else as_scalar(y) for y, stays in zip(results, self.stays_number)]
        return refill(self.result, [*state, *results[len(state) :]])


def _as_symbols(param: Nest, trace: Trace) -> Nest:
    """A param that is an array, or a nest of nothing else, as symbols. Any other stays as it is."""
    if type(param) in _ARRAYS:
        return trace.symbol(param)
    is_nest_of_arrays = type(param) in NESTS and (kinds := {*map(type, leaves(param))}) and kinds <= _ARRAYS
    return tree_map(trace.symbol, param) if is_nest_of_arrays else param


def _layout(nest: Nest) -> Hashable:
    """How a state is nested. A list counts as a tuple."""
    if isinstance(nest, dict):
        return tuple(nest), *map(_layout, nest.values())
    return (None, *map(_layout, nest)) if isinstance(nest, NESTS) else nest is None


def _join(loop: Loop, later: Array, earlier: Array) -> Array:
    parts = [later, earlier] if loop.reverse else [earlier, later]
    return np.concatenate(parts, axis=time_axis(loop.ys_axis, later.ndim))


class Repetition:
    """A scan, with its sequences laid out as the caller has them."""

    def __init__(self, op: Scan, axis: int, ys_axis: int) -> None:
        self.op, self.axis, self.ys_axis = op, axis, ys_axis

    @cached_property
    def structure(self) -> Hashable:
        """The ops of the step and how they are wired, whatever its sizes."""
        body = self.op.body
        number: Callable[..., int] = dict(zip((*body.inputs, *body.values), count())).__getitem__
        steps = [(value.op.name, *map(number, value.args)) for value in body.values]
        return str((len(body.inputs), steps, *map(number, body.outputs)))  # a string keeps its hash

    @cached_property
    def program(self) -> Program:
        carries, xs, others = self.op.operands(self.op.operand_types)
        xs = [ArrayType((*x.shape[1 : self.axis + 1], x.shape[0], *x.shape[self.axis + 1 :]), x.dtype) for x in xs]
        return Program("scan", retrace(self._run, [*carries, *xs, *others]))

    def _run(self, trace: Trace, *operands: Array) -> list[Array]:
        carries, xs, others = self.op.operands(operands)
        results = with_invariants_outside(self.op, [*carries, *[_moved(x, self.axis, 0) for x in xs], *others], trace)
        last, ys, _ = self.op.results(results)
        return [*last, *[_moved(y, 0, time_axis(self.ys_axis, y.ndim)) for y in ys]]

    def take_lines(self, graph: Graph) -> None:
        """Note the user's lines from a careful trace of the same structure."""
        if "program" not in vars(self):
            for value, other in zip(self.op.body.values, graph.values):
                value.line = other.line


_repetition = lru_cache(256)(Repetition)


def _moved(x: Array, source: int, destination: int) -> Array:
    return x if source == destination else np.moveaxis(x, source, destination)
