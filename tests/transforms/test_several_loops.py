"""A `while_loop` that runs more than once in a program, or in more than one stretch."""

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import assert_same, compiled, normal, python_while

X = normal(3)


def test_a_gradient_takes_no_tape_from_the_same_loop_on_other_operands():
    def f(x, loop):
        def grown(y):
            return loop(lambda s: s[1] < 4, lambda s: (np.sin(s[0]) * 1.5, s[1] + 1), (y, 0))[0].sum()

        return mg.vjp(grown, x + 2)[0], mg.grad(grown)(x), mg.vjp(grown, x + 1)[0]

    with compiled():
        got = mg.jit(f)(X, mg.while_loop)
    assert_same(got, f(X, python_while))


def test_a_step_that_widens_the_state_counts_towards_max_steps():
    def count_down(most):
        return mg.while_loop(lambda x: x > 0, lambda x: x - 0.5, np.array(2), max_steps=most)

    with compiled():
        assert count_down(4) == 0
    with pytest.raises(RuntimeError, match="max_steps=3"):
        count_down(3)
