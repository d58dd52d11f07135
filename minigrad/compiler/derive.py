"""Step 2: the backward step, from the engine's own backward pass run on stand-ins."""

from typing import Any

from minigrad.compiler.standins import Symbol, ancestors, thawed
from minigrad.compiler.trace import Space
from minigrad.compiler.tracer import Tracer
from minigrad.engine.backward import IDENTITY, backpropagate
from minigrad.engine.mode import using
from minigrad.engine.sums import Sum
from minigrad.engine.tensor import CLOCK, Tensor, node, value_of

VARIABLES = ("state", "input", "rows", "matrix", "table")


def derive(space: Space, outputs: tuple[Symbol, ...]) -> dict[Symbol, Symbol]:
    """For each leaf that the outputs depend on smoothly, its gradient, in terms of one cotangent for each output."""
    tracer = Tracer(space.known, space.N, in_rule=True)
    symbols = ancestors(outputs)
    first = next(CLOCK)
    graph: dict[Symbol, Tensor] = {
        x: node(x, IDENTITY, origin=first) for x in symbols if x.kind in VARIABLES and x.dtype.kind == "f"
    }
    last = next(CLOCK)
    for x in symbols:
        if x.op and (x.op.rules or x.op.joint) and x.dtype.kind == "f":
            args = x.args[:-1] if x.kind == "user" else x.args
            inputs: list[Any] = [graph.get(arg) if type(arg) is Symbol else None for arg in args]
            if x.kind == "where":
                inputs[0] = None
            if any(t is not None for t in inputs):
                graph[x] = node(x, x.op, inputs, [thawed(arg) for arg in args], first)

    seeds = [
        (graph[y], tracer.leaf("cotangent", (i,), y.shape, y.dtype), None) for i, y in enumerate(outputs) if y in graph
    ]
    with using(watchers=()), tracer:
        found = backpropagate(seeds, first, last).values()
        return {value_of(t): tracer.operand(_finished(g, t)) for t, g, _ in found}


def _finished(g: Any, leaf: Tensor) -> Any:
    """For a table, that is the gradient of the rows that were looked up: the compiled loop adds them in place."""
    if value_of(leaf).kind == "table":
        return g.pieces[0][1]
    return g.total(leaf) if type(g) is Sum else g
