"""The loops and whole functions that the benchmark times, at small sizes."""

import inspect
import runpy
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from tests.compiler.thresholds import LOWERED, lowered
from tests.transforms.agreement import assert_same, assert_scan_equals_unroll, compiled

LOOPS = """selective_ssm delta_net mlstm slstm attention_decoder spiking crf
kalman hmm garch predator_prey wave char_rnn""".split()
STEPS = "mlp small_lstm mamba_block transformer_block large_arrays per_example_norms".split()
SIZES = {"N": 3, "T": 9, "D": 4, "S": 5, "heads": 2, "K": 3, "H": 6, "M": 2, "X": 35, "V": 7, "R": 9, "C": 11}
SETTINGS = [(1, {}), (2, {name: values[0] for name, values in LOWERED.items()} | {"passes.arrange.TINY": 4000})]
either_way = pytest.mark.parametrize("settings", SETTINGS, ids=["plain", "as if large"])


@pytest.fixture(scope="module")
def makers(shared):
    return runpy.run_path(shared / "cases/loops.py") | runpy.run_path(shared / "cases/steps.py")


def small(make, library=mg):
    return make(np, library, **{name: SIZES[name] for name in inspect.signature(make).parameters if name in SIZES})


@either_way
@pytest.mark.parametrize("name", LOOPS)
def test_loops(name, settings, makers):
    cell, state, xs, params, options = small(makers[name])
    with lowered(*settings):
        assert_scan_equals_unroll(cell, state, xs, *params, tolerance=1e-11 if "axis" in options else 2e-5, **options)


@either_way
@pytest.mark.parametrize("name", STEPS)
def test_whole_functions(name, settings, makers):
    f, args = small(makers[name])
    eager, _ = small(makers[name], SimpleNamespace(**vars(mg) | {"scan": mg.unroll}))
    with lowered(*settings), compiled():
        got = mg.jit(f)(*args)
    assert_same(got, eager(*args), tolerance=2e-5)


def test_a_matrix_state_does_not_cost_a_whole_tape(makers):
    """The states of all the steps would take 1,074 MB."""
    cell, state, xs, (A,), _ = makers["selective_ssm"](np, mg, N=8, T=2048, D=256, S=64)
    tracemalloc.start()
    try:
        with compiled(times=2):
            mg.grad(lambda xs, A: np.sum(mg.scan(cell, state, xs, A)[1]), (0, 1))(xs, A)
        assert tracemalloc.get_traced_memory()[1] < 450e6
    finally:
        tracemalloc.stop()
