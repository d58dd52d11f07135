"""Ops that compute nothing. Each value is a view of memory that is there already."""

from collections.abc import Sequence
from itertools import accumulate
from operator import mul

import numpy as np

from minigrad.compiler.graphs.graph import RESULT, Value, apply_op
from minigrad.compiler.graphs.indices import ranges_of, taken_whole
from minigrad.compiler.graphs.record import Labels, Record, Users, record, record_of
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.lower import Lowering
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.lowering.views import Buffer, View, dense_strides, order_of
from minigrad.compiler.records.common import args_of, from_the_end, stretched
from minigrad.engine.arraylike import Array
from minigrad.ops.indexing import getitem


class Viewing(Record):
    computes = False

    def can_fail(self, value: Value) -> bool:
        return False

    def lower(self, lowering: Lowering, value: Value) -> None:
        lowering.views[value] = self.view(lowering, value, *value.args)

    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        raise NotImplementedError

    def is_cheap(self, value: Value) -> bool:
        return True


@record("constant")
class ConstantView(Viewing):
    def lower(self, lowering: Lowering, value: Value) -> None:
        data = value.options["array"].array
        strides = dense_strides(data.shape, range(data.ndim))
        lowering.views[value] = View(Buffer(data.size, data.dtype, data=data), 0, strides, frozenset())


@record("broadcast_to")
class Broadcast(Viewing):
    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        return lowering.stretched(x, value.shape)

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array:
        return stretched(args[0], value.shape)

    def ties(self, value: Value) -> Labels:
        return from_the_end(value)


class Picking(Viewing):
    """An op whose value has each element of its argument at most once."""

    def sources(self, value: Value) -> Sequence[int | None]:
        """For each axis of the value, the axis of the argument that it is, if there is one."""
        raise NotImplementedError

    def ties(self, value: Value) -> Labels:
        sources = self.sources(value)
        return [sources, [axis if axis in sources else None for axis in range(len(value.args[0].shape))]]

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return True


@record("getitem")
class Slice(Picking):
    def lower(self, lowering: Lowering, value: Value) -> None:
        """A small part of an array that is going to be written to is read now, so that the write need not copy it."""
        super().lower(lowering, value)
        if value.args[0] in lowering.overwritten and 2 * value.size <= value.args[0].size:
            view, scope = lowering.views[value], lowering.scope
            lowering.views[value] = scope.allocate(value.shape, value.dtype, order_of(view))
            scope.copy(view, value.shape, Target(lowering.views[value]))

    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        return lowering.views[x].indexed(x.shape, value.options["index"])

    def sources(self, value: Value) -> Sequence[int | None]:
        return taken_whole(value.options["index"], value.args[0].shape)

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array:
        """A slice of a sum is the sum of the slices. Each of those can then fuse with the loop that reads it."""
        index = value.options["index"]
        if value.shape == args[0].shape and ranges_of(index, value.shape) == [*map(range, value.shape)]:
            return args[0]

        def sliced(x: Symbol, depth: int) -> Array:
            if depth and x.value.op.name in ("add", "subtract", "multiply"):
                return apply_op(x.value, [sliced(stretched(arg, x.shape), depth - 1) for arg in args_of(x)])
            return getitem(x, index=index)

        is_only_sliced = all(user and user.op is value.op for user in users[value.args[0]])
        return sliced(args[0], 3 if is_only_sliced else 0)


class Reordering(Picking):
    """An op whose value has each element of its argument exactly once, so that a target can be passed back."""

    can_add = True

    def undone(self, value: Value, view: View) -> View | None:
        """Where the argument must lie for the value to lie at this view."""
        raise NotImplementedError

    def passes_sums(self, value: Value) -> bool:
        return True

    def route(self, routes: Routes, value: Value, target: Target | None) -> bool:
        source = value.args[0]
        while source not in routes.inputs and isinstance(record_of(source), Reordering):
            source = source.args[0]
        is_computed = source not in routes.inputs and (record_of(source).computes or source.op is RESULT)
        if target is None or not is_computed or (undone := self.undone(value, target.view)) is None:
            return False
        routes.pass_on(value, target, [Target(undone, target.adds)])
        return True


@record("transpose")
class Transpose(Reordering):
    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        return lowering.views[x].transposed(value.options["axes"])

    def undone(self, value: Value, view: View) -> View:
        return view.transposed(np.argsort(value.options["axes"]))

    def sources(self, value: Value) -> Sequence[int | None]:
        return value.options["axes"]

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array:
        x, axes = args[0], list(value.options["axes"])
        if x.value.op is value.op:
            x, axes = args_of(x)[0], [x.value.options["axes"][i] for i in axes]
        return x if axes == sorted(axes) else x.transpose(*axes)


@record("reshape")
class Reshape(Reordering):
    def view(self, lowering: Lowering, value: Value, x: Value) -> View:
        view = lowering.views[x].reshaped(x.shape, value.shape)
        if view is None:
            view = lowering.scope.copied(lowering.views[x], x.shape, range(len(x.shape))).reshaped(x.shape, value.shape)
        assert view is not None
        return view

    def undone(self, value: Value, view: View) -> View | None:
        return view.reshaped(value.shape, value.args[0].shape)

    def sources(self, value: Value) -> Sequence[int | None]:
        """An axis stays itself if it has the same size, and as many elements before it, in both shapes."""
        new, old = value.shape, value.args[0].shape
        places = {place: axis for axis, place in enumerate(zip(old, accumulate(old, mul))) if place[0] != 1}
        return [*map(places.get, zip(new, accumulate(new, mul)))]

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array:
        x = args_of(args[0])[0] if args[0].value.op is value.op else args[0]
        return x if x.shape == value.shape else apply_op(value, [x])
