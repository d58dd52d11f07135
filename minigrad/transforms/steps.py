"""One step of a loop as a graph, and the program that runs that step many times."""

from collections.abc import Sequence
from functools import lru_cache, partial
from operator import itemgetter

import numpy as np

from minigrad.compiler.graphs.graph import dependents
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.compiler.passes.invariants import with_invariants_outside
from minigrad.engine.arraylike import Array, as_array
from minigrad.engine.op import ArrayType
from minigrad.transforms.attempts import Way
from minigrad.transforms.calls import Results, call_unchanging
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import Call, as_number, as_scalar, as_tensors, is_number
from minigrad.transforms.tables import as_tables, with_tables
from minigrad.transforms.traces import StepTrace
from minigrad.transforms.trust.guards import Nodes, is_value
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.unroll import CellLoop, time_axis, without_axis
from minigrad.tree import NESTS, Nest, attributes, is_nest, leaves, parts, tree_map


class TracedStep:
    """The next step of a loop. Its graph takes the state, the input, the params and the extras, in that order."""

    def __init__(self, loop: CellLoop, call: Call, trace: StepTrace, way: Way, reach: Reach) -> None:
        state = tree_map(trace.argument, loop.state)
        x = tree_map(lambda x: trace.slice_of(ArrayType(without_axis(x.shape, loop.axis), x.dtype), x), loop.xs)
        was_number, layout = [*map(is_number, leaves(state))], layout_of(state)  # the cell may change a list or dict
        counts = len(was_number), len(leaves(x))
        loop = loop._replace(cell=with_tables(loop.cell)) if way.tables else loop
        if way.is_eager:
            loop = loop._replace(params=[*map(as_tables, loop.params)]) if way.tables else loop
            result = trace.run(loop.call, state, x, loop.steps[0])
        else:
            params, filler = trace.arguments((loop.params, loop.filler), way.fixed)
            loop = loop._replace(params=params, filler=filler)
            result = call_unchanging(trace.call, loop.call, [state, x, loop.steps[0]], {}, kept=params)

        after, ys = leaves(result[0]), leaves(result[1])
        self.graph, self.extras = trace.finished([*after, *ys], reach)
        self.counts, self._is_eager, self._gives_tensors = (
            (len(after), counts[1], len(ys)),
            way.is_eager,
            trace.met_tensor,
        )
        self._results = Results(tree_map(trace.symbol, result), trace, call, reach, lambda k, _: itemgetter(k))
        self._results.take_arrays()
        self.stays_number = [*map(is_number, after)]
        self.keeps_form = layout == layout_of(result[0])
        self.repeats = (
            self.keeps_form
            and trace.origins.stay(zip(self.graph.inputs[: len(after)], self.graph.outputs))
            and self._settle(was_number, trace.narrowed, len(loop.steps))
        )
        # An eager cell may have looked at a tensor's numbers, which no guard watches.
        self.serves_later_calls = self.extras.serve_later_calls and not (way.is_eager and reach.boxes)

    def _settle(self, was_number: list[bool], narrowed: bool, steps: int) -> bool:
        """Whether the graph serves for every later step too, given that the state keeps its nesting."""
        pairs = [*zip(self.graph.inputs[: len(was_number)], self.graph.outputs)]
        if any(x.shape != y.shape or x.dtype != y.dtype for x, y in pairs):
            return False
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

    def shared(self, loop: CellLoop, nodes: Nodes) -> list[Array]:
        """The operands that are the same at every step."""
        params = Call.of(None, () if self._is_eager else (loop.params, loop.filler), {})
        return [*params.operands, *self.extras(nodes)]

    def run_once(self, loop: CellLoop, call: Call, nodes: Nodes) -> CellLoop:
        """Take the loop's next step by the graph's ops, without calling the cell again."""
        operands = map(as_array, leaves([loop.state, loop.input_at(loop.steps[0])]))
        results = self.graph(*operands, *self.shared(loop, nodes), constant=np.array)
        return loop.after(*self.nested(results, call, nodes))

    def program(self, loop: CellLoop) -> Program:
        """That of all the loop's remaining steps."""
        return _repeated(Scan(self.graph, len(loop.steps), *self.counts, loop.reverse), loop.axis, loop.ys_axis)

    def run_rest(self, loop: CellLoop, call: Call, nodes: Nodes) -> tuple[Nest, Nest]:
        """The loop's results, with all its remaining steps taken by the program."""
        xs = leaves(loop.xs)
        if loop.ys:
            first = min(loop.steps[0], loop.steps[-1])
            xs = [x[(slice(None),) * loop.axis + (slice(first, first + len(loop.steps)),)] for x in xs]
        results = self.program(loop)(*map(as_array, leaves(loop.state)), *xs, *self.shared(loop, nodes))
        state, ys = self.nested(results, call, nodes)
        return state, tree_map(partial(_join, loop), ys, loop.stacked(loop.ys)) if loop.ys else ys

    def nested(self, results: Sequence[Array], call: Call, nodes: Nodes) -> tuple[Nest, Nest]:
        results = as_tensors(results) if self._gives_tensors else results
        state = [as_number(y) if stays else as_scalar(y) for y, stays in zip(results, self.stays_number)]
        return self._results([*state, *results[len(state) :]], call, nodes)


def layout_of(nest: Nest) -> object:
    """How a state is nested. A list counts as a tuple."""
    if not is_nest(nest):
        return nest is None
    inside = tuple([(key, layout_of(part)) for key, part in parts(nest).items()])
    if type(nest) in NESTS:
        return isinstance(nest, dict), inside
    return (
        type(nest),
        inside,
        tuple([(name, repr(x) if is_value(x) else id(x)) for name, x in attributes(nest).items()]),
    )


def _join(loop: CellLoop, later: Array, earlier: Array) -> Array:
    both = [later, earlier] if loop.reverse else [earlier, later]
    return np.concatenate(both, axis=time_axis(loop.ys_axis, later.ndim))


@lru_cache(256)
def _repeated(op: Scan, axis: int, ys_axis: int) -> Program:
    """A scan, with its sequences laid out as the caller has them."""

    def run(trace: Trace, *operands: Array) -> list[Array]:
        carries, xs, others = op.operands(operands)
        results = with_invariants_outside(op, [*carries, *[_moved(x, axis, 0) for x in xs], *others], trace)
        last, ys, _ = op.results(results)
        return [*last, *[_moved(y, 0, time_axis(ys_axis, y.ndim)) for y in ys]]

    carries, xs, others = op.operands(op.operand_types)
    xs = [ArrayType((*x.shape[1 : axis + 1], x.shape[0], *x.shape[axis + 1 :]), x.dtype) for x in xs]
    return Program("scan", retrace(run, [*carries, *xs, *others]))


def _moved(x: Array, source: int, destination: int) -> Array:
    return x if source == destination else np.moveaxis(x, source, destination)
