import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass, replace

import numpy as np
import pytest

import minigrad as mg
from minigrad.engine.tensor import value_of
from minigrad.testing import GradientMismatch, Inconclusive, gradcheck
from tests.testing.corpus import RIGHT, UNDECIDABLE, WRONG, bump, normal, pointwise, x5, x34


def run(case):
    f, vjp, *args = case
    return gradcheck(f, *args, vjp=vjp)


def failure(case, kind=GradientMismatch):
    with pytest.raises(kind) as caught:
        run(case)
    return caught.value


@pytest.mark.parametrize("name", RIGHT)
def test_awkward_but_right_passes(name):
    assert "The gradient is right" in str(run(RIGHT[name]))


@pytest.mark.parametrize("name", WRONG)
def test_planted_bug_is_caught(name):
    assert isinstance(failure(WRONG[name]), AssertionError)


@pytest.mark.parametrize("name", UNDECIDABLE)
def test_what_cannot_be_checked_does_not_pass(name):
    reasons = {"random": "random", "NaN": "finite", "infinite": "finite", "drowned": "lost in the rounding"}
    message = str(failure(UNDECIDABLE[name], Inconclusive))
    assert all(reason in message for word, reason in reasons.items() if word in name)


PATTERNS = {
    "0.05%": ["constant factor 1.0005"],
    "0.02%": ["constant factor 1.0002"],
    "small beside large": ["constant factor 0.5 (1/2)"],
    "gradients swapped": ["the sign is reversed"],
    "transposed result": ["the gradient is transposed"],
    "missing transpose": ["a transpose is missing"],
    "= for +=": ["only row 2", "np.add.at"],
    "0.05% in one of 300": ["only this one element"],
    "leak left out": ["gives 0", "exactly where x < 0"],
    "ignores the upstream gradient": ["upstream gradient is all ones,"],
    "right for one-hot": ["all ones or one-hot"],
    "right for positive": ["the sign is reversed", "positive"],
    "right for small": ["upstream gradient is small"],
    "wrong primitive": [],
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_failure_names_its_patterns_and_no_others(name):
    found = [row for row in str(failure(WRONG[name])).splitlines() if row.startswith("Pattern")]
    assert len(found) == len(PATTERNS[name])
    assert all(pattern in row for pattern, row in zip(PATTERNS[name], found))


def test_a_failure_names_the_element_both_values_and_the_uncertainty():
    def vjp(g, p, b):
        return {"W": [g * np.where(p["W"][0] == 3, 7, 2)]}, 0.0

    error = failure((lambda p, b: 2 * p["W"][0].sum() + b, vjp, {"W": [np.array([[1.0, 2], [3, 4]])]}, 0.5))
    assert (error.argument, error.index) == ("p['W'][0]", (1, 0))
    title, claimed, measured, *rest = str(error).splitlines()
    assert "p['W'][0][1, 0] = 3" in title and rest[-1] == "Also wrong: b."
    value, sign, uncertainty = measured.split()[-3:]
    assert float(claimed.split()[-1]) / float(value) == pytest.approx(3.5)
    assert sign == "±" and 0 < float(uncertainty) < 1e-9


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("broadcasting not undone", "sum its gradient"),
        ("changes the upstream gradient", "changed its input, the upstream gradient"),
        ("changes its argument", "changed its input, x"),
        ("changes what f saved", "A second backward pass"),
        ("NaN", "is NaN"),
        ("tie counted twice", "tied elements"),
        ("backward raises", "raised ValueError"),
    ],
)
def test_other_faults_are_named(name, text):
    assert text in str(failure(WRONG[name]))


def test_a_backward_pass_that_changes_a_closed_over_weight():
    w = x5.copy()
    assert "something that f reads" in str(failure((lambda x: x * w, lambda g, x: (np.multiply(g, w, out=w),), x5)))


def test_the_callers_arrays_and_the_global_generator_are_left_alone():
    f, vjp, x = WRONG["changes its argument"]
    before, state = x.copy(), np.random.get_state()[1:3]
    failure((f, vjp, x))
    np.testing.assert_equal((x, np.random.get_state()[1:3]), (before, state))


def test_nested_arguments_and_outputs():
    Pair = namedtuple("Pair", "w scale")

    def f(p, x, steps, label):
        return {"y": np.tanh(x @ p["layer"].w) * p["layer"].scale * steps, "rest": (x.sum(), x.argmax())}

    report = gradcheck(f, {"layer": Pair(x34.T, 0.5), "unused": None}, mg.tensor(x34), 3, "text", order=2)
    assert list(report.uncertainty) == ["p['layer'][0]", "p['layer'][1]", "x"]


def test_lenient_forms():
    assert gradcheck(np.sin, [0.5, 1], vjp=lambda g, x: g * np.cos(x)).uncertainty["x"] < 1e-5
    assert gradcheck(lambda n, x: n * x, 3, x5, vjp=lambda g, n, x: (n * g,)).notes == ()


def test_second_order():
    sin = mg.primitive(np.sin, lambda g, out, x: g * np.cos(value_of(x)))
    gradcheck(sin, x5)
    with pytest.raises(GradientMismatch, match="second-order"):
        gradcheck(sin, x5, order=2)
    gradcheck(np.sin, x5, vjp=lambda g, x: (g * np.cos(x),), order=3)


def test_one_wrong_element_in_a_large_array_is_found():
    x, calls = normal((500, 500)), []

    def f(x):
        calls.append(1)
        return np.einsum("ij,ij", x, x)

    assert "random projections" in run((f, lambda g, x: (2 * g * x,), x)).notes[0]
    assert len(calls) < 300
    error = failure((f, lambda g, x: (2 * g * x + 0.01 * g * np.eye(1, x.size, 161 * 500 + 233).reshape(x.shape),), x))
    assert error.index == (161, 233)


@pytest.mark.parametrize("at", range(5, 5000, 700))
def test_an_error_of_half_a_permille_in_one_of_thousands_is_found(at):
    x = np.sin(np.arange(5000.0))
    assert failure(pointwise(np.exp, lambda x: np.exp(x) * bump(5000, at, 5e-4), x)).index == (at,)


def test_an_error_in_f_is_the_callers_to_see():
    with pytest.raises(KeyError, match="bias"):
        gradcheck(lambda p: p["W"] + p["bias"], {"W": x5})
    with pytest.raises(TypeError, match="needs a function or a layer first"):
        gradcheck(x5, np.sin)


def test_hypothesis_is_not_loaded():
    code = "import sys; from minigrad.testing import diagnose, gradcheck; sys.exit('hypothesis' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("seed", [29, 498])
def test_saturated_gates_raise_no_false_alarm(seed):
    rng = np.random.default_rng(seed)
    shapes = (1, 3), (1, 4, 4), (4, 9), (3, 9), (9,)
    args = [rng.normal(size=shape) * 10 ** rng.uniform(-1, 1.2, shape) for shape in shapes]
    gradcheck(lambda *args: mg.unroll(mg.gru_cell, *args)[1], *args)


def test_a_vjp_with_one_argument_for_each_output():
    def f(x):
        return np.sin(x), np.cos(x)

    gradcheck(f, x5, vjp=lambda dsin, dcos, x: dsin * np.cos(x) - dcos * np.sin(x))
    gradcheck(f, x5, vjp=lambda g, x, unused=0: g[0] * np.cos(x) - g[1] * np.sin(x))


def test_a_mismatch_says_which_output_it_came_through():
    case = (lambda x: {"a": 2 * x, "n": 1, "b": x.sum()}, lambda g, x: 2 * g["a"] - g["b"], x5)
    assert "  came through        output['b']" in str(failure(case)).splitlines()


@pytest.mark.parametrize("constant", [["y"], [1], "y"])
def test_a_constant_reaches_f_as_a_plain_array(constant):
    report = gradcheck(lambda x, y: x * np.asarray(y, float), x5, x5, constant=constant, order=2)
    assert list(report.uncertainty) == ["x"] and "Held constant: y." in report.notes


def test_an_unknown_constant():
    with pytest.raises(ValueError, match=r"arguments \(x\), not 'y'"):
        gradcheck(np.sin, x5, constant=["y"])


@pytest.mark.parametrize(
    ("like", "text"),
    [
        (lambda x: (np.sin(x) * 1.0001, x.argmax()), r"at output\[0\]\[0\]"),
        (lambda x: (np.sin(x), x.argmin()), r"at output\[1\]:"),
        (lambda x: (np.sin(x)[None], x.argmax()), r"has shape \(5,\)"),
        (np.sin, "the reference returns output"),
    ],
)
def test_values_are_held_to_a_reference(like, text):
    def f(x):
        return np.sin(x), x.argmax()

    gradcheck(f, np.float32(x5), like=f)
    with pytest.raises(GradientMismatch, match=text):
        gradcheck(f, x5, like=like)


def test_an_overflow_that_the_reference_avoids_is_a_mismatch():
    with pytest.raises(GradientMismatch, match=r"f +inf"):
        gradcheck(lambda x: np.log(1 + np.exp(x)), np.array([800.0]), like=lambda x: np.logaddexp(0, x))


def test_a_dataclass_has_its_float_fields_checked():
    @dataclass
    class Power:
        W: np.ndarray
        n: int
        name: str

    def f(p):
        return p.W**p.n * len(p.name)

    p = Power(x5, 3, "ab")
    assert list(gradcheck(f, p).uncertainty) == ["p.W"]
    gradcheck(f, p, vjp=lambda g, p: replace(p, W=6 * g * p.W**2))
    assert failure((f, lambda g, p: {"W": 3 * g * p.W**2}, p)).argument == "p.W"
