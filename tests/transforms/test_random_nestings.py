"""Random functions under random nestings of `jit`, `scan`, `grad` and `vmap`, held to the same with no compiler."""

from itertools import permutations

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, compiled

# Each takes two values (2, 3) and a weight (3, 3), and gives (2, 3).
OPS = [
    lambda a, b, w: a + b,
    lambda a, b, w: a * np.tanh(b),
    lambda a, b, w: a / (1.5 + b**2),
    lambda a, b, w: np.tanh(a @ w),
    lambda a, b, w: a - w[0],
    lambda a, b, w: a[::-1] * w.T[1],
    lambda a, b, w: np.concatenate([a[:, 1:], b[:, :1]], 1),
    lambda a, b, w: a[:, [0, 0, 2]],
    lambda a, b, w: a - b.mean(0),
    lambda a, b, w: np.cumsum(a, 1) / 3,
    lambda a, b, w: mg.softmax(a) + np.max(b, 1, keepdims=True),
    lambda a, b, w: mg.relu(a) + abs(b),
    lambda a, b, w: a * mg.stop_gradient(np.sin(b)),
    lambda a, b, w: np.where(a > 0.01, np.sqrt(a), b),
    lambda a, b, w: np.where(a > 0.01, np.log(a) * w[1], 0),
    lambda a, b, w: np.where(abs(b) > 0.1, a / b, a),
    lambda a, b, w: np.where(np.isfinite(a), np.sin(a), 0.5),
]


def random_function(rng):
    steps = [(OPS[rng.integers(len(OPS))], *rng.integers(99, size=2)) for _ in range(rng.integers(2, 5))]

    def f(x, w):
        values = [x]
        for op, i, j in steps:
            values.append(op(values[~(i % 2 % len(values))], values[j % len(values)], w))
        return values[-1]

    return f


# Each gives a function of x (2, 3) and w (3, 3) from another. `jit` and `loop` are the compiler's, or stand-ins.
def under_jit(f, rng, jit, loop):
    return jit(f)


def under_grad(f, rng, jit, loop):
    keep = rng.random((2, 3)) < rng.choice([0.6, 1])

    def gradient(x, w):
        dx, dw = mg.grad(lambda x, w: np.sum(np.where(keep, np.sin(f(x, w)), 0)), (0, 1))(x, w)
        return np.tanh(dx) + np.tanh(dw[:2])

    return gradient


def under_vmap(f, rng, jit, loop):
    axes = [(0, None), (None, 0), (0, 0)][rng.integers(3)]

    def batched(x, w):
        args = [a if axis is None else np.stack([a, a * 0.5]) for a, axis in zip((x, w), axes)]
        first, second = mg.vmap(f, axes)(*args)
        return first - second / 3

    return batched


def under_scan(f, rng, jit, loop):
    reverse, masked, used, as_param = rng.integers(2), rng.integers(2), rng.integers(3), rng.integers(2)
    mask = rng.random((2, 3)) < 0.7 if masked else None

    def repeated(x, w):
        def cell(state, u, *params):
            y = f(state[0] * 0.5 + u, *(params or [w]))
            return (np.tanh(y), state[0]), y

        xs = np.stack([x, x * 0.5, -x], axis=1)
        (h, c), ys = loop(cell, (x, np.zeros((2, 3))), xs, *[w] * as_param, mask=mask, reverse=reverse)
        return [h + c, ys[:, 1], h + np.where(xs > 0, ys, 0).sum(1)][used]

    return repeated


LAYERS = [under_jit, under_grad, under_vmap, under_scan]
ORDERS = [*permutations(LAYERS), *[(a, under_grad, b, under_grad) for a in LAYERS[::3] for b in LAYERS]]


def check(order, seed):
    def run(jit, loop):
        rng = np.random.default_rng(seed)
        f = random_function(rng)
        for layer in order:
            f = layer(f, rng, jit, loop)
        x, w = rng.normal(size=(2, 3)), rng.normal(size=(3, 3))
        special = x.copy()
        special[rng.integers(2), rng.integers(3)] = rng.choice([0, np.nan, np.inf, -np.inf])
        with np.errstate(all="ignore"):
            return f(x, w), f(special, w)

    with compiled(times=2):
        got = run(mg.jit, mg.scan)
    assert_same(got, run(lambda f: f, mg.unroll), tolerance=1e-8)


@pytest.mark.parametrize("seed", range(len(ORDERS)))
def test_the_compiler_changes_no_result(seed):
    check(ORDERS[seed % len(ORDERS)], seed)
