from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg


def test_nested_arguments_are_mirrored():
    Pair = namedtuple("Pair", "a b")
    params = {"pair": Pair(np.ones(2, np.float32), [3.0]), "unused": np.ones((2, 1)), "none": None}
    value, (d, dy) = mg.value_and_grad(lambda p, y, k: np.sum(p["pair"].a * p["pair"].b[0]) * y * k, (0, 1))(
        params, 2.0, k=5
    )
    assert (value, dy, d["pair"].b, d["none"]) == (60, 30, [20], None)
    assert_array_equal(d["pair"].a, np.float32([30, 30]), strict=True)
    assert_array_equal(d["unused"], np.zeros((2, 1)), strict=True)


def test_derivatives_nest_to_any_order_and_do_not_confuse_their_variables():
    assert_allclose(mg.grad(mg.grad(mg.grad(mg.grad(np.sin))))(1.0), np.sin(1))
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert mg.grad(lambda x: x * mg.grad(lambda y: x * y)(x))(3.0) == 6
    assert mg.grad(lambda x: mg.grad(lambda y: mg.grad(lambda z: x * x * y * z)(y))(x))(5.0) == 10
    assert mg.grad(lambda x: mg.value_and_grad(lambda y: x * x)(1.0)[0])(3.0) == 6


def test_a_result_that_depends_on_an_outer_weight_keeps_its_graph():
    w = mg.tensor(3.0, requires_grad=True)
    slope = mg.grad(lambda x: w * w * x)(2.0)
    assert w.grad is None
    slope.backward()
    assert w.grad == 6
    assert type(mg.grad(lambda x: w.detach() * x)(2.0)) is np.ndarray


def test_a_pullback_can_be_called_again_whatever_happened_to_the_arrays():
    x = np.array([0.0, 1.0])
    out, pullback, aux = mg.vjp(lambda x: (np.exp(x) * x, {"twice": x * 2}), x, has_aux=True)
    assert_array_equal(aux["twice"], [0, 2], strict=False)
    x[:], out[:] = 5, 5
    pullback(np.ones(2))[0][:] = 5
    assert_allclose(pullback(np.ones(2)), [[1, 2 * np.e]])
    out, pullback = mg.vjp(np.exp, np.zeros(1))
    out[:] = 5
    assert pullback([1])[0] == 1


def test_one_array_as_two_arguments_and_several_outputs():
    x = np.array(2.0)
    assert mg.vjp(lambda a, b: (a * b * b, a, 7.0), x, x)[1]((1, 10, 1)) == (14, 8)
    assert mg.vjp(lambda a: {"p": a * 2, "q": a * 3}, x)[1]({"q": 1, "p": None}) == (3,)


def test_jvp_jacobian_and_hessian():
    A, x, v = np.arange(6.0).reshape(2, 3), np.array([0.1, 0.2, 0.3]), np.array([1.0, -1.0, 2.0])
    out, tangent = mg.jvp(lambda A, x: A @ np.sin(x), (A, x), (A, v))
    assert type(tangent) is np.ndarray
    assert_allclose([out, tangent], [A @ np.sin(x), A @ np.sin(x) + A @ (np.cos(x) * v)])
    assert_allclose(mg.jacobian(lambda x: A @ np.sin(x))(x), A * np.cos(x))
    assert mg.jacobian(lambda x: x[:0])(x).shape == (0, 3)
    assert_allclose(mg.hessian(lambda x: np.sum((A @ x) ** 2))(x), 2 * A.T @ A)
    assert mg.hessian(lambda a, b: a * a * b, (0, 1))(3.0, 5.0) == ((10, 6), (6, 0))
    assert mg.grad(lambda x: mg.jvp(lambda y: y**3, (x,), (x,))[1])(2.0) == 36


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: mg.grad(np.sin)(np.ones(2)), r"scalar, got shape \(2,\)"),
        (lambda: mg.grad(lambda x: None)(1.0), "scalar, got NoneType"),
        (lambda: mg.grad(np.sum)(np.arange(2)), "astype"),
        (lambda: mg.grad(np.add, (0, -2))(1.0, 1.0), "distinct"),
        (lambda: mg.grad(np.sin, 1)(1.0), "1 arguments"),
        (lambda: mg.vjp(np.sin, np.ones(2))[1](1.0), r"shape \(2,\)"),
        (lambda: mg.vjp(lambda x: (x, x), 1.0)[1](1.0), "2 parts"),
        (lambda: mg.jvp(np.sin, np.ones(2), np.ones(2)), "tuples"),
    ],
)
def test_mistakes(call, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        call()


def test_has_aux_gives_plain_values_beside_the_gradient():
    def f(x):
        return np.sum(x * x), {"twice": 2 * x, "name": "x"}

    (value, aux), gradient = mg.value_and_grad(f, has_aux=True)(np.ones(2))
    assert (value, aux["twice"].tolist(), aux["name"], gradient.tolist()) == (2, [2, 2], "x", [2, 2])
    assert type(aux["twice"]) is np.ndarray
    assert mg.grad(lambda x: mg.grad(f, has_aux=True)(x)[1]["twice"])(1.0) == 2
    with pytest.raises(ValueError, match="has_aux=True"):
        mg.grad(f)(1.0)
    with pytest.raises(TypeError, match="pair"):
        mg.grad(np.sin, has_aux=True)(1.0)


def test_stop_gradient_stops_every_order_and_takes_nests():
    def f(x):
        held = mg.stop_gradient({"a": [x * x], "b": 2.0})
        return x * x * held["a"][0] * held["b"]

    assert (f(3.0), mg.grad(f)(3.0), mg.grad(mg.grad(f))(3.0)) == (162, 108, 36)
    assert_array_equal(mg.vmap(mg.grad(f))(np.array([1.0, 3.0])), [4, 108])
    assert_array_equal(mg.grad(lambda x: mg.vmap(f)(x).sum())(np.array([1.0, 3.0])), [4, 108])
