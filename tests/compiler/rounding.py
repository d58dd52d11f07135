"""Comparing compiled values and gradients with eager ones, allowing for what rounding explains."""

import numpy as np

import minigrad as mg
from tests.transforms.agreement import normal

TOLERANCES = {"f8": 1e-11, "f4": 2e-5, "f2": 1e-2}


def with_gradients(f, wanted, *args):
    """f's results, and the gradients for the arguments at the `wanted` positions."""
    if not wanted:
        return f(*args)
    results, pull_back = mg.vjp(
        lambda *xs: f(*[dict(zip(wanted, xs)).get(k, x) for k, x in enumerate(args)]), *[args[k] for k in wanted]
    )
    upstream = [normal(*np.shape(y), seed=k) if k % 3 < 2 else np.ones(np.shape(y)) for k, y in enumerate(results)]
    return [*results, *pull_back(upstream)]


def gaps(got, expected):
    """For each result, its largest error as a share of its largest element. Whole numbers must be equal."""
    assert [(np.shape(y), np.result_type(y)) for y in got] == [(np.shape(y), np.result_type(y)) for y in expected]

    def gap(a, b):
        if b.dtype.kind != "f":
            return float((a != b).any())
        a, b = a.astype(float), b.astype(float)
        errors = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.nan_to_num(abs(a - b), nan=np.inf))
        return errors.max(initial=0) / abs(b[np.isfinite(b)]).max(initial=1)

    return np.array([gap(np.asarray(a), np.asarray(b)) for a, b in zip(got, expected)])


def nudged(arguments, eps, seed):
    rng = np.random.default_rng(seed)
    return [
        np.array(x * (1 + 2 * eps * rng.normal(size=x.shape)), x.dtype) if x.dtype.kind == "f" else x for x in arguments
    ]


def assert_agrees(got, eager, arguments, narrowest):
    """`got` must be `eager(arguments)`, to the precision of the narrowest float in it.

    A random function may magnify rounding. It is then allowed the errors that nudging its inputs would cause.
    """
    with np.errstate(all="ignore"):
        expected, eps = eager(arguments), np.finfo(narrowest).eps
        errors = gaps(got, expected)
        if (errors <= TOLERANCES[narrowest]).all():
            return
        spread = np.max([gaps(eager(nudged(arguments, eps, k)), expected) for k in range(8)], axis=0)
    assert (errors <= TOLERANCES[narrowest] + 10 * spread).all(), f"errors of {errors}; rounding explains {spread}"
