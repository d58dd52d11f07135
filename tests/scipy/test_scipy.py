"""`minigrad.scipy` has SciPy's values, and gradients that finite differences confirm, however it is run."""

import inspect
import itertools
import warnings
from functools import reduce

import numpy as np
import pytest
import scipy
from numpy import inf, nan

import minigrad as mg
import minigrad.scipy
from minigrad.engine.scipy_calls import IN_MINIGRAD_SCIPY
from minigrad.ops.scipy_special import COMPOSED
from minigrad.scipy import linalg, special, stats
from minigrad.testing import gradcheck
from tests.ops.test_table import assert_same
from tests.runtime.processes import run

rng = np.random.default_rng(0)
X, ROW, POSITIVE = rng.normal(size=(2, 3)), rng.normal(size=3), rng.uniform(0.5, 12, 3)
SHARES, SQUARE = rng.dirichlet([4, 4, 4], 2), rng.normal(size=(3, 3))
SPD, TRIANGLES = SQUARE @ SQUARE.T + np.eye(3), SQUARE + 4 * np.eye(3)

# Each is a function of a module like SciPy and of float arrays, followed by those arrays.
CASES = {
    "norm": (lambda s, x, m, d: [f(x, m, d) for f in (s.stats.norm.logpdf, s.stats.norm.pdf)], X, ROW, POSITIVE),
    "norm's cdf": (lambda s, x, d: (s.stats.norm.cdf(x, scale=d), s.stats.norm.logcdf(30 * x, 1, d)), X, POSITIVE),
    "a frozen norm": (lambda s, x, m: s.stats.norm(m, scale=2).logpdf(x), X, ROW),
    "t": (lambda s, x, df, m: (s.stats.t.logpdf(x, df, m, 2), s.stats.t.pdf(x, df=df)), X, POSITIVE, ROW),
    "gamma": (lambda s, x, a: (s.stats.gamma.logpdf(x, a, -1, a), s.stats.gamma.pdf(x, a)), SHARES, POSITIVE),
    "beta": (lambda s, x, a: (s.stats.beta.logpdf(x, a, a[::-1]), s.stats.beta.pdf(x, a, 2, -1, 3)), SHARES, POSITIVE),
    "dirichlet": (
        lambda s, x, a: (s.stats.dirichlet.logpdf(x, a), s.stats.dirichlet.pdf(x[:, 0], a)),
        SHARES.T[:2],
        POSITIVE,
    ),
    "poisson": (lambda s, mu: (s.stats.poisson.logpmf([0, 3, 40], mu), s.stats.poisson.pmf(3, mu, 1)), POSITIVE),
    "bernoulli": (lambda s, p: (s.stats.bernoulli.logpmf([0, 1, 1], p), s.stats.bernoulli.pmf([[0], [1]], p)), SHARES),
    "multivariate_normal": (lambda s, x, m, c: s.stats.multivariate_normal.logpdf(x, m, c), X, ROW, SPD),
    "with a diagonal": (lambda s, x, m, c: s.stats.multivariate_normal(m, c).pdf(x[0]), X, ROW, POSITIVE),
    "of one variable": (lambda s, x, c: s.stats.multivariate_normal.logpdf(x, cov=c[0]), ROW, POSITIVE),
    "logsumexp": (lambda s, x: (s.special.logsumexp(x), s.special.logsumexp(x, 1, keepdims=True)), X),
    "with weights": (lambda s, x, b: s.special.logsumexp(x, -1, b, return_sign=True), X, np.array([0, -2.0, 0.5])),
    "softmax": (lambda s, x: (s.special.softmax(x), s.special.softmax(x, 0), s.special.log_softmax(x)), X),
    "cho_solve": (
        lambda s, a, b: [s.linalg.cho_solve(s.linalg.cho_factor(a, low), b) for low in (False, True)],
        SPD,
        ROW,
    ),
    "solve_triangular": (
        lambda s, a, b: [
            s.linalg.solve_triangular(a, b if unit else b[:, 0], trans, lower, unit)
            for trans, lower, unit in itertools.product((0, "T"), (False, True), (False, True))
        ],
        TRIANGLES,
        X.T,
    ),
    "expm": (lambda s, a: s.linalg.expm(a), np.stack([SQUARE / 9, 3 * SQUARE - 5 * np.eye(3), 0 * SQUARE])),
    "block_diag": (lambda s, a, b: s.linalg.block_diag(a, b[0], [[1]], b), X, ROW),
}


@pytest.mark.parametrize("name", CASES)
def test_value_gradient_and_transforms(name):
    case, *args = CASES[name]

    def f(*args):
        return case(minigrad.scipy, *args)

    def both(*args):
        return f(*args), mg.grad(lambda args: sum(np.sum(np.sin(y)) for y in mg.tree.leaves(f(*args))))(args)

    assert_same(f(*args), case(scipy, *args), 1e-11)
    gradcheck(f, *args, order=2)
    expected = both(*args)
    assert_same(mg.jit(both)(*args), expected, 1e-9)  # a warning that it does not compile would be an error
    assert_same(mg.tree_map(lambda y: y[1], mg.vmap(both)(*[np.stack([x, x]) for x in args])), expected, 1e-9)


def assert_as_scipy(name, *args, tolerance=1e-11, **options):
    ours, theirs = (reduce(getattr, name.split("."), module) for module in (minigrad.scipy, scipy))
    with warnings.catch_warnings(action="ignore"):
        expected = theirs(*args, **options)
    np.testing.assert_allclose(ours(*args, **options), expected, tolerance, tolerance, strict=True)


POINTS, PARAMETERS = [-1e4, -1, 0, 1e-300, 0.5, 1, 2, 2.5, 300, nan], [-1, 0, 1e-9, 0.5, 1, 7.9, 8, 1000, nan]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *[(f"norm.{f}", 2) for f in ("pdf", "logpdf", "cdf", "logcdf")],
        *[("t.logpdf", 3), ("gamma.logpdf", 3), ("gamma.pdf", 1), ("beta.logpdf", 2)],
        *[(f"{name}.{f}", 1) for name in ("poisson", "bernoulli") for f in ("pmf", "logpmf")],
    ],
)
def test_the_edges_of_the_support_and_impossible_parameters(name, count):
    assert_as_scipy(f"stats.{name}", *np.meshgrid(POINTS, *[PARAMETERS] * count, sparse=True))


def test_large_parameters_and_far_tails_keep_their_digits():
    assert_as_scipy("stats.t.logpdf", 1.5, [1e6, 1e12, 1e200, inf])
    assert_as_scipy("stats.beta.logpdf", 1e-12, 2.0, 1e12)
    x = np.concatenate([np.linspace(-45, 30, 301), [-1e150, -inf, inf]])
    np.testing.assert_allclose(special.log_ndtr(x), scipy.special.log_ndtr(x), 1e-12)
    slopes = mg.grad(lambda x: stats.norm.logcdf(x).sum())(np.array([-1e8, 0, 50]))
    np.testing.assert_allclose(slopes, [1e8, np.sqrt(2 / np.pi), 0])


def test_a_point_outside_the_support_spoils_no_gradient():
    slope = mg.grad(lambda a, x: stats.gamma.pdf(x, a).sum())
    assert slope(2.0, np.array([-1.0, 3.0])) == slope(2.0, np.array([3.0])) != 0
    assert mg.grad(lambda p: stats.bernoulli.pmf(1, p))(0.0) == 1


def test_a_singular_covariance():
    def f(x, root):
        return stats.multivariate_normal.logpdf(root @ x, cov=root @ root.T, allow_singular=True)

    gradcheck(f, ROW[:2], X.T)
    assert_as_scipy("stats.multivariate_normal.logpdf", [ROW[:2] @ X, ROW], None, X.T @ X, True)
    assert_as_scipy("stats.multivariate_normal.logpdf", X, ROW, SPD, True)
    with pytest.raises(np.linalg.LinAlgError):
        stats.multivariate_normal.logpdf(ROW, cov=np.diag([1.0, 1.0, 0.0]))


def test_shares_that_do_not_sum_to_one():
    assert_as_scipy("stats.dirichlet.logpdf", SHARES.T, POSITIVE)
    with pytest.raises(ValueError, match="sum to 1"):
        stats.dirichlet.logpdf(2 * SHARES[0], POSITIVE)
    assert np.isnan(mg.jit(lambda x, alpha: stats.dirichlet.logpdf(x, alpha))(2 * SHARES[0], POSITIVE))


@pytest.mark.parametrize(
    ("a", "b"), [([1000, 0], [0, 1]), ([inf, 0], [0, 1]), ([-inf, -inf], 1), ([0, 0], [1, -2]), ([1, inf], 2), (3, 2)]
)
def test_logsumexp_at_its_edges(a, b):
    assert_as_scipy("special.logsumexp", a, b=b)


def test_expm_of_other_sizes():
    rates = 1e6 * np.array([[-1.0, 1.0], [2.0, -2.0]])
    for a in rates, 2.0, np.zeros((0, 0)), SQUARE.astype(np.float32), [[0, 1], [-1, 0]]:
        assert_as_scipy("linalg.expm", a, tolerance=1e-5)
    assert_same(mg.jit(linalg.expm)(rates), linalg.expm(rates), 1e-8)


@pytest.mark.parametrize("name", [*COMPOSED, *"logit erfinv erfcinv ndtri gamma gammaln digamma beta betaln".split()])
def test_the_ufuncs_take_lists_and_numbers(name):
    for x in [0.2, 0.7], 0.4, np.float32([0.3]):
        assert_as_scipy(f"special.{name}", *[x] * getattr(scipy.special, name).nin, tolerance=1e-6)


@pytest.mark.parametrize("name", sorted(name for name in IN_MINIGRAD_SCIPY if not name.startswith("stats")))
def test_the_signatures_are_scipys(name):
    ours, theirs = (inspect.signature(reduce(getattr, name.split("."), m)).parameters for m in (minigrad.scipy, scipy))
    assert [(p.name, p.default) for p in ours.values()] == [(p.name, p.default) for p in theirs.values()]


def test_the_distributions_need_no_scipy():
    script = """
import sys
sys.modules["scipy"] = None
from minigrad.scipy import stats
assert stats.t.logpdf(1, 3) < 0 and stats.poisson.pmf(1, 3) > 0 and stats.norm.logcdf(-50) < -1000
"""
    run(script)


def test_jit_sees_a_frozen_distributions_parameters_change():
    mean = np.zeros(2)
    frozen = stats.norm(mean)
    f = mg.jit(lambda x: frozen.logpdf(x))
    f(np.ones(2))
    mean += 1
    assert_same(f(np.ones(2)), scipy.stats.norm.logpdf(np.zeros(2)))
