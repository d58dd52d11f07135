"""Whole functions whose last axis has 2 to 4 elements, in the form of `steps.py`.

People put coordinates and choices last, and `vmap` leaves them there.
"""

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest
from benchmarks.steps import Call


def springs(np: Module, mg: Module, points: int = 2000, links: int = 20000) -> Call:
    """The energy of springs between random pairs of points."""
    draw = Draws("float64")

    def energy(x: Array, ends: Array) -> Array:
        return np.sum((np.sqrt(np.sum((x[ends[:, 0]] - x[ends[:, 1]]) ** 2, axis=-1) + 1e-6) - 1) ** 2)

    return mg.value_and_grad(energy), (draw.normal(points, 3), draw.ids(points, links, 2))


def rotations(np: Module, mg: Module, N: int = 30000) -> Call:
    """The Jacobian of a quaternion's rotation, for each of many points."""
    draw = Draws("float64")

    def turned(q: Array, v: Array) -> Array:
        q = q / np.sqrt(np.sum(q * q))
        return v + 2 * np.cross(q[1:], np.cross(q[1:], v) + q[0] * v)

    return mg.vmap(mg.jacobian(turned)), (draw.normal(N, 4), draw.normal(N, 3))


def three_way_choice(np: Module, mg: Module, N: int = 32, T: int = 100, L: int = 60) -> Call:
    """A forward algorithm in which each state is reached by staying, stepping or skipping."""
    draw = Draws("float32")

    def cell(alpha: Array, x: Array) -> Nest:
        ways = np.stack([alpha, np.roll(alpha, 1, axis=1), np.roll(alpha, 2, axis=1) - 1], axis=-1)
        return mg.logsumexp(ways, axis=-1) + x, None

    def loss(xs: Array) -> Array:
        return np.sum(mg.scan(cell, draw.zeros(N, L), xs, axis=0)[0])

    return mg.value_and_grad(loss), (draw.normal(T, N, L),)


def flock(np: Module, mg: Module, T: int = 200, B: int = 24) -> Call:
    """Birds in a plane, each of which is drawn to those near it."""
    draw = Draws("float64")

    def cell(state: Nest, _: None, pull: Array) -> Nest:
        q, v = state
        d = q[None] - q[:, None]
        v = v + 0.01 * np.sum(pull[:, None] * d * np.exp(-np.sum(d * d, axis=-1, keepdims=True)), axis=1)
        return (q + 0.01 * v, v), None

    def loss(pull: Array, q: Array, v: Array) -> Array:
        return np.sum(mg.scan(cell, (q, v), None, pull, axis=0, length=T)[0][0] ** 2)

    return mg.value_and_grad(loss), (draw.normal(B), draw.normal(B, 2), draw.normal(B, 2))


SHORT = [(springs, "float64"), (rotations, "float64"), (three_way_choice, "float32"), (flock, "float64")]
