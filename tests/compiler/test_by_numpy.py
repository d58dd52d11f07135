"""Ops that compiled code leaves to NumPy, and `searchsorted`. The op table has each of them under `jit`."""

import numpy as np
import pytest
from scipy import special

import minigrad as mg
from tests.compiler.thresholds import lowered
from tests.transforms.agreement import assert_jit_equals, assert_same, assert_scan_equals_unroll, compiled, normal


@pytest.mark.parametrize(
    "step",
    [
        lambda z: np.sort(z),
        lambda z: np.sort(z[::-1], axis=0),
        lambda z: np.partition(z, [1, 3]),
        lambda z: np.take_along_axis(z, np.argsort(-z), 1),
        lambda z: np.take_along_axis(z, np.argpartition(z, 2), 1),
        lambda z: z * np.searchsorted(np.sort(z[0]), z[1:].sum(0)),
        lambda z: z * np.linalg.eigvalsh(z @ z.T)[:, None] / 9,
        lambda z: special.gammaln(2 + z),
    ],
)
def test_in_a_cell(step):
    assert_scan_equals_unroll(lambda h, x: (step(np.tanh(h + x)), step(np.tanh(x))), normal(3, 6), normal(3, 9, 6))


def test_a_large_factorisation_in_a_cell():
    cell = lambda A, x: (np.linalg.inv(A + x * np.eye(40)), None)  # noqa: E731
    assert_scan_equals_unroll(cell, np.eye(40) + normal(40, 40) / 9, np.ones(3), axis=0)


@pytest.mark.parametrize("size", [5, 17, 300])
def test_equal_elements_are_left_in_numpys_order(size):
    x = np.round(normal(size))
    assert_jit_equals(lambda x: (np.argsort(x), np.argsort(x, stable=True), np.argpartition(x, 2)), x, tolerance=0)


@pytest.mark.parametrize(
    ("pick", "is_one_end"),
    [
        (lambda order: order[:, :5], True),
        (lambda order: order[:, ::-1][1, :5], True),
        (lambda order: (order.T[-1], order[0, -9:-3]), True),
        (lambda order: (order[:, :5], order[:, -5:]), False),
        (lambda order: (order[:, :5], order), False),
    ],
)
def test_only_the_end_of_an_argsort_that_is_read_is_sorted(pick, is_one_end):
    f, distinct = mg.jit(lambda x: pick(np.argsort(x))), normal(2, 2000)
    with compiled() as ran:
        for x in distinct, np.round(distinct), np.where(distinct > 2, np.nan, distinct), np.maximum(distinct, -2):
            assert_same(f(x), pick(np.argsort(x)), 0)
    assert ("argsort_end" in ran[0].text) == is_one_end


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("size", [0, 1, 2, 7, 8, 9])
def test_searchsorted_with_ties_and_nan(size, side):
    table = np.array([-np.inf, -1, 0, 0, 0, 2, np.inf, np.nan, np.nan], np.float32)[9 - size :]
    values = np.array([-np.inf, -2, -1, -0.0, 1e-60, 2, 3, np.inf, np.nan])
    assert_jit_equals(lambda a, v: np.searchsorted(a, v, side), table, values, tolerance=0)


def test_numpys_error_stops_the_loop_and_the_next_call_is_unharmed():
    def inverses(scales):
        return mg.scan(lambda A, s: (np.linalg.inv(A * s), None), np.eye(40), scales, axis=0)[0]

    with pytest.raises(np.linalg.LinAlgError):
        inverses(np.array([1.0, 0.0, 1.0]))
    with compiled():
        np.testing.assert_allclose(inverses(np.array([1.0, 2.0, 1.0])), 2 * np.eye(40))


def test_tasks_on_other_threads_may_call_numpy():
    def cell(state, x):
        h, key = state
        key = np.sort(np.sin(3 * key))
        return (np.tanh(np.sin(h * key[0]) + np.cos(x)), key), h

    arguments = cell, (normal(4096, 64), normal(2)), normal(4096, 4, 64)
    with lowered(threads=2):
        assert "threads(2)" in mg.scan_source(*arguments)
        assert_scan_equals_unroll(*arguments)


def test_eigenvectors_that_the_caller_leaves_out_spoil_no_gradient():
    def gradient(eigh):
        return mg.grad(lambda a: eigh(a)[1][:, 2] @ normal(3))(np.diag([1.0, 1.0, 3.0]))

    with compiled(times=2):
        got = gradient(mg.jit(lambda a: np.linalg.eigh(a)))
    assert np.isfinite(got).all()
    np.testing.assert_allclose(got, gradient(np.linalg.eigh))


def test_a_plain_array_is_taken_along_a_traced_order():
    labels = np.arange(5.0)
    assert_jit_equals(lambda x: np.take_along_axis(labels * 2, np.argsort(x)), normal(5))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
def test_beta_has_scipys_dtype(dtype):
    def f(x, y):
        return [special.beta(x, x), special.beta(x, 2.0), special.betaln(3, x), special.beta(x, y)]

    x = np.ones(2, dtype)
    assert [y.dtype for y in mg.jit(f)(x, 2.0)] == [y.dtype for y in f(x, 2.0)]
