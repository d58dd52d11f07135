"""The engine of examples/tiny_engine.py gives the gradients that the real one does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import minigrad as mg
from examples import tiny_engine as tiny

CALLS = {
    np.reshape: lambda x: np.reshape(x, (-1, 1)),
    np.sum: lambda x: np.sum(x) * np.sum(x, -1, keepdims=True) + np.sum(np.sum(x, axis=0)),
}


def agree(f, *values):
    for ours, real in zip(tiny.gradients(f, *values), mg.grad(lambda values: f(*values))(values), strict=True):
        np.testing.assert_allclose(ours, real, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("function", tiny.RULES, ids=lambda function: function.__name__)
@settings(max_examples=10)
@given(data=st.data())
def test_each_rule_gives_the_real_first_and_second_derivatives(function, data):
    kind = {"signature": "(m,n),(n,p)->(m,p)"} if function is np.matmul else {"num_shapes": len(tiny.RULES[function])}
    least = 2 if function in (np.matrix_transpose, np.sum) else 0
    shapes = data.draw(mutually_broadcastable_shapes(**kind, min_dims=least, max_dims=3, max_side=3)).input_shapes
    rng = np.random.default_rng(0)
    values = [rng.uniform(0.5, 1.5, shape) for shape in shapes]

    def f(*values):
        return np.sum(np.sin(CALLS.get(function, function)(*values)))

    def squared(gradients):
        return sum(np.sum(g * g) for g in gradients)

    agree(f, *values)
    ours = tiny.gradients(lambda *values: squared(tiny.gradients(f, *values)), *values)
    real = mg.grad(lambda values: squared(mg.grad(lambda values: f(*values))(values)))(values)
    for a, b in zip(ours, real, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-12)


def test_the_rnn_has_the_real_gradient():
    rng, V = np.random.default_rng(0), len(tiny.CHARACTERS)
    agree(tiny.loss, *[rng.normal(0, 0.5, shape) for shape in [(V, 5), (5, 5), (1, 5), (5, V)]])


def test_a_tape_keeps_its_variable_apart_from_anothers():
    assert tiny.grad(lambda x: x * tiny.grad(lambda y: x * y)(1.0))(3.0) == 6
    assert tiny.grad(lambda x: x * tiny.grad(lambda y: x)(1.0))(3.0) == 0
