"""Loops that only just fail to have a simpler form, and so must not be rolled into that one."""

import minigrad.numpy as np
from minigrad.compiler.passes.parallel_axes import every_value
from tests.transforms.agreement import assert_jit_equals, executions, normal

T = 60
XS = normal(T, 3, 3)


def assert_rolls_and_agrees(f):
    with executions() as ran:
        assert_jit_equals(f, XS)
    assert len([*every_value(ran[0].graph)]) < T


def test_one_step_sums_along_another_axis():
    def f(xs):
        h = xs[0, 0]
        for t in range(T):
            h = np.sin(h + np.sum(xs[t] * h, axis=int(t == 3)))
        return h

    assert_rolls_and_agrees(f)


def test_elements_are_kept_that_the_next_step_overwrites():
    def f(xs):
        y, kept = xs[:, 0] * 2, []
        for t in range(T - 2):
            y[t + 1 : t + 3] *= np.sin(y[t] + xs[t, 1])
            kept.append(y[t + 2, 0])
        return np.array(kept), y

    assert_rolls_and_agrees(f)


def test_a_total_that_is_subtracted_from_each_term_is_no_sum():
    def f(xs):
        total = xs[0] * 2
        for x in xs:
            total = np.sin(x) - total
        return total

    assert_rolls_and_agrees(f)
