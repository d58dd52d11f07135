import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
from tests.compiler.agreement import normal


@pytest.mark.parametrize(("shape", "order"), [((3,), "C"), ((301, 307), "C"), ((301, 307), "F")])
def test_adam_follows_the_paper(shape, order):
    p = np.asarray(normal(*shape), order=order)
    adam, expected, m, v = mg.Adam(0.1, 0.8, 0.9, 1e-3, weight_decay=0.5), p.copy(), 0, 0
    for t in 1, 2, 3:
        g = normal(*shape, seed=t)
        adam.update([p], [g])
        m, v = 0.8 * m + 0.2 * g, 0.9 * v + 0.1 * g * g
        expected -= 0.1 * (m / (1 - 0.8**t) / (np.sqrt(v / (1 - 0.9**t)) + 1e-3) + 0.5 * expected)
    assert_allclose(p, expected, atol=1e-14)


def test_sgd_takes_dicts_and_tensors():
    params = {"a": np.ones(2, np.float32), "b": mg.tensor([1.0], requires_grad=True)}
    mg.SGD(0.5).update(params, {"b": np.array([4.0]), "a": np.array([1.0, 2.0])})
    assert params["a"].tolist() == [0.5, 0] and params["b"].data.tolist() == [-1]


@pytest.mark.parametrize("optimizer", [mg.SGD, mg.Adam])
def test_a_bad_gradient_changes_nothing(optimizer):
    params = [np.ones(2), np.ones(2)]
    for grads in [np.ones(2), np.ones(1)], [np.ones(2), None], [np.ones(2)]:
        with pytest.raises(ValueError, match=r"grads\[1\]|2 parts"):
            optimizer().update(params, grads)
    assert_allclose(params, 1)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_clip_by_norm(scale):
    grads = [np.full((3000, 100), 3 * scale, np.float32), np.full(300_000, 4 * scale, np.float32)[::-1]]
    norm = 5 * scale * 300_000**0.5
    assert_allclose(mg.clip_by_norm(grads, 2 * norm), norm, rtol=1e-6)
    assert_allclose(mg.clip_by_norm(grads, norm / 2), norm, rtol=1e-6)
    assert_allclose([np.unique(g) for g in grads], [[1.5 * scale], [2 * scale]], rtol=1e-6)


def test_clip_by_value():
    grads = [np.array([-9, 0.5, 9, np.nan])]
    mg.clip_by_value(grads, 1)
    assert_allclose(grads, [[-1, 0.5, 1, np.nan]])
