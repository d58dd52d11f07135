"""Adding up the shares of gradient that reach one node.

Most shares are arrays, and are simply added. But the gradient of `x[t]` is zero everywhere except at `t`. Writing out
those zeros at each of T steps would take T² time. So such a share stays a `Piece`, and all the pieces are put in place
together when the node's gradient is needed.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from minigrad import buffers
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.levels import Box


class Masked(NamedTuple):
    """A gradient that came through `where`: see `masks.py`. `keep` is 0 for the elements that were discarded."""

    gradient: Array
    keep: Array


def all_kept(like: Array) -> np.ndarray:
    """The mask that discards nothing."""
    return np.broadcast_to(like.dtype.type(1), like.shape)


class Piece:
    """A share that is zero except for `values`, which belong at some index. Each kind of indexing has its own."""

    __slots__ = ()
    values: Array

    def add_to(self, target: Array) -> bool:
        """Add the values at their index, in place, unless that would put boxes in a plain array. Says if it did."""
        raise NotImplementedError

    def with_values(self, values: Array) -> Self:
        raise NotImplementedError

    @classmethod
    def assemble(cls, pieces: Sequence[Self], shape: Shape) -> Array:
        """The sum of these pieces as a whole array, by ops that can be differentiated again."""
        raise NotImplementedError


class Sum:
    """Shares that are being added up: `dense`, which is an array that nobody else holds or None, and some pieces."""

    __slots__ = ("dense", "is_written", "pieces")

    def __init__(self, dense: Array = None, is_written: bool = False) -> None:
        self.dense = dense
        self.is_written = is_written  # whether it comes from the rule of a write. Then a box too is added to in place.
        self.pieces: list[Piece] = []

    def include(self, share: "Share") -> Self:
        if isinstance(share, Sum):
            self.pieces += share.pieces
            share = share.dense
        if isinstance(share, Piece):
            self.pieces.append(share)
        elif self.dense is None:
            self.dense = buffers.copy(share) if type(share) is np.ndarray else share
        elif type(self.dense) is np.ndarray and type(share) is np.ndarray:
            self.dense += share
        elif share is not None:
            self.dense = self.dense + share
        return self

    def total(self, shape: Shape, dtype: np.dtype) -> Array:
        dense = self.dense
        boxed: dict[type[Piece], list[Piece]] = {}
        for piece in self.pieces:
            if dense is None and not isinstance(piece.values, Box):
                dense = buffers.zeros(shape, dtype)
            is_small = self.is_written and 2 * piece.values.size < dense.size  # large ones are better added all at once
            if not (type(dense) is np.ndarray or is_small) or not piece.add_to(dense):
                boxed.setdefault(type(piece), []).append(piece)
        for kind, pieces in boxed.items():
            whole = kind.assemble(pieces, shape)
            dense = whole if dense is None else dense + whole
        return dense


Gradient: TypeAlias = Array | Masked  # all that reached one node
Share: TypeAlias = Array | Masked | Piece | Sum  # a part of that


def add(a: Share, b: Share) -> Share:
    """The sum of two shares. A `Sum` among them is used up, and no array is changed."""
    if type(a) is Sum and type(b) is not Masked:
        return a.include(b)
    if type(a) is Masked and type(b) is Masked:
        return Masked(add(a.gradient, b.gradient), add(a.keep, b.keep))
    if type(a) is Masked and isinstance(b, Piece) and type(a.keep) is Sum and a.keep.is_written:
        return Masked(add(a.gradient, b), a.keep.include(b.with_values(all_kept(b.values))))
    a, b = unmasked(a), unmasked(b)  # an element is discarded only if every use discards it
    if isinstance(a, Sum):
        return a.include(b)
    if isinstance(b, Sum):
        return b.include(a)
    if isinstance(a, Piece) or isinstance(b, Piece):
        return Sum().include(a).include(b)
    return Sum(a + b)


def total(share: Share, shape: Shape, dtype: np.dtype) -> Gradient:
    """The gradient, with every piece in its place. Call it once for a sum: the pieces are added in place."""
    if isinstance(share, Masked):
        return Masked(total(share.gradient, shape, dtype), total(share.keep, shape, dtype))
    if isinstance(share, Piece):
        share = Sum().include(share)
    return share.total(shape, dtype) if isinstance(share, Sum) else share


def unmasked(share: Share) -> Share:
    return share.gradient if type(share) is Masked else share
