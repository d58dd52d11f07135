"""A node of the graph: one op that was run, and the chain rule for it."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import count

import numpy as np

from minigrad.engine import masks, sums
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import Kind, Op
from minigrad.engine.sums import Gradient, Masked, Piece, Share

# The way back to one operand: its node, the op's rule for it, and the values that the rule reads.
Edge = tuple["Node", Callable[..., Share], Sequence[Array]]
Shares = list[tuple["Node", Share]]  # for each of some nodes, something to add to its gradient
WHERE, FRAGILE, OTHER = Kind.WHERE, Kind.FRAGILE, Kind.OTHER  # looking up a member of an enum is slow
_births = count()


class Node:
    """How one value was made. It does not hold the value, so that is freed unless some rule reads it."""

    __slots__ = ("__weakref__", "birth", "dtype", "edges", "is_fragile", "op", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype, op: Op | None = None, edges: Sequence[Edge] = ()) -> None:
        self.shape, self.dtype = shape, dtype
        self.op, self.edges = op, edges  # a leaf has neither
        self.birth = next(_births)  # greater than that of every older node
        self.is_fragile = False  # whether it is, or takes its elements from, the result of an op of that kind
        if edges and op and (op.kind is FRAGILE or edges[0][0].is_fragile):
            self.is_fragile = op.kind is not OTHER

    def pull_back(self, gradient: Gradient) -> Shares:
        """The chain rule for one op: from the gradient of its result, a share of the gradient of each operand."""
        op = self.op
        assert op is not None, "a leaf has no operands"
        has_mask = type(gradient) is Masked or op.kind is WHERE or self.is_fragile  # rare: see masks.py
        shares = []
        for parent, rule, saved in self.edges:
            share: Array = masks.through(op.kind, rule, gradient, saved) if has_mask else rule(gradient, *saved)
            shares.append((parent, parent.fit(share, op)))
        return shares

    def fit(self, share: Array | Masked | Piece, op: Op) -> Share:
        """`share` with this node's shape and dtype. `op` used the node, and may have broadcast or promoted it."""
        if type(share) is not np.ndarray:
            if isinstance(share, Masked):
                return Masked(self.fit(share.gradient, op), self.fit(share.keep, op))
            if isinstance(share, Piece):
                return share
        if share.shape != self.shape:
            share = _unbroadcast(share, self.shape, op)
        return share if share.dtype == self.dtype else share.astype(self.dtype)

    def add(self, received: Share, share: Share) -> Share:
        """A value that was used twice gets the sum of both gradients."""
        return sums.add(received, share)

    def total(self, received: Share) -> Gradient:
        """All that was received, as the gradient that the rules take."""
        return received if type(received) is np.ndarray else sums.total(received, self.shape, self.dtype)


def _unbroadcast(share: Array, shape: Shape, op: Op) -> Array:
    """Broadcasting uses each element many times, so its gradient is a sum over the axes that were stretched."""
    axes = _stretched_axes(shape, share.shape)
    if axes is None:
        raise ValueError(f"a rule of {op.name} gave shape {share.shape} for an argument of shape {shape}")
    return (np.add.reduce(share, axes) if axes else share).reshape(shape)


@lru_cache(1024)
def _stretched_axes(shape: Shape, result: Shape) -> tuple[int, ...] | None:
    """The axes along which broadcasting stretches `shape` to `result`, or None if it cannot."""
    padded = (1,) * (len(result) - len(shape)) + shape
    axes = tuple(axis for axis, (n, m) in enumerate(zip(padded, result)) if n != m)
    return axes if len(padded) == len(result) and all(padded[axis] == 1 for axis in axes) else None
