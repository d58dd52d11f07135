"""`cond`: Python's `if`, for a test that is traced or that differs between examples."""

from collections.abc import Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import NoReturn

import numpy as np

from minigrad.compiler.graphs.control import TEST, Cond
from minigrad.compiler.graphs.graph import Graph, NotCompilable
from minigrad.compiler.graphs.lines import citing
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.engine.arraylike import Array, Function
from minigrad.engine.batching import Example
from minigrad.engine.levels import Box
from minigrad.engine.memory import current
from minigrad.engine.op import ArrayType
from minigrad.engine.tensor import value_of
from minigrad.transforms.attempts import Slot, Way, attempt, names_for
from minigrad.transforms.calls import Results, call_unchanging
from minigrad.transforms.program import Program
from minigrad.transforms.signatures import Call, as_number, as_scalar, as_tensors, is_number
from minigrad.transforms.steps import layout_of
from minigrad.transforms.tables import with_tables
from minigrad.transforms.traces import StepTrace
from minigrad.transforms.trust.reach import Reach
from minigrad.transforms.uncompiled import as_refusal, parameters_of
from minigrad.tree import Nest, leaves, tree_map


def cond(test: Array, if_true: Function, if_false: Function, *operands: Nest) -> Nest:
    """`if_true(*operands) if test else if_false(*operands)`, in a form that `jit`, `scan` and `vmap` can follow.

    Only the chosen branch runs, so the other can raise no error and spoil no gradient. The two must give nests of one
    form, with arrays of the same shapes. They may close over tensors. Under `vmap`, each example takes its own branch.

    >>> root = lambda x: mg.cond(x > 0, np.sqrt, lambda x: 0 * x, x)
    >>> mg.vmap(mg.grad(root))(np.array([-1.0, 4.0]))
    array([0.  , 0.25])
    """
    test = as_test(test, "cond")
    if is_known(test):
        return (if_true if test else if_false)(*operands)
    try:
        branches = [Branch.traced(f, operands) for f in (if_true, if_false)]
        return _chosen(test, *branches)
    except NotCompilable as refusal:
        give_up("cond", test, refusal)


def is_known(test: Array) -> bool:
    """Whether Python's own `if` can take it."""
    return not isinstance(value_of(current(test)), (Symbol, Example))


def as_test(test: Array, name: str) -> Array:
    if not isinstance(test, (Box, np.ndarray)):
        return np.int64(bool(test))
    if test.size != 1:
        raise ValueError(
            f"the test of {name} must be one value, got shape {test.shape}. Use np.any, np.all or np.where"
        )
    return (test.reshape(()) != 0).astype(TEST.dtype)


def give_up(name: str, test: Array, refusal: NotCompilable) -> NoReturn:
    """Python cannot take over, since it does not know the test. So whatever is being traced runs uncompiled."""
    if isinstance(symbol := value_of(current(test)), Symbol):
        symbol.level.refused = as_refusal(refusal)
        raise symbol.level.refused from None
    message = f"under vmap, {name} has to trace its functions, and cannot, because {refusal.reason}"
    raise TypeError(citing(message, refusal.line))


class Branch:
    """One of the two functions as a graph. It takes the `operands`, which are the call's and then the extras."""

    def __init__(self, f: Function, call: Call, trace: StepTrace, way: Way, reach: Reach) -> None:
        f = with_tables(f) if way.tables else f
        if way.is_eager:
            result = trace.run(f, *call.arguments)
        else:
            given = trace.arguments(tuple(call.arguments), way.fixed)
            result = call_unchanging(trace.call, f, given, {}, kept=given)
        self.layout, self.numbers = layout_of(result), [*map(is_number, leaves(result))]
        results = Results(tree_map(trace.symbol, result), trace, call, reach, lambda k, _: itemgetter(k))
        self.graph, extras = trace.finished(results.take_arrays()[1], reach)
        self.operands = lambda: [*([] if way.is_eager else call.operands), *extras(reach.nodes)]
        self.nested = partial(results, call=call, nodes=reach.nodes)
        self.gives_tensors = trace.met_tensor

    @staticmethod
    def traced(f: Function, operands: Sequence[Nest]) -> "Branch":
        call, names = Call.of(f, operands, {}), names_for(f, dict(zip(parameters_of(f, len(operands)), operands)))
        trace = partial(StepTrace, may_not_run=True)
        return attempt(Slot(), call, names, trace, partial(Branch, f, call), may_be_eager=True).traced


def _chosen(test: Array, if_true: Branch, if_false: Branch) -> Nest:
    if if_true.layout != if_false.layout:
        raise NotCompilable("the branches of its cond give nests of different forms")
    types = []
    for a, is_weak, b, is_also_weak in zip(
        if_true.graph.outputs, if_true.numbers, if_false.graph.outputs, if_false.numbers
    ):
        if a.shape != b.shape:
            raise NotCompilable(f"the branches of its cond give the shapes {a.shape} and {b.shape}")
        types.append(common_type(a.type, is_weak, b.type, is_also_weak))
    operands = [*if_true.operands(), *if_false.operands()]
    firsts = [next(j for j, y in enumerate(operands) if y is x) for x in operands]
    results = _program(if_true.graph, if_false.graph, tuple(firsts), tuple(types))(
        test, *[operands[k] for k in sorted({*firsts})]
    )
    results = as_tensors(results) if if_true.gives_tensors or if_false.gives_tensors else results
    numbers = map(all, zip(if_true.numbers, if_false.numbers))
    return if_true.nested([as_number(y) if is_weak else as_scalar(y) for y, is_weak in zip(results, numbers)])


def common_type(a: ArrayType, is_weak: bool, b: ArrayType, is_also_weak: bool) -> ArrayType:
    """That of `np.where(test, a, b)`. A weak one is a Python number's."""
    kinds = [kind.dtype.type(0).item() if weak else kind.dtype for kind, weak in ((a, is_weak), (b, is_also_weak))]
    return ArrayType(a.shape, np.result_type(*kinds))


@lru_cache(256)
def _program(if_true: Graph, if_false: Graph, firsts: tuple[int, ...], types: tuple[ArrayType, ...]) -> Program:
    """`firsts` says, for each input of the two graphs, which is the first that is given the same operand."""
    inputs, kept = [*if_true.inputs, *if_false.inputs], sorted({*firsts})

    def branch(graph: Graph, sources: Sequence[int]) -> Graph:
        def run(trace: Trace, *xs: Array) -> list[Array]:
            results = trace.inline(graph, *[xs[kept.index(k)] for k in sources])
            return [y if y.dtype == kind.dtype else y.astype(kind.dtype) for y, kind in zip(results, types)]

        return retrace(run, [inputs[k].type for k in kept])

    op = Cond(branch(if_true, firsts[: len(if_true.inputs)]), branch(if_false, firsts[len(if_true.inputs) :]))
    return Program("cond", retrace(lambda _, *xs: op(*xs), op.operand_types))
