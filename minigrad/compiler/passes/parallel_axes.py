"""Finding the axes along which a whole scan is independent, such as the rows of a batch, heads or channels.

An op ties axes of its arguments to axes of its result: in `x + y`, row i of each is the same row. Following those ties
sorts all the axes in a scan into classes. A class is *parallel* if no op moves data along it. It may be summed over,
as the gradient of a weight is, provided that the sum only goes on to be added up: each part then has a sum of its own.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from operator import mul

from minigrad.compiler.graphs.graph import RESULT, Graph, Value, apply_op
from minigrad.compiler.graphs.indices import expanded
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import retrace
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import Op
from minigrad.ops.indexing import Index

Axis = tuple[Value, int]


def every_value(graph: Graph) -> Iterator[Value]:
    """The graph's inputs and values, with those of each scan's body before the scan."""
    yield from graph.inputs
    for value in graph.values:
        if isinstance(value.op, Scan):
            yield from every_value(value.op.body)
        yield value


class Axes:
    """The classes of the axes in a scan's body. Each is known by one of its members. Axes of size 1 have none."""

    def __init__(self, scan: Scan) -> None:
        self.scan, self.values = scan, list(every_value(scan.body))
        self._parent: dict[Axis, Axis] = {}
        self._blocked: list[Axis] = []
        self._summed: list[tuple[Axis, Value]] = []
        self._tie_carries(scan)
        for value in self.values:
            self._tie_op(value)
        self.blocked = set(map(self.class_of, self._blocked))
        for value in self.values:
            classes = [self.class_of((value, i)) for i in range(len(value.shape))]
            self.blocked |= {c for c in classes if classes.count(c) > 1}

    def class_of(self, axis: Axis) -> Axis:
        while axis in self._parent:
            parent = self._parent[axis]
            self._parent[axis] = self._parent.get(parent, parent)
            axis = parent
        return axis

    def position(self, value: Value, axis_class: Axis) -> int | None:
        """Which of the value's axes is in this class, if any."""
        return next((i for i in range(len(value.shape)) if self.class_of((value, i)) == axis_class), None)

    def _tie(self, a: Value, i: int, b: Value, j: int) -> None:
        first, second = self.class_of((a, i)), self.class_of((b, j))
        if a.shape[i] == b.shape[j] != 1 and first != second:
            self._parent[second] = first

    def _tie_ends(self, a: Value, b: Value, skip_a: int = 0, skip_b: int = 0) -> None:
        """Tie axes from the last backwards, as broadcasting does."""
        for i, j in zip(range(len(a.shape) - 1 - skip_a, -1, -1), range(len(b.shape) - 1 - skip_b, -1, -1)):
            self._tie(a, i, b, j)

    def _tie_all_but(self, a: Value, b: Value, tied: dict[int, int]) -> None:
        """Tie these axes of a to those of b. Data moves along all the other axes of both."""
        for i, j in tied.items():
            self._tie(a, i, b, j)
        self._blocked += [(a, i) for i in range(len(a.shape)) if i not in tied]
        self._blocked += [(b, j) for j in range(len(b.shape)) if j not in tied.values()]

    def _tie_carries(self, scan: Scan) -> None:
        for before, after in zip(scan.body.inputs[: scan.carries], scan.body.outputs):
            self._tie_ends(before, after)

    def _tie_op(self, value: Value) -> None:
        op, args, options, name = value.op, value.args, value.options, value.op.name
        if isinstance(op, Scan):
            self._tie_carries(op)
            for operand, inside in zip(args, op.body.inputs):
                self._tie_ends(operand, inside)
            self._blocked += [(x, 0) for x in op.operands(args).sequences]
        elif op is RESULT:
            self._tie_ends(value, inside := _made_by(value))
            self._blocked += [(value, 0)] * (len(value.shape) > len(inside.shape))
        elif name == "broadcast_to" or (isinstance(op, Op) and op.dtypes):
            for arg in args:
                self._tie_ends(value, arg)
        elif name == "transpose":
            self._tie_all_but(value, args[0], dict(enumerate(options["axes"])))
        elif name == "reshape":
            self._tie_all_but(value, args[0], _untouched_by_reshape(value.shape, args[0].shape))
        elif name == "getitem":
            self._tie_all_but(value, args[0], _taken_whole(options["index"], args[0].shape))
        elif name == "place":
            for piece, index in zip(args, options["indices"]):
                self._tie_all_but(piece, value, _taken_whole(index, value.shape))
        elif name in ("concatenate", "cumsum"):
            for arg in args:
                self._tie_all_but(value, arg, {i: i for i in range(len(arg.shape)) if i != options["axis"]})
        elif name in ("sum", "max", "min"):
            self._tie_reduction(value)
        elif name == "matmul":
            self._tie_product(value)
        elif name in ("gather", "scatter"):
            self._tie_look_up(value)
        else:
            self._blocked += [(x, i) for x in (value, *args) for i in range(len(x.shape)) if args or name == "constant"]

    def _tie_reduction(self, value: Value) -> None:
        (x,), axes = value.args, value.options["axes"]
        for j, i in enumerate(i for i in range(len(x.shape)) if value.options["keepdims"] or i not in axes):
            self._tie(x, i, value, j)
        if value.op.name == "sum":
            self._summed += [((x, i), value) for i in axes]
        else:
            self._blocked += [(x, i) for i in axes]

    def _tie_product(self, value: Value) -> None:
        first: dict[str, Axis] = {}
        for x, role in zip((*value.args, value), ("left", "right", "result")):
            for i, letter in enumerate(value.options[role]):
                self._tie(x, i, *first.setdefault(letter, (x, i)))
        self._summed += [(axis, value) for letter, axis in first.items() if letter not in value.options["result"]]

    def _tie_look_up(self, value: Value) -> None:
        ids = value.args[1:]
        table, rows = (value.args[0], value) if value.op.name == "gather" else (value, value.args[0])
        rest = len(table.shape) - len(ids)
        for k in range(1, rest + 1):
            self._tie(table, len(table.shape) - k, rows, len(rows.shape) - k)
        for x in ids:
            self._tie_ends(rows, x, skip_a=rest)
        self._blocked += [(table, i) for i in range(len(ids))]
        if value.op.name == "scatter":
            self._summed += [((rows, i), value) for i in range(len(rows.shape) - rest)]

    def partial_sums(self, axis_class: Axis) -> set[Value] | None:
        """If the class is parallel, the values that are sums over it, of which each part of it would have a share."""
        if axis_class in self.blocked:
            return None
        partial = {value for axis, value in self._summed if self.class_of(axis) == axis_class}
        carried = list(self.scan.body.outputs[: self.scan.carries])
        for value in self.values:
            shares = [arg in partial for arg in value.args]
            if any(shares) and not (_adds_up(value, shares) and self.lack(value.args, axis_class)):
                return None
            if any(shares) or (value.op is RESULT and _made_by(value) in partial):
                partial.add(value)
            if isinstance(value.op, Scan):
                carried += value.op.body.outputs[: value.op.carries]
        return partial if partial.isdisjoint(carried) and self.lack(partial, axis_class) else None

    def lack(self, values: Iterable[Value], axis_class: Axis) -> bool:
        return all(self.position(value, axis_class) is None for value in values)

    def resized(self, scan: Scan, axis_class: Axis, size: int) -> Scan:
        """The scan, for `size` elements of a parallel class."""

        def shape(value: Value) -> Shape:
            return tuple(size if self.class_of((value, i)) == axis_class else n for i, n in enumerate(value.shape))

        def apply(value: Value, operands: list[Array]) -> Array:
            if isinstance(value.op, Scan):
                return self.resized(value.op, axis_class, size)(*operands)
            if "shape" in value.options:
                return value.op(*operands, **value.options | {"shape": shape(value)})
            return apply_op(value, operands)

        types = [x.type._replace(shape=shape(x)) for x in scan.body.inputs]
        return replace(scan, body=retrace(lambda trace, *xs: scan.body(*xs, constant=trace.symbol, apply=apply), types))


def _made_by(result: Value) -> Value:
    """The value in a scan's body that one of its results comes from."""
    scan = result.args[0].op
    assert isinstance(scan, Scan)
    return scan.body.outputs[result.options["position"]]


def _adds_up(value: Value, shares: list[bool]) -> bool:
    """Whether doing this op on each share of some arguments, and adding the results, is doing it on the whole."""
    name = value.op.name
    if name in ("multiply", "matmul"):
        return sum(shares) == 1
    if name in ("divide", "scatter"):
        return not any(shares[1:])
    linear = ("add", "subtract", "negative", "sum", "reshape", "transpose", "getitem", "place", "concatenate")
    is_cast = name == "astype" and value.dtype.kind == "f"
    return (name in linear or is_cast) and all(share or is_zero(arg) for share, arg in zip(shares, value.args))


def is_zero(value: Value) -> bool:
    while value.op.name in ("broadcast_to", "reshape"):
        value = value.args[0]
    return value.op.name == "constant" and not value.options["array"].array.any()


def _untouched_by_reshape(new: Shape, old: Shape) -> dict[int, int]:
    """The axes that have the same size, and as many elements before them, in both shapes."""
    places = {place: j for j, place in enumerate(zip(old, accumulate(old, mul))) if place[0] != 1}
    return {i: places[place] for i, place in enumerate(zip(new, accumulate(new, mul))) if place in places}


def _taken_whole(index: Index, shape: Shape) -> dict[int, int]:
    """For each axis of `x[index]` that is a whole axis of x, which one."""
    axes = [(axis, part) for axis, part in expanded(index, shape) if not isinstance(part, int)]
    return {i: axis for i, (axis, part) in enumerate(axes) if part is not None and part == range(shape[axis])}
