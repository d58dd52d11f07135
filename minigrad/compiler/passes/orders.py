"""The order in which the axes of each value lie in memory. Vectors run along the axis that comes last.

People put coordinates and choices last, and `vmap` leaves them there. A vector along such a *short* axis is mostly
empty. The sizes of a value's other axes are its *space*. Where some op treats the elements of a short last axis
differently, all the values of that space lie with their short axes first, and loops have those axes unrolled.
A *narrow* axis is a little longer, and gives way only where an op sums it or moves data along it.

The choice goes by sizes alone, so values that meet in an op agree on it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod

from minigrad.compiler.graphs.control import Cond, While
from minigrad.compiler.graphs.graph import Graph, Value
from minigrad.compiler.graphs.record import record_of
from minigrad.compiler.graphs.scans import Scan
from minigrad.compiler.passes.parallel_axes import is_from_scan, made_by
from minigrad.engine.arraylike import Shape

SHORT = 7  # elements, at most
NARROW = 16  # a last axis up to this size may give way to one that is much longer, but is not unrolled
MANY_ELEMENTS = 1 << 10  # that an op must work on in one call, for its space to be reordered
MOST_UNROLLED = 8000  # instructions for one element of a space. More would take seconds to compile.


def space_of(shape: Sequence[int]) -> Shape:
    return tuple(sorted([size for size in shape if size > SHORT]))


class Orders:
    def __init__(self, graph: Graph) -> None:
        self._rounds: dict[Value, int] = {}  # how often each is computed. Those of a tiny scan are left out.
        values = [*self._outside_tiny_scans(graph, 1)]
        busy = [
            (value, x)
            for value in values
            for x in (value, *value.args)
            if x.size * self._rounds[value] >= MANY_ELEMENTS
        ]
        short = {space_of(x.shape) for value, x in busy if _ends_short(x.shape) and not _runs_through(value)}
        narrow = [(value, x) for value, x in busy if _ends_narrow(x.shape) and _works_along_rows(value, x)]
        self._spaces = short | self._worth_reordering(narrow, values, graph) if narrow else short
        instructions = Counter[Shape]()
        for value in values if short else ():
            space = max([space_of(x.shape) for x in (value, *value.args)], key=prod)
            instructions[space] += record_of(value).instructions(value) // prod(space)
        self._unrolled = {space for space in short if instructions[space] <= MOST_UNROLLED}

    def _outside_tiny_scans(self, graph: Graph, rounds: int) -> Iterator[Value]:
        self._rounds |= dict.fromkeys((*graph.inputs, *graph.values), rounds)
        for value in graph.values:
            op = value.op.scan if isinstance(value.op, While) else value.op
            if isinstance(op, Cond):
                for branch in op.graphs:
                    yield from self._outside_tiny_scans(branch, rounds)
            elif not isinstance(op, Scan):
                yield value
            elif not op.in_registers:
                yield from self._outside_tiny_scans(op.body, rounds * op.length)

    def _worth_reordering(self, narrow: list[tuple[Value, Value]], values: list[Value], graph: Graph) -> set[Shape]:
        """Reordering rows of a table would cost what it gains. So would the caller's arrays, outside a repeat."""
        rows = [x for value in values if record_of(value).moves_rows for x in (value, *value.args)]
        of_rows, of_caller = ({space_of(x.shape) for x in xs} for xs in (rows, (*graph.inputs, *graph.outputs)))
        spaces = {
            space_of(x.shape) for value, x in narrow if self._rounds[value] > 1 or space_of(x.shape) not in of_caller
        }
        return spaces - of_rows

    def of(self, shape: Shape, given: Sequence[int] | None = None) -> list[int]:
        """The axes, from the outermost in. They stay in the `given` order, or the user's, unless that would be slow."""
        order = list(range(len(shape)) if given is None else given)
        if not self._spaces or space_of(shape) not in self._spaces:
            return order
        order = [*sorted(i for i in order if shape[i] <= SHORT), *[i for i in order if shape[i] > SHORT]]
        if _ends_narrow(tuple([shape[axis] for axis in order])):
            order.append(order.pop(order.index(max(order, key=shape.__getitem__))))
        return order

    def of_value(self, value: Value) -> list[int]:
        """Likewise for a value of the graph. What scans have stacked lies step after step, each as it was made."""
        step = source = value
        while source in self._rounds and source.args:
            if is_from_scan(source) and len(source.shape) > len(made_by(source).shape):
                step = source = made_by(source)
            elif source.op.name in ("reshape", "transpose", "concatenate"):  # as chunks and tiles are joined
                source = source.args[0]
            else:
                break
        steps = len(value.shape) - len(step.shape)
        if step not in self._rounds or steps < 0 or value.shape[-1:] != step.shape[-1:]:
            return list(range(len(value.shape)))
        return [*range(steps), *[steps + axis for axis in self.of(step.shape)]]

    def to_unroll(self, sizes: Sequence[int]) -> list[int]:
        """The axes that a loop of these sizes is not to have."""
        if not self._unrolled or space_of(sizes) not in self._unrolled:
            return []
        return [axis for axis, size in enumerate(sizes) if size <= SHORT]


def _last_axis(shape: Shape) -> int:
    return max(axis for axis, size in enumerate(shape) if size > 1)


@lru_cache(1024)
def _ends_short(shape: Shape) -> bool:
    return max(shape, default=0) > SHORT >= shape[_last_axis(shape)] if prod(shape) > 1 else False


@lru_cache(1024)
def _ends_narrow(shape: Shape) -> bool:
    return prod(shape) > 1 and SHORT < shape[_last_axis(shape)] <= min(NARROW, max(shape) // 4)


def _works_along_rows(value: Value, x: Value) -> bool:
    """Whether the op, if no product, sums or moves data along the last axis of x, its value or an argument."""
    record, members = record_of(value), (value, *value.args)
    if value.op.name in ("result", "reshape") or record.instructions(value) > max(y.size for y in members):
        return False
    labels = record.ties(value)
    label = labels[members.index(x)][_last_axis(x.shape)]
    return label is None or label not in list(labels[0])


def _runs_through(value: Value) -> bool:
    """Whether the op can take the short last axis of its value and arguments as one with the axis before."""
    members = value, *value.args
    if value.op.name in ("result", "reshape"):
        return True
    labels = record_of(value).ties(value)
    ends = {
        of_y[_last_axis(y.shape)] if _ends_short(y.shape) else None for y, of_y in zip(members, labels) if y.size > 1
    }
    return len(ends) == 1 and None not in ends
