"""The backward pass: visit each node once, newest first, and hand its gradient on to the nodes that it was made from.

A node is newer than all the nodes that it was made from. So by the time that it is the newest one waiting, everything
that used it has been visited, and its gradient is complete. That is all there is to reverse mode.
"""

from collections.abc import Callable, Iterable, Sequence
from heapq import heappop, heappush
from itertools import count

import numpy as np

from minigrad.engine import masks, mode, sums
from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import Kind, Op
from minigrad.engine.sums import Gradient, Masked, Share

Shares = list[tuple["Node", Share]]  # for each of some nodes, something to add to its gradient


@np.errstate(all="ignore")  # rules also run on the elements that `where` discarded
def backward(seeds: Iterable[tuple["Node", Share]]) -> dict["Node", Share]:
    """The gradients that reach the graph's leaves, which are the nodes made from nothing, given those of its outputs."""
    pending, at_leaves = Pending(seeds), {}
    pull_back = mode.watched_backward(lambda node, gradient: node.pull_back(gradient))
    while pending.heap:
        node, received = pending.pop_newest()
        if node.op is None:
            at_leaves[node] = received
        else:
            for parent, share in pull_back(node, node.total(received)):
                pending.add(parent, share)
    return at_leaves


class Pending:
    """The nodes that have received some gradient, and have not been visited yet."""

    def __init__(self, seeds: Iterable[tuple["Node", Share]]) -> None:
        self.received: dict[Node, Share] = {}
        self.heap: list[tuple[int, Node]] = []
        for node, share in seeds:
            self.add(node, share)

    def add(self, node: "Node", share: Share) -> None:
        if node in self.received:
            share = node.add(self.received[node], share)
        else:
            heappush(self.heap, (-node.birth, node))
        self.received[node] = share

    def pop_newest(self) -> tuple["Node", Share]:
        _, node = heappop(self.heap)
        return node, self.received.pop(node)


# The way back to one operand: its node, the op's rule for it, and the values that the rule reads.
Edge = tuple["Node", Callable[..., Share], Sequence[Array]]
_births = count()


class Node:
    """How one value was made. It does not hold the value, so that is freed unless some rule reads it."""

    __slots__ = ("__weakref__", "birth", "dtype", "edges", "op", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype, op: Op | None = None, edges: Sequence[Edge] = ()) -> None:
        self.shape, self.dtype, self.op, self.edges = shape, dtype, op, edges
        self.birth = next(_births)

    def pull_back(self, gradient: Gradient) -> Shares:
        """The chain rule for one op: from the gradient of its result, a share of the gradient of each operand."""
        assert self.op is not None, "a leaf has no operands"
        if type(gradient) is Masked or self.op.kind is Kind.WHERE:
            shares = [masks.through(self.op.kind, rule, gradient, saved) for _, rule, saved in self.edges]
            return [(parent, parent.fit(share, self.op)) for (parent, _, _), share in zip(self.edges, shares)]
        return [(parent, parent.fit(rule(gradient, *saved), self.op)) for parent, rule, saved in self.edges]

    def fit(self, share: Share, user: Op) -> Share:
        """`share` with this node's shape and dtype. The op that used the node may have broadcast or promoted it."""
        if isinstance(share, sums.Piece):
            return share
        if isinstance(share, Masked):
            return Masked(self.fit(share.gradient, user), self.fit(share.keep, user))
        if share.shape != self.shape:
            share = _unbroadcast(share, self.shape, user)
        return share if share.dtype == self.dtype else share.astype(self.dtype)

    def add(self, received: Share, share: Share) -> Share:
        """A value that was used twice gets the sum of both gradients."""
        return sums.add(received, share)

    def total(self, received: Share) -> Gradient:
        return sums.total(received, self.shape, self.dtype)


def _unbroadcast(share: Array, shape: Shape, user: Op) -> Array:
    """Broadcasting uses each element many times, so its gradient is a sum over the axes that were stretched."""
    padded = (1,) * (share.ndim - len(shape)) + shape
    stretched = tuple([axis for axis, (n, m) in enumerate(zip(padded, share.shape)) if n != m])
    if len(padded) != share.ndim or any(padded[axis] != 1 for axis in stretched):
        raise ValueError(f"a rule of {user.name} gave shape {share.shape} for an argument of shape {shape}")
    return (share.sum(stretched) if stretched else share).reshape(shape)
