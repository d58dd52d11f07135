"""The benchmark at tiny sizes, with no peers and no look at the times."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks import contenders, plain, workers
from benchmarks.__main__ import main
from benchmarks.cells import CELLS
from benchmarks.contenders.base import Library
from benchmarks.contenders.ours import Unroll
from benchmarks.families import MODELS, families
from benchmarks.loops import char_rnn, predator_prey, selective_ssm
from benchmarks.problems import Layer, Loop, Plain
from benchmarks.running import measure_row
from benchmarks.samples import sampled
from benchmarks.workers import Form
from minigrad.bench.agreement import require_agreement
from tests.runtime.processes import run

TINY = Layer("rnn", 2, 3, 4, 5)


def require_alike(job, other, tolerance):
    require_agreement(sampled(job.results()), sampled(other.results()), tolerance)


def test_a_run_is_saved_and_skips_missing_peers(tmp_path, monkeypatch):
    pytest.importorskip("cpuinfo")
    for name, (package, *rest) in contenders.CONTENDERS.items():
        if package != "minigrad":
            monkeypatch.setitem(contenders.CONTENDERS, name, ("not_installed_anywhere", *rest))

    arguments = "builtin --shape 2,3,4,5 -k rnn --seconds 0 --widest-only --folder"
    result = CliRunner().invoke(main, [*arguments.split(), str(tmp_path)])

    assert result.exit_code == 0, result.output
    assert "Skipping not_installed_anywhere" in result.stderr and str(TINY) in result.stdout
    [file] = tmp_path.glob("runs/*.json")
    [figures] = json.loads(file.read_bytes())["figures"].values()
    assert list(figures["builtin"][str(TINY)]) == ["minigrad"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 2,3,4", "N,T,D,H"),
        ("--shape 2,0,4,5", "positive"),
        ("models --shape 2,3,4,5", "apply only"),
        ("models --phase backward", "apply only"),
        ("builtin -k nothing", "no row"),
    ],
)
def test_bad_arguments_are_explained(arguments, message, tmp_path):
    result = CliRunner().invoke(main, [*arguments.split(), "--folder", str(tmp_path)])
    assert result.exit_code == 2 and message in result.stderr


def test_the_rows_of_a_family_have_different_names():
    for family in families().values():
        assert len(set(map(str, family.rows))) == len(family.rows)


def test_a_peer_tries_each_form_once_and_then_only_its_fastest():
    family, asked, best = replace(families()["builtin"], peers={"peer": ("minigrad-jit", "minigrad-unroll")}), [], {}

    def measure(form, row, expected, seconds):
        asked.append((form, expected))
        return 1 if form == Form("minigrad-unroll", one_thread=True) else 2, [form.contender]

    for count in 5, 2:
        asked.clear()
        assert measure_row(SimpleNamespace(measure=measure), family, TINY, best, 0) == {"minigrad": 2, "peer": 1}
        assert [expected for _, expected in asked] == [None, *[["minigrad"]] * (count - 1)]
        best = json.loads(json.dumps(best))


@pytest.mark.parametrize("cell", CELLS)
def test_the_layers_that_peers_run_are_ours(cell):
    problem, library = Layer(cell, 3, 4, 5, 6), Unroll(hoist=False)
    require_alike(Library.layer(library, problem), problem.job(library), 1e-5)


@pytest.mark.parametrize("model", MODELS[1:], ids=lambda model: model.name)
def test_the_models_that_peers_run_are_ours(model):
    problem, library = replace(model, V=7, D=4, H=4, N=2, T=3, dtype="float64"), Unroll(hoist=False)
    require_alike(Library.model(library, problem), problem.job(library), 1e-12)


@pytest.mark.parametrize("name", ["minigrad", "minigrad-jit"])
@pytest.mark.parametrize(
    ("problem", "arrays"),
    [(Loop(selective_ssm, (2, 3, 4, 5)), 6), (Loop(predator_prey, (3,)), 2), (Loop(char_rnn, (3, 4, 5)), 6)],
)
def test_a_loop_gives_its_outputs_and_a_gradient_for_each_float_input(name, problem, arrays):
    expected = sampled(problem.job(Unroll()).results())
    _, found = workers.measure(name, problem, expected, 0)
    assert len(found) == arrays and all(array.any() for array in found.values())


@pytest.mark.parametrize(
    "problem",
    [Plain(plain.layer_objects, (2, 3, 4, 5)), Plain(plain.epidemic, (9,), dtype="float64")],
    ids=str,
)
def test_a_plain_loop_gives_the_loss_that_numpy_does(problem):
    loss, args = problem.make(np, *problem.sizes)
    found = workers.measure("minigrad", problem, None, 0)[1]
    assert found["array 0"].item() == pytest.approx(loss(*args), 1e-5) and found["array 1"].any()


@pytest.mark.parametrize("factor", [1.001, np.nan])
def test_a_wrong_gradient_is_refused(factor):
    expected = sampled(TINY.job(Unroll()).results())
    expected["array 4"] *= factor
    with pytest.raises(AssertionError, match="The results for array 4"):
        workers.measure("minigrad-unroll", TINY, expected, 0)


def test_a_peers_first_call_does_not_pay_for_importing_minigrad():
    run("import sys, benchmarks.child, benchmarks.contenders.base; assert 'minigrad' not in sys.modules")
