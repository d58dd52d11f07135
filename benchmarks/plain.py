"""Loops as people write them in NumPy, with arrays that are filled and changed in place.

Each takes `np`, which is NumPy or `minigrad.numpy`, and gives a loss and its arguments. What is timed is the value and
the gradient for the first argument, under `jit`. JAX gets each as a `scan`, from `contenders/jax_twins.py`.
"""

from typing import Any

import numpy

from benchmarks.draws import Draws
from benchmarks.problems import Array, Module, Nest
from benchmarks.steps import Call


def layer_objects(np: Module, N: int = 20, T: int = 35, D: int = 100, H: int = 100) -> Call:
    """An LSTM with one object for each step, and the time axis in the middle."""

    class Step:
        def __init__(self, Wx: Array, Wh: Array, b: Array) -> None:
            self.weights = Wx, Wh, b
            self.cache: Any = None

        def forward(self, x: Array, h: Array, c: Array) -> tuple[Array, Array]:
            Wx, Wh, b = self.weights
            a = np.dot(x, Wx) + np.dot(h, Wh) + b
            gates = np.empty_like(a)
            gates[:, : 3 * H] = 1 / (1 + np.exp(-a[:, : 3 * H]))
            gates[:, 3 * H :] = np.tanh(a[:, 3 * H :])
            f, i, o, g = np.split(gates, 4, axis=1)
            c = f * c + i * g
            self.cache = gates, c
            return o * np.tanh(c), c

    def loss(weights: Nest, xs: Array) -> Array:
        hs, steps = np.empty((N, T, H), dtype="f"), []
        h, c = np.zeros((N, H), dtype="f"), np.zeros((N, H), dtype="f")
        for t in range(T):
            steps.append(Step(*weights))
            h, c = steps[-1].forward(xs[:, t, :], h, c)
            hs[:, t, :] = h
        return np.sum(hs**2)

    normal = Draws("float32").normal
    return loss, ([normal(D, 4 * H, scale=0.1), normal(H, 4 * H, scale=0.1), normal(4 * H)], normal(N, T, D))


def time_last(np: Module, V: int = 27, H: int = 50, N: int = 16, T: int = 60) -> Call:
    """An RNN with columns for examples and time as the last axis, which reads its last state back from the array."""

    def loss(p: Nest, x: Array, y: Array) -> Array:
        a, odds = np.zeros((H, N, T + 1)), np.zeros((V, N, T))
        for t in range(T):
            a[:, :, t + 1] = np.tanh(np.dot(p["Wax"], x[:, :, t]) + np.dot(p["Waa"], a[:, :, t]) + p["ba"])
            e = np.exp(np.dot(p["Wya"], a[:, :, t + 1]))
            e /= e.sum(axis=0)
            odds[:, :, t] = e
        return -np.sum(y * np.log(odds))

    normal = Draws("float64").normal
    p = {
        "Wax": normal(H, V, scale=0.2),
        "Waa": normal(H, H, scale=0.1),
        "ba": normal(H, 1),
        "Wya": normal(V, H, scale=0.1),
    }
    return loss, (p, normal(V, N, T), abs(normal(V, N, T)))


HEAT_STEPS = 100


def heat(np: Module, size: int = 64) -> Call:
    """Heat that spreads through a plate, whose inside is updated in place."""

    def loss(k: Array, start: Array) -> Array:
        u = start.copy()
        for _ in range(HEAT_STEPS):
            u[1:-1, 1:-1] += k * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
            u[0] = u[1]  # an insulated edge
        return np.sum(u**2)

    normal = Draws("float64").normal
    return loss, (0.1 + normal(size - 2, size - 2, scale=0.02), normal(size, size))


DT = 0.1


def epidemic(np: Module, T: int = 2000) -> Call:
    """The midpoint method on the shares of people who are susceptible, infected and recovered."""

    def slope(y: Array, t: float, rates: Array) -> Array:
        susceptible, infected, _ = y
        new = rates[0] * (1 + 0.2 * np.sin(t / 7)) * susceptible * infected
        return np.array([-new, new - rates[1] * infected, rates[1] * infected])

    def loss(rates: Array, seen: Array) -> Array:
        y = np.zeros((T + 1, 3))
        y[0] = 0.99, 0.01, 0
        for n in range(T):
            middle = y[n] + DT / 2 * slope(y[n], n * DT, rates)
            y[n + 1] = y[n] + DT * slope(middle, (n + 0.5) * DT, rates)
        return np.mean((y[1:, 1] - seen) ** 2)

    return loss, (numpy.array([0.3, 0.1]), abs(Draws("float64").normal(T, scale=0.1)))


def alignment(np: Module, A: int = 40, B: int = 50) -> Call:
    """Soft dynamic time warping: a table that is filled one number at a time."""

    def loss(a: Array, b: Array) -> Array:
        cost = np.full((A + 1, B + 1), 1e3)
        cost[0, 0] = 0
        for i in range(1, A + 1):
            for j in range(1, B + 1):
                best = -np.logaddexp(np.logaddexp(-cost[i - 1, j], -cost[i - 1, j - 1]), -cost[i, j - 1])
                cost[i, j] = (a[i - 1] - b[j - 1]) ** 2 + best
        return cost[A, B]

    normal = Draws("float64").normal
    return loss, (normal(A), normal(B))


PLAIN = [(layer_objects, "float32"), *((make, "float64") for make in (time_last, heat, epidemic, alignment))]
