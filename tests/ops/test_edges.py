"""Unusual arguments, on which a tensor must give NumPy's value and dtype."""

from itertools import product

import numpy as np
import pytest
from numpy import inf, nan

import minigrad as mg
from minigrad.engine.tensor import value_of


def assert_as_numpy(f, *arrays):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value_of(f(*map(mg.tensor, arrays))), f(*arrays), 1e-3, strict=True)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i8"])
@pytest.mark.parametrize("q", [0.3, 1, np.float32(0.3), np.float64(0.3), [0.3], np.float32([0.3]), np.arange(2)])
def test_the_dtype_of_a_quantile(dtype, q):
    assert_as_numpy(lambda x: np.quantile(x, q), np.arange(4).astype(dtype))
    assert_as_numpy(lambda x: np.percentile(x, q), np.arange(4).astype(dtype))


def test_weights_that_sum_to_zero():
    with pytest.raises(ZeroDivisionError, match="weights sum to zero"):
        mg.grad(lambda w: np.average(np.ones((2, 2)), 1, w).sum())(np.array([[1.0, -1.0], [1.0, 1.0]]))


def test_interpolating_values_that_are_not_finite():
    x = np.array([-inf, -1, 0, 0.5, 1, 1.5, 2, 3, inf, nan])
    for fp in product([1.0, inf, -inf, nan], repeat=3):
        assert_as_numpy(lambda fp: np.interp(x, np.arange(3.0), fp), np.array(fp))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("op", [np.convolve, np.correlate])
def test_a_kernel_that_is_not_finite(op, mode):
    for kernel in [1, inf], [nan, 1, 2], [-inf, 1, 2, 3], [1, 2, 3, 4, inf], [inf]:
        assert_as_numpy(lambda a, v: op(a, v, mode), np.arange(1.0, 5), np.array(kernel))


def test_counting_elements_that_are_not_zero():
    assert_as_numpy(lambda x: np.linalg.norm(x, 0), np.array([0, 0.1, nan, inf, -3]))


@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_the_spacings_of_a_trapezoid_broadcast_against_the_array_as_it_was_given(axis):
    y, spacing = np.arange(9.0).reshape(3, 3) ** 2, np.array([1.0, 10.0])
    assert_as_numpy(lambda y, dx: np.trapezoid(y, dx=dx, axis=axis), y, spacing if axis % 2 else spacing[:, None])
    assert_as_numpy(lambda y, x: np.trapezoid(y, x, axis=axis), y, np.array([0.0, 1.0, 5.0]))
    assert_as_numpy(lambda y, x: np.trapezoid(y, x, axis=axis % 2 - 2), np.stack([y, y, y]), y)
