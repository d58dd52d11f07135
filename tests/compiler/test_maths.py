"""The accuracy of the compiler's own maths functions, in units in the last place (ulp)."""

import math
from functools import cache

import mpmath
import numpy as np
import pytest

from tests.compiler.vectors import TARGETS, run

UNARY = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh", "cbrt")},
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "arcsin", "arccos", "arctan")},
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "erf": lambda x: np.array([*map(math.erf, x.astype(float))]),
    "erfc": np.vectorize(lambda x: exact_erfc(float(x)), [np.longdouble]),
}
BINARY = {name: getattr(np, name) for name in ("power", "hypot", "arctan2")}
ALLOWED = {"erfc": 5}  # and 4 for the others


@cache
def exact_erfc(x):
    """The C library's is itself off by 2 units in the last place. Beyond 30, it is 0 or 2 in any dtype."""
    with mpmath.workprec(80):
        return np.longdouble(str(mpmath.erfc(min(max(x, -30), 30)))) if x == x else x


each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_target = pytest.mark.parametrize("target", TARGETS)


def special(dtype):
    info = np.finfo(dtype)
    sizes = [0, 0.5, 1, 2, 2.5, 3, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 1 / info.eps + 1]
    sizes += [1 + info.eps, 1 - info.epsneg]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def samples(dtype, n=1000):
    """Numbers of every size, with more wherever some function changes its method, overflows or crosses 0."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    ranges = [(0, 1), (0, 3), (0, 30), (0.99, 1.01), (85, 106), (125, 152), (705, 750), (1020, 1080), (0, 2e6)]
    sizes = [rng.uniform(low, high, n) for low, high in ranges]
    sizes += [2 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.01, n), 2 ** rng.uniform(-60, 20, n)]
    sizes += [np.arange(n) * np.pi / 2, rng.integers(0, 600_000, n) * np.pi / 2]
    sizes = np.concatenate(sizes).astype(dtype)
    return np.concatenate([special(dtype), sizes, -sizes])


def pairs(name, dtype, n=1000):
    rng, x = np.random.default_rng(1), samples(dtype, n)
    parts = [[grid.ravel() for grid in np.meshgrid(special(dtype), special(dtype))], (x, rng.permutation(x))]
    with np.errstate(all="ignore"):
        parts.append((x, x * rng.uniform(-2, 2, len(x))))
        if name == "power":  # results all the way from underflow to overflow
            y = rng.uniform(-1.05, 1.05, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
            parts += [(abs(x), y), (x, np.rint(y))]
        return [np.concatenate(column).astype(dtype) for column in zip(*parts)]


@np.errstate(all="ignore")
def errors(name, args, target):
    """The error of each result, after checking that NaN, infinity and the sign of 0 are as in NumPy."""
    dtype = args[0].dtype
    y = run(name, args, dtype, target)
    exact = (UNARY | BINARY)[name](*[x.astype(np.longdouble) for x in args])
    rounded = exact.astype(dtype)
    is_finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~is_finite], rounded[~is_finite])
    assert (np.signbit(y) == np.signbit(rounded))[rounded == 0].all()
    size = abs(rounded)
    ulp = np.spacing(np.minimum(size, np.finfo(dtype).max / 1.5))
    if name == "sigmoid":
        ulp = np.where(size < np.finfo(dtype).tiny, np.finfo(dtype).tiny, ulp)
    return np.where(is_finite, abs(y - exact) / ulp, 0)


@each_target
@each_dtype
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_functions_are_accurate_everywhere(name, dtype, target):
    args = [samples(dtype)] if name in UNARY else pairs(name, dtype)
    assert errors(name, args, target).max() <= ALLOWED.get(name, 4)


@each_target
@each_dtype
@np.errstate(all="ignore")
def test_logaddexp_is_as_accurate_as_numpys(dtype, target):
    """Both round x - y, and both lose digits where the larger argument is negative and the result is near 0."""
    x, y = pairs("logaddexp", dtype)
    result, expected = run("logaddexp", [x, y], dtype, target), np.logaddexp(x, y)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(result[~is_finite], expected[~is_finite])
    ulp = np.spacing(np.maximum(abs(expected), abs(np.maximum(x, y))))
    assert (abs(result - expected) <= 4 * ulp)[is_finite].all()


@each_target
@each_dtype
def test_results_that_can_be_exact_are(dtype, target):
    def assert_gives(name, args, expected):
        np.testing.assert_array_equal(run(name, [np.array(x, dtype) for x in args], dtype, target), expected)

    n = np.arange(-120, 120)
    assert_gives("exp2", [n], 2.0**n)
    assert_gives("log2", [2.0**n], n)
    assert_gives("log10", [10 ** np.arange(10)], np.arange(10))
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-60, 61), np.arange(5)))
    assert_gives("power", [x, y], x**y)
    for name, at_0 in {"exp": 1, "cos": 1, "cosh": 1, "sigmoid": 0.5, "erfc": 1}.items():
        assert_gives(name, [[0]], at_0)
    for name, limits in {"tanh": [-1, 1], "erf": [-1, 1], "sigmoid": [0, 1], "erfc": [2, 0]}.items():
        assert_gives(name, [[-np.inf, np.inf, -1000, 1000]], limits * 2)


@each_target
@each_dtype
@pytest.mark.parametrize("name", ["tanh", "sigmoid", "erf", "sin", "cos"])
def test_bounded_functions_never_pass_1(name, dtype, target):
    assert abs(run(name, [np.linspace(-40, 40, 400_001, dtype=dtype)], dtype, target)).max() <= 1
