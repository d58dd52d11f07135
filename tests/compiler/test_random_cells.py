"""Hypothesis builds cells from the compilable ops. `--hypothesis-profile=thorough` runs 300 of them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from minigrad.ops.questions import detach

import minigrad as mg
from tests.transforms.agreement import assert_scan_equals_unroll, normal

# Each takes two values (N, H), a matrix (H, H) and a bias (H,), and gives (N, H). All keep their results modest.
OPS = {
    "a + b": lambda a, b, W, v: a + b,
    "a - bias": lambda a, b, W, v: a - v,
    "a * tanh(b)": lambda a, b, W, v: a * np.tanh(b),
    "quotient": lambda a, b, W, v: a / (1.5 + b**2),
    "product": lambda a, b, W, v: a @ W,
    "product with W.T": lambda a, b, W, v: np.dot(a, W.T) + v,
    "product of a join": lambda a, b, W, v: np.concatenate([a, b], 1) @ np.vstack([W, W * v]),
    "split of a product": lambda a, b, W, v: np.subtract(*np.split(a @ np.hstack([W, W.T]), 2, 1)),
    "shift": lambda a, b, W, v: np.concatenate([a[:, 1:], b[:, :1]], -1),
    "flip": lambda a, b, W, v: a[:, ::-1] * v,
    "first column": lambda a, b, W, v: a[:, :1] * np.cos(b),
    "sigmoid": lambda a, b, W, v: mg.sigmoid(-a),
    "relu": lambda a, b, W, v: mg.relu(a + 0.123),
    "exp": lambda a, b, W, v: np.exp(-np.square(a)) + np.expm1(-abs(b + 0.321)),
    "log": lambda a, b, W, v: np.log(0.5 + a * a) - np.log1p(b * b),
    "roots": lambda a, b, W, v: np.sqrt(a * a + 1) + np.reciprocal(2 + np.sin(b)) + (1 + b * b) ** -0.5,
    "power": lambda a, b, W, v: (1.1 + np.tanh(a)) ** mg.sigmoid(b) + 2 ** np.tanh(b),
    "logaddexp": lambda a, b, W, v: np.logaddexp(a, b),
    "extremes": lambda a, b, W, v: np.maximum(a, v) + np.clip(b, -0.51, 0.49),
    "where": lambda a, b, W, v: np.where((a > 0.11) & ~(b > 0.52), np.sqrt(a * np.sign(a) + 1), b),
    "step": lambda a, b, W, v: (a > 0.07) * b,
    "mean": lambda a, b, W, v: a - b.mean(1, keepdims=True),
    "norm": lambda a, b, W, v: a / (1 + np.linalg.norm(b + v, axis=1)[:, None]),
    "max": lambda a, b, W, v: a + np.max(b + v, -1, keepdims=True) - np.min(a + v, 1)[:, None],
    "softmax": lambda a, b, W, v: mg.softmax(a) + mg.logsumexp(b, 1, keepdims=True),
    "cumsum": lambda a, b, W, v: np.cumsum(a, 1) / a.shape[1],
    "vector product": lambda a, b, W, v: np.tanh(a @ v)[:, None] * b,
    "detach": lambda a, b, W, v: a * np.tanh(detach(b)),
}
picks = st.integers(0, 20)


@settings(max_examples=settings().max_examples if settings().max_examples > 100 else 8)
@given(
    steps=st.lists(st.tuples(st.sampled_from(sorted(OPS)), picks, picks), min_size=3, max_size=9),
    outputs=st.tuples(picks, picks, picks),
    sizes=st.tuples(
        st.sampled_from([3, 1, 2, 13, 110]), st.sampled_from([4, 0, 1, 7]), st.sampled_from([5, 1, 2, 8, 19, 37])
    ),
    masked=st.booleans(),
)
def test_scan_equals_unroll(steps, outputs, sizes, masked):
    def cell(state, x, W, v):
        values = [*state, x]
        for name, i, j in steps:
            values.append(OPS[name](values[~(i % len(values))], values[j % len(values)], W, v))
        h, c, y = (values[~(k % len(values))] for k in outputs)
        return (np.tanh(h + values[-1]), c / 2), y

    N, T, H = sizes
    mask = normal(N, T, seed=9) > -0.1 if masked else None
    state = normal(N, H), normal(N, H, seed=1)
    assert_scan_equals_unroll(cell, state, normal(N, T, H), normal(H, H, seed=2), normal(H), mask=mask, tolerance=1e-9)
