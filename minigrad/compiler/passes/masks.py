"""A pass that drops the masks of a backward scan where they are sure to discard nothing.

What a write overwrites is discarded, so the gradient of a loop that writes into its state carries a mask (see
`engine/masks.py`). In a stencil, though, every element that is written is then read. Such a mask is made of constants,
by sums and moves alone, so a lower bound of it can be worked out in advance. If that is positive, `mask > 0` is true.
"""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, RESULT, Graph, Value, apply_op, is_zero
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.passes.simplify import rebuilt
from minigrad.engine.arraylike import Array

Bounds = dict[Value, np.ndarray]  # for some values: 1 where they are at least 1, and 0 where they are at least 0
_MONOTONE = {"add", "sum", "broadcast_to", "reshape", "transpose", "getitem", "place", "updated", "concatenate"}
TRIES = 3  # for a carry's bound to settle


def without_idle_masks(graph: Graph) -> Graph:
    has_masks = any(isinstance(value.op, Scan) and _writes_backward(value.op) for value in graph.values)
    return _rewritten(graph, _bounds(graph, {})) if has_masks else graph


def _writes_backward(scan: Scan) -> bool:
    return any(
        _writes_backward(value.op) if isinstance(value.op, Scan) else scan.is_backward and value.op.name == "updated"
        for value in scan.body.values
    )


def _rewritten(graph: Graph, bounds: Bounds) -> Graph:
    def apply(value: Value, args: list[Array]) -> Array:
        if isinstance(scan := value.op, Scan):
            return scan.with_graphs(_rewritten(scan.body, _at_every_step(scan, value.args, bounds)))(*args)
        if value.op.name == "greater" and is_zero(value.args[1]) and np.all(bounds.get(value.args[0], 0)):
            return np.broadcast_to(args[0].level.symbol(np.True_), value.shape)
        return apply_op(value, args)

    return rebuilt(graph, apply)


def _bounds(graph: Graph, of_inputs: Bounds) -> Bounds:
    bounds, results = dict(of_inputs), dict[Value, list[np.ndarray | None]]()
    for value in graph.values:
        found = None
        if isinstance(scan := value.op, Scan) and scan.is_backward:
            inside = _at_every_step(scan, value.args, bounds)
            results[value] = [inside.get(y) for y in scan.results(scan.body.outputs).carries]
        elif value.op is RESULT:
            carries, position = results.get(value.args[0], []), value.options["position"]
            found = carries[position] if position < len(carries) else None
        elif value.op is CONSTANT and value.dtype.kind == "f" and (value.options["array"].array >= 0).all():
            found = (value.options["array"].array >= 1).astype(np.float32)
        elif value.op.name in _MONOTONE and all(x in bounds for x in value.args):
            found = np.minimum(apply_op(value, [bounds[x] for x in value.args]), 1)
        if found is not None:
            bounds[value] = np.asarray(found)
    return bounds


def _at_every_step(scan: Scan, operands: Sequence[Value], outside: Bounds) -> Bounds:
    """The bounds of the body's values. Each carry's starts as that of its first value, and sinks until it holds."""
    inputs, given = scan.operands(scan.body.inputs), scan.operands(operands)
    known = {x: outside[y] for x, y in zip(inputs.others, given.others) if y in outside}
    known |= {x: outside[y].min(0) for x, y in zip(inputs.sequences, given.sequences) if y in outside}
    carried = {x: outside[y] for x, y in zip(inputs.carries, given.carries) if y in outside}
    following = dict(zip(inputs.carries, scan.body.outputs))
    for _ in range(TRIES):
        bounds = _bounds(scan.body, known | carried)
        lower = {x: np.minimum(bound, bounds[following[x]]) for x, bound in carried.items() if following[x] in bounds}
        if all(np.array_equal(bound, lower.get(x, np.nan)) for x, bound in carried.items()):
            return bounds
        carried = lower
    return _bounds(scan.body, known)
