"""A pass that rewrites a graph in fewer and simpler ops, once no more derivatives are to be taken of it."""

from dataclasses import replace

import numpy as np

from minigrad.compiler.graphs.control import Cond, While
from minigrad.compiler.graphs.graph import Apply, Graph, Value, apply_op
from minigrad.compiler.graphs.record import Users, record_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import retrace
from minigrad.compiler.passes.invariants import with_invariants_outside
from minigrad.compiler.passes.machine import instructions
from minigrad.compiler.passes.prune import prune
from minigrad.engine.arraylike import Array

TINY_BRANCHES = 128  # scalar instructions, which take about as long as the stages of a `cond` do


def simplify(graph: Graph) -> Graph:
    while True:
        simplifier = Simplifier()
        graph = prune(simplifier.rewritten(graph))
        if not simplifier.has_expanded:  # what an expansion is made of may expand in turn
            return graph


def rebuilt(graph: Graph, apply: Apply) -> Graph:
    """The graph traced again, with `apply` in place of each op."""
    return retrace(
        lambda trace, *inputs: graph(*inputs, constant=trace.symbol, apply=apply), [x.type for x in graph.inputs]
    )


class Simplifier:
    def __init__(self) -> None:
        self.has_expanded = False

    def rewritten(self, graph: Graph) -> Graph:
        users = graph.users()
        return rebuilt(graph, lambda value, args: self._apply(value, args, users))

    def _apply(self, value: Value, args: list[Array], users: Users) -> Array:
        op, record = value.op, record_of(value)
        if isinstance(op, Scan) and op.length == 1 and not op.carries + op.sequences_in:  # as a checkpoint is
            _, ys, sums = op.results(args[0].level.inline(self.rewritten(op.body), *args))
            return [*[y[None] for y in ys], *sums]
        if isinstance(op, Scan):
            return with_invariants_outside(replace(op, body=self.rewritten(op.body)), args, args[0].level)
        if isinstance(op, While):  # it takes at least one step, so no work is done that Python would not do
            return with_invariants_outside(
                op.scan.with_graphs(self.rewritten(op.scan.body)), args, args[0].level, stops=True
            )
        if isinstance(op, Cond):
            return _chosen(Cond(*map(self.rewritten, op.graphs)), *args)
        if (expanded := record.expand(value, *args)) is not None:
            self.has_expanded = True
            return args[0].level.symbol(expanded)
        simpler = record.simplify(value, args, users)
        return apply_op(value, args) if simpler is None else simpler


def _chosen(cond: Cond, test: Array, *operands: Array) -> list[Array]:
    """The results of a `cond`. Tiny branches that cannot fail both run, so that they fuse with what is around them."""
    values = [value for branch in cond.graphs for value in branch.values]
    if any(record_of(value).can_fail(value) for value in values):
        return cond(test, *operands)
    if sum(map(instructions, values)) + sum(y.size for y in cond.if_true.outputs) > TINY_BRANCHES:
        return cond(test, *operands)
    results = [test.level.inline(branch, *operands) for branch in cond.graphs]
    return [np.where(test != 0, a, b) for a, b in zip(*results)]
