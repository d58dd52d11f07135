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
from tests.compiler.rounding import assert_agrees, with_gradients
from tests.transforms.agreement import compiled


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        default = 90 if metafunc.function is test_scan_equals_unroll else 40
        metafunc.parametrize("seed", range(metafunc.config.getoption("random_cases") or default))


def check(case, seed, is_jitted):
    """The function runs under a random nesting of transforms, once with the compiler and once without."""
    rng, f, arguments = random.Random(seed), case.function, case.arguments
    share = rng.choice([0, 0.6, 1, 1, 1, 1])
    wanted = [k for k, x in enumerate(arguments) if x.dtype.kind == "f" and rng.random() < share]
    layers = ["gradient"] * rng.choice([1] * 10 + [2])
    if is_jitted:
        layers.insert(rng.choice([0, len(layers)]), "jit")
    if rng.random() < 0.1:
        layers.insert(rng.randint(0, len(layers)), "vmap")
    mapped = [k for k in range(len(arguments)) if rng.random() < 0.6] or [0]
    settings = thresholds.draw(rng)
    zones = guard_zones if rng.random() < 0.3 and can_guard else nullcontext

    def run(loop, jit, arguments):
        g = partial(f, loop)
        for layer in layers:
            g = jit(g) if layer == "jit" else partial(with_gradients, g, wanted) if layer == "gradient" else batched(g)
        return g(*arguments)

    def batched(g):
        axes = [0 if k in mapped else None for k in range(len(arguments))]
        return lambda *xs: mg.vmap(g, axes)(
            *[np.stack([x, np.flip(x)]) if k in mapped else x for k, x in enumerate(xs)]
        )

    def eager(arguments):
        with warnings.catch_warnings(action="ignore"):
            return run(mg.unroll, lambda g: g, arguments)

    print(case, f"{layers}, gradients for {wanted}, mapped {mapped}", f"threads and thresholds: {settings}", sep="\n")
    with np.errstate(all="ignore"), thresholds.lowered(*settings), zones(), compiled():
        got = run(mg.scan, mg.jit, arguments)
    assert_agrees(got, eager, arguments, case.narrowest)


def test_scan_equals_unroll(seed):
    check(random_loop(seed), seed, is_jitted=seed % 4 == 3)


def test_jit_changes_no_result(seed):
    check(random_function(seed), seed, is_jitted=True)
