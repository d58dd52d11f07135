"""`checkpoint` in a graph. The ops that the function added are gathered into a scan of one step that `recomputes`."""

from collections.abc import Sequence

from minigrad.compiler.graphs.graph import CONSTANT, INPUT, Graph, Value
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array


def recomputed(results: Sequence[Symbol], since: int) -> list[Array]:
    """The same symbols, of one trace. Their gradient will keep none of the values that were born after `since`."""
    trace, outputs = results[0].level, [y.value for y in results]
    given, seen, stack = list[Value](), set[Value](), list(outputs)
    while stack:
        if (value := stack.pop()) in seen or value.op is CONSTANT:
            continue
        seen.add(value)
        if value.birth < since or value.op is INPUT:
            given.append(value)
        else:
            stack += value.args
    body = Graph(given, outputs)
    if not given:
        return list(results)
    once = Scan(body, 1, carries=0, sequences_in=0, sequences_out=len(outputs), recomputes=True)
    return [y[0] for y in trace.apply_compound(once, [Symbol(x, trace) for x in given])]
