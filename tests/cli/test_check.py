import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from minigrad.cli.main import main
from tests.testing.learners.specimens import source

RIGHT = source("cs231n", "lstm")
WRONG = RIGHT.replace("dWh += ", "dWh = ")


@pytest.fixture
def check(tmp_path):
    def check(text, *options):
        (tmp_path / "mine.py").write_text(text, encoding="utf-8")
        return CliRunner().invoke(main, ["check", str(tmp_path / "mine.py"), *options], catch_exceptions=False)

    return check


@pytest.mark.parametrize(
    "text, status, words",
    [
        (RIGHT, 0, "LSTM, cs231n style: right"),
        (WRONG, 1, "dWh += h_prev.T @ dz"),
        (RIGHT.replace("h, c, cache = step", "h, _, cache = step"), 1, "Forward pass: wrong"),
        (RIGHT.replace("caches[t])", "caches.pop())"), 1, "mutates-input"),
        ("from gone import squash\n" + RIGHT.replace("sigmoid(zf)", "squash(zf)"), 2, "No module named 'gone'"),
        ("def lstm(x): pass", 2, "def minigrad_check():"),
        ("def f(:", 2, "line 1"),
    ],
    ids=["right", "wrong", "forward", "mutates", "crash", "style", "syntax"],
)
def test_exit_status_and_report(check, text, status, words):
    result = check(text)
    assert result.exit_code == status
    assert words in result.output and "Traceback" not in result.output


@pytest.mark.parametrize("name", ["missing.py", "."])
def test_no_such_file(tmp_path, name):
    result = CliRunner().invoke(main, ["check", str(tmp_path / name)])
    assert result.exit_code == 2 and "Give a .py file" in result.stderr


def test_help_says_that_the_file_is_run():
    assert "runs FILE" in CliRunner().invoke(main, ["check", "--help"]).stdout


def test_json_is_alone_on_standard_output_whatever_the_file_prints(tmp_path):
    noise = "import os, sys\nprint('hi', file=sys.__stdout__)\nos.system('echo hi')\ninput('学')\n"
    (tmp_path / "mine.py").write_text(noise + WRONG, encoding="utf-8")
    command = [sys.executable, "-c", "from minigrad.cli.main import main; main()", "check", "mine.py", "--json"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=False)
    verdict = {"ok": False, "wrong": ["dWh"], "cause": "overwritten-not-accumulated"}
    line = (noise + WRONG).splitlines().index("        dWh = dWh_t") + 1
    verdict |= {"line": line, "repair": "        dWh += dWh_t"}
    assert json.loads(result.stdout) == {"ok": False, "checks": [{"cell": "lstm", "convention": "cs231n"} | verdict]}
    assert result.returncode == 1
    assert rb"input('\u5b66')" in result.stderr
