"""One executable serves calls whose arrays lie differently in memory."""

import numpy as np

import minigrad as mg
from tests.transforms.agreement import assert_jit_equals, normal


def test_a_large_matrix_may_lie_transposed_in_one_call_and_not_in_the_next():
    """A small one would be copied into C's order. A large one is read as it lies, by a program of its own."""
    jitted, x, y = mg.jit(np.subtract), normal(40, 30), normal(40, 30, seed=1)
    for first, second in "CC", "FC", "CF", "FF", "CC":
        assert_jit_equals(np.subtract, np.array(x, order=first), np.array(y, order=second), jitted=jitted)
