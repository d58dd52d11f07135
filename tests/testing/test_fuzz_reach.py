"""How far `fuzz` reaches beyond small arguments: weights, long axes, large values, refusals and strategies."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st

from minigrad.testing import GradientMismatch, Inconclusive, fuzz, gradcheck, strategies
from tests.testing.corpus import x34


def repeated(*args, scope, **options):
    """The message of a failure, once its lines have given the same failure."""
    with pytest.raises(GradientMismatch) as caught:
        fuzz(*args, **options)
    message, _, lines = str(caught.value).split("\n\n")
    with pytest.raises(GradientMismatch) as again:
        exec(lines, globals() | scope)
    assert str(again.value) == message
    return str(caught.value)


class Scale:
    def __init__(self, forgets_weight):
        self.w, self.table, self.forgets_weight = np.ones(4), np.ones((4, 20)), forgets_weight

    def forward(self, x):
        self.x = x
        return (x * self.w) @ self.table

    def backward(self, g):
        dy = g @ self.table.T
        self.dw, self.dtable = (dy * self.x).sum(0), (self.x * self.w).T @ g
        return dy if self.forgets_weight else dy * self.w


def test_weights_are_drawn_and_the_lines_hold_those_that_matter():
    layer = Scale(forgets_weight=True)
    assert not gradcheck(layer, x34).unchecked and fuzz(layer, "x: N 4", weights=False, max_examples=3).passed == 3
    message = repeated(layer, "x: N 4", scope={"f": layer})
    assert "weights={'w': np.array([" in message and "table" not in message
    assert (layer.w == 1).all() and (layer.table == 1).all()


def test_a_reference_is_held_to_the_layers_own_weights():
    layer = Scale(forgets_weight=False)
    assert fuzz(layer, "x: N 4", like=lambda x: x @ layer.table, max_examples=6).passed == 6
    with pytest.raises(GradientMismatch, match="differs from the reference"):
        gradcheck(layer, x34, like=lambda x: 2 * x @ layer.table, weights={"w": [2, 2, 2, 2]})


def test_weights_that_leave_the_domain_give_way_to_the_layers_own():
    class Root:
        def __init__(self):
            self.params, self.grads = [np.full(30, 0.9)], [np.zeros(30)]

        def forward(self, x):
            self.x, self.root = x, np.sqrt(1 - self.params[0])
            return x * self.root

        def backward(self, g):
            self.grads[0][...] = -g * self.x / (2 * self.root)
            return g * self.root

    tally = fuzz(Root(), "x: 30", max_examples=7)
    assert (tally.passed, tally.inconclusive) == (7, 0) and "own weights" in tally.notes[0]


@pytest.mark.parametrize("block", [8, 16, 32, 64])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_bug_past_the_first_block(block, axis):
    def vjp(g, x):
        dx = g * np.cos(x)
        np.moveaxis(dx, axis, 0)[block:] = 0
        return dx

    expected = [f"has N={block + 1}, D=1.", f"has N=1, D={block + 1}."][axis]
    assert expected in repeated(np.sin, "x: N D", vjp, max_examples=32, scope={"vjp": vjp})
    assert fuzz(np.sin, "x: N D", vjp, sizes={"ND"[axis]: (1, 6)}, max_examples=8).passed == 8


def test_a_function_may_fail_at_a_long_axis_that_nobody_asked_for():
    tally = fuzz(lambda x: x * np.arange(6.0)[: len(x)], "x: T", max_examples=8)
    assert tally.passed == 8 and "T=9 could not be checked. It raised ValueError" in tally.notes[0]


def softplus(x):
    return np.logaddexp(0, x)


def test_an_overflow_at_large_values_is_a_note():
    tally = fuzz(softplus, "x: N", lambda g, x: g * np.exp(x) / (1 + np.exp(x)), max_examples=16)
    assert tally.passed == 16 and len(tally.notes) == 1 and "is NaN" in tally.notes[0]
    assert not fuzz(softplus, "x: N", lambda g, x: g * np.exp(x - softplus(x)), max_examples=16).notes


@pytest.mark.parametrize("ends", [(-np.inf, 60), (-60, np.inf)])
def test_a_wrong_number_at_large_values_is_a_failure(ends):
    with pytest.raises(GradientMismatch, match="finite differences  0 "):
        fuzz(lambda x: np.clip(x, *ends), "x: N", lambda g, x: g, max_examples=16)


def test_lost_digits_at_large_values_are_a_note():
    tally = fuzz(np.square, "x: N", lambda g, x: 2 * g * x * (1 + 0.05 * (x > 60)), max_examples=16)
    assert "The gradient of x is off by 4.76%" in tally.notes[0]


def test_a_singular_draw_is_set_aside():
    tally = fuzz(np.linalg.inv, "a: N N", sizes={"N": (1, 2)}, max_examples=100)
    assert tally.passed == 100 and tally.set_aside and "Singular matrix" in tally.notes[0]


@pytest.mark.parametrize("place", ["f", "vjp", "raise"])
def test_a_draw_that_is_not_wanted_is_set_aside_and_counted(place):
    def f(x):
        if place == "raise" and len(x) < 2:
            raise ValueError("one is too few")
        assume(place != "f" or len(x) > 1)
        return np.sin(x)

    def vjp(g, x):
        assume(place != "vjp" or len(x) > 1)
        return g * np.cos(x) * (len(x) > 1)

    tally = fuzz(f, "x: N", vjp, max_examples=12)
    assert tally.passed == 12 and tally.set_aside and bool(tally.notes) == (place == "raise")


def test_a_crash_is_no_refusal_and_nor_may_nearly_everything_be_set_aside():
    with pytest.raises(IndexError, match="has N=1"):
        fuzz(lambda x: x[1], "x: N")
    with pytest.raises(AssertionError, match="has N=1"):
        fuzz(lambda x: np.testing.assert_(len(x) > 1) or x, "x: N")
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)f refused \d+ draws.*spd"):
        fuzz(np.linalg.cholesky, "a: N N", sizes={"N": (3, 4)}, max_examples=3)
    with pytest.raises(Inconclusive, match="failed an `assume`"):
        fuzz(lambda x: x * assume(len(x) > 6), "x: N", max_examples=4)


def test_a_symmetric_matrix_stays_symmetric_so_either_form_of_its_gradient_passes():
    is_symmetric = set()

    def f(A):
        is_symmetric.add(np.array_equal(A, A.T, equal_nan=True))
        return 2 * np.log(np.diag(np.linalg.cholesky(A))).sum()  # which reads the lower triangle only

    def lower(g, A):
        return g * (np.tril(np.linalg.inv(A)) + np.tril(np.linalg.inv(A), -1))

    for vjp in lower, lambda g, A: g * np.linalg.inv(A):
        assert fuzz(f, "A: N N | spd", vjp, max_examples=8).passed == 8
    assert is_symmetric == {True}

    def half(g, A):
        return g * np.tril(np.linalg.inv(A))

    assert "symmetric=(0,)" in repeated(f, "A: N N | spd", half, scope={"f": f, "vjp": half})


def test_an_optional_argument_is_sometimes_none():
    def f(x, b):
        return 2 * x if b is None else x + b

    def vjp(g, x, b):
        return g, None if b is None else g

    assert "\nb = None\n" in repeated(f, "x: N, b: N | optional", vjp, scope={"f": f, "vjp": vjp})
    assert {len(report.uncertainty) for report in fuzz(f, "x: N, b: N | optional").reports} == {1, 2}


def test_any_strategy_will_do_and_its_arguments_go_by_name():
    def f(state, scale=1.0, *, mode):
        return scale * state[0] * state[1] ** (2 if mode == "square" else 1)

    def vjp(g, state, *, mode):
        return ((g * state[1], g @ state[0]),)

    def strategy(*modes):
        pair = st.tuples(strategies.arrays((2,)), st.floats(1, 2))
        return st.fixed_dictionaries({"mode": st.sampled_from(modes), "state": pair})

    assert fuzz(f, strategy("plain"), vjp, max_examples=5).passed == 5
    assert "\nmode = 'square'\n" in repeated(f, strategy("plain", "square"), vjp, scope={"f": f, "vjp": vjp})


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: fuzz(np.sin, strategies.arrays((2,))), TypeError, "must draw a dict"),
        (lambda: fuzz(np.sin, strategies.arguments("x: N"), sizes={"N": 2}), TypeError, "go with a string"),
        (lambda: fuzz(np.sin, st.nothing()), ValueError, "gave no example"),
        (lambda: gradcheck(Scale(False), x34, weights={"v": 1}), ValueError, "weights are: w, table"),
        (lambda: gradcheck(Scale(False), x34, weights={"w": 1}), ValueError, r"has shape \(4,\)"),
        (lambda: gradcheck(np.sin, x34, symmetric=[0]), ValueError, "not a symmetric matrix"),
    ],
)
def test_bad_input_is_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()


def test_what_was_made_inside_the_call_is_made_again_by_the_lines():
    x = True  # the example's x must not hide this one
    with pytest.raises(GradientMismatch) as layer:
        fuzz(Scale(x), "x: N 4")
    with pytest.raises(GradientMismatch) as functions:
        fuzz(partial(lambda k, x: k * x, 2), "x: N", vjp=partial(lambda k, g, x: (k * g,), 3))
    for caught in (layer, functions):
        message, _, lines = str(caught.value).split("\n\n")
        with pytest.raises(GradientMismatch) as again:
            exec(lines, globals() | {"x": x})
        assert str(again.value) == message and "First set" not in lines


def test_the_lines_say_so_if_they_cannot_name_f():
    with pytest.raises(GradientMismatch, match="# First set f to the f that you gave to fuzz"):
        partial(fuzz, Scale(True))("x: N 4")
