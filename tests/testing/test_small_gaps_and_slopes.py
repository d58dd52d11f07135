"""What passes with a note, and what is reported as not checked."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.testing import GradientMismatch, Inconclusive, fuzz, gradcheck
from tests.testing.corpus import sech2, softmax, softmax_vjp, x5, x44

FAR_APART = np.array([30.0, -30.0])
MASK = np.triu(np.full((4, 4), -np.inf), 1)


def total(x):
    return np.sum(np.exp(x))


def test_the_engine_confirms_a_slope_that_is_too_small_to_measure():
    report = gradcheck(total, FAR_APART, vjp=lambda g, x: g * np.exp(x))
    assert report.unchecked == () and "engine's gradient confirms" in report.notes[0]


def test_the_engine_exposes_a_wrong_one():
    with pytest.raises(GradientMismatch, match="and the engine") as caught:
        gradcheck(total, FAR_APART, vjp=lambda g, x: g * np.exp(x) * [1, -5])
    assert caught.value.index == (1,)


@pytest.mark.parametrize(
    ("f", "vjp"),
    [
        (mg.primitive(total, lambda g, out, x: g * np.exp(x) * np.array([1, -5])), None),
        (lambda x: total(np.asarray(x, float)), lambda g, x: g * np.exp(x) * [1, -5]),
        (total, lambda g, x: g * np.exp(x) * (x > -29)),
    ],
    ids=["the engine is under test", "the engine cannot run f", "it may be rounding"],
)
def test_otherwise_the_element_is_not_called_right(f, vjp):
    report = gradcheck(f, FAR_APART, vjp=vjp, names=["x"])
    assert report.unchecked == ("x[1]",) and str(report).startswith("Not checked: x[1].")


def test_a_faint_slope_is_measured_over_long_steps():
    with pytest.raises(GradientMismatch, match=r"at x\[1\] = -13"):
        gradcheck(
            mg.primitive(total, lambda g, out, x: g * np.exp(x) * np.sign(x)), np.array([13.0, -13.0]), names=["x"]
        )


def test_plain_zeros_count_as_checked():
    assert gradcheck(lambda x: mg.relu(x).max(), x5).unchecked == ()


def test_fuzz_counts_the_examples_that_were_partly_checked():
    tally = fuzz(lambda x: np.exp(x[0] + 40) + np.exp(x[1]), "x: 2 | 0..1", max_examples=3)
    assert tally.partly_checked == len(tally.reports) == 3 and tally.reports[0].unchecked == ("x[1]",)


def test_a_slight_gap_passes_with_its_size_and_cause():
    (note,) = gradcheck(np.tanh, x5, vjp=lambda g, x: 1.00005 * g * sech2(x)).notes
    assert "0.005%" in note and "log(p + 1e-7)" in note
    with pytest.raises(GradientMismatch, match="The gap is below 1%"):
        gradcheck(np.tanh, x5, vjp=lambda g, x: 1.00015 * g * sech2(x))


@pytest.mark.parametrize("seed", range(10))
def test_an_epsilon_in_a_softmax_loss_passes_where_terms_cancel_too(seed):
    rng = np.random.default_rng(seed)
    x, W, labels = rng.normal(size=(8, 6)), rng.normal(size=(6, 5)) / 3, np.eye(5)[rng.integers(5, size=8)]

    def loss(W):
        return -np.log((softmax(x @ W) * labels).sum(1) + 1e-7).mean()

    assert "below 0.01%" in str(gradcheck(loss, W, vjp=lambda g, W: g * x.T @ (softmax(x @ W) - labels) / 8))


@pytest.mark.parametrize("decimals", range(1, 9))
def test_rounding_to_decimals_has_slope_zero(decimals):
    gradcheck(lambda x: np.round(x, decimals), 3 * x5, vjp=lambda g, x: 0 * g)
    with pytest.raises((GradientMismatch, Inconclusive)):
        gradcheck(lambda x: np.round(x, decimals), 3 * x5, vjp=lambda g, x: g)


@pytest.mark.parametrize(
    ("f", "slope"),
    [(lambda x: np.round(255 * x) / 255, 0), (lambda x: np.sin(np.round(x, 3)), 0), (lambda x: x + np.round(x, 3), 1)],
)
def test_other_staircases_have_the_slope_between_their_steps(f, slope):
    assert not gradcheck(f, x5, vjp=lambda g, x: slope * g).unchecked
    with pytest.raises((GradientMismatch, Inconclusive)):
        gradcheck(f, x5, vjp=lambda g, x: (slope + 0.3) * g)


@pytest.mark.parametrize(("x", "mask"), [(x44, MASK), (x44 + MASK, 0 * x44)], ids=["apart", "already added"])
def test_a_mask_of_minus_infinity(x, mask):
    def f(x, mask):
        return softmax(x + mask)

    gradcheck(f, x, mask, vjp=lambda g, x, mask: 2 * softmax_vjp(g, x + mask))
    with pytest.raises(GradientMismatch):
        gradcheck(f, x, mask, vjp=lambda g, x, mask: 2 * softmax_vjp(g, np.maximum(x + mask, -5)))


def test_outputs_of_minus_infinity():
    def f(x):
        return np.log(softmax(x + MASK))

    assert "6 of f's outputs" in str(gradcheck(f, x44, vjp=lambda g, x: g - softmax(x + MASK) * g.sum(1)[:, None]))
    with pytest.raises(GradientMismatch):
        gradcheck(f, x44, vjp=lambda g, x: g - softmax(x) * g.sum(1)[:, None])


def test_a_gradient_that_leaks_into_a_masked_element_names_its_value():
    with pytest.raises(GradientMismatch, match=r"x\[1\] = -inf"):
        gradcheck(np.exp, np.array([1, -np.inf]), vjp=lambda g, x: g * np.exp(np.maximum(x, -5)))
