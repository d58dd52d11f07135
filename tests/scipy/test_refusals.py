"""A call of SciPy's own on a tensor is named in its error, with what to call in its place."""

from functools import reduce

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg, optimize, signal, special, stats
from scipy.spatial import distance

import minigrad as mg
import minigrad.scipy
from minigrad.engine.scipy_calls import IN_MINIGRAD_SCIPY

CALLS = [
    (stats.norm.logpdf, "stats.norm.logpdf. Use ours.*from minigrad.scipy import stats"),
    (lambda x: stats.poisson.pmf(1, x), "stats.poisson.pmf. Use ours"),
    (lambda x: stats.t(3).logpdf(x), "stats.t.logpdf. Use ours"),
    (lambda x: stats.multivariate_normal.pdf(x, np.zeros(2)), "stats.multivariate_normal.pdf. Use ours"),
    (stats.cauchy.logpdf, "stats.cauchy.logpdf. Write its formula"),
    (special.softmax, "special.softmax. Use ours"),
    (lambda x: linalg.solve_triangular(np.diag(x), np.ones(2)), "linalg.solve_triangular. Use ours"),
    (lambda x: linalg.expm(np.diag(x)), "linalg.expm. Use ours"),
    (lambda x: linalg.cho_solve((np.eye(2), True), x), "linalg.cho_solve. Use ours"),
    (lambda x: linalg.inv(np.diag(x)), "linalg.inv. Use np.linalg.inv"),
    (lambda x: integrate.odeint(lambda u, t: -x * u, [1.0, 1.0], [0, 1]), "integrate.odeint. Write the solver's"),
    (lambda x: integrate.solve_ivp(lambda t, u: -x * u, [0, 1], [1.0, 1.0]), "integrate.solve_ivp. Write the solver's"),
    (lambda x: signal.convolve(x, x), "signal.convolve. For vectors, use np.convolve"),
    (lambda x: interpolate.CubicSpline([0, 1], x), "interpolate.CubicSpline"),
    (lambda x: distance.cdist(x[None], x[None]), "spatial.distance.cdist"),
]


@pytest.mark.parametrize(("f", "text"), CALLS)
def test_the_call_is_named(f, text):
    with pytest.raises(TypeError, match=f"does not support scipy.{text}"):
        mg.grad(lambda x: np.sum(f(x)))(np.array([0.5, 0.7]))


def test_it_is_named_under_vmap_too():
    with pytest.raises(TypeError, match=r"scipy\.stats\.norm\.pdf"):
        mg.vmap(stats.norm.pdf)(np.ones(2))


def test_scipy_is_not_blamed_for_what_the_users_function_does_inside_it():
    with pytest.raises(TypeError, match="converting this tensor"):
        optimize.minimize(mg.value_and_grad(lambda x: np.asarray(x).sum()), np.ones(2), jac=True)


def test_each_counterpart_that_is_promised_exists():
    assert all(callable(reduce(getattr, name.split("."), minigrad.scipy)) for name in IN_MINIGRAD_SCIPY)
