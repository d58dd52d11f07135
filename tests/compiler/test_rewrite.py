"""Powers, `argmax` and small factorisations, written with simpler ops and run by the graph's interpreter."""

import numpy as np
import pytest

from minigrad.compiler.graphs.graph import type_of
from minigrad.compiler.graphs.tracing import retrace
from minigrad.compiler.passes.simplify import simplify
from minigrad.compiler.records.factorisations import WRITTEN_OUT


def expanded(f, *arrays):
    """The graph of f, which gives a list, with nothing left to expand."""
    graph = retrace(lambda trace, *xs: f(*xs), [*map(type_of, arrays)])
    simple = simplify(graph)
    simple.check()
    assert [y.type for y in simple.outputs] == [y.type for y in graph.outputs]
    assert not any(
        value.op.name in ("argmax", "argmin", *WRITTEN_OUT) or "exponent" in value.options for value in simple.values
    )
    return simple


def run(f, *arrays):
    with np.errstate(all="ignore"):
        return expanded(f, *arrays)(*arrays)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("exponent", [*np.arange(-5, 9.5, 0.5).tolist(), 2, -1, 0.3, np.inf, np.nan])
def test_fixed_powers_of_floats(exponent, dtype):
    info = np.finfo(dtype)
    sizes = [0, 1, np.inf, np.nan, *np.geomspace(float(info.smallest_subnormal), float(info.max) / 2, 2000)]
    x = np.array([*sizes, *np.negative(sizes)], dtype)
    (y,) = run(lambda x: [x**exponent], x)
    with np.errstate(all="ignore"):
        expected = np.sqrt(x) if exponent == 0.5 else np.power(x, exponent)
    np.testing.assert_allclose(y, expected, rtol=4 * info.eps, atol=2 * info.smallest_subnormal)
    assert (np.signbit(y) == np.signbit(expected))[~np.isnan(y)].all()


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
@pytest.mark.parametrize("exponent", [0, 1, 2, 7, 100])
def test_fixed_powers_of_integers_wrap_around(exponent, dtype):
    x = np.arange(-20, 20).astype(dtype)
    np.testing.assert_array_equal(run(lambda x: [x**exponent], x)[0], x**exponent, strict=True)


def test_a_negative_power_of_an_integer_is_still_an_error():
    with pytest.raises(ValueError, match="negative integer powers"):
        run(lambda x: [x**-1], np.arange(3))


@pytest.mark.parametrize("function", [np.argmax, np.argmin])
@pytest.mark.parametrize("axis", [0, 1, -1, None])
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_positions_are_the_first_of_equals_or_the_first_nan(function, axis, dtype):
    choices = [0, 1, 2, np.inf, -np.inf, np.nan] if dtype is np.float32 else [0, 1, 2]
    x = np.random.default_rng(0).choice(choices, (5, 6, 7)).astype(dtype)
    np.testing.assert_array_equal(run(lambda x: [function(x, axis)], x)[0], function(x, axis), strict=True)


def factorise(a, b, positive):
    return [np.linalg.solve(a, b), *np.linalg.slogdet(a), np.linalg.cholesky(positive)]


@pytest.mark.parametrize("n", [0, 1, 2, 3, 6, 9, 32])
@pytest.mark.parametrize(("stack", "dtype"), [((), np.float64), ((4, 3), np.float64), ((5,), np.float32)])
def test_factorisations(n, stack, dtype):
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(*stack, n, n)), rng.normal(size=(*stack, n, 2))
    if n > 1:
        a[..., 0, 0] = 0  # so that rows have to be exchanged
    arrays = [x.astype(dtype) for x in (a, b, a @ a.mT + np.eye(n))]
    for y, expected in zip(run(factorise, *arrays), factorise(*arrays), strict=True):
        np.testing.assert_allclose(y, expected, rtol=1e-9 if dtype is np.float64 else 2e-7, strict=True)


@pytest.mark.parametrize("a", [[[1, 2], [2, 4]], [[0, 1, 2], [0, 3, 4], [0, 5, 7]], [[0]], np.ones((10, 10))])
def test_singular_matrices(a):
    a = np.stack([np.eye(len(a)), a])
    np.testing.assert_array_equal(run(np.linalg.slogdet, a), [[1, 0], [0, -np.inf]])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        run(lambda a: [np.linalg.solve(a, a)], a)
    with pytest.raises(np.linalg.LinAlgError, match="positive definite"):
        run(lambda a: [np.linalg.cholesky(a)], a)


def test_solve_and_slogdet_share_their_elimination():
    a, b = np.eye(4), np.ones((4, 1))
    alone = expanded(lambda a, b: [np.linalg.solve(a, b)], a, b)
    both = expanded(lambda a, b: [np.linalg.solve(a, b), *np.linalg.slogdet(a)], a, b)
    divisions = [sum(value.op.name == "divide" for value in graph.values) for graph in (alone, both)]
    assert divisions[0] == divisions[1] > 0
