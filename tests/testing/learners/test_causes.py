"""Verdicts and causes, on generated files and on the shared ones."""

import json

import numpy as np
import pytest

import minigrad as mg
from minigrad.testing.learners import diagnose
from minigrad.testing.learners.courses import judging
from minigrad.testing.learners.courses.conventions import Book
from minigrad.testing.learners.courses.problem import draw
from minigrad.testing.learners.courses.simulator.sum_slips import Prediction
from tests.testing.learners.specimens import (
    AGAIN,
    LOOP,
    RETURN,
    SLOPES,
    STYLES,
    Bug,
    before,
    module,
    source,
)

pytestmark = pytest.mark.usefixtures("short_searches")

CELLS = ("rnn", "lstm")


def check(style, cell, *edits, **options):
    (result,) = diagnose(module(source(style, cell, *(Bug(None, edit) for edit in edits), **options))).checks
    return result


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("style", STYLES)
def test_right_files_pass(style, cell, dtype):
    result = check(style, cell, dtype=dtype)
    assert (result.ok, result.cell, result.convention, result.wrong, result.cause) == (True, cell, style, [], None)


def test_the_shared_files(shared, is_thorough):
    folder = shared / "cases" / "learners"
    answers = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    assert len(answers) == 24
    for name, answer in list(answers.items())[:: 1 if is_thorough else 12]:
        ok = answer["cause"] == "none"
        expected = answer | {"ok": ok, "cause": None if ok else answer["cause"]}
        (found,) = diagnose(folder / name).to_dict()["checks"]
        is_repaired = None not in (found.pop("line"), found.pop("repair"))
        assert (found, is_repaired) == (expected, not ok), name


@pytest.mark.parametrize("cell", CELLS)
def test_the_graph_without_slips_is_the_library_cell(cell):
    p = draw(cell, 2, 4, 5, 3)

    def loss(x, h0, *weights):
        state, step = ((h0, p.c0), mg.lstm_cell) if cell == "lstm" else (h0, mg.rnn_cell)
        return np.sum(mg.unroll(step, state, x, *weights)[1] * p.dhs)

    expected = mg.grad(loss, argnums=(0, 1, 2, 3, 4))(p.x, p.h0, p.Wx, p.Wh, p.b)
    for got, right in zip(Prediction(Book(cell, None), p).gradients().values(), expected, strict=True):
        np.testing.assert_allclose(got, right, rtol=1e-9)


def test_another_gate_order_is_worked_out():
    assert check("cs231n", "lstm", order="gofi").ok
    result = check("book", "lstm", {"dg, do, df, di": "do, dg, df, di"}, order="gofi")
    assert "stacks the gates as o, g, f, i, and forward has them as g, o, f, i" in str(result)
    assert "np.hstack([dzg, dzo, dzf, dzi])" in str(result)


def test_coursera_may_stack_the_input_first():
    flipped = {"W[len(a0):], W[:len(a0)]": "W[:len(x)], W[len(x):]"}
    assert check("coursera", "lstm", flipped, {"[dWh, dWx]": "[dWx, dWh]"}).ok
    assert check("coursera", "lstm", flipped).wrong == ["dWf", "dWi", "dWc", "dWo"]


def test_one_gate_copied_from_another_is_no_permutation():
    result = check("coursera", "lstm", before("    return gradients", "gradients['dWf'] = gradients['dWi']"))
    assert (result.wrong, result.causes) == (["dWf"], [])


@pytest.mark.parametrize(
    "edits, causes",
    [
        ([{" + dh_back": ""}, {"dc_next + ": ""}], ["hidden-carry-dropped", "cell-carry-dropped"]),
        ([{"tc**2": "c**2"}, {"df, dg": "dg, df"}], ["tanh-of-cell", "gates-permuted"]),
        ([{SLOPES["o"]: ""}, {"dWh += ": "dWh = "}], ["gate-derivative-missing", "overwritten-not-accumulated"]),
        ([{LOOP: "range(T - 1, 0, -1)"}, {"db += ": "db = "}], ["loop-bounds", "overwritten-not-accumulated"]),
        (
            [{"h_prev.T": "h.T"}, before(RETURN, "dWh = dWh.clip(-5, 5)")],
            ["state-off-by-one", "clipped-inside-backward"],
        ),
        (
            [{" + dh_back": ""}, {"dc_next + ": ""}, {SLOPES["g"]: AGAIN["g"]}],
            ["derivative-of-activated", "hidden-carry-dropped", "cell-carry-dropped"],
        ),
    ],
)
def test_slips_that_reproduce_the_numbers_together_are_all_named(edits, causes):
    result = check("book", "lstm", *edits)
    assert (result.cause, sorted(result.causes)) == (None, sorted(causes))
    assert all(f"Cause: {cause}" in str(result) for cause in causes)


@pytest.mark.parametrize("style, name", [("book", "Wh"), ("cs231n", "Wh"), ("coursera", "Waa")])
def test_a_write_into_the_callers_weights_is_named_however_small(style, name):
    result = check(style, "rnn", before(RETURN, "Wh -= 1e-6 * dWh"))
    assert (result.ok, result.wrong, result.cause) == (False, [], "mutates-input")
    assert f"writes into {name}," in str(result)


def test_a_mutation_does_not_explain_wrong_numbers():
    result = check("cs231n", "rnn", {"caches[t])": "caches.pop())", "(1 - h**2)": "(1 - h)"})
    assert (result.cause, result.causes) == (None, ["mutates-input"])


@pytest.mark.parametrize(
    "style, edit, wrong, words",
    [
        ("book", {SLOPES["i"]: " * i"}, None, "at step t = 4, going back from t = 4, in gate i."),
        (
            "cs231n",
            {"dc_prev = dc * f": "dc_prev = dc * i"},
            None,
            "t = 3, going back from t = 4, in gates i, f and g.",
        ),
        ("coursera", {"dc_prev = dc * f": "dc_prev = dc * i"}, None, "dc_prev = dc * f"),
        ("cs231n", {" + dh_back": " + dh_back * (t != 31)"}, None, "at step t = 31"),
        ("book", {"dWh += ": "dWh += 0.9995 * "}, ["dWh"], "0.9995 times the right one"),
        ("book", {"+= dWx_t": "+= dWx_t * (t != 2)"}, ["dWx"], "as soon as step t = 2"),
        ("cs231n", before(RETURN, "db[H : 2 * H] = 0"), ["db"], "in gate f\n"),
        (
            "cs231n",
            before(RETURN, "db = db[None]"),
            ["db"],
            "the right numbers, but shape (1, 12), where (12,) belongs",
        ),
        ("cs231n", before(RETURN, "dh0 = None"), ["dh0"], "not returned"),
        ("book", {"mine[...] = grad": "mine += grad"}, ["dWx", "dWh", "db"], "depends on earlier calls"),
    ],
)
def test_an_unknown_cause_is_located(monkeypatch, is_thorough, style, edit, wrong, words):
    if not is_thorough:  # the search for a cause is slowest where it fails, and the unlisted bugs above test that
        monkeypatch.setattr(judging, "explain", lambda convention, trials: None)
    result = check(style, "lstm", edit)
    assert (result.ok, result.causes, result.wrong) == (False, [], wrong or result.wrong)
    assert words in str(result)


@pytest.mark.parametrize(
    "style, edit, words",
    [
        ("cs231n", {"np.tanh(zg)": "sigmoid(zg)"}, "wrong from step t = 0"),
        ("coursera", {"h, c, cache = step": "h, _, cache = step"}, "wrong from step t = 1"),
        ("book", {"self.h, self.c = h, c": "self.h = h"}, "not from the cell state that it is given"),
    ],
)
def test_the_forward_pass_is_checked_first(style, edit, words):
    result = check(style, "lstm", edit, {"dc_next + ": ""})
    assert (result.ok, result.wrong, result.causes) == (False, [], [])
    assert words in str(result)
