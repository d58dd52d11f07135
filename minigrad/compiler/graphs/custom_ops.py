"""A user's primitive in a graph. Its function and its rules are all traced at once, with their present numbers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from minigrad.compiler.graphs.graph import Graph, type_of
from minigrad.engine.arraylike import Array, Function, as_array
from minigrad.engine.levels import Box
from minigrad.engine.op import ArrayType, Op, Rule

if TYPE_CHECKING:
    from minigrad.compiler.graphs.tracing import Trace


def _by_graph(g: Array, out: Array, operands: Sequence[Array], position: int, rules: Sequence[Graph | None]) -> Array:
    rule = rules[position]
    return np.zeros(operands[position].shape, g.dtype) if rule is None else rule(g, out, *operands)[0]


# `forward` takes all the operands, and each of the `rules` takes g, out and all the operands.
custom = Op(
    "custom",
    lambda *operands, forward, rules: forward(*operands)[0],
    [Rule(_by_graph)],
    variadic=True,
    infer=lambda *operands, forward, rules: forward.outputs[0].type,
)


def as_custom(op: Op, args: Sequence[Array], outer: "Trace") -> Array:
    """The op's result in the trace `outer`. The operands are the op's arrays, and then what its functions captured."""
    places = [k for k, x in enumerate(args) if isinstance(x, (Box, np.ndarray, np.generic))]
    trace = outer.subtrace()
    inputs = [trace.input(type_of(args[k])) for k in places]
    given = [dict(zip(places, inputs)).get(k, x) for k, x in enumerate(args)]

    def traced(f: Function, *arguments: Array) -> Array:
        return trace.symbol(as_array(trace.run(f, *arguments)))

    result = traced(op.forward, *given)
    if any(isinstance(x, Box) and x.dtype.kind == "f" for x in trace.captured.values()):  # no rule gives its gradient
        outer.refuse(f"{op.name} reads a value that is not among its positional arguments")
    g, out = trace.input(ArrayType(result.shape, result.dtype)), trace.input(type_of(result))
    has_rule = [result.dtype.kind == x.dtype.kind == "f" and op.rule(k) for k, x in zip(places, inputs)]
    shares = [traced(rule.function, g, out, given) if rule else None for rule in has_rule]

    rules = [None if share is None else trace.graph([g, out, *inputs], [share]) for share in shares]
    operands = [outer.symbol(x) for x in (*[args[k] for k in places], *trace.captured.values())]
    rules += [None] * len(trace.captured)
    return custom(*operands, forward=trace.graph(inputs, [result]), rules=tuple(rules))
