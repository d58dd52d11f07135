"""One forward pass, with a tap on everything that enters or leaves each step, so that its gradient can be read."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain.gates import sigmoids
from minigrad.explain.layers import Cell, Layered, built_in_name
from minigrad.ops.define import is_float
from minigrad.transforms.unroll import checked_pair
from minigrad.tree import Nest, leaves, paths, refill, tree_map

StepLoss = Callable[[Nest, int], Array]
Place = tuple[Hashable, ...]  # the keys and positions that lead to one array of a nest
Role = str | tuple[int, str]  # of a nest in a step, or in the call of that number within the step
Parts = dict[Place, np.ndarray]  # the floating-point arrays of a nest


class StepArrays(NamedTuple):
    """The values at one step, or their gradients. `state` is the one that enters the step."""

    state: Parts
    x: Parts
    weights: Parts
    y: Parts


class CellCall(NamedTuple):
    """The values in one call of a built-in cell."""

    before: Nest
    x: np.ndarray
    weights: tuple[np.ndarray, ...]
    after: Nest


class Gradients(NamedTuple):
    """The result of a backward pass. `calls[t][i]` is the dy and the ds of layer i at step t."""

    steps: list[StepArrays]
    calls: list[list[tuple[np.ndarray, Nest]]]


class TappedRun:
    """A run of `cell` as `unroll` makes it, kept so that any of its losses can be sent backward."""

    def __init__(self, cell: Cell, state: Nest, xs: Nest, params: tuple[Nest, ...], step_loss: StepLoss) -> None:
        self.cell, self.params = cell, tree_map(_detached, params)
        self.steps: list[StepArrays] = []
        self.states: list[Parts] = []  # the state after each step
        self.gates: list[list[np.ndarray]] = []  # the result of each sigmoid in each step
        self.calls: list[list[CellCall]] = []  # of a built-in cell in each step, one for each layer
        self.outputs_in_state: list[dict[Place, Place]] = []  # the parts of the new state that are also parts of y
        self._arrived: dict[tuple[int, Role, Place], np.ndarray] = {}
        state, xs = tree_map(_detached, (state, xs))
        if any(np.shape(x)[1:2] == (0,) for x in leaves(xs)):
            raise ValueError("xs has no steps, so there is nothing to trace. Its shape must be (N, T, ...) with T ≥ 1")

        def run(zero: Array) -> list[Array]:
            losses: list[Array] = []

            def tapped_cell(state: Nest, x: Nest, *params: Nest) -> tuple[Nest, None]:
                state, y = self._step(state, x, params, zero)
                losses.append(_scalar(step_loss(y, len(losses)), len(losses)))
                return state, None

            mg.unroll(tapped_cell, state, xs, *self.params)
            self.scored = [isinstance(loss, mg.Tensor) and loss.requires_grad for loss in losses]
            return losses

        with mg.no_grad():  # a tensor that the cell closes over is then a constant
            self._losses, self._pullback = mg.vjp(run, np.zeros(()))
        self.losses = np.array([_value(loss).item() for loss in self._losses], float)

    def backward(self, times: Iterable[int]) -> Gradients:
        """The gradients of the sum of the losses at `times`. They may be read-only."""
        chosen = {t for t in times if self.scored[t]}
        with mg.no_grad():
            self._pullback([np.ones(np.shape(loss)) if t in chosen else None for t, loss in enumerate(self._losses)])
        arrived, self._arrived = self._arrived, {}

        def gradients(t: int, role: Role, parts: Parts) -> Parts:
            return {at: arrived[t, role, at] if (t, role, at) in arrived else _zeros_like(x) for at, x in parts.items()}

        def of_call(t: int, i: int, after: Nest) -> tuple[np.ndarray, Nest]:
            dy = gradients(t, (i, "y"), {(): leaves(after)[0]})[()]
            return dy, refill(after, gradients(t, (i, "after"), float_parts(after)).values())

        steps = [
            StepArrays(*[gradients(t, role, parts) for role, parts in step._asdict().items()])
            for t, step in enumerate(self.steps)
        ]
        calls = [[of_call(t, i, call.after) for i, call in enumerate(calls)] for t, calls in enumerate(self.calls)]
        return Gradients(steps, calls)

    def _step(self, state: Nest, x: Nest, params: tuple[Nest, ...], zero: Array) -> tuple[Nest, Nest]:
        inputs = [self._tapped(*named, zero) for named in [("state", state), ("x", x), ("weights", params)]]
        self.calls.append([])
        with sigmoids() as gates:
            new, y = checked_pair(self._watched_cell(zero)(inputs[0], inputs[1], *inputs[2]))
        tapped_y = self._tapped("y", y, zero)
        self.steps.append(StepArrays(*map(float_parts, (state, x, params, y))))
        self.states.append(float_parts(new))
        self.gates.append(gates)
        self.outputs_in_state.append(
            {a: b for a, part in places(new) for b, output in places(y) if output is part and is_float(part)}
        )
        return new, tapped_y

    def _watched_cell(self, zero: Array) -> Cell:
        """The cell, with taps on the results of each built-in cell that it is known to call."""
        if isinstance(self.cell, Layered):
            return partial(self.cell.step, partial(self._call, self.cell.layer, zero))
        return partial(self._call, self.cell, zero) if built_in_name(self.cell) else self.cell

    def _call(self, layer: Cell, zero: Array, before: Nest, x: Array, *weights: Array) -> tuple[Nest, Array]:
        after, y = layer(before, x, *weights)
        i = len(self.calls[-1])
        self.calls[-1].append(CellCall(*tree_map(_value, (before, x, weights, after))))
        return self._tapped((i, "after"), after, zero), self._tapped((i, "y"), y, zero)

    def _tapped(self, role: Role, nest: Nest, zero: Array) -> Nest:
        """`nest` plus zeros. The gradient of such a zero is that of this one use of the array, and its rule keeps it.

        The array itself passes through nothing but the sum, so what `where` discards further on stays discarded. An
        array with no past, such as a weight, takes the place of the zeros, which saves a copy of it at each step.
        """

        def tap(place: Place, x: Array) -> Array:
            key, value = (len(self.steps), role, place), _value(x)

            def keep(g: np.ndarray, *_: Array) -> np.ndarray:
                self._arrived[key] = np.asarray(g)
                return np.zeros(())

            if isinstance(x, mg.Tensor):
                return x + mg.primitive(lambda _: _zeros_like(value), keep)(zero)
            return mg.primitive(lambda _: value, keep)(zero)

        return refill(nest, [tap(place, x) if is_float(x) else x for place, x in places(nest)])


def places(nest: Nest, place: Place = ()) -> Iterator[tuple[Place, Array]]:
    """Each leaf of `nest` with its place, in the order of `leaves`."""
    return zip(paths(nest, place), leaves(nest))


def float_parts(nest: Nest) -> Parts:
    """The values of the leaves that can have a gradient."""
    return {place: _value(x) for place, x in places(nest) if is_float(x)}


def _value(x: Array) -> np.ndarray:
    return np.asarray(x.data if isinstance(x, mg.Tensor) else x)


def _detached(x: Nest) -> Nest:
    """A copy of x that has no past, and that its owner cannot change."""
    return _value(x).copy() if isinstance(x, np.ndarray | mg.Tensor) else x


def _zeros_like(x: np.ndarray) -> np.ndarray:
    """Zeros that take no memory."""
    return np.broadcast_to(x.dtype.type(0), x.shape)


def _scalar(loss: Array, t: int) -> Array:
    value = _value(None if isinstance(loss, tuple | list) else loss)
    if value.size != 1 or value.dtype.kind not in "fiu":
        got = f"shape {value.shape}" if value.size != 1 else type(loss).__name__
        raise ValueError(f"step_loss(y, {t}) must be a scalar, got {got}. Sum it, or return 0 for a step with no loss")
    return loss
