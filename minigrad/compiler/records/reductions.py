"""Ops that combine the elements along some axes into one."""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graphs.graph import Value, apply_op
from minigrad.compiler.graphs.record import Labels, Record, Users, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.steps import Body
from minigrad.compiler.lowering.views import Buffer, View, order_of
from minigrad.compiler.records.common import all_but, args_of, summed_wider
from minigrad.compiler.records.rearranging import Viewing
from minigrad.engine.arraylike import Array
from minigrad.engine.op import ArrayType, Op

COMBINE = {"sum": "add", "max": "maximum", "min": "minimum"}


def _kept(value: Value) -> list[int]:
    """The axes of the argument that the value has too, if only with size 1."""
    axes = range(len(value.args[0].shape))
    return [axis for axis in axes if value.options["keepdims"] or axis not in value.options["axes"]]


class Reduction(Record):
    def can_fail(self, value: Value) -> bool:
        return False

    def lower(self, lowering: Lowering, value: Value) -> None:
        (x,), axes, kept, body = value.args, value.options["axes"], _kept(value), Body()
        target = lowering.target(value, [kept.index(axis) for axis in order_of(lowering.views[x]) if axis in kept])
        if not x.size and not target.adds:
            lowering.scope.zero_later(target.view, value.shape)
        strides = [0 if axis in axes else target.view.strides[kept.index(axis)] for axis in range(len(x.shape))]
        term = body.cast(body.load(lowering.stretched(x, x.shape)), value.dtype)
        body.store(target.view.strided(strides), term, COMBINE[value.op.name], is_first=not target.adds)
        lowering.scope.loop(x.shape, body)

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array | None:
        return args[0] if value.type == value.args[0].type else None


@record("sum")
class Summing(Reduction):
    can_add = is_sum = True

    def expand(self, value: Value, *args: Symbol) -> Array | None:
        return summed_wider(value, args)

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array | None:
        """A sum across a concatenation is a sum of each part, which can fuse with the loop that makes the part."""
        whole, axes = args[0].value, value.options["axes"]
        if value.type == whole.type or whole.op.name != "concatenate" or whole.options["axis"] in axes:
            return super().simplify(value, args, users)
        sums = [apply_op(value, [part]) for part in args_of(args[0])]
        return np.concatenate(sums, _kept(value).index(whole.options["axis"]))

    def ties(self, value: Value) -> Labels:
        axes = value.options["axes"]
        return [[None if axis in axes else axis for axis in _kept(value)], range(len(value.args[0].shape))]

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return True


@record("max", "min")
class Extreme(Reduction):
    keeps_operand = True  # its rule looks for the elements that equal its result

    def ties(self, value: Value) -> Labels:
        both = _kept(value), range(len(value.args[0].shape))
        return [[None if axis in value.options["axes"] else axis for axis in axes] for axes in both]


@record("argmax", "argmin")
class PositionOfExtreme(Record):
    def expand(self, value: Value, *args: Symbol) -> Array:
        (x,), axis = args, value.options["axis"]
        hits = x == (np.max if value.op.name == "argmax" else np.min)(x, axis, keepdims=True)
        if x.dtype.kind == "f":
            hits = hits | np.isnan(x)  # if there is a NaN then the extreme is NaN, which equals nothing
        return np.min(np.where(hits, positions(x, axis=axis), x.shape[axis] - 1), axis)


# For each element of x, its index along the axis.
positions: Op = Op(
    "positions",
    lambda x, axis: np.broadcast_to(np.indices(x.shape, sparse=True)[axis], x.shape),
    infer=lambda x, axis: ArrayType(x.shape, np.dtype(np.intp)),
    batch=lambda _, x, axis: positions(x, axis=axis + 1),
)


@record("positions")
class Positions(Viewing):
    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        axis = value.options["axis"]
        strides = tuple([int(i == axis) for i in range(len(x.shape))])
        return View(Buffer(x.shape[axis], value.dtype, is_range=True), 0, strides, frozenset())

    def ties(self, value: Value) -> Labels:
        return all_but(value, value.options["axis"])
