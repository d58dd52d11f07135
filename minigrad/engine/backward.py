"""The backward pass: visit each node once, newest first, and hand its gradient on to the nodes that it was made from.

A node is newer than all the nodes that it was made from. So by the time that it is the newest one waiting, everything
that used it has been visited, and its gradient is complete. That is all there is to reverse mode.
"""

from collections.abc import Iterable
from heapq import heappop, heappush

import numpy as np

from minigrad.engine import mode
from minigrad.engine.node import Node
from minigrad.engine.sums import Share


@np.errstate(all="ignore")  # rules also run on the elements that `where` discarded
def backward(seeds: Iterable[tuple[Node, Share]]) -> dict[Node, Share]:
    """The gradients that reach the graph's leaves, the nodes made from nothing.

    The `seeds` are where to start: each is the node of an output, and that output's gradient.
    """
    pending, at_leaves = Pending(seeds), {}
    is_watched = bool(mode.current().watchers)  # by `profile` or the like
    while pending.heap:
        node, received = pending.pop_newest()
        if node.op is None:
            at_leaves[node] = received
            continue
        gradient = node.total(received)
        for parent, share in mode.watched_backward(node, gradient) if is_watched else node.pull_back(gradient):
            pending.add(parent, share)
    return at_leaves


class Pending:
    """The nodes that have received some gradient, and have not been visited yet."""

    def __init__(self, seeds: Iterable[tuple[Node, Share]]) -> None:
        self.received: dict[Node, Share] = {}
        self.heap: list[tuple[int, Node]] = []  # `heappop` takes the smallest, so births are negated
        for node, share in seeds:
            self.add(node, share)

    def add(self, node: Node, share: Share) -> None:
        if node in self.received:
            share = node.add(self.received[node], share)
        else:
            heappush(self.heap, (-node.birth, node))
        self.received[node] = share

    def pop_newest(self) -> tuple[Node, Share]:
        _, node = heappop(self.heap)
        return node, self.received.pop(node)
