"""`unroll`, compiled. A first sketch."""

import numpy as np

from minigrad.compiler.graph import type_of
from minigrad.compiler.scans import Scan
from minigrad.compiler.tracing import Trace, retrace
from minigrad.engine.arraylike import as_array
from minigrad.engine.op import ArrayType
from minigrad.transforms.program import Program
from minigrad.tree import leaves, refill, tree_map

_programs = {}


def pure(cell):
    return cell


def scan(cell, state, xs, *params, axis=1, reverse=False, length=None):
    state = tree_map(as_array, state)
    T = length or leaves(xs)[0].shape[axis]
    trace = Trace(lifts=True, steady=[*map(id, leaves(params))])
    h = tree_map(lambda x: trace.input(type_of(x)), state)
    x = tree_map(lambda x: trace.input(ArrayType(x.shape[:axis] + x.shape[axis + 1 :], x.dtype)), xs)
    new, y = trace.run(cell, h, x, *params)
    body = trace.graph(leaves([h, x]), leaves([new, y]))
    op = Scan(body, T, len(leaves(h)), len(leaves(x)), len(leaves(y)), reverse)
    operands = [*leaves([state, xs]), *trace.captured.values()]

    def whole(_, *operands):
        carries, sequences, others = op.operands(operands)
        last, ys, _ = op.results(op(*carries, *[np.moveaxis(x, axis, 0) for x in sequences], *others))
        return [*last, *[np.moveaxis(y, 0, min(axis, y.ndim - 1)) for y in ys]]

    if (op, axis) not in _programs:
        _programs[op, axis] = Program("scan", retrace(whole, [*map(type_of, operands)]))
    return refill((new, y), _programs[op, axis](*operands))
