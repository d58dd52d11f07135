"""The densities and masses of some distributions of `scipy.stats`. As in SciPy, they are computed in float64.

A point outside a distribution's support has a density of 0, and an impossible parameter gives NaN.
"""

import math
from functools import partial, reduce, wraps
from types import SimpleNamespace

import numpy as np

from minigrad.engine.arraylike import Array, Function, as_array
from minigrad.engine.levels import Box
from minigrad.engine.tensor import value_of
from minigrad.ops.define import cast
from minigrad.scipy._gamma import log_beta, log_gamma
from minigrad.scipy.special import log_ndtr, ndtr, xlog1py, xlogy

__all__ = ["bernoulli", "beta", "dirichlet", "gamma", "multivariate_normal", "norm", "poisson", "t"]

_LOG_TAU = math.log(math.tau)


class Distribution:
    """Its attributes are functions of a point and the parameters. Calling it with the parameters alone fixes them.

    >>> norm.pdf(1.0, loc=1.0, scale=2.0) == norm(1.0, 2.0).pdf(1.0)
    np.True_
    """

    logpdf: Function
    pdf: Function
    logpmf: Function
    pmf: Function
    logcdf: Function
    cdf: Function

    def __init__(self, kind: str, log_density: Function, **others: Function) -> None:
        """`kind` is "pdf" for a density, or "pmf" for a mass."""
        functions = {f"log{kind}": _quietly(log_density), kind: _quietly(log_density, then=np.exp)}
        vars(self).update(functions | {name: _quietly(function) for name, function in others.items()})

    def __call__(self, *parameters: Array, **options: Array) -> SimpleNamespace:
        return SimpleNamespace(**{name: partial(_at, f, parameters, options) for name, f in vars(self).items()})


def _quietly(function: Function, then: Function = lambda result: result) -> Function:
    """The formulas also run outside the support, where NumPy would warn of what is then discarded."""

    @wraps(function)
    def call(*args: Array, **options: Array) -> Array:
        with np.errstate(all="ignore"):
            return then(function(*args, **options))

    return call


def _at(function: Function, parameters: tuple[Array, ...], options: dict[str, Array], x: Array) -> Array:
    return function(x, *parameters, **options)


def _floats(*arrays: Array) -> list[Array]:
    return [cast(as_array(x), np.float64) for x in arrays]


def _where_defined(result: Array, *conditions: Array, is_outside: Array = False) -> Array:
    """The result, with -inf where the point `is_outside` the support, and NaN where the parameters fail a condition."""
    return np.where(reduce(np.logical_and, conditions), np.where(is_outside, -np.inf, result), np.nan)[()]


def _norm(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
    x, loc, scale = _floats(x, loc, scale)
    return _where_defined(-0.5 * (np.square((x - loc) / scale) + _LOG_TAU) - np.log(scale), scale > 0)


def _of_standard_normal(function: Function) -> Function:
    def of_any_normal(x: Array, loc: Array = 0, scale: Array = 1) -> Array:
        x, loc, scale = _floats(x, loc, scale)
        return _where_defined(function((x - loc) / scale), scale > 0)

    return of_any_normal


def _t(x: Array, df: Array, loc: Array = 0, scale: Array = 1) -> Array:
    x, df, loc, scale = _floats(x, df, loc, scale)
    n = np.minimum(df, 1e100)  # with infinitely many degrees of freedom, it is the normal distribution
    tails = (n + 1) / 2 * np.log1p(np.square((x - loc) / scale) / n)
    return _where_defined(-tails - log_beta(n / 2, np.array(0.5)) - np.log(n) / 2 - np.log(scale), df > 0, scale > 0)


def _gamma(x: Array, a: Array, loc: Array = 0, scale: Array = 1) -> Array:
    x, a, loc, scale = _floats(x, a, loc, scale)
    z = (x - loc) / scale
    return _where_defined(xlogy(a - 1, z) - z - log_gamma(a) - np.log(scale), a > 0, scale > 0, is_outside=z < 0)


def _beta(x: Array, a: Array, b: Array, loc: Array = 0, scale: Array = 1) -> Array:
    x, a, b, loc, scale = _floats(x, a, b, loc, scale)
    z = (x - loc) / scale
    inside = xlogy(a - 1, z) + xlog1py(b - 1, -z) - log_beta(a, b) - np.log(scale)
    return _where_defined(inside, a > 0, b > 0, scale > 0, is_outside=(z < 0) | (z > 1))


def _poisson(k: Array, mu: Array, loc: Array = 0) -> Array:
    k, mu, loc = _floats(k, mu, loc)
    k = k - loc
    return _where_defined(xlogy(k, mu) - log_gamma(k + 1) - mu, mu >= 0, is_outside=(k < 0) | (k > np.floor(k)))


def _bernoulli_mass(k: Array, p: Array, loc: Array = 0) -> Array:
    k, p, loc = _floats(k, p, loc)
    mass = np.where(k - loc == 1, p, np.where(k - loc == 0, 1 - p, 0))
    return _where_defined(mass, p >= 0, p <= 1, ~np.isnan(k - loc))


def _bernoulli(k: Array, p: Array, loc: Array = 0) -> Array:
    k, p, loc = _floats(k, p, loc)
    log_mass = np.where(k - loc == 1, np.log(p), np.where(k - loc == 0, np.log1p(-p), -np.inf))
    return _where_defined(log_mass, p >= 0, p <= 1, ~np.isnan(k - loc))


def _dirichlet(x: Array, alpha: Array) -> Array:
    """x is (K, ...), or (K - 1, ...) if its last share is left out, and alpha is (K,)."""
    slack = 1e-5 if as_array(x).dtype == np.float32 else 1e-9
    x, alpha = _floats(x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ValueError(f"dirichlet needs alpha (K,) and x (K, ...) or (K - 1, ...), got {alpha.shape} and {x.shape}")
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - x.sum(0, keepdims=True)])
    is_valid = np.all(alpha > 0) & np.all(x >= 0, 0) & (abs(x.sum(0) - 1) <= slack)
    if not isinstance(known := value_of(is_valid), Box) and not np.all(known):  # under `jit` or `vmap`, it gives NaN
        raise ValueError(
            "dirichlet needs every alpha above 0, and shares x from 0 to 1 that sum to 1 on the first axis"
        )
    shares = xlogy(alpha - 1, np.moveaxis(x, 0, -1)).sum(-1)
    return _where_defined(np.squeeze(shares + log_gamma(alpha.sum()) - log_gamma(alpha).sum()), np.squeeze(is_valid))


def _multivariate_normal(x: Array, mean: Array = None, cov: Array = 1, allow_singular: bool = False) -> Array:
    """x is (..., D) and mean (D,). cov is (D, D), of which the lower triangle is read, or its diagonal, or a number."""
    x, cov = _floats(x, 1 if cov is None else cov)
    (mean,) = _floats(np.zeros(len(cov) if cov.ndim == 2 else 1) if mean is None else mean)
    D = mean.size
    cov = cov * np.eye(D) if cov.shape in ((), (D,)) else cov
    x = x[..., None] if not x.ndim or x.ndim == D == 1 else x
    if mean.ndim > 1 or cov.shape != (D, D) or x.shape[-1] not in (1, D):
        raise ValueError(f"expected x (..., D), mean (D,) and cov (D, D), got {x.shape}, {mean.shape} and {cov.shape}")
    offsets = (x - mean).reshape(-1, D).T
    log_density = _of_any_rank(offsets, cov) if allow_singular else _of_full_rank(offsets, cov)
    return np.squeeze(log_density.reshape(x.shape[:-1]))[()]


def _of_full_rank(offsets: Array, cov: Array) -> Array:
    root = np.linalg.cholesky(cov)
    distances = np.square(np.linalg.solve(root, offsets)).sum(0)
    return -0.5 * (distances + len(cov) * _LOG_TAU) - np.log(np.diagonal(root)).sum()


def _of_any_rank(offsets: Array, cov: Array) -> Array:
    """The density within the space that cov spans. The two tolerances are SciPy's."""
    cov, cutoff = np.tril(cov) + np.tril(cov, -1).T, 1e6 * np.finfo(float).eps
    variances, weighted = np.linalg.eigvalsh(cov), np.linalg.pinv(cov, cutoff) @ offsets
    least = cutoff * abs(variances).max()
    volume = np.sum(np.log(variances) + _LOG_TAU, where=variances > least)
    is_outside = (variances.min() <= least) & (np.linalg.norm(offsets - cov @ weighted, axis=0) > 1e3 * least)
    return _where_defined(
        -0.5 * ((offsets * weighted).sum(0) + volume), variances.min() >= -least, is_outside=is_outside
    )


norm = Distribution("pdf", _norm, cdf=_of_standard_normal(ndtr), logcdf=_of_standard_normal(log_ndtr))
t = Distribution("pdf", _t)
gamma = Distribution("pdf", _gamma)
beta = Distribution("pdf", _beta)
dirichlet = Distribution("pdf", _dirichlet)
multivariate_normal = Distribution("pdf", _multivariate_normal)
poisson = Distribution("pmf", _poisson)
bernoulli = Distribution("pmf", _bernoulli, pmf=_bernoulli_mass)  # exp(log(p)) would have no slope at p = 0
