"""A pass that drops what nothing reads: values, and the carries, operands and results of loops and branches."""

from collections import defaultdict
from collections.abc import Collection
from operator import getitem
from typing import NamedTuple

from minigrad.compiler.graphs.control import Cond, While
from minigrad.compiler.graphs.graph import RESULT, SEVERAL, Graph, Value
from minigrad.compiler.graphs.scans import Parts, Scan


class Smaller(NamedTuple):
    op: Scan | While | Cond
    operands: list[int]  # the positions of those that are left
    results: dict[int, int]  # from the old position to the new


def prune(graph: Graph) -> Graph:
    if not any(isinstance(value.op, (Scan, While, Cond)) for value in graph.values):
        return graph  # which has only the values that its outputs need
    live, read = set(graph.outputs), defaultdict[Value, set[int]](set)
    smaller: dict[Value, Smaller] = {}
    for value in reversed(graph.values):
        if value not in live:
            continue
        if isinstance(value.op, (Scan, While, Cond)):
            smaller[value] = _smaller(value.op, read[value])
            live.update(value.args[k] for k in smaller[value].operands)
        else:
            live.update(value.args)
            if value.op is RESULT:
                read[value.args[0]].add(value.options["position"])

    new = {x: x for x in graph.inputs}
    results: dict[tuple[Value, int], Value] = {}
    for value in filter(live.__contains__, graph.values):
        if value in smaller:
            operands = [new[value.args[k]] for k in smaller[value].operands]
            new[value] = Value(smaller[value].op, operands, {}, SEVERAL, value.line)
        elif value.op is RESULT:
            whole, position = value.args[0], smaller[value.args[0]].results[value.options["position"]]
            result = Value(RESULT, [new[whole]], {"position": position}, value.type, value.line)
            new[value] = results.setdefault((whole, position), result)
        else:
            new[value] = value.with_args([new[arg] for arg in value.args])
    return Graph(graph.inputs, [new[y] for y in graph.outputs])


def _smaller(op: Scan | While | Cond, read: Collection[int]) -> Smaller:
    if isinstance(op, Scan):
        return _with_only(op, read)
    if isinstance(op, While):
        scan, operands, results = _with_only(op.scan, {0, *read})  # the test is always needed
        assert isinstance(scan, Scan)
        return Smaller(While(scan), operands, results)
    kept = sorted(read)
    branches = [prune(Graph(graph.inputs, [graph.outputs[k] for k in kept])) for graph in op.graphs]
    users = [branch.users() for branch in branches]
    used = [k for k, both in enumerate(zip(*[b.inputs for b in branches])) if any(map(getitem, users, both))]
    cond = Cond(*[Graph([branch.inputs[k] for k in used], branch.outputs) for branch in branches])
    return Smaller(cond, [0, *[k + 1 for k in used]], {k: new for new, k in enumerate(kept)})


def _with_only(scan: Scan, read: Collection[int]) -> Smaller:
    """The scan with only the results at these positions, and the carries that those need."""
    body, positions = scan.body, scan.results(range(len(scan.body.outputs)))
    carries = [k for k in positions.carries if k in read]
    stacked = {body.outputs[k]: k for k in positions.sequences if k in read}  # a value is stacked only once
    sums = [k for k in positions.others if k in read]
    while True:
        kept = [*carries, *stacked.values(), *sums]
        pruned = prune(Graph(body.inputs, [body.outputs[k] for k in kept]))
        used = {arg for value in pruned.values for arg in value.args} | set(pruned.outputs)
        needed = [k for k in positions.carries if k in carries or body.inputs[k] in used]
        if needed == carries:
            break
        carries = needed

    given = scan.operands(range(len(body.inputs)))
    operands = Parts(carries, *[[k for k in part if body.inputs[k] in used] for part in given[1:]])
    inputs = Parts(*[[body.inputs[k] for k in part] for part in operands])
    made = dict(zip(kept, pruned.outputs))
    outputs = Parts(*[[made[k] for k in part] for part in (carries, stacked.values(), sums)])
    results = {k: kept.index(stacked[body.outputs[k]] if k in positions.sequences else k) for k in read}
    return Smaller(scan.with_body(inputs, outputs), [k for part in operands for k in part], results)
