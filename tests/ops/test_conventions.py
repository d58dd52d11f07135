"""What finite differences cannot settle: the slope at a kink, discarded elements, and odd dtypes and spellings."""

import math

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from minigrad.engine.arraylike import NUMPY

inf, nan = np.inf, np.nan
SLOPES = {
    "max shares a tie": (np.max, [2, 1, 2, 2], [1 / 3, 0, 1 / 3, 1 / 3]),
    "min shares each row's tie": (lambda x: x.min(1), [[1, 1], [0, 2]], [[0.5, 0.5], [1, 0]]),
    "maximum shares a tie": (lambda x: np.maximum(x[0], x[1]), [1, 1], [0.5, 0.5]),
    "minimum shares a tie": (lambda x: np.minimum(x, 1), [0, 1, 2], [1, 0.5, 0]),
    "relu": (mg.relu, [-1, 0, 1], [0, 0.5, 1]),
    "clip": (lambda x: np.clip(x, 0, 1), [-1, 0, 0.5, 1, 2], [0, 0.5, 1, 0.5, 0]),
    "sort shares a tie": (lambda x: np.sort(x) * [1, 2, 6, 10], [5, 5, 0, 5], [6, 6, 1, 6]),
    "abs": (abs, [-2, 0, 3], [-1, 0, 1]),
    "norm of each row": (lambda x: np.linalg.norm(x, axis=1), [[0, 0], [3, 4]], [[0, 0], [0.6, 0.8]]),
    "3-norm": (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
    "infinity norm": (lambda x: np.linalg.norm(x, inf), [-2, 2, 1], [-0.5, 0.5, 0]),
    "std of equal numbers": (np.std, [2, 2, 2], [0, 0, 0]),
    "std of equal numbers whose mean is rounded": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "x**0": (lambda x: x**0, [0, 2], [0, 0]),
    "x**0 with an array of exponents": (lambda x: x ** np.arange(3), [0, 0, 0], [0, 1, 0]),
    "0**y": (lambda y: 0.0**y, [0.5, 2], [0, 0]),
    "prod with one zero": (np.prod, [2, 0, 3], [0, 6, 0]),
    "prod with two zeros": (np.prod, [2, 0, 0], [0, 0, 0]),
    "logaddexp of equal infinities": (lambda x: np.logaddexp(x[0], x[1]), [-inf, -inf], [0.5, 0.5]),
    "logsumexp with a masked entry": (mg.logsumexp, [-inf, 900, 900], [0, 0.5, 0.5]),
    "sigmoid far out": (mg.sigmoid, [-1000, 1000], [0, 0]),
    "hypot at the origin": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "sinc at 0": (np.sinc, [0], [0]),
    "floor at a step, under an infinite slope": (lambda x: np.sqrt(np.floor(x)), [0, 1], [0, 0]),
    "fmax passes over a NaN": (lambda x: np.fmax(x[0], x[1]), [[nan, 1, 2], [1, nan, 2]], [[0, 1, 0.5], [1, 0, 0.5]]),
    "xlogy at 0, 0": (lambda x: special.xlogy(np.array([0, 2]), x), [0, 4], [0, 0.5]),
    "cumprod with a zero": (np.cumprod, [2, 0, 3], [1, 8, 0]),
    "median shares a tie": (np.median, [1, 1, 5], [0.5, 0.5, 0]),
    "tril discards an infinite slope": (lambda x: np.tril(np.sqrt(x)), [[4, 0], [4, 4]], [[0.25, 0], [0.25, 0.25]]),
    "a reduction's where= does too": (lambda x: np.mean(np.log(x), where=x > 0), [0, 2, 4], [0, 0.25, 0.125]),
    "maximum's loser gets 0 under an infinite slope": (lambda x: np.sqrt(np.maximum(x, 0)), [-1, 4], [0, 0.25]),
    "a determinant keeps a NaN": (np.linalg.det, [[nan, 1], [1, 1]], np.full((2, 2), nan)),
    "equal eigenvalues": (lambda x: np.linalg.eigh(x)[0] ** 2, np.eye(2), 2 * np.eye(2)),
    "equal singular values": (lambda x: np.linalg.norm(x, "nuc"), np.eye(2), np.eye(2)),
    "a product with 0 keeps a NaN": (lambda x: x @ np.array([[nan, 1]], x.dtype) * 0, [[1]], [[nan]]),
    "where discards an infinite slope": (lambda x: np.where(x > 0, np.log(x) * 2, 0), [0, -1, 2], [0, 0, 1]),
    "where discards it through a reshape": (lambda x: np.where(x.T > 0, np.sqrt(x).T, 0), [[0, 4]], [[0, 0.25]]),
    "another use keeps the infinite slope": (lambda x: np.where(x > 0, y := np.sqrt(x), 0) + y, [0, 4], [inf, 0.5]),
    "any other 0 × infinity stays NaN": (lambda x: np.sqrt(x) ** 2, [0, 4], [nan, 1]),
}


def check(name, dtype=np.float64):
    f, x, expected = SLOPES[name]
    with np.errstate(all="ignore"):
        found = mg.grad(lambda x: f(x).sum())(np.array(x, dtype))
    np.testing.assert_allclose(found, np.array(expected, dtype), 1e-6, 1e-7, strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", SLOPES)
def test_slope(name, dtype):
    check(name, dtype)


def test_the_conventions_catch_a_planted_rule(monkeypatch):
    monkeypatch.setitem(NUMPY, np.absolute, mg.primitive(np.abs, lambda g, out, x: np.where(x < 0, -g, g)))
    with pytest.raises(AssertionError, match="Not equal"):
        check("abs")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int16, np.float16, np.float32])
def test_a_narrow_constant_costs_a_power_no_precision(dtype):
    c, x = np.array([3, 7]).astype(dtype), np.array([1.3, 0.6])
    wide = c.astype(float)
    np.testing.assert_allclose(mg.grad(lambda x: (c**x).sum())(x), wide**x * np.log(wide), 1e-14)
    c = (c / dtype(10)).astype(dtype)
    wide = c.astype(float)
    np.testing.assert_allclose(mg.grad(lambda x: (x**c).sum())(x), wide * x ** (wide - 1), 1e-14)


@pytest.mark.parametrize(
    "op", [mg.softmax, mg.log_softmax, mg.logsumexp, mg.sigmoid, mg.softplus, mg.silu, mg.gelu, mg.erf]
)
@pytest.mark.parametrize("x", [np.uint8([1, 200]), np.int8([-100, 100]), np.array([True, False]), [1, 2]])
def test_integers_do_not_wrap_around(op, x):
    np.testing.assert_allclose(op(x), op(np.array(x, float)), 1e-14)


def test_small_dtypes_do_not_overflow_in_reductions():
    assert np.mean(mg.tensor(np.full(100_000, 2, np.float16))).item() == 2
    x = np.int8([100, 100])
    assert np.einsum("i->", mg.tensor([True, True])).item() is True
    for op in (np.prod, np.sum, np.mean, np.linalg.norm):
        assert op(mg.tensor(x)).item() == op(x)


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: np.var(x, where=x > 0), "numpy.var with where="),
        (lambda x: x.prod(initial=0), "numpy.prod with initial="),
        (lambda x: np.prod(x, 0, None, None, False, 5), "numpy.prod with initial="),
        (lambda x: np.percentile(x, 50, method="lower"), "numpy.percentile with method="),
        (lambda x: np.sum(x, 0, None, np.zeros(2)), "into a plain array"),
        (lambda x: np.mean(x, dtype=int), "numpy.mean with dtype=int"),
        (lambda x: np.stack([x, x], dtype=np.float32), "numpy.stack with dtype="),
        (lambda x: np.einsum("ij->i", x, dtype=np.float32), "numpy.einsum with dtype="),
        (lambda x: np.clip(x, 0, 1, where=x > 0), "numpy.clip with where="),
        (lambda x: np.pad(x, 1, "reflect", reflect_type="odd"), "numpy.pad with reflect_type="),
        (lambda x: np.pad(x, 1, "mean"), "mode='mean'"),
        (lambda x: np.linalg.svd(x[:1]).Vh.sum().backward(), "full_matrices=False"),
        (lambda x: np.linalg.qr(x, "complete"), "mode='complete'"),
        (lambda x: x.T.ravel("K"), "order='K'"),
        (lambda x: np.add(x, x, where=x > 0), "numpy.add with where="),
        (np.subtract.reduce, "numpy.subtract.reduce"),
        (np.nanmedian, "numpy.nanmedian"),
        (np.linalg.eig, "numpy.linalg.eig. Use np.linalg.eigh"),
        (np.frompyfunc(abs, 1, 1), "the ufunc abs"),
    ],
)
def test_an_unsupported_call_is_named(call, text):
    with pytest.raises(TypeError, match=text):
        call(mg.tensor(np.eye(2), requires_grad=True))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum(axis=0, out=None),
        lambda x: np.max(x, 0, None, True),
        lambda x: np.stack([x, x], 0, None, dtype=None),
        lambda x: np.broadcast_to(x, (3, 2, 2), subok=False),
        lambda x: np.sort(x, -1, None, None),
        lambda x: np.clip(x, 0, 0.5, None),
        lambda x: np.outer(x, x, None),
        lambda x: x.copy(order="C"),
    ],
)
def test_an_unsupported_option_may_be_given_its_default(call):
    x = np.array([[1.0, 0.0], [0.25, 3.0]])
    np.testing.assert_array_equal(call(mg.tensor(x, requires_grad=True)).data, call(x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, int])
def test_where_on_a_large_mask_equals_numpy_bit_for_bit(dtype):
    rng = np.random.default_rng(0)
    mask = rng.random((70, 70)) < 0.5
    x = rng.choice([1, -2] if dtype is int else [1.5, -0.0, inf, nan], (2, 70, 70)).astype(dtype)
    for other in (0, -0.0, 2.5, x[0, 0], x[::-1, :, ::-1], np.float64(0), [1.0] * 70):
        pairs = (np.where(mask, mg.tensor(x), other), np.where(mask, x, other))
        swapped = (np.where(mask, other, mg.tensor(x)), np.where(mask, other, x))
        for found, expected in (pairs, swapped):
            assert (found.dtype, found.data.tobytes()) == (expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.split(x, 2.5, axis=1),
        lambda x: np.split(x, [1.5], axis=1),
        lambda x: np.tile(x, 1.5),
        lambda x: np.clip(x, 0, 1, min=0.5),
        lambda x: np.einsum("ii", x),
        lambda x: np.pad(x, 1, "edge", constant_values=2),
        lambda x: np.var(x, ddof=1, correction=1),
    ],
)
def test_what_numpy_refuses_is_not_guessed_at(call):
    for x in (np.ones((1, 4)), mg.tensor(np.ones((1, 4)))):
        with pytest.raises((TypeError, ValueError)):
            call(x)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda x: np.split(x, 2)[0] * 2 + np.split(x, 2)[1], [2, 2, 1, 1]),
        (lambda x: np.split(x, 2)[0] + np.split(x, 2)[0], [2, 2, 0, 0]),
        (lambda x: x[np.array([0, 0])] + np.split(x, 2)[1], [2, 0, 1, 1]),
        (lambda x: sum(np.split(x, 2)) * 3 + x[1], [3, 5, 3, 3]),
    ],
)
def test_the_parts_of_a_split_may_be_used_in_any_company(f, expected):
    assert mg.grad(lambda x: f(x).sum())(np.ones(4)).tolist() == expected


def test_sort_shares_ties_within_a_row_and_never_across_rows():
    x = np.array([[2.0, 1, 2, 1], [3, 2, 4, 2], [4, 6, 5, 7]])
    (d,) = mg.vjp(np.sort, x)[1](np.arange(12.0).reshape(3, 4))
    assert d.tolist() == [[2.5, 0.5, 2.5, 0.5], [6, 4.5, 7, 4.5], [8, 10, 9, 11]]


def test_erf_and_gelu_keep_their_digits_in_the_tails():
    x = np.concatenate([np.linspace(-37, 9, 5001), np.logspace(-300, -1, 50)])
    np.testing.assert_allclose(mg.erf(x), [math.erf(v) for v in x], 1e-15)
    np.testing.assert_allclose(mg.gelu(x), [v * math.erfc(-v * math.sqrt(0.5)) / 2 for v in x], 4e-15)
    single = np.linspace(-12, 6, 1001, dtype=np.float32)
    np.testing.assert_allclose(mg.erf(single), special.erf(single), 2e-7, strict=True)
    np.testing.assert_array_equal(mg.erf([-inf, inf, nan]), [-1, 1, nan])


def test_eigenvectors_of_equal_eigenvalues_have_no_gradient():
    assert not np.isfinite(mg.grad(lambda a: np.linalg.eigh(a)[1][0, 1])(np.eye(2))).all()


def det_by_expansion(a):
    """Along the first row. It has only sums and products, so all its derivatives are right everywhere."""
    minors = [np.delete(a[1:], k, 1) for k in range(len(a))]
    return sum((-1) ** k * a[0, k] * det_by_expansion(minor) for k, minor in enumerate(minors)) if len(a) else 1


SINGULAR = {
    "rank 2": [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
    "singular but for rounding": np.arange(1, 10).reshape(3, 3) / 10,
    "rank 1": np.ones((3, 3)),
    "rank 0": np.zeros((3, 3)),
    "a zero column": [[0, 1, 2], [0, 3, 5], [0, 7, 11]],
    "one element": [[0]],
}


@pytest.mark.parametrize("name", SINGULAR)
def test_the_determinant_has_all_its_derivatives_at_a_singular_matrix(name):
    a = np.array(SINGULAR[name], float)
    found, expected = np.linalg.det, det_by_expansion
    for _ in range(3):
        found, expected = mg.jacobian(found), mg.jacobian(expected)
        np.testing.assert_allclose(found(a), expected(a), atol=1e-13)


@pytest.mark.parametrize(("dtype", "scale"), [(np.float64, 1e50), (np.float32, 1e6)])
def test_a_stack_may_mix_singular_matrices_of_any_scale_with_others(dtype, scale):
    singular, cofactors = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9]]), np.outer([-3, 6, -3], [1, -2, 1])
    sizes = 2 ** np.round(np.log2([scale, 1, 1 / scale]))
    stack = np.array([singular, singular * sizes, singular * sizes[:, None], np.ones((3, 3)) + np.eye(3)], dtype)
    expected = np.array([cofactors, cofactors / sizes, cofactors / sizes[:, None], 4 * np.eye(3) - 1], dtype)
    for gradient in (mg.grad(lambda a: np.linalg.det(a).sum()), mg.vmap(mg.grad(np.linalg.det))):
        np.testing.assert_allclose(gradient(stack), expected, 100 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("n", [3, 9, 33])  # the compiler has two ways to choose pivots, and leaves the rest to NumPy
def test_the_compiled_gradient_of_a_singular_determinant(n):
    a = np.random.default_rng(0).normal(size=(4, n, n))
    a[0, 1], a[1, :, 0], a[2, :2] = a[0, 0], 0, 0
    gradient = mg.grad(lambda a: np.linalg.det(a).sum())
    expected = gradient(a)
    np.testing.assert_allclose(mg.jit(gradient)(a), expected, atol=1e-12 * abs(expected).max())


def limits(f, x):
    """f, ten times its slope, and its second derivative. The factor would make the largest numbers overflow."""
    slope = mg.grad(lambda x: (10 * f(x)).sum())
    return f(x), slope(x), mg.grad(lambda x: slope(x).sum())(x)


@pytest.mark.parametrize(
    ("transform", "dtype"),
    [(lambda f: f, "f2"), (lambda f: f, "f4"), (lambda f: f, "f8"), (mg.jit, "f4"), (mg.jit, "f8")],
)
def test_the_activations_and_two_derivatives_reach_their_limits(transform, dtype):
    ramps, steps = (mg.relu, mg.softplus, mg.silu, mg.gelu), {mg.sigmoid: [0, 0, 1, 1], mg.erf: [-1, -1, 1, 1]}
    top = np.finfo(dtype).max
    x = np.array([-inf, -top, top, inf], dtype)
    with np.errstate(over="ignore"):
        found = transform(lambda x: [limits(f, x) for f in (*ramps, *steps)])(x)
    expected = [[[0, 0, top, inf], [0, 0, 10, 10], [0] * 4] for _ in ramps]
    expected += [[values, [0] * 4, [0] * 4] for values in steps.values()]
    np.testing.assert_array_equal(np.array(found), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize("f", [mg.silu, mg.gelu])
def test_a_gated_activation_keeps_a_nan(f):
    assert np.isnan(mg.value_and_grad(f)(nan)).all()


@pytest.mark.parametrize("row", [[1, nan, 2], [1, 2, inf], [-inf, 1, 2, inf]])
def test_the_median_of_numbers_that_are_not_finite(row):
    np.testing.assert_array_equal(np.median(mg.tensor(row)).data, np.median(row))


def test_the_values_of_a_pad_and_of_a_fill_have_gradients():
    x = np.ones((2, 2))
    assert mg.grad(lambda c: np.pad(x * c, 1, constant_values=c).sum())(1.0) == 16
    assert mg.grad(lambda c: np.full_like(x * c, c).sum())(1.0) == 4
