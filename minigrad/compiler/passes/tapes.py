"""A pass that writes the gradient of each `while_loop` as two loops, with a tape of a given size between them."""

from minigrad.compiler.graphs.control import Control, While, WhileGradient
from minigrad.compiler.graphs.graph import Graph, Value, apply_op
from minigrad.compiler.graphs.linearize import flatten
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.passes.simplify import rebuilt
from minigrad.engine.arraylike import Array
from minigrad.engine.compound import Linearized


def with_tapes(graph: Graph, tape_bytes: int) -> Graph:
    """Where the graph has a loop and its gradient too, the loop that fills the tape stands for both."""
    while _has_gradient_of_loop(graph):  # a backward pass brings those of the loops that lie further in
        graph = _with_outermost_tapes(graph, tape_bytes)
    return graph


def _has_gradient_of_loop(graph: Graph) -> bool:
    ops = [value.op for value in graph.values if isinstance(value.op, (Scan, Control))]
    return any(isinstance(op, WhileGradient) or any(map(_has_gradient_of_loop, op.graphs)) for op in ops)


def _with_outermost_tapes(graph: Graph, tape_bytes: int) -> Graph:
    gradients = [value for value in graph.values if isinstance(value.op, WhileGradient)]
    forward: dict[Value, Linearized] = {}

    def apply(value: Value, args: list[Array]) -> Array:
        op = value.op
        if isinstance(op, WhileGradient):
            taped = forward.get(value) or op.loop.taped(op.wanted, args[: len(op.wanted)], tape_bytes)
            return [*map(args[0].level.symbol, flatten(op.pulled_back(taped, args)))]
        for gradient in gradients if isinstance(op, While) else ():
            assert isinstance(gradient.op, WhileGradient)
            if gradient.op.loop == op and gradient.args[: len(args)] == value.args:
                forward[gradient] = gradient.op.loop.taped(gradient.op.wanted, args, tape_bytes)
                return forward[gradient].outputs
        if isinstance(op, (Scan, Control)):
            return op.with_graphs(*[with_tapes(inner, tape_bytes) for inner in op.graphs])(*args)
        return apply_op(value, args)

    return rebuilt(graph, apply)
