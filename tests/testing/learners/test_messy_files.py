"""Files as learners really leave them."""

import os
import sys

import numpy as np
import pytest

from minigrad import InputError
from minigrad.testing.learners import diagnose, loading
from tests.testing.learners.specimens import Bug, module, source

pytestmark = pytest.mark.usefixtures("short_searches", "no_repairs")

RNN = source("cs231n", "rnn")
LSTM = source("cs231n", "lstm")
WITHOUT_SIGMOID = LSTM.replace("def sigmoid", "def unused")
SIGMOID = "import numpy as np\ndef sigmoid(z):\n    return 1 / (1 + np.exp(-z))\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="course/week/mine.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def verdicts(path):
    return [(check.cell, check.ok) for check in diagnose(path).checks]


@pytest.mark.parametrize(
    "demo, note",
    [
        ("print('hello'); import os, sys; os.write(1, b'raw'); print('x', file=sys.stderr)", None),
        ("import sys, io; sys.stdout = io.TextIOWrapper(sys.stdout.detach()); print('学')", None),
        ("import argparse; argparse.ArgumentParser().parse_args()", None),
        ("import os; assert os.environ['MPLBACKEND'] == 'agg' and os.path.exists('mine.py')", None),
        ("if __name__ == '__main__':\n    1 / 0", None),
        ("import warnings; warnings.warn('old')", None),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        ("name = input('who? ')", "EOFError"),
        ("get_ipython().run_line_magic('matplotlib', 'inline'); display(1)", None),
        ("np.save('weights', 1)", "passed over, because a script may not change files"),
        ("import not_a_package, numpy as np", "No module named 'not_a_package'"),
        ("while True:\n    try:\n        input()\n    except:\n        pass", "was stopped"),
    ],
)
def test_a_demo_before_or_after_does_not_matter(write, capfd, monkeypatch, demo, note):
    monkeypatch.setattr(loading, "DEMO_SECONDS", 0.05)
    diagnosis = diagnose(write(f"import numpy as np\n{demo}\n{RNN}\n{demo}\n"))
    assert diagnosis.ok and len(diagnosis.checks) == 1
    assert [note in text for text in diagnosis.notes] == ([True, True] if note else [])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + RNN.encode(),
        RNN.replace("\n", "\r\n").encode(),
        f"# coding: gbk\n# 反向传播\n{RNN}".encode("gbk"),
        f"from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass A:\n    a: B\n{RNN}",
        RNN.encode("utf-16"),
        f"# dérivée\n{RNN}".encode("cp1252"),
    ],
    ids=["bom", "crlf", "gbk", "future", "utf16", "cp1252"],
)
def test_any_usual_encoding_is_read(write, content):
    diagnosis = diagnose(write(content))
    assert diagnosis.ok and not diagnosis.notes


@pytest.mark.parametrize("name", ["numpy.py", "copy.py", "minigrad.py", "my rnn (2).v1.py", "rnn.txt"])
def test_any_file_name_will_do(write, name):
    assert verdicts(write(f"import copy; copy.deepcopy\n{RNN}", name)) == [("rnn", True)]


@pytest.mark.parametrize(
    "helper, statement",
    [
        ("course/week/rnn_utils.py", "from rnn_utils import *"),
        ("course/week/click.py", "from click import sigmoid"),
        ("course/rnn_utils.py", "import rnn_utils as u; sigmoid = u.sigmoid"),
        ("course/common/functions.py", "import sys; sys.path.append('..'); from common.functions import sigmoid"),
        ("course/common/functions.py", "import common.functions; sigmoid = common.functions.sigmoid"),
        ("course/common/functions.py", "from common import functions; sigmoid = functions.sigmoid"),
        ("course/week/layers.py", "from course.week.layers import *"),
        ("course/week/layers.py", "from .layers import sigmoid"),
        ("course/layers.py", "from .. import layers; sigmoid = layers.sigmoid"),
        ("course/week/lib/extra.py", "import sys; sys.path.insert(0, 'lib'); from extra import gone, sigmoid"),
    ],
)
def test_helpers_are_found_even_if_their_own_demos_crash(write, helper, statement):
    write(f"import not_a_package\n{SIGMOID}1 / 0\n", helper)
    assert verdicts(write(f"{statement}\n{WITHOUT_SIGMOID}")) == [("lstm", True)]


def test_a_failure_that_follows_from_another_gets_no_note(write):
    diagnosis = diagnose(write(f"from gone import bar\n{RNN}\nsteps = bar(3)\nprint(steps)\nprint(other)"))
    first, second = diagnosis.notes
    assert "No module named 'gone'" in first and "'other' is not defined" in second


@pytest.mark.usefixtures("own_process")
def test_nothing_is_left_behind(write, tmp_path):
    helper = write(SIGMOID, "course/week/utils.py")
    script = "from utils import *\nimport os, sys\nsys.path.append('..'); os.chdir('..'); np.random.seed(0)\n"
    path = write(f"{script}np.seterr(all='raise'); np.set_printoptions(precision=1)\n{WITHOUT_SIGMOID}")

    def state():
        ours = [name for name in sys.modules if "utils" in name or "learner_" in name]
        numpy = np.random.get_state()[1].tolist(), np.geterr(), np.get_printoptions()
        return ours, numpy, list(sys.path), os.getcwd(), sys.stdout, sorted(tmp_path.rglob("*"))

    np.random.rand()
    earlier = state()
    assert diagnose(path).ok
    assert state() == earlier
    helper.write_text(SIGMOID.replace("-z", "+z"), encoding="utf-8")
    assert not diagnose(path).ok


def test_an_rnn_and_an_lstm_get_a_verdict_each(write):
    wrong = source("book", "lstm", Bug(None, {"dc_next + ": ""})).replace("step_", "cell_").replace("run_", "all_")
    diagnosis = diagnose(write(RNN + wrong))
    assert not diagnosis.ok
    assert [(c.convention, c.cause) for c in diagnosis.checks] == [("cs231n", None), ("book", "cell-carry-dropped")]


FORWARD = "def lstm_forward(x, h0, Wx, Wh, b):\n    "
BACKWARD = "def lstm_backward(dh, cache):\n    "


@pytest.mark.parametrize(
    "stub",
    [
        FORWARD + "pass",
        FORWARD + "return None, None",
        FORWARD + "raise NotImplementedError",
        FORWARD + "N, T, D = None",
        FORWARD + "h, c = lstm_step_forward(x)\ndef lstm_step_forward(x):\n    pass",
        "class TimeLSTM:\n    def __init__(self, Wx, Wh, b): pass\n    def forward(self, xs): pass",
        BACKWARD + "pass",
    ],
)
def test_a_stub_is_noted_and_the_rest_is_checked(write, stub):
    diagnosis = diagnose(write(f"{RNN}\n{stub}\n"))
    assert [(check.cell, check.ok) for check in diagnosis.checks] == [("rnn", True)]
    assert "not checked" in diagnosis.notes[0]


@pytest.mark.parametrize(
    "backward",
    [
        "return None, None, None, None, None",
        "for t in range(2):\n        gradients = None\n        dx = gradients['dxt']\n    gradients = {}",
    ],
    ids=["returns None", "blank in the loop"],
)
def test_a_file_of_stubs_is_no_pass(write, backward):
    forward_only = LSTM.replace("def step_backward", "def unused").replace("def run_backward", "def spare")
    with pytest.raises(InputError, match=r"no finished backward pass(.|\n)*The LSTM was not checked"):
        diagnose(write(forward_only.replace("reversed", "list") + BACKWARD + backward))


@pytest.mark.parametrize(
    "text, note",
    [
        (f"from rnn_utils import *\n{WITHOUT_SIGMOID}", "sigmoid is not defined, so the usual one was used"),
        (LSTM.replace("np.float64", "np.float_").replace("range(", "xrange("), None),
        (LSTM.replace("(z):", "(z: np.gone):"), None),
        (LSTM.replace("    dh0 = dh_back", "    dh0 = dh_back\n    if 0: print 'db is %s' % (\n    db)"), None),
        (f"{LSTM}try:\n    pass\nexcept OSError, error:\n    raise OSError, 'old'\n", None),
        (f"def broken(:\n    pass\n{LSTM}", "mine.py, line 1: SyntaxError"),
        (LSTM.replace("\n        dWx +=", "\n\tdWx +="), None),
        (LSTM.replace("    dz = ", "\xa0\xa0\xa0\xa0dz\xa0= "), None),
        (LSTM.replace("import numpy", "import cupy"), "NumPy stood in for CuPy"),
    ],
    ids=["helper", "old names", "annotation", "print", "except", "syntax", "tabs", "nbsp", "cupy"],
)
def test_old_or_incomplete_code_is_taken_as_it_is(write, text, note):
    diagnosis = diagnose(write(text))
    assert diagnosis.ok and (note in diagnosis.notes[0] if note else not diagnosis.notes)
    assert not hasattr(np, "float_")


def test_a_forward_pass_in_the_file_beside_is_found(write):
    forward, backward = RNN.split("def rnn_backward")
    write(forward.replace("backward", "other") + "raise SystemExit", "course/week/part1.py")
    diagnosis = diagnose(write(forward.replace("def rnn_forward", "def unused") + "def rnn_backward" + backward))
    assert diagnosis.ok and diagnosis.notes == ["rnn_forward is not defined here, and was taken from part1.py."]


def test_renamed_keys_are_matched():
    renamed = {"dx=": "d_inputs=", "da0=": "da_0=", 'for gate, dW, db in zip("fico"': 'for gate, dW, db in zip("fugo"'}
    assert diagnose(module(source("coursera", "lstm", Bug(None, renamed)))).ok
    (check,) = diagnose(module(source("coursera", "lstm", Bug(None, renamed | {"dh0.T": "2 * dh0.T"})))).checks
    assert check.wrong == ["da0"]


def test_a_layer_without_state_is_checked_from_zeros():
    bare = {"def set_state": "def other", ", stateful=False": "", "b], stateful": "b], False", "self.dh, *": "_, *"}
    diagnosis = diagnose(module(source("book", "lstm", Bug(None, bare))))
    assert diagnosis.ok and "dh    not checked" in str(diagnosis)


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("x.T @ dz", "np.linalg.inv(x)", "LinAlgError"),
        ("dh0 = dh_back", "raise SystemExit('\\x1b[2Jdone')", "SystemExit: \\x1b[2Jdone"),
        ("dh0 = dh_back", "dh0, _ = print()", "TypeError"),
    ],
)
def test_an_exception_is_shown_at_the_learners_line(write, old, new, words):
    text = RNN.replace(old, new)
    (check,) = diagnose(write(text)).checks
    line = text[: text.index(new)].count("\n") + 1
    assert (check.ok, check.cause) == (False, None)
    assert f"mine.py, line {line}: {words}" in str(check) and new in str(check)


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("return dxs, dh0, dWx", "return dxs, dWx", "must return the gradients dx, dh0, dWx, dWh, db"),
        ("np.stack(hs, axis=1)", "np.stack(hs)", "shape (5, 2, 3), where (2, 5, 3) belongs"),
        ("axis=1), caches", "axis=1)", "the hidden states first and the cache last"),
        ("dh0 = dh_back", "dh0 = 'later'", "dh0 must be one array of numbers"),
    ],
)
def test_a_malformed_result_is_described(old, new, words):
    (check,) = diagnose(module(RNN.replace(old, new))).checks
    assert not check.ok and words in check.error


@pytest.mark.parametrize(
    "content, name, words",
    [
        ("x = 1\ndef f(:\n", "a.py", "a.py, line 2: SyntaxError"),
        ("if 1:\nx = 1\n", "a.py", "line 2: IndentationError"),
        (b"\x93NUMPY\x01\x00v\x00", "a.py", "not text"),
        ("def backward(dh):\n    return dh dh", "a.py", "(?s)syntax first(?!.*add these)"),
        (
            "def forward(x):\n    return x x\ndef backward(dh, cache):\n    return dh @ cache.W",
            "a.py",
            r"(?s)syntax first.\nPython cannot read(?!.*add these)",
        ),
        ('{"cells": [\n<<<<<<< HEAD', "a.ipynb", "breaks at line 2"),
        ("{}", "a.ipynb", "not a whole notebook"),
        ("", "a.py", "No backward pass was found"),
    ],
    ids=[
        "syntax",
        "indent",
        "binary",
        "syntax in backward",
        "syntax in forward",
        "merge conflict",
        "notebook",
        "empty",
    ],
)
def test_a_file_that_cannot_be_checked_says_why(write, content, name, words):
    with pytest.raises(InputError, match=words):
        diagnose(write(content, name))
