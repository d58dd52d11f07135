"""All the passes in their order, from a graph to steps."""

from collections.abc import Sequence

from minigrad.compiler.graphs.graph import Graph
from minigrad.compiler.lowering.fuse import finish
from minigrad.compiler.lowering.lower import lower
from minigrad.compiler.lowering.scope import Scope, Target
from minigrad.compiler.lowering.steps import Step
from minigrad.compiler.lowering.views import Buffer, Content, View, dense_strides
from minigrad.compiler.passes.arrange import arrange
from minigrad.compiler.passes.machine import Machine
from minigrad.compiler.passes.masks import without_idle_masks
from minigrad.compiler.passes.orders import Orders
from minigrad.compiler.passes.simplify import simplify
from minigrad.compiler.passes.tapes import with_tapes


def optimise(graph: Graph, machine: Machine, tape_bytes: int = 0) -> Graph:
    """A graph that computes the same, in the form in which it will run. Each `while_loop` gets a tape of that size."""
    simple = simplify(with_tapes(without_idle_masks(graph), tape_bytes))
    arranged = arrange(simple, machine.threads)
    result = simple if arranged is simple else simplify(arranged)
    result.check()
    return result


def schedule(graph: Graph, machine: Machine, transposed: Sequence[int] = ()) -> list[Step]:
    """The steps for an optimised graph. Its inputs and then its outputs are the call's arrays, each with no gaps.

    The inputs at the positions in `transposed` lie in Fortran's order.
    """
    views = []
    for k, x in enumerate((*graph.inputs, *graph.outputs)):
        strides = dense_strides(x.shape, range(len(x.shape))[:: -1 if k in transposed else 1])
        # What the caller can see is a content of a scope outside the program, so writing it is never in vain.
        views.append(View(Buffer(x.size, x.dtype, argument=k), 0, strides, frozenset([Content(-1), Content(0)])))
    scope = Scope(machine, Orders(graph))
    lower(scope, graph, views[: len(graph.inputs)], [*map(Target, views[len(graph.inputs) :])])
    return finish(scope)
