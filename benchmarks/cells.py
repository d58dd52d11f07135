"""The cells that are timed, each written once: `xp` is the NumPy-like namespace of the library that runs it.

A new function under `@cell` gets its own rows in the `cells` family.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any
Step = Callable[..., tuple[Any, Array]]
Shapes = Callable[[int, int], list[tuple[int, ...]]]


class Cell(NamedTuple):
    step: Step
    shapes: Shapes
    states: int
    hoist: bool


CELLS: dict[str, Cell] = {}
BUILT_IN = "lstm", "gru", "rnn"


def cell(shapes: Shapes, states: int = 1, hoist: bool = True) -> Callable[[Step], Step]:
    """Register `step(xp, state, x, *weights) -> (state, y)`, whose weights have the shapes `shapes(D, H)`.

    x is (N, D), y is (N, H), and the state is one (N, H) array or a tuple of `states` of them. Peers are faster when
    they take `x @ weights[0]` out of the loop: pass `hoist=False` if the cell uses either of the two in another way.
    """

    def register(step: Step) -> Step:
        CELLS[step.__name__] = Cell(step, shapes, states, hoist)
        return step

    return register


@cell(lambda D, H: [(D, 4 * H), (H, 4 * H), (4 * H,)], states=2)
def lstm(xp: Any, state: Any, x: Array, Wx: Array, Wh: Array, b: Array) -> tuple[Any, Array]:
    h, c = state
    f, g, i, o = xp.split(x @ Wx + h @ Wh + b, 4, axis=-1)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    h = xp.sigmoid(o) * xp.tanh(c)
    return (h, c), h


@cell(lambda D, H: [(D, 3 * H), (H, 3 * H), (3 * H,)])
def gru(xp: Any, h: Array, x: Array, Wx: Array, Wh: Array, b: Array) -> tuple[Array, Array]:
    p, q = xp.split(x @ Wx + b, 3, axis=-1), xp.split(h @ Wh, 3, axis=-1)
    r, z = xp.sigmoid(p[0] + q[0]), xp.sigmoid(p[1] + q[1])
    h = (1 - z) * xp.tanh(p[2] + r * q[2]) + z * h
    return h, h


@cell(lambda D, H: [(D, H), (H, H), (H,)])
def rnn(xp: Any, h: Array, x: Array, Wx: Array, Wh: Array, b: Array) -> tuple[Array, Array]:
    h = xp.tanh(x @ Wx + h @ Wh + b)
    return h, h


@cell(lambda D, H: [(D, 4 * H), (H, 4 * H), (4 * H,), (H,), (H,), (H,)], states=2)
def peephole(
    xp: Any, state: Any, x: Array, Wx: Array, Wh: Array, b: Array, pf: Array, pi: Array, po: Array
) -> tuple[Any, Array]:
    """An LSTM whose gates also see c."""
    h, c = state
    f, g, i, o = xp.split(x @ Wx + h @ Wh + b, 4, axis=-1)
    c = xp.sigmoid(f + pf * c) * c + xp.sigmoid(i + pi * c) * xp.tanh(g)
    h = xp.sigmoid(o + po * c) * xp.tanh(c)
    return (h, c), h


@cell(lambda D, H: [(D, 4 * H), (H, 4 * H), (4 * H,), (4 * H,)], states=2)
def layer_norm(xp: Any, state: Any, x: Array, Wx: Array, Wh: Array, b: Array, gain: Array) -> tuple[Any, Array]:
    """An LSTM whose gates are normalised along the features."""
    h, c = state
    f, g, i, o = xp.split(xp.normalize(x @ Wx + h @ Wh) * (1 + gain) + b, 4, axis=-1)
    c = xp.sigmoid(f) * c + xp.sigmoid(i) * xp.tanh(g)
    h = xp.sigmoid(o) * xp.tanh(c)
    return (h, c), h


@cell(lambda D, H: [(D, 3 * H), (H, 2 * H), (H, H), (3 * H,)])
def two_products(xp: Any, h: Array, x: Array, Wx: Array, Wh: Array, Wn: Array, b: Array) -> tuple[Array, Array]:
    """The GRU as first published: the product with Wn has to wait for the one with Wh."""
    p, q = xp.split(x @ Wx + b, 3, axis=-1), xp.split(h @ Wh, 2, axis=-1)
    r, z = xp.sigmoid(p[0] + q[0]), xp.sigmoid(p[1] + q[1])
    h = (1 - z) * h + z * xp.tanh(p[2] + (r * h) @ Wn)
    return h, h
