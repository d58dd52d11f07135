"""A pass that rewrites a graph in fewer and simpler ops, once no more derivatives are to be taken of it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from minigrad.compiler.graphs.graph import CONSTANT, Apply, Graph, Value, apply_op
from minigrad.compiler.graphs.indices import ranges_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.supported import is_left_to_numpy
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.graphs.tracing import retrace
from minigrad.compiler.passes.invariants import with_invariants_outside
from minigrad.compiler.passes.prune import prune
from minigrad.compiler.passes.rewrite import expand
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import Op
from minigrad.ops.indexing import Index, getitem


def simplify(graph: Graph) -> Graph:
    while True:
        simplifier = Simplifier()
        graph = prune(simplifier.rewritten(graph))
        if not simplifier.has_expanded:  # what an expansion is made of may expand in turn
            return graph


def rebuilt(graph: Graph, apply: Apply) -> Graph:
    """The graph traced again, with `apply` in place of each op."""
    return retrace(
        lambda trace, *inputs: graph(*inputs, constant=trace.symbol, apply=apply), [x.type for x in graph.inputs]
    )


class Simplifier:
    def __init__(self) -> None:
        self.has_expanded = False

    def rewritten(self, graph: Graph) -> Graph:
        users = graph.users()
        return rebuilt(graph, lambda value, args: self._apply(value, args, users))

    def _apply(self, value: Value, args: list[Array], users: dict[Value, list[Value | None]]) -> Array:
        op, name = value.op, value.op.name
        if isinstance(op, Scan):
            return with_invariants_outside(replace(op, body=self.rewritten(op.body)), args, args[0].level)
        if name == "result":
            return apply_op(value, args)
        if (expanded := _expanded(value, args)) is not None:
            self.has_expanded = True
            return args[0].level.symbol(expanded)
        if _changes_nothing(value):
            return args[0]
        if name == "getitem":
            return _sliced(value, args[0], all(user and user.op is op for user in users[value.args[0]]))
        if name == "reshape" and args[0].value.op is op:
            x = _args(args[0])[0]
            return x if x.shape == value.shape else x.reshape(value.shape)
        if name == "transpose" and args[0].value.op is op:
            x, axes = _args(args[0])[0], [args[0].value.options["axes"][i] for i in value.options["axes"]]
            return x if axes == sorted(axes) else x.transpose(*axes)
        if name == "sum" and args[0].value.op.name == "concatenate" and (parts := _sum_by_parts(value, args[0])):
            return np.concatenate(*parts)
        if name == "place" and (joined := _as_concatenation(value, args)) is not None:
            return joined
        if isinstance(op, Op) and op.dtypes:
            return _elementwise(value, args)
        return apply_op(value, args)


def _args(x: Symbol) -> list[Symbol]:
    return [Symbol(arg, x.level) for arg in x.value.args]


def _expanded(value: Value, args: list[Array]) -> Array | None:
    if value.op.name == "custom":
        return args[0].level.inline(value.options["forward"], *args)[0]
    if value.op.name in ("sum", "matmul") and value.dtype == np.float16:  # as in NumPy, only the total is rounded
        return apply_op(value, [x.astype(np.float32) for x in args]).astype(np.float16)
    return None if is_left_to_numpy(value.op, [arg.type for arg in value.args]) else expand(value, *args)


def _changes_nothing(value: Value) -> bool:
    name = value.op.name
    if value.type != value.args[0].type:
        return False
    if name == "transpose":
        return value.options["axes"] == tuple(range(len(value.shape)))
    if name == "getitem":
        return ranges_of(value.options["index"], value.shape) == [*map(range, value.shape)]
    return name in ("stop_gradient", "positive", "astype", "reshape", "broadcast_to", "sum", "max", "min")


def _number(x: Symbol) -> np.ndarray | None:
    return x.value.options["array"].array if x.value.op is CONSTANT and not x.shape else None


def _elementwise(value: Value, args: list[Symbol]) -> Array:
    """The op on its arguments as they were before any broadcast, so that nothing is computed many times over."""
    args = [_args(x)[0] if x.value.op.name == "broadcast_to" else x for x in args]
    name, numbers = value.op.name, [*map(_number, args)]
    if name == "where" and numbers[0] is not None:
        result = args[1 if numbers[0] else 2]
    elif name == "multiply" and (numbers[0] == 1 or numbers[1] == 1):
        result = args[1 if numbers[0] == 1 else 0]
    elif name in ("greater", "negative", "multiply", "add", "astype") and all(n is not None for n in numbers):
        with np.errstate(all="ignore"):
            result = args[0].level.symbol(apply_op(value, numbers))
    else:
        result = apply_op(value, args)
    return _stretched(result, value.shape)


def _stretched(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def _sliced(value: Value, x: Symbol, is_only_sliced: bool) -> Array:
    """A slice of a sum is the sum of the slices. Each of those can then fuse with the loop that reads it."""

    def sliced(x: Symbol, depth: int) -> Array:
        name = x.value.op.name
        if depth and name in ("add", "subtract", "multiply"):
            return apply_op(x.value, [sliced(_stretched(arg, x.shape), depth - 1) for arg in _args(x)])
        return getitem(x, index=value.options["index"])

    return sliced(x, 3 if is_only_sliced else 0)


def _sum_by_parts(value: Value, whole: Symbol) -> tuple[list[Array], int] | None:
    """A sum across a concatenation, as a sum of each part, which can fuse with the loop that makes the part."""
    axis, axes = whole.value.options["axis"], value.options["axes"]
    if axis in axes:
        return None
    axis -= 0 if value.options["keepdims"] else sum(summed < axis for summed in axes)
    return [apply_op(value, [part]) for part in _args(whole)], axis


def _as_concatenation(value: Value, pieces: list[Symbol]) -> Array | None:
    """Pieces that lie side by side along one axis, with zeros between them, are written and not added."""
    indices: Sequence[Index] = value.options["indices"]
    extents = [ranges_of(index, value.shape) for index in indices]
    partial = {axis for extent in extents for axis, part in enumerate(extent) if part != range(value.shape[axis])}
    if len(partial) != 1:
        return None
    (axis,), parts, end = partial, [], 0

    def zeros(size: int) -> list[Array]:
        shape = (*value.shape[:axis], size, *value.shape[axis + 1 :])
        return [np.broadcast_to(pieces[0].level.symbol(value.dtype.type(0)), shape)] if size else []

    for extent, piece in sorted(zip(extents, pieces), key=lambda pair: pair[0][axis].start):
        part = extent[axis]
        if not part or part.start < end or (part.step != 1 and len(part) > 1):
            return None
        parts += [*zeros(part.start - end), piece.reshape(tuple(map(len, extent)))]
        end = part.start + len(part)
    return np.concatenate([*parts, *zeros(value.shape[axis] - end)], axis)
