import numpy as np
import pytest

import minigrad as mg

X = np.array([1.0, 2.0])


def test_rules_are_unbroadcast_and_differentiated_again():
    hypot = mg.primitive(np.hypot, lambda g, out, x, y: g * x / out, lambda g, out, x, y: g * y / out)
    assert mg.grad(lambda y: hypot(np.array([3.0, 0.0]), y).sum())(4.0) == 1.8
    np.testing.assert_allclose(mg.hessian(hypot)(3.0, 4.0), 16 / 125)


def test_keywords_and_arguments_with_no_gradient():
    scale = mg.primitive(lambda x, k, by=1: x * k * by, lambda g, out, x, k, by=1: g * k * by, None)
    assert mg.grad(lambda x: scale(x, x, by=3))(2.0) == 6


def test_a_forward_that_reuses_its_buffer_is_harmless():
    buffer = np.empty(2)
    exp = mg.primitive(lambda x: np.exp(x, out=buffer), lambda g, out, x: g * out)
    np.testing.assert_allclose(mg.grad(lambda x: np.sum(exp(x) + exp(-x)))(X), 2 * np.sinh(X))


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        ([lambda g, out, x: g.sum()], r"shape \(\) for an argument of shape \(2,\)"),
        ([lambda g, out, x: g[:, None]], r"shape \(2, 1\)"),
        ([lambda g, out, x: None], "must return one array"),
        ([lambda g, out, x: np.multiply(x, g, out=x)], "read-only"),
        ([], "no rule for argument 0"),
    ],
)
def test_a_bad_rule_raises(rules, advice):
    with pytest.raises((TypeError, ValueError), match=advice):
        mg.grad(lambda x: mg.primitive(np.sin, *rules)(x).sum())(X)
