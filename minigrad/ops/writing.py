"""The two ops that every write comes down to. Each gives a new array, and `engine/memory.py` does the rest.

`updated(old, value, index)` is `old` after `old[index] = value`, for integers and slices, as in `getitem`.
`replaced(old, values, *ids)` is `old` after `old[ids] = values`, for arrays on the first axes, as in `gather`.

The value has exactly the shape that the index selects, and old's dtype. Its gradient is `g[index]`, and old's is g with
zeros there. That is a write too, so a loop of T writes takes time linear in T backward as well.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from math import prod

import numpy as np

from minigrad.engine import sums
from minigrad.engine.arraylike import Array
from minigrad.engine.copies import snapshot
from minigrad.engine.levels import Box, innermost
from minigrad.engine.memory import overwritable
from minigrad.engine.node import Node, Shares
from minigrad.engine.op import Kind, Op
from minigrad.engine.sums import Gradient, Masked, Piece, Share, Sum
from minigrad.ops.define import Batched, all_batched, rules
from minigrad.ops.indexing import ALL, Index, gather, with_example_numbers


class Write(Node):
    """The node of a write. Its rules change the gradient in place, and what it overwrote gets a mask: see masks.py."""

    __slots__ = ()

    def total(self, received: Share) -> Gradient:
        if type(received) is Masked:
            return Masked(self._own(received.gradient), self._own(received.keep))
        return Masked(self._own(received), np.ones(self.shape, self.dtype))

    def _own(self, received: Share) -> Array:
        """All that was received, as an array or a box that nobody else holds."""
        total = sums.total(received, self.shape, self.dtype)
        if isinstance(total, Box):
            return total if type(received) is Sum and received.is_written else total.frozen()
        return total if type(total) is np.ndarray and isinstance(received, (Sum, Piece)) else np.array(total, order="C")

    def pull_back(self, gradient: Gradient) -> Shares:
        g, keep = gradient
        shares: Shares = []
        for parent, rule, saved in reversed(self.edges):  # the value's share is read before it is set to 0
            share, kept = rule(g, *saved), rule(keep, *saved)
            keeps_all = isinstance(kept, (np.ndarray, np.generic)) and kept.all()
            shares.append((parent, share if keeps_all else Masked(share, kept)))
        return shares


def _cleared(g: Array, index: tuple[Array, ...]) -> Sum:
    if innermost(index) and not isinstance(g, Box):
        return Sum(replaced(g, np.zeros(gather(g, *index).shape, g.dtype), *index), is_written=True)
    g[index] = 0
    return Sum(g, is_written=True)


def _updated(old: np.ndarray, value: np.ndarray, index: Index) -> np.ndarray:
    new = overwritable(old)
    new[index] = value
    return new


updated: Op = Op(
    "updated",
    _updated,
    rules(_cleared, lambda g, index: snapshot(g[index])),
    Kind.MOVES,
    infer=lambda old, value, index: old,
    batch=lambda batched, old, value, index: updated(*all_batched(batched, [old, value]), index=Index((ALL, *index))),
    node=Write,
)


def _replaced(old: np.ndarray, values: np.ndarray, *ids: np.ndarray) -> np.ndarray:
    new, rows = overwritable(old), np.broadcast_arrays(*ids)
    # NumPy promises that the last of some repeated indices wins only if they come in one row.
    new[tuple(i.ravel() for i in rows)] = np.reshape(values, (rows[0].size, *old.shape[len(ids) :]))
    return new


def _replaced_batch(batched: Batched, old: Array, values: Array, *ids: Array) -> Array:
    old, values, *_ = all_batched(batched, [old, values, *ids])
    return replaced(old, values, *with_example_numbers(len(old), batched[2:], ids))


def last_repeats(ids: Sequence[Array], sizes: Sequence[int]) -> tuple[Array, np.ndarray]:
    """Number the elements that the ids pick. Gives for each the last number with the same ids, and its own number."""
    picked = np.broadcast_shapes(*[i.shape for i in ids])
    numbers = np.arange(prod(picked)).reshape(picked)
    if numbers.size < 2:
        return numbers, numbers
    if numbers.size**2 < prod(sizes):  # comparing each pair takes less time than clearing a table
        rows = [np.broadcast_to(i.astype(np.intp) % n, picked).ravel() for i, n in zip(ids, sizes)]
        are_equal = reduce(operator.and_, [row[:, None] == row for row in rows])
        return np.where(are_equal, numbers.ravel(), 0).max(axis=1).reshape(picked), numbers
    return gather(replaced(np.zeros(sizes, np.intp), numbers, *ids), *ids), numbers


def _of_last_repeats(g: Array, ids: Sequence[Array]) -> Array:
    """Among repeated indices, only the last was written for good."""
    last, own = last_repeats(ids, g.shape[: len(ids)])
    picked = g[tuple(ids)] if isinstance(g, Box) else gather(g, *ids)
    if last is own:
        return picked
    return np.where(np.reshape(last == own, own.shape + (1,) * (g.ndim - len(ids))), picked, g.dtype.type(0))


replaced: Op = Op(
    "replaced",
    _replaced,
    rules(lambda g, ids: _cleared(g, ids), _of_last_repeats),
    Kind.MOVES,
    infer=lambda old, values, *ids: old,
    batch=_replaced_batch,
    node=Write,
)
