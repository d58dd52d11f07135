"""Holding `scan` to `unroll`. Warnings are errors, so a cell that does not compile fails here."""

import numpy as np

import minigrad as mg
from minigrad.tree import leaves, tree_map


def normal(*shape, seed=0, dtype=np.float64):
    """Scaled so that a product with a matrix of this shape stays near 1."""
    values = np.random.default_rng([seed, *shape]).normal(size=shape)
    return (values / np.sqrt(max(shape[0], 1)) if len(shape) == 2 else values).astype(dtype)


def results(loop, cell, state, xs, params, mask=None):
    """The outputs, and the gradients of every float argument."""
    args = state, xs, params
    floats = [x for x in leaves(args) if x.dtype.kind == "f"]

    def run(*floats):
        source = iter(floats)
        state, xs, params = tree_map(lambda x: next(source) if x.dtype.kind == "f" else x, args)
        return loop(cell, state, xs, *params, mask=mask)

    out, pullback = mg.vjp(run, *floats)
    seeds = iter(range(1, 99))
    return leaves([out, pullback(tree_map(lambda y: normal(*y.shape, seed=next(seeds)), out))])


def assert_same(got, expected, tolerance=1e-12):
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected]
    for a, b in zip(got, expected):
        scale = np.abs(b[np.isfinite(b)].astype(float)).max(initial=1)
        np.testing.assert_allclose(a.astype(float), b.astype(float), rtol=0, atol=tolerance * scale)


def assert_scan_equals_unroll(cell, state, xs, *params, mask=None, tolerance=1e-12):
    got, expected = (results(loop, cell, state, xs, params, mask) for loop in (mg.scan, mg.unroll))
    assert_same(got, expected, tolerance)
    return got


def lstm_arguments(N, T, D, H, dtype=np.float64):
    state = normal(N, H, dtype=dtype), normal(N, H, seed=1, dtype=dtype)
    return state, *[
        normal(*s, seed=2 + i, dtype=dtype) for i, s in enumerate([(N, T, D), (D, 4 * H), (H, 4 * H), (4 * H,)])
    ]
