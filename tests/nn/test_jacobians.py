import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad.transforms import jacobians


@pytest.mark.parametrize("budget", [1, 100, 150, 1 << 23])
def test_the_rows_are_the_same_in_batches_of_any_size(monkeypatch, budget):
    monkeypatch.setattr(jacobians, "BATCH_ELEMENTS", budget)
    x, W = np.linspace(0, 1, 3, dtype=np.float32), np.arange(21, dtype=np.float32).reshape(7, 3) / 9
    J = mg.jacobian(lambda x: np.tanh(W @ x).reshape(7, 1))(x)
    assert (J.shape, J.dtype) == ((7, 1, 3), np.float32)
    assert_allclose(J[:, 0], (1 - np.tanh(W @ x) ** 2)[:, None] * W, atol=1e-6)


def test_nests_constants_and_empty_outputs():
    J = mg.jacobian(lambda p: {"y": p[0] * p[1], "fixed": np.ones(3), "none": p[0][:0]})([np.array([1.0, 2.0]), 3.0])
    np.testing.assert_equal(J["y"], [3 * np.eye(2), np.array([1.0, 2.0])])
    assert not J["fixed"][0].any() and [x.shape for x in (*J["fixed"], *J["none"])] == [(3, 2), (3,), (0, 2), (0,)]


def test_a_rule_written_for_plain_arrays():
    double = mg.primitive(lambda x: 2 * x, lambda g, out, x: np.array([2 * float(part) for part in g]))
    assert_allclose(mg.jacobian(double)(np.ones(3)), 2 * np.eye(3))


def test_memory_is_bounded_when_the_graph_is_large():
    x = np.linspace(0, 1, 300)
    tracemalloc.start()
    J = mg.jacobian(lambda x: np.sin(x[:, None] * x).sum(1))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    cosines = np.cos(np.outer(x, x))
    assert_allclose(J, cosines * x[:, None] + np.diag(cosines @ x))
    assert peak < 150e6  # in one batch, each of several arrays would take 216 MB


def test_jvp_is_the_jacobian_times_the_tangent():
    x, v = np.array([0.5, -1.0, 2.0]), np.array([1.0, 2.0, 3.0])

    def f(x):
        return np.where(x > 0, np.sqrt(abs(x)), x[::-1]) * x.sum()

    assert_allclose(mg.jvp(f, (x,), (v,)), (f(x), mg.jacobian(f)(x) @ v))
