"""`@` on tensors, which picks one of several ways to multiply by size, against NumPy."""

import numpy as np
import pytest

import minigrad as mg
from tests.compiler.agreement import assert_same, normal


def transposed(x):
    return np.ascontiguousarray(x.mT).mT


@pytest.mark.parametrize("layout", [np.asarray, transposed, lambda x: x[..., ::-1, :], lambda x: x[..., ::-1]])
@pytest.mark.parametrize(
    ("left", "right", "dtypes"),
    [
        ((131, 150), (150, 113), "dd"),
        ((131, 150), (150, 113), "fd"),
        ((7, 61, 70), (7, 70, 83), "ff"),
        ((3, 5, 41, 70), (3, 5, 70, 53), "dd"),
        ((3, 1, 101, 70), (5, 70, 103), "dd"),
    ],
)
def test_large_products_and_stacks_of_them(left, right, dtypes, layout):
    a, b = layout(normal(*left, dtype=dtypes[0])), layout(normal(*right, seed=1, dtype=dtypes[1]))
    g = layout(normal(*(a @ b).shape, seed=2, dtype=np.result_type(a, b)))
    tolerance = 1e-5 if "f" in dtypes else 1e-13
    assert_same([np.asarray(mg.tensor(a) @ b), np.asarray(a @ mg.tensor(b))], [a @ b] * 2, tolerance)
    da, db = g @ b.mT, a.mT @ g
    if left[:-2] != right[:-2]:
        da, db = da.sum(1, keepdims=True), db.sum(0)
    assert_same(mg.vjp(np.matmul, a, b)[1](g), [da.astype(a.dtype), db], tolerance)


def test_a_large_product_can_be_differentiated_twice():
    a, W, v = normal(140, 130), normal(130, 150), normal(130, 150, seed=1)
    _, product = mg.jvp(mg.grad(lambda W: np.sum((a @ W) ** 2)), (W,), (v,))
    assert_same([product], [2 * a.T @ a @ v])


@pytest.mark.parametrize("M", [1, 3])
@pytest.mark.parametrize("K", [1, 3])
@pytest.mark.parametrize("N", [1, 3])
def test_zero_times_nan_is_nan_at_every_shape(M, K, N):
    for u, v in [(0.0, np.nan), (np.nan, 0.0)]:
        assert np.isnan(mg.vjp(np.matmul, np.full((M, K), u), np.full((K, N), v))[0]).all()
        gradients = mg.vjp(np.matmul, np.full((M, K), u), np.full((K, N), u))[1](np.full((M, N), v))
        assert all(np.isnan(d).all() for d in gradients)
