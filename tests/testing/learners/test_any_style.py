"""Code in no course's style is checked against its own forward pass, and the line to change is found."""

import ast
import json
import re

import pytest

from minigrad import InputError
from minigrad.testing import diagnose
from minigrad.testing.learners.repair import search
from tests.testing.learners import styles
from tests.testing.learners.specimens import repaired, source
from tests.testing.learners.styles import HEADER, STYLES

SLIPS = [(name, *slip) for name, (_, slips) in STYLES.items() for slip in slips]


@pytest.fixture
def check(tmp_path):
    def check(text, name="mine.py"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        (result,) = diagnose(tmp_path / name).checks
        assert (tmp_path / name).read_text(encoding="utf-8") == text
        return result

    return check


def same_code(one, other):
    return ast.dump(ast.parse(one.replace("print ", ""))) == ast.dump(ast.parse(other.replace("print ", "")))


LEFT_OUT = {
    "script": "line 35 clips the gradients",
    "separate functions": "clips the gradients",
    "truncated": "stops going back after some steps",
    "adagrad": "What it then does with them was not checked",
    "peepholes": "not the course's plain LSTM",
}


@pytest.mark.parametrize("style", STYLES)
def test_right_code_passes_with_every_weight_checked_and_says_what_was_left_out(check, style):
    result = check(HEADER + STYLES[style][0])
    assert (result.ok, result.line, result.repair) == (True, None, None)
    assert "ot checked:" not in str(result) and LEFT_OUT.get(style, "") in str(result)


@pytest.mark.parametrize("style, right, slip, cause", SLIPS)
def test_a_slip_is_named_and_its_line_repaired(check, style, right, slip, cause):
    original = HEADER + STYLES[style][0]
    assert original.count(right) == 1
    text = original.replace(right, slip)
    result = check(text)
    assert (result.ok, result.cause) == (False, cause)
    assert result.line == original[: original.index(right)].count("\n") + 1
    assert re.search(rf"\+ +{re.escape(result.repair.splitlines()[-1].strip())}", str(result))
    assert same_code(repaired(text, result), original) or check(repaired(text, result)).ok


def test_a_repair_for_a_changed_course_cell_also_points_at_the_forward_pass(check):
    result = check(source("cs231n", "rnn").replace("h = np.tanh(", "h = ("))
    assert result.changes and "If you meant the plain RNN" in str(result) and "h = tanh(" in str(result)


def test_a_weight_with_no_gradient_is_not_passed_in_silence(check):
    result = check(HEADER + styles.UPDATES.replace("self.Wh -= ", "unused = ").replace("dWh", "total"))
    assert "Not checked: no gradient was found for Wh." in str(result)


def test_several_slips_are_mended_one_after_another(check, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 0)  # no single edit will do
    text = HEADER + styles.SCRIPT.replace(" + dhnext", "").replace("dbh += ", "dbh = ").replace(" ** 2", "")
    result = check(text)
    assert (len(result.changes), result.line, result.cause) == (3, None, None)
    assert check(repaired(text, result)).ok


def test_a_missing_line_is_written(check):
    text = HEADER + styles.SCRIPT.replace("        dhnext = np.dot(Whh.T, dz)\n", "")
    result = check(text)
    assert result.repair.endswith("\n        dhnext = Whh.T @ dz") and result.cause == "hidden-carry-dropped"


@pytest.mark.parametrize("start, carry", [("    dhnext = np.zeros_like(hprev)\n", "dhnext"), ("", "dh_later")])
def test_a_carry_that_is_neither_added_nor_set_is_threaded_through_the_loop(check, start, carry):
    text = HEADER + styles.SCRIPT.replace("    dhnext = np.zeros_like(hprev)\n", start)
    text = text.replace(" + dhnext", "").replace("        dhnext = np.dot(Whh.T, dz)\n", "")
    result = check(text)
    assert result.cause == "hidden-carry-dropped" and f"+ {carry} = Whh.T @ dz" in str(result)
    assert check(repaired(text, result)).ok


def test_an_edit_that_loops_for_ever_is_stopped(check):
    counting = "t = len(inputs)\n    while t > 0:\n        t -= 1"
    text = styles.SCRIPT.replace("for t in reversed(range(len(inputs))):", counting).replace(" + dhnext", "")
    assert check(HEADER + text).cause == "hidden-carry-dropped"


@pytest.mark.usefixtures("short_searches", "no_repairs")
def test_code_that_needs_square_weights_is_told_so(check):
    result = check(source("book", "rnn").replace("(N, T, len(Wx))", "(N, T, H)"))
    assert not result.ok and result.error is None
    assert "only when the input size D equals the hidden size H" in str(result)


def test_a_notebook_is_read_with_its_magics(check):
    cells = ["%matplotlib inline\n!pip install numpy\n%%time", HEADER, styles.ONE_STEP.replace("dz.sum(", "dz.mean(")]
    cells.append("%%bash\nnp=1")
    notebook = {"cells": [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]}
    result = check(json.dumps(notebook), "mine.ipynb")
    assert result.line == 19 and "mine.ipynb, cell 3, line 19, in lstm_step_backward" in str(result)


@pytest.mark.usefixtures("no_repairs")
def test_the_lines_that_say_what_to_call_work_when_filled_in(check):
    text = HEADER + styles.STEP_BY_STEP.replace("(self, x)", "(self, row)").replace("self.xs.append(x)", "x = row.data")
    text = text.replace("x = row.data", "x = row['features']; self.xs.append(x)")
    with pytest.raises(InputError) as refusal:
        check(text)
    lines = str(refusal.value).split(":\n\n")[1].replace("\n    ", "\n").strip()
    lines = lines.replace("input_dim=...", "2").replace("hidden_dim=...", "3")
    lines = lines.replace("row = ...", "row = {'features': np.ones(2)}").replace(
        "backward(deltas)", "backward([deltas])"
    )
    assert check(f"{text}\n{lines}\n").ok
    assert not check(f"{text}\n{lines}\n".replace("** 2)\n            self", "** 3)\n            self")).ok


def test_lines_that_were_added_already_are_not_asked_for_again(check):
    with pytest.raises(InputError, match=r"(?s)^(?!.*add these lines).*must return the loss as one number"):
        check("def minigrad_check():\n    return 1.0")


def test_gradients_under_the_weights_keys_are_matched_by_key(check):
    asked = "P, x = init_params(2, 3, 1), np.ones((2, 3, 2))\ndef minigrad_check():\n"
    asked += "    y, h, tape = forward(P, x)\n    return np.sum(y**2) / 2, backward(P, y, 0 * y, h, tape)\n"
    swapped = styles.NOTEBOOK.replace("    return G", '    return G | {"Uf": G["Ug"], "Ug": G["Uf"]}')
    assert check(HEADER + swapped + asked).wrong == ["result[1]['Uf']", "result[1]['Ug']"]


@pytest.mark.parametrize("slip, words", [("t * 0 + 0.5", "wrong for a sequence"), ("t + 1", "right for a sequence")])
def test_a_slip_with_no_repair_is_placed_within_a_step_or_between_steps(check, no_repairs, slip, words):
    assert words in str(check(HEADER + styles.SCRIPT.replace("dbh += dz", f"dbh += dz * ({slip})")))


def test_one_step_is_not_judged_on_a_sequence_that_happens_to_fit(check):
    """With T as large as H, these products also run on a sequence, whose gradients they do not give."""
    text = """
def rnn_step_forward(x, prev_h, Wx, Wh, b):
    h = np.tanh(b + x @ Wx + prev_h @ Wh)
    return h, (x, prev_h, Wx, Wh, h)

def rnn_step_backward(given, kept):
    x, prev_h, Wx, Wh, h = kept
    dz = given * (1 - h**2)
    return dz @ Wx.T, dz @ Wh.T, x.T @ dz, prev_h.T @ dz, dz.sum(0)
"""
    assert check(HEADER + text).ok


def test_a_finished_step_is_checked_while_the_loop_is_a_stub(tmp_path):
    stubs = "def lstm_forward(x, h0, Wx, Wh, b):\n    pass\ndef lstm_backward(dh, cache):\n    pass"
    (tmp_path / "mine.py").write_text(HEADER + styles.ONE_STEP + stubs, encoding="utf-8")
    diagnosis = diagnose(tmp_path / "mine.py")
    assert [(c.title, c.ok) for c in diagnosis.checks] == [("lstm_step_forward and lstm_step_backward", True)]
    assert "The LSTM was not checked" in diagnosis.notes[0]


@pytest.mark.parametrize("cases", ["styles", "more_styles"])
def test_the_shared_files(shared, is_thorough, cases):
    """Other tests cover the slips of the wrong ones, which are slow, so only the thorough profile runs those."""
    folder = shared / "cases" / cases
    for name, answer in json.loads((folder / "answers.json").read_text(encoding="utf-8")).items():
        if answer["truth"] == "unwritten":
            with pytest.raises(InputError, match="placeholder"):
                diagnose(folder / name)
        elif name == "step_objects_ok.py":
            with pytest.raises(InputError, match="minigrad_check"):
                diagnose(folder / name)
        elif not name.startswith("gradcheck") and (is_thorough or answer["truth"] == "right"):
            (result,) = diagnose(folder / name).checks
            assert result.ok == (answer["truth"] == "right"), name
            assert "lines" not in answer or result.changes[0].line in answer["lines"], name


BATCHED = """
def rnn_forward(xs, Wx, Wh, b):
    hs = [np.zeros((len(xs), len(Wh)))]
    for t in range(xs.shape[1]):
        hs.append(np.tanh(xs[:, t] @ Wx + hs[-1] @ Wh + b))
    return np.stack(hs[1:], axis=1)

def rnn_backward(dhs, xs, Wx, Wh, b):
    hs = rnn_forward(xs, Wx, Wh, b)
    dxs, dWx, dWh, db, ds = [], np.zeros_like(Wx), np.zeros_like(Wh), np.zeros_like(b), 0
    for t in reversed(range(xs.shape[1])):
        da = (dhs[:, t] + ds) * (1 - hs[:, t] ** 2)
        dxs.insert(0, da @ Wx.T)
        dWx += xs[:, t].T @ da
        share = hs[:, t - 1].T @ da * (t > 0)
        dWh += share
        db += da.sum(axis=0)
        ds = da @ Wh.T
    return np.stack(dxs, axis=1), dWx, dWh, db
"""


@pytest.mark.parametrize(
    "line, slip, right",
    [
        ("da.sum(axis=0)", "da.sum(axis=1)", "da.sum(axis=0)"),
        ("da.sum(axis=0)", "np.sum(da, -1)", "np.sum(da, 0)"),
        ("da.sum(axis=0)", "da.sum()", "da.sum(axis=0)"),
        ("(dxs, axis=1)", "(dxs, axis=0)", "(dxs, axis=1)"),
    ],
)
def test_a_wrong_axis_is_repaired_as_one(check, line, slip, right):
    result = check(HEADER + BATCHED.replace(line, slip))
    assert result.cause == "wrong-axis" and right in result.repair and "product" not in str(result)


def test_a_transposed_result_is_not_blamed_on_a_product(check):
    result = check(
        HEADER + BATCHED.replace("hs[:, t - 1].T @ da * (t > 0)", "np.einsum('ni,nj->ji', hs[:, t - 1], da * (t > 0))")
    )
    assert result.repair and "product" not in str(result)
