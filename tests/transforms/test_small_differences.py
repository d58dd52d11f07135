"""States and arguments that differ only slightly, which a traced function must still tell apart."""

import numpy as np

import minigrad as mg
from tests.transforms.agreement import assert_jit_equals, assert_same, compiled, normal

X = normal(3)


def test_a_closed_over_zero_that_changes_its_sign():
    def f(x):
        return np.arctan2(zero, -abs(x))

    jitted = mg.jit(f)
    for zero, angle in (0.0, np.pi), (-0.0, -np.pi):  # noqa: B007
        assert_same(assert_jit_equals(f, X, jitted=jitted), np.full(3, angle))


def test_two_equal_objects_that_become_one():
    class Layer:
        pass

    def f(x):
        return x if encoder is decoder else -x

    jitted, encoder = mg.jit(f), Layer()
    for decoder, sign in (Layer(), -1), (encoder, 1):  # noqa: B007
        assert_same(assert_jit_equals(f, X, jitted=jitted), sign * X)


def test_keys_that_are_equal_but_of_different_types():
    jitted = mg.jit(lambda table: {key: 2 * x for key, x in table.items()})
    for key in 1, True, 1.0:
        with compiled():
            assert [*map(type, jitted({key: X}))] == [type(key)]


def test_a_step_uses_the_rate_from_before_the_function_changes_it():
    sgd = mg.SGD(0.5)

    def step_and_decay(w, g):
        w, _ = sgd.step(w, g, sgd.init(w))
        sgd.lr /= 10
        return w

    with compiled():
        assert_same(mg.jit(step_and_decay)(X, np.ones(3)), X - 0.5)
    assert sgd.lr == 0.05
