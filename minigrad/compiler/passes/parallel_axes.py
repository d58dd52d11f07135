"""Finding the axes along which a whole scan is independent, such as the rows of a batch, heads or channels.

An op ties axes of its arguments to axes of its result: in `x + y`, row i of each is the same row. Following those ties
sorts all the axes in a scan into classes. A class is *parallel* if no op moves data along it. It may be summed over,
as the gradient of a weight is, provided that the sum only goes on to be added up: each part then has a sum of its own.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from minigrad.compiler.graphs.graph import RESULT, Graph, Value, apply_op
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.graphs.tracing import retrace
from minigrad.engine.arraylike import Array, Shape

ValueAxis = tuple[Value, int]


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
        self.scans: list[Scan] = []  # it, and all those inside it
        self._parent: dict[ValueAxis, ValueAxis] = {}
        self._blocked: list[ValueAxis] = []
        self._summed: list[tuple[ValueAxis, Value]] = []
        self._tie_scan(scan)
        self.blocked = set(map(self.class_of, self._blocked))
        self.classes = {x: [self.class_of((x, i)) for i in range(len(x.shape))] for x in self.values}
        for classes in self.classes.values():
            self.blocked.update([c for c in classes if classes.count(c) > 1])

    def class_of(self, axis: ValueAxis) -> ValueAxis:
        while axis in self._parent:
            parent = self._parent[axis]
            self._parent[axis] = self._parent.get(parent, parent)
            axis = parent
        return axis

    def position(self, value: Value, axis_class: ValueAxis) -> int | None:
        """Which of the value's axes is in this class, if any."""
        classes = self.classes[value]
        return classes.index(axis_class) if axis_class in classes else None

    def _tie(self, a: Value, i: int, b: Value, j: int) -> None:
        first, second = self.class_of((a, i)), self.class_of((b, j))
        if a.shape[i] == b.shape[j] != 1 and first != second:
            self._parent[second] = first

    def _tie_ends(self, a: Value, b: Value) -> None:
        """Tie axes from the last backwards, as broadcasting does."""
        for i, j in zip(reversed(range(len(a.shape))), reversed(range(len(b.shape)))):
            self._tie(a, i, b, j)

    def _tie_scan(self, scan: Scan) -> None:
        self.scans.append(scan)
        for before, after in zip(scan.body.inputs[: scan.carries], scan.body.outputs):
            self._tie_ends(before, after)
        for value in scan.body.values:
            if isinstance(value.op, Scan):
                self._tie_scan(value.op)
                for operand, inside in zip(value.args, value.op.body.inputs):
                    self._tie_ends(operand, inside)
                self._blocked += [(x, 0) for x in value.op.operands(value.args).sequences]
            elif is_from_scan(value):
                self._tie_ends(value, inside := made_by(value))
                self._blocked += [(value, 0)] * (len(value.shape) > len(inside.shape))
            else:
                self._tie_op(value)

    def _tie_op(self, value: Value) -> None:
        first: dict[Hashable, ValueAxis] = {}
        labels = record_of(value).ties(value)
        for x, of_x in zip((value, *value.args), labels, strict=True):
            for i, (size, label) in enumerate(zip(x.shape, of_x, strict=True)):
                if label is None:
                    self._blocked.append((x, i))
                elif size != 1 and (axis := first.setdefault(label, (x, i))) != (x, i):
                    self._tie(*axis, x, i)
        self._summed += [(first[label], value) for label in first.keys() - set(labels[0])]

    def partial_sums(self, axis_class: ValueAxis) -> set[Value] | None:
        """If the class is parallel, the values that are sums over it, of which each part of it would have a share."""
        if axis_class in self.blocked:
            return None
        partial = {value for axis, value in self._summed if self.class_of(axis) == axis_class}
        carried = list(self.scan.body.outputs[: self.scan.carries])
        for value in self.values:
            shares = [arg in partial for arg in value.args]
            if any(shares) and not (record_of(value).is_linear(value, shares) and self.lack(value.args, axis_class)):
                return None
            if any(shares) or (is_from_scan(value) and made_by(value) in partial):
                partial.add(value)
            if isinstance(value.op, Scan):
                carried += value.op.body.outputs[: value.op.carries]
        return partial if partial.isdisjoint(carried) and self.lack(partial, axis_class) else None

    def lack(self, values: Iterable[Value], axis_class: ValueAxis) -> bool:
        return not any(axis_class in self.classes[value] for value in values)

    def resized(self, scan: Scan, axis_class: ValueAxis, size: int) -> Scan:
        """The scan, for `size` elements of a parallel class."""

        def shape(value: Value) -> Shape:
            return tuple(size if c == axis_class else n for c, n in zip(self.classes[value], value.shape))

        def apply(value: Value, operands: list[Array]) -> Array:
            if isinstance(value.op, Scan):
                return self.resized(value.op, axis_class, size)(*operands)
            if "shape" in value.options:
                return value.op(*operands, **value.options | {"shape": shape(value)})
            return apply_op(value, operands)

        types = [x.type._replace(shape=shape(x)) for x in scan.body.inputs]
        return replace(scan, body=retrace(lambda trace, *xs: scan.body(*xs, constant=trace.symbol, apply=apply), types))


def is_from_scan(value: Value) -> bool:
    return value.op is RESULT and isinstance(value.args[0].op, Scan)


def made_by(result: Value) -> Value:
    """The value in a scan's body that one of its results comes from."""
    scan = result.args[0].op
    assert isinstance(scan, Scan)
    return scan.body.outputs[result.options["position"]]
