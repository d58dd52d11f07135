"""Ops that make a whole of parts. They need no steps, since each part is routed to its place in the whole."""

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
        """Pieces that lie side by side along one axis, with zeros around them, are written and not added."""
        extents = [ranges_of(index, value.shape) for index in self.indices(value)]
        partial = {axis for extent in extents for axis, part in enumerate(extent) if part != range(value.shape[axis])}
        if not all(part and (part.step == 1 or len(part) == 1) for extent in extents for part in extent):
            return None
        pieces = [(extent, piece.reshape(tuple(map(len, extent)))) for extent, piece in zip(extents, args)]
        if len(partial) == 1:
            return _among_zeros(pieces, value.shape, *partial)
        if len(pieces) > 1 or 2 * args[0].size < value.size:  # for a small piece, one sweep of zeros is quicker
            return None
        ((extent, padded),) = pieces
        for axis in sorted(partial, reverse=True):
            padded = _among_zeros([(extent, padded)], value.shape, axis)
        return padded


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
