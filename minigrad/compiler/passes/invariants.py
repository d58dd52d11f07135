"""Taking out of a scan what is the same at every step, such as work on the weights alone."""

from collections.abc import Sequence

from minigrad.compiler.graphs.control import While
from minigrad.compiler.graphs.graph import Graph, Value, dependents, is_one_number, needed_for
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import Trace
from minigrad.engine.arraylike import Array


def with_invariants_outside(scan: Scan, operands: Sequence[Array], trace: Trace, stops: bool = False) -> list[Array]:
    """The results of the scan, or of its `While` if it `stops`, with what is the same at every step done before it."""
    inputs, outputs, given = scan.operands(scan.body.inputs), scan.results(scan.body.outputs), scan.operands(operands)
    varying = dependents(scan.body, [*inputs.carries, *inputs.sequences])
    read = {arg for value in varying for arg in value.args} | set(scan.body.outputs)
    invariants = [value for value in needed_for(read - varying) if value in read and not _is_filled_by_a_number(value)]
    before = trace.inline(Graph(inputs.others, invariants), *given.others)
    rest = scan.with_body(inputs._replace(others=invariants), outputs)
    results = trace.apply_compound(While(rest) if stops else rest, [*given.carries, *given.sequences, *before])

    passed_through = dict(zip(inputs.sequences, given.sequences))
    last, ys, sums = scan.results(results)
    return [*last, *[passed_through.get(y, stacked) for y, stacked in zip(outputs.sequences, ys)], *sums]


def _is_filled_by_a_number(value: Value) -> bool:
    return is_one_number(value.args[0] if value.op.name == "broadcast_to" else value)
