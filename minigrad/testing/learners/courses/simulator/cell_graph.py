"""The RNN and the LSTM as graphs with named sites, where a slip can change what backward differentiates.

A slip never changes a value. It gives an expression whose derivative takes the place of the site's own: `0 * h` cuts a
carry, and `z * slope` is an activation with a wrong rule. Batch rows do not meet, so one run tries thousands of
guesses, each on its own copy of the rows.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

import minigrad as mg
from minigrad.testing.learners.courses.problem import GATES, Problem

Change = Callable[[Any, SimpleNamespace], Any]  # (the site's tensor, this step's tensors) -> what is differentiated


@dataclass(frozen=True, eq=False)
class Slip:
    """A mistake in the gradient that flows back through time."""

    cause: str
    text: str
    equations: tuple[str, ...]
    changes: tuple[tuple[str, Change], ...] = ()  # (site, change)
    skips: int | None = None  # the step whose dx is never written
    loses_dh0: bool = False  # whether dh0 may keep the zeros that it started with


Guess = tuple[Slip, ...]


class Flow(NamedTuple):
    """The hidden states, and for each of K guesses the gradients of the pre-activations and of h0."""

    hs: np.ndarray  # (N, T, H)
    dz: np.ndarray  # (K, N, T, G)
    dh0: np.ndarray  # (K, N, H)


def step(state: Any, inputs: Any, at: Callable[[str, Any], Any], s: SimpleNamespace) -> tuple[Any, Any]:
    """One step of either cell. `at(site, tensor)` applies the slips, which read the step's tensors from `s`."""
    projected, s.t = inputs
    s.h_prev, s.c_prev = at("h_prev", state[0]), at("c_prev", state[1])
    z = at("stack", at("z", projected + at("h @ Wh", s.h_prev @ s.Wh)))
    if s.cell == "rnn":
        s.z = {"h": z}
        h, c = at("h", np.tanh(z)), s.c_prev
    else:
        s.z = dict(zip(GATES, np.split(z, 4, axis=1)))
        s.f, s.i, s.o = (at(gate, mg.sigmoid(s.z[gate])) for gate in "fio")
        s.g = at("g", np.tanh(s.z["g"]))
        c = s.z["c"] = at("c", s.f * s.c_prev + s.i * s.g)
        h = s.o * at("tanh(c)", np.tanh(c))
    h = at("both uses of h", h)
    carried = at("loop h", at("carried h", h)), at("loop c", at("carried c", c))
    return carried, at("output", h)


def backpropagate(problem: Problem, guesses: Sequence[Guess] = ((),)) -> Flow:
    """Runs the engine through the sequence with each guess's slips. The empty guess gives the right gradients."""
    K, (N, T, H) = len(guesses), problem.dhs.shape
    sites: dict[str, dict[Change, np.ndarray]] = defaultdict(lambda: defaultdict(lambda: np.zeros((K * N, 1))))
    for k, guess in enumerate(guesses):
        for slip in guess:
            for site, change in slip.changes:
                sites[site][change][k * N : (k + 1) * N] = 1
    s = SimpleNamespace(cell=problem.cell, Wh=problem.Wh, N=N, T=T, H=H)

    def at(site: str, tensor: Any) -> Any:
        for change, rows in sites[site].items():
            tensor = as_if(tensor, change(tensor, s), rows)
        return tensor

    def copies(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array] * K)

    projected, h0, c0 = (
        mg.tensor(copies(array), requires_grad=True)
        for array in (problem.x @ problem.Wx + problem.b, problem.h0, problem.c0)
    )
    times = np.broadcast_to(np.arange(T)[:, None], (K * N, T, 1))
    _, hs = mg.unroll(lambda state, inputs: step(state, inputs, at, s), (h0, c0), (projected, times))
    hs.backward(copies(problem.dhs))
    assert projected.grad is not None and h0.grad is not None
    return Flow(hs.data[:N], projected.grad.reshape(K, N, T, -1), h0.grad.reshape(K, N, H))


# as_if(tensor, other, rows) is `tensor`, whose gradient goes to `other` in the rows where `rows` is 1.
as_if = mg.primitive(
    lambda tensor, other, rows: tensor,
    lambda g, out, tensor, other, rows: g * (1 - rows),
    lambda g, out, tensor, other, rows: g * rows,
    None,
)


def with_rule(tensor: Any, rule: Callable[[np.ndarray], np.ndarray]) -> Any:
    """`tensor`, whose gradient passes through `rule` on its way back."""
    return mg.primitive(np.copy, lambda g, *_: rule(g))(tensor)


def shares(x: np.ndarray, h_prev: np.ndarray, Wx: np.ndarray, dz: np.ndarray) -> dict[str, np.ndarray]:
    """What each step adds to the gradients of x, Wx, Wh and b, along a first axis of T. Sequences are (N, T, ...)."""
    (_, T, H), G = h_prev.shape, dz.shape[-1]

    def affine(x: Any, Wx: Any, Wh: Any, b: Any) -> Any:
        return x @ Wx + h_prev.swapaxes(0, 1) @ Wh + b[:, None]

    # With a copy of the weights for each step, the engine keeps the steps' gradients apart.
    _, pullback = mg.vjp(affine, x.swapaxes(0, 1), np.tile(Wx, (T, 1, 1)), np.zeros((T, H, G)), np.zeros((T, G)))
    dx, dWx, dWh, db = pullback(dz.swapaxes(0, 1))
    return {"x": np.einsum("tnd,ts->tnsd", dx, np.eye(T)), "Wx": dWx, "Wh": dWh, "b": db}
