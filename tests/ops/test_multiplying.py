"""Products near the limits of their dtype, whose partial products would overflow in another order than NumPy's."""

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, compiled, normal

GROWTH = np.r_[1.5, 0, np.full(300, 2.0)]
FACTORS = [GROWTH, [1e-30, 1, 1e30, 1e30, 1e-30], [1e30, 1, 1e-30, 1e-30, 1e30], np.r_[1e-30, np.full(200, 2.0)]]


@pytest.mark.parametrize("f", [np.cumprod, np.prod, np.multiply.accumulate, np.multiply.reduce])
@pytest.mark.parametrize("factors", FACTORS)
def test_values_are_numpys(f, factors):
    x = np.array(factors, np.float32)
    with compiled():
        np.testing.assert_array_equal(mg.jit(lambda x: f(x))(x), f(x))
    np.testing.assert_array_equal(mg.vjp(f, x)[0], f(x))
    np.testing.assert_array_equal(mg.vmap(f)(x[None])[0], f(x))


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit], ids=["uncompiled", "compiled"])
@pytest.mark.parametrize(("f", "first"), [(lambda x: np.sum(np.cumprod(x)), 1), (np.prod, 0)])
def test_only_the_zero_has_an_infinite_slope(f, first, wrap):
    np.testing.assert_array_equal(wrap(mg.grad(f))(GROWTH.astype("f4")), np.r_[first, np.inf, np.zeros(300)])


def test_the_compiled_gradient_of_long_rows_is_the_uncompiled_one():
    gradient, x = mg.grad(lambda x: np.sum(np.sin(np.cumprod(x, 0)))), 1 + normal(101, 9)
    with compiled():
        assert_same(mg.jit(gradient)(x), gradient(x))
