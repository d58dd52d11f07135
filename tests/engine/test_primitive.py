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


def test_lists_and_strings_reach_the_functions_as_they_were_at_the_call():
    def slope(g, out, x, factors, how):
        assert type(factors) is list
        return g * getattr(np, how)(factors)

    scale = mg.primitive(lambda x, factors, how: x * getattr(np, how)(factors), slope)
    factors = [2.0, np.array(3.0)]
    y, pullback = mg.vjp(lambda x: scale(x, factors, "prod"), 1.0)
    factors[0], factors[1][...] = 0, 0
    assert (y, *pullback(1.0)) == (6, 6)


def test_a_list_of_tensors_goes_by_the_rule():
    total = mg.primitive(np.sum, lambda g, out, x: g * np.full(2, 7.0))
    assert mg.grad(lambda x: total([x, x]))(1.0) == 14


def test_an_integer_result_is_plain():
    count = mg.primitive(lambda x: np.sum(x > 0), lambda g, out, x: g * x)
    assert mg.grad(lambda x: np.sum(x) * count(x))(X).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (lambda x: mg.primitive(lambda y: y * x, lambda g, out, y: g * x)(x), "Pass it as one"),
        (lambda x: mg.primitive(lambda y, k: y * k, lambda g, out, y, k: g * k)(x, k=x), "Pass it as one"),
        (mg.vmap(mg.primitive(np.sin)), "no rule for argument 0"),
        (lambda x: mg.primitive(np.add, lambda g, *_: g)(x, np.ma.masked_array(X)), "masked"),
        (mg.primitive(np.fft.fft, lambda g, out, x: g), "complex"),
    ],
)
def test_a_gradient_that_no_rule_accounts_for_is_not_dropped(f, advice):
    with pytest.raises(TypeError, match=advice):
        mg.grad(lambda x: f(x).sum())(X)


@pytest.mark.filterwarnings("ignore::minigrad.NotCompiledWarning")
@pytest.mark.parametrize("as_param", [False, True])
def test_nor_is_it_dropped_inside_scan(as_param):
    def loss(w):
        def cell(h, x, param):
            k = param if as_param else w
            return mg.primitive(lambda y: y * k, lambda g, out, y: g * k)(h), h

        return mg.scan(cell, np.ones((2, 2)), np.ones((2, 3, 2)), w)[0].sum()

    with pytest.raises(TypeError, match="Pass it as one"):
        mg.grad(loss)(2.0)
