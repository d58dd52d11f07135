"""Ops with several outputs, each of which stands for many ordinary ops: `scan`, a jitted function, a checkpoint.

In the graph such an op is one `Hub` node, and a node for each output. The outputs are newer than the hub, so it is
visited after them, once, with all their gradients.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arraylike import Array
from minigrad.engine.memory import to_apply
from minigrad.engine.node import Node, Shares
from minigrad.engine.op import Op
from minigrad.engine.sums import Gradient, Share, Sum

Gradients = Sequence[Gradient | None]  # one for each output or operand; None where there is none


class Linearized(NamedTuple):
    """A compound op's outputs, and the way back from them."""

    outputs: Sequence[Array]
    varies: Sequence[bool]  # for each output, whether it depends on an operand that needs a gradient
    saved: Sequence[Array]  # all that `pull_back` keeps alive
    pull_back: Callable[[Gradients], Gradients]  # from the outputs' gradients to the operands', as new arrays
    fragile: Collection[int] = ()  # the positions of the outputs that are, in the sense of `Node.is_fragile`


class Compound:
    """Call it as `op(*operands)`, for a list of outputs. Plain outputs are new arrays, which nothing else holds."""

    name: str

    def __call__(self, *operands: Array) -> list[Array]:
        level, current = to_apply(operands)
        if level is None:
            return self.forward(*operands)
        now = mode.current()
        if now.jit or now.watchers:
            return level.divert_compound(now, self, current)
        return level.apply_compound(self, current)

    def forward(self, *arrays: Array) -> list[Array]:
        """The outputs, for plain operands."""
        raise NotImplementedError

    def linearize(self, wanted: tuple[bool, ...], values: Sequence[Array], keep: Callable[[int], Array]) -> Linearized:
        """For `grad`. `wanted` says which operands need a gradient, and `keep(k)` gives operand k in a form to save."""
        raise NotImplementedError

    def batch(self, batched: tuple[bool, ...], values: Sequence[Array]) -> list[Array]:
        """For `vmap`: the outputs for each example, on axis 0. `batched` says which operands have that axis."""
        raise NotImplementedError

    def expand(self, *operands: Array) -> list[Array]:
        """For `jit`: the outputs, by way of the ordinary ops that this one stands for."""
        raise NotImplementedError


class Hub(Node):
    """What it receives is a dict of gradients, by the position of the output."""

    __slots__ = ("linearized", "parents")

    def __init__(self, op: Op, linearized: Linearized, parents: Sequence[Node | None]) -> None:
        super().__init__((), np.dtype(object), op)
        self.linearized = Linearized((), *linearized[1:])  # the outputs need not stay alive
        self.parents = parents

    def add(self, received: Share, share: Share) -> Share:
        assert isinstance(received, dict) and isinstance(share, dict)
        received.update(share)
        return received

    def total(self, received: Share) -> Gradient:
        assert isinstance(received, dict)
        return [received.get(position) for position in range(len(self.linearized.varies))]

    def pull_back(self, gradient: Gradient) -> Shares:
        return [
            (parent, Sum(share) if type(share) is np.ndarray else share)  # as a Sum, it need not be copied again
            for parent, share in zip(self.parents, self.linearized.pull_back(gradient))
            if parent is not None and share is not None
        ]


class HubOutput(Node):
    """One output of a hub."""

    __slots__ = ("hub", "position")

    def __init__(self, value: Array, hub: Hub, position: int) -> None:
        super().__init__(value.shape, value.dtype, hub.op)
        self.hub, self.position, self.is_fragile = hub, position, position in hub.linearized.fragile

    def pull_back(self, gradient: Gradient) -> Shares:
        return [(self.hub, {self.position: gradient})]


def record_compound(
    compound: Compound, values: Sequence[Array], parents: Sequence[Node | None], keep: Callable[[int], Array]
) -> tuple[Sequence[Array], list[Node | None]]:
    """The outputs, and a node for each one that needs a gradient."""
    op, wanted = Op(compound.name, compound.forward), tuple([parent is not None for parent in parents])
    if not any(wanted):
        outputs = mode.watched_forward(op, values, lambda: compound(*values))
        return outputs, [None] * len(outputs)
    linearized = mode.watched_forward(op, values, lambda: compound.linearize(wanted, values, keep))
    hub = Hub(op, linearized, parents)
    for watcher in mode.current().watchers:
        watcher.recorded(hub)
    outputs = linearized.outputs
    return outputs, [HubOutput(y, hub, k) if linearized.varies[k] else None for k, y in enumerate(outputs)]
