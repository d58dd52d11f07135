"""Random Python loops, rolled, against the same loops run step by step. `--random-cases=2000` runs that many."""

import random
from functools import partial
from unittest.mock import patch

import numpy as np

import minigrad as mg
from minigrad.runtime.executable import Executable
from tests.compiler import thresholds
from tests.rolling.random_loops import random_loop
from tests.transforms.agreement import assert_same, compiled


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        cases = metafunc.config.getoption("random_cases") or 48
        metafunc.parametrize("seed", range(cases // 8 if metafunc.function is test_compiled else cases))


def loss(f, *arguments):
    results = f(*arguments)
    return sum(
        np.sum(np.sin(y * np.arange(1, 1 + np.size(y)).reshape(np.shape(y)) / np.size(y))) for y in results
    ), results


def nesting(seed, f, jit):
    """The gradient inside `jit` or outside it, and sometimes under `vmap`, where the backward pass is rolled too."""
    gradient = partial(mg.value_and_grad, argnums=(0, 1, 2), has_aux=True)
    if seed % 5 == 0:
        return gradient(jit(partial(loss, f)))
    if seed % 5 == 1:
        return jit(lambda x, w, h: mg.vmap(gradient(partial(loss, f)), (None, None, 0))(x, w, np.stack([h, -h])))
    return jit(gradient(partial(loss, f)))


def interpreted():
    """Each graph is checked and then run op by op, which is much quicker than compiling it."""
    return patch.object(Executable, "__call__", lambda self, arrays: [*map(np.array, self.graph(*arrays))])


def check(seed):
    case = random_loop(seed)
    print(case.source)
    got = nesting(seed, case.function, mg.jit)(*case.arguments)
    assert_same(got, nesting(seed, case.function, lambda f: f)(*case.arguments), 1e-9)


def test_interpreted(seed):
    with interpreted():
        check(seed)


def test_compiled(seed):
    with thresholds.lowered(*thresholds.draw(random.Random(seed))), compiled():
        check(10_000 + seed)


def test_most_of_these_loops_are_rolled():
    rolled = 0
    for seed in range(30):
        case = random_loop(seed)
        with interpreted(), mg.profile() as p:
            mg.jit(case.function)(*case.arguments)
        rolled += any(loop.is_rolled for loop in p.loops)
    assert rolled >= 20
