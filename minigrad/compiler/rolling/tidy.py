"""Last touches, which make a rolled loop the scan that one would have written."""

from collections.abc import Sequence

from minigrad.compiler.graphs.graph import CONSTANT, Graph, Value, apply_op
from minigrad.compiler.graphs.record import Users
from minigrad.compiler.graphs.scans import Parts, Scan
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import Trace, retrace
from minigrad.compiler.passes.prune import prune
from minigrad.compiler.passes.simplify import rebuilt
from minigrad.engine.arraylike import Array


def tidied(graph: Graph) -> Graph:
    return prune(rebuilt(prune(graph), _apply))


def _apply(value: Value, operands: list[Array]) -> Array:
    if not isinstance(value.op, Scan):
        return apply_op(value, operands)
    return _with_sums(value.op, operands)


def _with_numbers_inside(scan: Scan, operands: Sequence[Symbol]) -> list[Array]:
    """Constants were operands, so that inner loops with different ones were alike. But `x ** 2` must see its 2."""
    keeps_an_operand = scan.carries + scan.sequences_in > 0

    def step(trace: Trace, *inputs: Array) -> list[Array]:
        carries, xs, others = scan.operands(inputs)
        given = [x.value for x in scan.operands(operands).others]
        others = [
            trace.symbol(x.options["array"].array) if keeps_an_operand and _is_number(x) else y
            for x, y in zip(given, others)
        ]
        return scan.body(*carries, *xs, *others, constant=trace.symbol, apply=_apply)

    body = retrace(step, [x.type for x in scan.body.inputs])
    return scan.with_graphs(body)(*operands)


def _is_number(value: Value) -> bool:
    return value.op is CONSTANT and not value.shape


def _with_sums(scan: Scan, operands: Sequence[Symbol]) -> list[Array]:
    """The scan's results. A carry that is only added to becomes a sum, whose terms no later step has to wait for."""
    inputs, outputs, users = scan.operands(scan.body.inputs), scan.results(scan.body.outputs), scan.body.users()
    totals = {
        k: links for k, pair in enumerate(zip(inputs.carries, outputs.carries)) if (links := _links(*pair, users))
    }
    if not totals or len(totals) == len(operands):
        return _with_numbers_inside(scan, operands)
    kept = [k for k in range(scan.carries) if k not in totals]
    terms = [link.args[link.args[0] is before] for links in totals.values() for before, link in links]
    summing = scan.with_body(
        inputs._replace(carries=[inputs.carries[k] for k in kept]),
        Parts([outputs.carries[k] for k in kept], outputs.sequences, [*outputs.others, *terms]),
    )
    results = _with_numbers_inside(summing, [*[operands[k] for k in kept], *operands[scan.carries :]])
    lasts, sums = dict(zip(kept, results)), iter(results[-len(terms) :])
    for k, links in totals.items():
        lasts[k] = operands[k]
        for _, link in links:
            lasts[k] = apply_op(link, [lasts[k], next(sums)])
    return [*[lasts[k] for k in range(scan.carries)], *results[len(kept) : -len(terms)]]


def _links(first: Value, last: Value, users: Users) -> list[tuple[Value, Value]]:
    """The additions and subtractions that lead from first to last, each after its total so far, if that is all."""
    links, total = list[tuple[Value, Value]](), first
    while len(users[total]) == 1 and (link := users[total][0]) is not None:
        adds = link.op.name == "add" or (link.op.name == "subtract" and link.args[0] is total)
        if not adds or link.type != first.type:
            break
        links.append((total, link))
        total = link
    is_wide = first.dtype.kind == "f" and first.dtype.itemsize > 2
    return links if is_wide and total is last and users[last] == [None] else []
