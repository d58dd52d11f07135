"""Random loops under `scan`, and random functions under `jit`, held to the eager engine in values and gradients.

`pytest --random-cases=2000` runs that many of each. A failure prints the function's source.
"""

import random
import warnings
from contextlib import nullcontext
from functools import partial

import numpy as np

import minigrad as mg
from tests.compiler import thresholds
from tests.compiler.guard_zones import can_guard, guard_zones
from tests.compiler.random_functions import random_function, random_loop
from tests.transforms.agreement import compiled, normal

TOLERANCES = {"f8": 1e-11, "f4": 2e-5, "f2": 1e-2}


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        default = 90 if metafunc.function is test_scan_equals_unroll else 40
        metafunc.parametrize("seed", range(metafunc.config.getoption("random_cases") or default))


def with_gradients(f, wanted, *args):
    """f's results, and the gradients for the arguments at the `wanted` positions."""
    if not wanted:
        return f(*args)
    results, pull_back = mg.vjp(
        lambda *xs: f(*[dict(zip(wanted, xs)).get(k, x) for k, x in enumerate(args)]), *[args[k] for k in wanted]
    )
    return [*results, *pull_back([normal(*np.shape(y), seed=k) for k, y in enumerate(results)])]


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

    A random function may magnify rounding. It is then allowed the errors that nudging its inputs would cause, and the
    result is True.
    """
    with np.errstate(all="ignore"):
        expected, eps = eager(arguments), np.finfo(narrowest).eps
        errors = gaps(got, expected)
        if (errors <= TOLERANCES[narrowest]).all():
            return False
        spread = np.max([gaps(eager(nudged(arguments, eps, k)), expected) for k in range(8)], axis=0)
    assert (errors <= TOLERANCES[narrowest] + 10 * spread).all(), f"errors of {errors}; rounding explains {spread}"
    return True


def check(case, seed, transform):
    """`transform(f, wanted)` must give f's results, and its gradients for the `wanted` arguments."""
    rng, f = random.Random(seed), case.function
    share = rng.choice([0, 0.6, 1, 1, 1, 1])
    wanted = [k for k, x in enumerate(case.arguments) if x.dtype.kind == "f" and rng.random() < share]
    settings = thresholds.draw(rng)
    zones = guard_zones if rng.random() < 0.3 and can_guard else nullcontext

    def eager(arguments):
        with warnings.catch_warnings(action="ignore"):
            return with_gradients(partial(f, mg.unroll), wanted, *arguments)

    print(case, f"gradients for {wanted}; threads and thresholds: {settings}", sep="\n")
    with np.errstate(all="ignore"), thresholds.lowered(*settings), zones(), compiled():
        got = transform(f, wanted)(*case.arguments)
    return assert_agrees(got, eager, case.arguments, case.narrowest)


def scanned(f, wanted):
    return partial(with_gradients, partial(f, mg.scan), wanted)


def gradient_of_jit(f, wanted):
    return partial(with_gradients, mg.jit(lambda *args: f(mg.scan, *args)), wanted)


def jit_of_gradient(f, wanted):
    return mg.jit(lambda *args: with_gradients(partial(f, mg.scan), wanted, *args))


def test_scan_equals_unroll(seed):
    check(random_loop(seed), seed, jit_of_gradient if seed % 4 == 3 else scanned)


def test_jit_changes_no_result(seed):
    check(random_function(seed), seed, jit_of_gradient if seed % 2 else gradient_of_jit)
