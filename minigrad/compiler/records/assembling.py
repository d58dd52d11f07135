"""Ops that make a whole of parts. They need no steps, since each part is routed to its place in the whole."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.indices import ranges_of, taken_whole
from minigrad.compiler.graphs.record import Labels, Record, Users, record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.lowering.routes import Routes
from minigrad.compiler.lowering.scope import Target
from minigrad.compiler.records.common import all_but, others_are_zero
from minigrad.engine.arraylike import Array, Shape
from minigrad.ops.indexing import Index, along


class Assembling(Record):
    can_add = is_sum = True
    starts_as_zeros = False

    def can_fail(self, value: Value) -> bool:
        return False

    def indices(self, value: Value) -> Sequence[Index]:
        """Where each part goes."""
        raise NotImplementedError

    def route(self, routes: Routes, value: Value, target: Target | None) -> bool:
        scope = routes.scope
        target = target or Target(scope.allocate(value.shape, value.dtype))
        if self.starts_as_zeros and not target.adds:
            target = scope.zero_later(target.view, value.shape)
        views = [target.view.indexed(value.shape, index) for index in self.indices(value)]
        if not target.adds:
            views = [*map(scope.with_new_content, views)]
        whole = target.view._replace(holds=target.view.holds.union(*[view.holds for view in views]))
        routes.pass_on(value, Target(whole), [Target(view, target.adds) for view in views])
        return True

    def instructions(self, value: Value) -> int:
        return value.size

    def is_linear(self, value: Value, shared: Sequence[bool]) -> bool:
        return others_are_zero(value, shared)

    def is_cheap(self, value: Value) -> bool:
        return True


@record("concatenate")
class Concatenate(Assembling):
    def indices(self, value: Value) -> Sequence[Index]:
        return [Index(along(value.options["axis"], slice(*ends))) for ends in pairwise(value.options["cuts"])]

    def ties(self, value: Value) -> Labels:
        return all_but(value, value.options["axis"])


@record("place")
class Place(Assembling):
    starts_as_zeros = True

    def indices(self, value: Value) -> Sequence[Index]:
        return value.options["indices"]

    def ties(self, value: Value) -> Labels:
        pieces = [taken_whole(index, value.shape) for index in self.indices(value)]
        whole = set(range(len(value.shape))).intersection(*pieces)
        return [[axis if axis in whole else None for axis in axes] for axes in (range(len(value.shape)), *pieces)]

    def simplify(self, value: Value, args: list[Symbol], users: Users) -> Array | None:
        """Pieces that lie side by side along one axis are written and not added. Large ones that repeat are padded."""
        extents = [ranges_of(index, value.shape) for index in self.indices(value)]
        partial = {axis for extent in extents for axis, part in enumerate(extent) if part != range(value.shape[axis])}
        if not all(part and (part.step == 1 or len(part) == 1) for extent in extents for part in extent):
            return None
        pieces = [(extent, piece.reshape(tuple(map(len, extent)))) for extent, piece in zip(extents, args)]
        if len(partial) == 1 and (joined := _among_zeros(pieces, value.shape, *partial)) is not None:
            return joined
        if any(2 * piece.size < value.size for piece in args):  # for a small piece, one sweep of zeros is quicker
            return None
        places = defaultdict[Value, list[list[range]]](list)
        for extent, piece in pieces:
            places[piece.value].append(extent)
        if len(pieces) > 1 and 2 * len(places) > len(pieces):
            return None
        terms = [y for x, at in places.items() for y in _shifted(Symbol(x, args[0].level), at, value.shape)]
        return sum(terms[1:], terms[0])


def _shifted(piece: Array, extents: Sequence[list[range]], shape: Shape) -> list[Array]:
    """The piece at each of these places among zeros, as in a stencil's gradient. All are slices of one padded copy."""
    starts = np.array([[part.start for part in extent] for extent in extents])
    last, room = starts.max(0).tolist(), tuple((shape + np.ptp(starts, axis=0)).tolist())
    middle = [range(start, start + size) for start, size in zip(last, piece.shape)]
    for axis in reversed(range(len(shape))):
        if piece.shape[axis] < room[axis]:
            piece = _among_zeros([(middle, piece)], room, axis)
    if len(extents) == 1:
        return [piece]
    return [piece[tuple(slice(k, k + size) for k, size in zip(row, shape))] for row in (last - starts).tolist()]


def _among_zeros(pieces: Sequence[tuple[list[range], Array]], shape: Shape, axis: int) -> Array | None:
    """The pieces, each at its range of this axis of the shape. None if they overlap."""
    parts, end, first = [], 0, pieces[0][1]

    def zeros(size: int) -> list[Array]:
        gap = (*first.shape[:axis], size, *first.shape[axis + 1 :])
        return [np.broadcast_to(first.level.symbol(first.dtype.type(0)), gap)] if size else []

    for extent, piece in sorted(pieces, key=lambda pair: pair[0][axis].start):
        if extent[axis].start < end:
            return None
        parts += [*zeros(extent[axis].start - end), piece]
        end = extent[axis].start + len(extent[axis])
    return np.concatenate([*parts, *zeros(shape[axis] - end)], axis)
