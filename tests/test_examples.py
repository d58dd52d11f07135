"""Every example runs with no data of its own, and shows what it says that it shows."""

import re
import runpy
import sys

import pytest

from tests.test_docs import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """What a script prints. It runs in this process, to share its imports and its compiled code."""
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def numbers(pattern, output):
    return [float(found) for found in re.findall(pattern, output)]


@pytest.mark.parametrize("name", sorted({path.stem for path in EXAMPLES.glob("*.py")} - {"data_parallel"}))
def test_each_example_has_a_test_and_is_in_the_course(name):
    """The one that is left out belongs to docs/jax.md, and tests/interop runs it in several processes."""
    assert f"test_{name}" in globals()
    assert f"examples/{name}.py" in (ROOT / "docs/bptt.md").read_text(encoding="utf-8")


def test_tiny_engine(run):
    assert run("tiny_engine").endswith("it writes: the cat sat on the mat.\n")


def test_rnn_by_hand(run):
    right, wrong = run("rnn_by_hand").split("Without the gradient from the future")
    assert "is right" in right and "is wrong" in wrong


def test_truncation(run):
    truncated, full = numbers(r"(\d+)% right", run("truncation"))
    assert truncated < 50 and full > 95


def test_own_cell(run, tmp_path):
    first, *_, last = numbers(r"loss ([\d.]+)", run("own_cell"))
    assert last < first / 20
    assert "blend_cell" in (tmp_path / "own_cell.html").read_text(encoding="utf-8")


def test_generate_text(run):
    output = run("generate_text", "--steps", 150)
    assert numbers(r"perplexity ([\d.]+)", output)[-1] < 1.8
    assert re.search(r"^the (cat .* purrs|dog .* barks|owl .* hoots|frog .* croaks)", output, re.MULTILINE)


def test_addition(run):
    assert numbers(r"([\d.]+)% of", run("addition"))[0] > 90


def test_dinosaurs(run):
    output = run("dinosaurs", "--steps", 2001)
    assert "Iteration: 2000" in output and "us\n" in output


def test_mamba_names(run):
    output = run("mamba_names", "--steps", 200)
    first, *_, last = numbers(r"loss ([\d.]+)", output)
    assert last < first / 2 and "saurus\n" in output


def test_torch_mamba(run):
    pytest.importorskip("torch")
    assert numbers(r"([\d.]+)% of", run("torch_mamba"))[0] > 95


def test_adaptive_ode(run):
    pytest.importorskip("scipy")
    output = run("adaptive_ode")
    truth = numbers(r"true ([\d.]+)", output)
    assert len(truth) == 4 and numbers(r"fitted ([\d.]+)", output) == pytest.approx(truth, rel=0.05)


def test_kalman_fit(run):
    pytest.importorskip("scipy")
    output = run("kalman_fit")
    truth = numbers(r"true ([\d.]+)", output)
    assert len(truth) == 4 and numbers(r"fitted ([\d.]+)", output) == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize("name", ["generate_text", "dinosaurs", "mamba_names"])
def test_an_example_learns_from_a_file_as_windows_saves_it(run, tmp_path, name):
    (tmp_path / "mine.txt").write_bytes("\ufeff가 나\r\n\r\n나 가".encode())
    output = run(name, "mine.txt", "--steps", 3)
    assert re.search("[가나]", output) and "\ufeff" not in output
