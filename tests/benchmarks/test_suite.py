"""The benchmark at tiny sizes, with no peers and no look at the times."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import contenders, reference
from benchmarks.__main__ import main
from benchmarks.cells import CELLS
from benchmarks.contenders.base import Library
from benchmarks.contenders.ours import Unroll
from benchmarks.families import MODELS, OPS, WIDE, families
from benchmarks.problems import Dino, Function, Layer


def error(problem, job, folder):
    reference.prepare(problem, folder)
    return reference.error(problem, job.results(), folder)


def test_a_run_merges_into_the_saved_results_and_skips_a_missing_peer(tmp_path, monkeypatch):
    monkeypatch.setitem(contenders.CONTENDERS, "mygrad", ("not_installed_anywhere", ""))
    row, old = "rnn (2, 3, 4, 5), plain loop", {"q1": 7.0}
    saved = {"machine": {"hardware": "Abacus"}, "rows": {"autograd": {row: old}, "unroll": {row: old, "other": old}}}
    (tmp_path / "results.json").write_text(json.dumps(saved), encoding="utf-8")

    arguments = "unroll --shape 2,3,4,5 -k rnn -c unroll -c mygrad --seconds 0 --folder"
    result = CliRunner().invoke(main, [*arguments.split(), str(tmp_path)])

    assert result.exit_code == 0, result.output
    assert "Skipping mygrad" in result.stderr
    assert row in result.stdout and "7,000" in result.stdout
    rows = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["rows"]
    assert rows["autograd"][row] == rows["unroll"]["other"] == old
    assert 0 < rows["unroll"][row]["error"] < 1e-5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 2,3,4", "N,T,D,H"),
        ("--shape 2,0,4,5", "positive"),
        ("models --shape 2,3,4,5", "applies only"),
        ("models --phase backward", "applies only"),
        ("builtin -k nothing", "no row"),
        ("--docs", "no results"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path):
    result = CliRunner().invoke(main, [*arguments.split(), "--folder", str(tmp_path)])
    assert result.exit_code == 2 and message in result.stderr


def test_different_problems_never_share_a_name():
    rows = {row for family in families().values() for row in family.rows}
    assert len(set(map(str, rows))) == len(rows)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("options", [{}, {"masked": True}, {"last_only": True}, {"phase": "forward"}], ids=str)
def test_the_layers_that_peers_run_are_ours(cell, options, tmp_path):
    problem = Layer(cell, 3, 4, 5, 6, hoist=False, **options)
    assert error(problem, Library.layer(Unroll(), problem), tmp_path) < 1e-5


@pytest.mark.parametrize("model", [*MODELS[1:], WIDE[-1]], ids=lambda model: model.name)
def test_the_models_that_peers_run_are_ours(model, tmp_path):
    problem, library = replace(model, V=7, D=4, H=4, N=2, T=3, dtype="float64"), Unroll()
    job = library.differentiate(library.loss(problem, hoist=False), problem.arrays(), np.ones(()))
    assert error(problem, job, tmp_path) < 1e-12


@pytest.mark.parametrize("row", [row for row in OPS if isinstance(row, Function)], ids=str)
def test_each_function_gives_a_gradient_for_each_argument(row):
    shapes = tuple((4,) * len(shape) for shape in row.shapes)
    problem = replace(row, shapes=shapes, out=(4,) * len(row.out), ids=min(row.ids, 4))
    out, *grads = problem.job(Unroll()).results()
    assert np.shape(out) == problem.out
    assert tuple(grad.shape for grad in grads) == shapes and all(grad.any() for grad in grads)


@pytest.mark.parametrize(
    ("name", "problem"), [("numpy", Dino(3, dtype="float64")), ("handwritten", Layer("gru", 2, 3, 4, 5))], ids=str
)
def test_the_contenders_without_autograd_agree(name, problem, tmp_path):
    assert error(problem, problem.job(contenders.load(name)), tmp_path) < problem.tolerance()


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_a_wrong_gradient_is_refused(factor, tmp_path):
    problem = Layer("rnn", 2, 3, 4, 5)
    reference.prepare(problem, tmp_path)
    *right, last = problem.job(Unroll()).results()
    with pytest.raises(AssertionError, match="off by"):
        reference.error(problem, [*right, last * factor], tmp_path)
