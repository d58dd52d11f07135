"""The layers, losses and optimizers under `jit`, and when they call it themselves."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.runtime.executable import Executable
from minigrad.tree import leaves
from tests.transforms.agreement import assert_same, normal, trace_counter


@pytest.fixture
def compiled_runs(monkeypatch):
    runs, run = [], Executable.__call__
    monkeypatch.setattr(Executable, "__call__", lambda *args, **options: runs.append(1) or run(*args, **options))
    return runs


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.softmax(x, np.int64(1)),
        mg.log_softmax,
        lambda x: mg.linear(x[:, :2], x[:2]),
        lambda x: mg.cross_entropy(x, np.zeros(len(x), int)),
        lambda x: mg.linear_cross_entropy(x[:, :2], x[:2], x[0], np.zeros(len(x), int)),
        lambda x: mg.clip_by_norm([x], 1),
        lambda x: mg.Adam().update([x], [x]),
    ],
)
def test_only_large_arrays_are_compiled(f, compiled_runs):
    f(normal(128, 128))
    f(normal(400, 400, dtype=np.float16))
    assert not compiled_runs
    f(normal(400, 400))
    assert compiled_runs


def test_a_whole_training_step_with_tied_weights_and_a_changing_rate(compiled_runs):
    adam, (note, traces), ids = mg.Adam(), trace_counter(), np.array([[0, 4, 2], [1, 1, 3]])

    def run(wrap):
        rng, E = np.random.default_rng(0), normal(5, 3)

        def loss(params, ids):
            return mg.linear_cross_entropy(mg.dropout(mg.embed(params[0], ids), 0.3, rng), params[1].T, None, ids - 1)

        @wrap
        def step(params, state, ids):
            note()
            return adam.step(params, mg.clipped(mg.grad(loss)(params, ids), 0.1)[0], state)

        params, state = [E, E], adam.init([E, E])
        for adam.lr in 0.1, 0.01, 0.5:
            params, state = step(params, state, ids)
        return leaves([params, state])

    compiled = run(mg.jit)
    assert len(traces) == 2 and len(compiled_runs) == 3  # E is one array only in the first call
    assert_same(compiled, run(lambda f: f))
    np.testing.assert_array_equal(compiled[0], compiled[1])


def test_a_bad_id_under_jit_is_named():
    with pytest.raises(IndexError, match="token ids must be from 0 to 4, got 5"):
        mg.jit(mg.embed)(normal(5, 3), np.array([0, 5]))


def test_an_update_under_jit_runs_uncompiled_and_names_the_pure_form():
    w = np.ones(2)
    with pytest.warns(mg.NotCompiledWarning, match=r"optimizer\.step"):
        mg.jit(lambda x: mg.SGD(0.5).update([w], [w]))(1.0)
    with pytest.warns(mg.NotCompiledWarning, match=r"mg\.clipped"):
        mg.jit(lambda g: mg.clip_by_norm([g], 0.5**1.5))(w)
    np.testing.assert_allclose(w, 0.25)


def test_the_dropout_ratio_may_be_an_argument():
    x, drop = np.ones(999, np.float32), mg.jit(mg.dropout)
    for ratio in 0.0, 0.3, 1 - 1e-9:
        np.testing.assert_array_equal(drop(x, ratio, 7), mg.dropout(x, ratio, 7), strict=True)
    for ratio in -0.1, 1.0:
        with pytest.raises(ValueError, match="dropout ratio"):
            drop(x, ratio)
