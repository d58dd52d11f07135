"""`vmap` as a transform. The op table holds each op's batching rule to a loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg

X = np.arange(12.0).reshape(4, 3) / 10
W = np.array([1.0, -2.0, 0.5])


def loss(w, x):
    return np.tanh(x @ w) ** 2


def test_per_example_gradients_take_one_call():
    calls = []
    each = mg.vmap(mg.grad(lambda w, x: calls.append(x.shape) or loss(w, x)), (None, 0))(W, X)
    assert calls == [(3,)] and type(each) is np.ndarray
    assert_allclose(each, [mg.grad(loss)(W, x) for x in X])
    assert_allclose(mg.grad(lambda w: mg.vmap(loss, (None, 0))(w, X).sum())(W), each.sum(0))


def test_a_weight_that_the_function_closes_over_gets_its_gradient():
    w = mg.tensor(W, requires_grad=True)
    mg.vmap(lambda x: loss(w, x) + w.sum())(X).sum().backward()
    assert_allclose(w.grad, mg.grad(lambda w: loss(w, X).sum())(W) + 4)


def test_axes_nests_and_results_that_do_not_vary():
    found = mg.vmap(lambda p, k, by: {"sum": p["a"] + p["b"][0] * by, "k": k}, (-1, None))({"a": X, "b": [X]}, 7, by=2)
    assert_allclose(found["sum"], 3 * X.T)
    assert found["k"].tolist() == [7, 7, 7]


def test_nested_calls_keep_their_examples_apart():
    assert_allclose(mg.vmap(lambda a: mg.vmap(lambda b: a @ b)(X[:2]))(X), X @ X[:2].T)
    assert_allclose(mg.vmap(lambda a: mg.vmap(lambda b: a)(W))(X), np.stack([X] * 3, 1))


def test_a_result_is_the_callers_own():
    x = X.copy()
    mg.vmap(lambda row: row)(x)[:] = 0
    assert_array_equal(x, X)


@pytest.mark.parametrize("size", [0, 1, 4])
def test_an_op_with_no_batching_rule_is_looped(size):
    norm = mg.primitive(lambda x: np.hypot.reduce(x, keepdims=True), lambda g, out, x: g * x / out)
    expected = X[:size] / np.linalg.norm(X[:size], axis=1, keepdims=True)
    assert_allclose(mg.vmap(mg.grad(norm))(X[:size]), expected, strict=True)
    assert_allclose(mg.grad(lambda x: mg.vmap(norm)(x).sum())(X[:size]), expected, strict=True)


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: mg.vmap(np.add)(X, W), r"one number of examples.*\[3, 4\]"),
        (lambda: mg.vmap(np.add)(X, 1.0), "None in in_axes"),
        (lambda: mg.vmap(np.add, (0,))(X, X), "1 entries"),
        (lambda: mg.vmap(np.sin, (None,))(X), "none"),
        (lambda: mg.vmap(lambda x: x if x[0] > 0 else -x)(X), "np.where"),
        (lambda: mg.vmap(lambda x: x[x > 0])(X), "np.where"),
        (lambda: mg.vmap(lambda x: x[np.nonzero(x + 1)])(X), "np.where"),
        (lambda: mg.vmap(lambda i: W[i])(np.array([0, 1])), "mg.tensor"),
    ],
)
def test_mistakes(call, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        call()
