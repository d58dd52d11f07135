"""Calls that are equal by `==`, or byte for byte, and that `jit` must still tell apart."""

import numpy as np

import minigrad as mg
from tests.transforms.agreement import assert_jit_equals


def test_true_and_1_choose_different_programs():
    jitted = mg.jit(np.add)
    for n in 1, True:
        assert_jit_equals(np.add, np.array([True, False]), n, jitted=jitted)


def test_an_array_that_keeps_its_bytes_but_changes_its_shape_is_seen_to_change():
    table = np.arange(4.0)

    def f(x):
        return x * len(table)

    jitted = mg.jit(f)
    for shape in (4,), (2, 2):
        table.resize(shape)
        assert_jit_equals(f, np.ones(3), jitted=jitted)
