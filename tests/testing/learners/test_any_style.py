"""Code in no course's style is checked against its own forward pass, and the line to change is found."""

import json

import pytest

from minigrad import InputError
from minigrad.testing import diagnose
from tests.testing.learners import styles
from tests.testing.learners.specimens import source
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


def repaired(text, result):
    lines = text.split("\n")
    for change in reversed(result.changes):
        assert lines[change.line - 1] == change.before
        lines[change.line - 1] = change.after
    return "\n".join(lines)


@pytest.mark.parametrize("style", STYLES)
def test_right_code_passes_with_every_weight_checked(check, style):
    result = check(HEADER + STYLES[style][0])
    assert (result.ok, result.line, result.repair) == (True, None, None)
    assert "ot checked:" not in str(result)


@pytest.mark.parametrize("style, right, slip, cause", SLIPS)
def test_a_slip_is_named_and_its_line_repaired(check, style, right, slip, cause):
    original = HEADER + STYLES[style][0]
    assert original.count(right) == 1
    text = original.replace(right, slip)
    result = check(text)
    assert (result.ok, result.cause) == (False, cause)
    assert result.line == original[: original.index(right)].count("\n") + 1
    assert f"+ {result.repair.strip()}" in str(result)
    assert check(repaired(text, result)).ok


@pytest.mark.parametrize(
    "style, words",
    [
        ("script", "line 35 clips the gradients"),
        ("separate functions", "clips the gradients"),
        ("truncated", "stops going back after some steps"),
        ("adagrad", "What it then does with them was not checked"),
        ("peepholes", "not the course's plain LSTM"),
    ],
)
def test_what_was_left_out_is_said(check, style, words):
    assert words in str(check(HEADER + STYLES[style][0]))


def test_a_weight_with_no_gradient_is_not_passed_in_silence(check):
    result = check(HEADER + styles.UPDATES.replace("self.Wh -= ", "unused = ").replace("dWh", "total"))
    assert "Not checked: no gradient was found for Wh." in str(result)


def test_several_slips_are_mended_one_after_another(check):
    text = HEADER + styles.SCRIPT.replace(" + dhnext", "").replace("dbh += ", "dbh = ").replace(" ** 2", "")
    result = check(text)
    assert (len(result.changes), result.line, result.cause) == (3, None, None)
    assert check(repaired(text, result)).ok


def test_a_missing_line_is_written(check):
    text = HEADER + styles.SCRIPT.replace("        dhnext = np.dot(Whh.T, dz)\n", "")
    result = check(text)
    assert result.repair.endswith("\n        dhnext = Whh.T @ dz") and result.cause == "hidden-carry-dropped"


def test_an_edit_that_loops_for_ever_is_stopped(check):
    counting = "t = len(inputs)\n    while t > 0:\n        t -= 1"
    text = styles.SCRIPT.replace("for t in reversed(range(len(inputs))):", counting).replace(" + dhnext", "")
    assert check(HEADER + text).cause == "hidden-carry-dropped"


def test_code_that_needs_square_weights_is_told_so(check):
    result = check(source("book", "rnn").replace("(N, T, len(Wx))", "(N, T, H)"))
    assert not result.ok and result.error is None
    assert "only when the input size D equals the hidden size H" in str(result)


def test_a_notebook_is_read_with_its_magics(check):
    cells = ["%matplotlib inline\n!pip install numpy\n%%time", HEADER, styles.ONE_STEP.replace("dz.sum(", "dz.mean(")]
    notebook = {"cells": [{"cell_type": "code", "source": cell.splitlines(keepends=True)} for cell in cells]}
    result = check(json.dumps(notebook), "mine.ipynb")
    assert result.line == 19 and "mine.ipynb, cell 3, line 19" in str(result)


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


def test_the_shared_files(shared):
    folder = shared / "cases" / "styles"
    for name, answer in json.loads((folder / "answers.json").read_text(encoding="utf-8")).items():
        if answer["truth"] == "unwritten":
            with pytest.raises(InputError, match="placeholder"):
                diagnose(folder / name)
        elif not name.startswith("gradcheck"):
            (result,) = diagnose(folder / name).checks
            assert result.ok == (answer["truth"] == "right"), name
            assert result.line in answer.get("lines", [result.line]), name
