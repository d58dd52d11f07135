"""The losses of `plain.py` in JAX's best form, by the same names. `scan` is `lax.scan` in the contender's form."""

from collections.abc import Callable

import jax.numpy as jnp
from jax.nn import sigmoid

from benchmarks.plain import DT, HEAT_STEPS
from benchmarks.problems import Array, Nest

Scan = Callable[..., tuple[Nest, Array]]


def layer_objects(scan: Scan, weights: Nest, xs: Array) -> Array:
    Wx, Wh, b = weights

    def step(state: Nest, a: Array) -> Nest:
        f, i, o, g = jnp.split(a + state[0] @ Wh, 4, axis=1)
        c = sigmoid(f) * state[1] + sigmoid(i) * jnp.tanh(g)
        h = sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zero = jnp.zeros((len(xs), len(Wh)), xs.dtype)
    return jnp.sum(scan(step, (zero, zero), xs.swapaxes(0, 1) @ Wx + b)[1] ** 2)


def time_last(scan: Scan, p: Nest, x: Array, y: Array) -> Array:
    inputs = x.T @ p["Wax"].T + p["ba"].T
    states = scan(lambda a, u: (jnp.tanh(u + a @ p["Waa"].T),) * 2, jnp.zeros(inputs.shape[1:]), inputs)[1]
    scores = states @ p["Wya"].T
    return -jnp.sum(y.T * (scores - jnp.log(jnp.exp(scores).sum(-1, keepdims=True))))


def heat(scan: Scan, k: Array, start: Array) -> Array:
    def step(u: Array, _: None) -> Nest:
        u = u + jnp.pad(k * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]), 1)
        return u.at[0].set(u[1]), None

    return jnp.sum(scan(step, start, None, length=HEAT_STEPS)[0] ** 2)


def epidemic(scan: Scan, rates: Array, seen: Array) -> Array:
    def slope(y: Array, t: Array) -> Array:
        new = rates[0] * (1 + 0.2 * jnp.sin(t / 7)) * y[0] * y[1]
        return jnp.array([-new, new - rates[1] * y[1], rates[1] * y[1]])

    def step(y: Array, t: Array) -> Nest:
        y = y + DT * slope(y + DT / 2 * slope(y, t), t + DT / 2)
        return y, y[1]

    return jnp.mean((scan(step, jnp.array([0.99, 0.01, 0]), DT * jnp.arange(len(seen)))[1] - seen) ** 2)


def alignment(scan: Scan, a: Array, b: Array) -> Array:
    def one_row(above: Array, gaps: Array) -> Nest:
        from_above = jnp.logaddexp(-above[1:], -above[:-1])
        row = scan(lambda left, x: (x[0] - jnp.logaddexp(x[1], -left),) * 2, 1e3, (gaps, from_above))[1]
        return jnp.concatenate([jnp.array([1e3]), row]), None

    return scan(one_row, jnp.full(len(b) + 1, 1e3).at[0].set(0), (a[:, None] - b) ** 2)[0][-1]
