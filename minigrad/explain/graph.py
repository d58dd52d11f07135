"""An unrolled graph in which each step has its own stand-in for every weight, so that its uses can be told apart."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from minigrad.engine.backward import IDENTITY, backpropagate
from minigrad.engine.mode import MODE, using
from minigrad.engine.tensor import CLOCK, Op, Tensor, value_of
from minigrad.nn.unroll import Cell, prepare, step
from minigrad.ops.define import is_float
from minigrad.tree import leaves, tree_map

StepLoss = Callable[[Any, int], Any]


class Step(NamedTuple):
    """The floating-point arrays at one step, or their gradients. `state` is the one that enters the step."""

    state: list[Any]
    x: list[Any]
    weights: list[Any]
    y: list[Any]


class Graph:
    """One forward pass on the eager engine, kept so that any of its losses can be run backward."""

    def __init__(self, cell: Cell, state: Any, xs: Any, params: tuple[Any, ...], step_loss: StepLoss) -> None:
        _, state, xs, _ = prepare(cell, state, xs, params, None)
        self._first = next(CLOCK)  # older tensors are the caller's, and the backward pass stops at them
        self.steps: list[Step] = []
        self.losses: list[Any] = []
        self.states: list[list[np.ndarray]] = []  # the state after each step
        self.gates: list[list[np.ndarray]] = []  # the result of each sigmoid in each step
        with using(recording=True):
            state, xs, self.params = tree_map(_own, (state, xs, params))
            for t in range(leaves(xs)[0].shape[1]):
                inputs = tree_map(_probe, (state, tree_map(lambda x, t=t: x[:, t], xs), self.params))
                gates = _GateWatcher()
                with using(watchers=(*MODE.get().watchers, gates)):
                    state, y = step(cell, *inputs)
                y = tree_map(_probe, y)
                self.steps.append(Step(*[probes(part) for part in (*inputs, y)]))
                self.losses.append(_scalar(step_loss(y, t), t))
                self.states.append([value_of(part) for part in leaves(state) if is_float(part)])
                self.gates.append(gates.values)

    def loss_values(self) -> np.ndarray:
        """The loss at each step, (T,)."""
        return np.array([np.asarray(value_of(loss)).item() for loss in self.losses], float)

    def has_loss(self, t: int) -> bool:
        """Whether the loss at step t depends on the run, rather than being a constant such as 0."""
        return type(self.losses[t]) is Tensor and self.losses[t].order > self._first

    def backward(self, times: Iterable[int]) -> list[Step]:
        """The gradients at every step of the sum of the losses at `times`. They may be read-only."""
        wanted = {probe.order for probe in leaves(self.steps)}
        found = {}

        def visit(t: Tensor, g: np.ndarray) -> None:
            if t.order in wanted:
                found[t.order] = np.asarray(g)

        def gradient(probe: Tensor) -> np.ndarray:
            return found[probe.order] if probe.order in found else np.broadcast_to(probe.dtype.type(0), probe.shape)

        losses = [self.losses[t] for t in times if self.has_loss(t)]
        backpropagate([(loss, np.ones_like(loss), None) for loss in losses], self._first, visit=visit)
        return tree_map(gradient, self.steps)


class _GateWatcher:
    """Keeps the result of every sigmoid. In any cell, those are what act as gates."""

    wants_each_op = True  # a `scan` inside the cell runs as `unroll`, so that its gates are seen too

    def __init__(self) -> None:
        self.values: list[np.ndarray] = []

    def __call__(self, op: Op, recorded: bool, keep: Any) -> Op:
        def forward(x: Any) -> Any:
            self.values.append(op.forward(x))
            return self.values[-1]

        return replace(op, forward=forward) if op.name == "sigmoid" else op


def probes(tree: Any) -> list[Tensor]:
    """The leaves of `tree` that gradients are kept for."""
    return [x for x in leaves(tree) if is_float(x)]


def _own(x: Any) -> Any:
    """A copy of x that needs a gradient and has no past. Token ids and the like stay as they are."""
    return Tensor(value_of(x), requires_grad=True) if is_float(x) else x


def _probe(x: Any) -> Any:
    """x as a node of its own: what reaches this node came through this one use of x."""
    return IDENTITY.apply(x if type(x) is Tensor and x.requires_grad else _own(x)) if is_float(x) else x


def _scalar(loss: Any, t: int) -> Any:
    value = np.asarray(None if isinstance(loss, tuple | list) else value_of(loss))
    if value.size != 1 or value.dtype.kind not in "fiu":
        got = f"shape {value.shape}" if value.size != 1 else type(loss).__name__
        raise ValueError(f"step_loss(y, {t}) must be a scalar, got {got}. Sum it, or return 0 for a step with no loss")
    return loss
