"""`as_jax` on whole functions: loops, nests, users' ops, sharding, and what it refuses."""

import os
import re
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
import minigrad.numpy as mnp
import minigrad_models as mm
from minigrad.interop import as_jax
from tests.ops.test_table import assert_same
from tests.runtime.processes import run

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("quick_xla")
ROOT = Path(__file__).parents[2]
normal = np.random.default_rng(0).normal


@pytest.fixture
def float64():
    with jax.enable_x64():
        yield


def assert_carried_over(f, *args, using):
    """f gives a number. Its value and both routes to its gradient must be minigrad's, with this op of JAX's in them."""
    expected = mg.value_and_grad(f)(*args)
    for carried in jax.value_and_grad(as_jax(f)), as_jax(mg.value_and_grad(f)):
        traced = jax.jit(carried).trace(*args)
        assert f" {using}[" in str(traced.jaxpr)
        assert_same(traced.lower().compile()(*args), expected, 1e-9)


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_with_a_mask(float64, reverse):
    def f(params, xs, mask):
        (_, c), hs = mg.scan(mg.lstm_cell, (np.zeros((2, 3)),) * 2, xs, *params, mask=mask, reverse=reverse)
        return np.sum(np.sin(hs)) + np.sum(c)

    params = normal(size=(4, 12)), normal(size=(3, 12)), normal(size=12)
    assert_carried_over(f, params, normal(size=(2, 5, 4)), np.arange(5) < [[3], [5]], using="scan")


def test_a_scan_in_a_scan_under_vmap_and_a_second_derivative(float64):
    def outer(h, x, w):
        return mg.scan(lambda h, _: (np.tanh(h * w + x), None), h, None, length=3)[0], h

    def f(w, xs):
        return np.sum(mg.vmap(lambda x: mg.grad(lambda w: mg.scan(outer, 0.5, x, w, axis=0)[1].sum())(w))(xs))

    assert_carried_over(f, np.array(0.7), normal(size=(2, 4)), using="scan")


def settling(w, x):
    """It takes more steps for a larger x, and none for one below 1. Its branch has a loop that only x > 0 can end."""

    def step(state):
        k, h = state
        down = lambda h: mg.while_loop(lambda h: h.sum() > 0.5, lambda h: h * 0.8 - 0.01 * x, h)  # noqa: E731
        return k + 1, mg.cond(k % 3 == 0, down, lambda h: np.sin(h * w) + 0.9 * h, h)

    return np.sum(mg.while_loop(lambda state: state[0] + 1 <= x, step, (0, np.ones(2) * w))[1] ** 2)


def test_while_loop_and_cond(float64):
    w, xs = np.array([0.7, 0.2]), np.array([-90.0, 1.5, 2.5, 8.5, 21.5])
    assert_carried_over(settling, w, xs[-1:].reshape(()), using="while")
    assert " cond[" in str(jax.make_jaxpr(as_jax(settling))(w, xs[0]))
    expected = mg.vmap(mg.grad(settling, (0, 1)), (None, 0))(w, xs)
    for gradient in jax.grad(as_jax(settling), (0, 1)), as_jax(mg.grad(settling, (0, 1))):
        assert_same(jax.jit(jax.vmap(gradient, (None, 0)))(w, xs), expected, 1e-9)


def test_a_second_derivative_of_a_loop(float64):
    def root(a):
        return mg.while_loop(lambda r: abs(r * r - a) > 1e-14, lambda r: (r + a / r) / 2, a)

    for second in as_jax(mg.grad(mg.grad(root))), jax.hessian(as_jax(root)):
        assert jax.jit(second)(4.0) == pytest.approx(-1 / 32)


def test_a_loop_past_its_max_steps_stops_and_gives_nan():
    def f(x):
        return mg.while_loop(lambda x: x > 1, lambda x: x * x / 4, x, max_steps=9)

    for carried in as_jax(f), as_jax(mg.grad(f)):
        assert np.isnan(jax.jit(jax.vmap(carried))(np.array([3.0, 4.0]))).tolist() == [False, True]


def test_arrays_that_are_written_into(float64):
    def f(x):
        out = mnp.zeros((3, 2))
        for t in range(1, 3):
            out[t] = np.tanh(out[t - 1] + x)
        out[[0, 0], 1] = x
        return np.sum(mg.checkpoint(np.sin)(out) ** 2)

    assert_carried_over(f, normal(size=2), using="scatter")


@pytest.mark.parametrize("cls", [mm.BetterRnnlm, mm.AttentionSeq2seq])
def test_a_model(float64, cls):
    model, ids = cls(5, 4, 4, dtype=np.float64, rng=np.random.default_rng(0)), np.array([[0, 1, 2], [4, 3, 1]])
    assert_carried_over(
        lambda params, xs: mg.tree.leaves(model.loss(params, xs, xs))[0], model.params, ids, using="scan"
    )


def test_jaxs_own_transforms_and_numbers_of_32_bits():
    f = as_jax(lambda x, scale: np.sum(np.sin(x) * scale + np.zeros(3)))
    xs = normal(size=(2, 3)).astype(np.float32)
    assert_same(jax.vmap(jax.grad(f), (0, None))(xs, 2.0), 2 * np.cos(xs), 1e-6)
    assert_same(jax.hessian(f)(xs[0], 2.0), np.diag(-2 * np.sin(xs[0])), 1e-6)
    assert jax.jit(as_jax(np.multiply))(xs.astype(np.float16), 2.0).dtype == np.float16  # a number stays weak


@dataclass
class Layer:
    W: np.ndarray
    activation: object


def test_nests_keywords_and_what_is_no_array():
    table, weight = np.arange(3.0), mg.tensor([1.0, 2.0], requires_grad=True)

    @as_jax
    def f(layer, ids, *, power):
        return {"y": layer.activation(layer.W) ** power * weight, "rows": table[ids], "name": "f", "none": None, "k": 2}

    found = f(Layer(np.array([-1.0, 3.0]), np.abs), np.array([2, 0]), power=2)
    assert isinstance(found["y"], jax.Array)
    assert {**found, "y": found["y"].tolist(), "rows": found["rows"].tolist()} == {
        "y": [1, 18], "rows": [2, 0], "name": "f", "none": None, "k": 2
    }  # fmt: skip


def test_a_users_rule_is_kept_even_if_it_is_not_the_derivative(float64):
    rounded = mg.primitive(lambda x, b: np.rint(x + b), lambda g, out, x, b: g * x, lambda g, out, x, b: 2 * g)
    args = normal(size=(2, 3)), normal(size=3)
    assert_carried_over(lambda args: np.sum(np.sin(rounded(*args))), args, using="round")


@pytest.mark.parametrize(
    "f",
    [
        lambda E, ids: E[ids].sum(),
        lambda E, ids: mg.embed(E, ids - 1).sum() * 1.0,
        lambda E, ids: mg.cross_entropy(E[:2], ids),
        lambda E, ids: mg.scan(lambda total, i, E: (total + E[i].sum(), None), 0.0, ids, E, axis=0)[0],
    ],
)
def test_an_id_out_of_range_gives_nan_and_never_a_neighbours_numbers(f):
    both = jax.jit(jax.vmap(jax.value_and_grad(as_jax(f)), (None, 0)))
    values, gradients = both(np.ones((3, 3), np.float32), np.array([[1, 2], [1, 4]]))
    assert np.isfinite(values[0]) and np.isfinite(gradients[0]).all()
    assert np.isnan(values[1]) and np.isnan(gradients[1]).any()


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branches on a value"),
        (np.linalg.eig, "uses numpy.linalg.eig"),
        (lambda x: iter([x]), "returns an object of the class list_iterator"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(f, cause):
    with pytest.raises(TypeError, match=f"as_jax cannot carry .* because it {cause}"):
        as_jax(f)(np.ones((2, 2)))


@pytest.mark.parametrize(
    ("f", "x", "ours", "theirs"),
    [
        (lambda x: np.abs(x).sum(), [0.0], [0], [1]),
        (np.linalg.norm, [0.0], [0], [np.nan]),
        (np.std, [2.0, 2.0], [0, 0], [np.nan] * 2),
        (lambda x: np.sort(x)[0], [1.0, 1.0], [0.5, 0.5], [1, 0]),
        (lambda x: np.linalg.eigh(np.diag(x))[1][0, -1], [2.0, 2.0, 7.0], [0] * 3, [np.nan] * 3),
    ],
)
def test_the_differences_that_the_docs_list(f, x, ours, theirs):
    np.testing.assert_array_equal(jax.jit(as_jax(mg.grad(f)))(np.array(x)), ours)
    np.testing.assert_array_equal(jax.jit(jax.grad(as_jax(f)))(np.array(x)), theirs)


def test_the_examples_in_the_docs_run():
    """They are fenced as `py`, since the `python` blocks must run without JAX."""
    blocks = re.findall(r"```py\n(.*?)```", (ROOT / "docs" / "jax.md").read_text(encoding="utf-8"), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})


SHARDED = """
import jax, numpy as np, minigrad as mg
from minigrad.interop import as_jax

def loss(W, xs):
    hs = mg.scan(mg.rnn_cell, np.zeros((len(xs), 3), "f4"), xs, W, W, W[0])[1]
    shrunk = mg.vmap(lambda h: mg.while_loop(lambda h: np.sum(h * h) > 1, lambda h: h @ W, h))(hs)
    return np.sum(shrunk**2)

W, xs = np.eye(3, dtype="f4") / 2, np.random.default_rng(0).normal(size=(8, 5, 3)).astype("f4")
mesh, rows = jax.make_mesh((4,), ("rows",)), jax.P("rows")
shared = jax.device_put(xs, jax.NamedSharding(mesh, rows))
summed = lambda W, xs: jax.lax.psum(as_jax(mg.grad(loss))(W, xs), "rows")
for gradient in jax.grad(as_jax(loss)), jax.shard_map(summed, mesh=mesh, in_specs=(jax.P(), rows), out_specs=jax.P()):
    np.testing.assert_allclose(jax.jit(gradient)(W, shared), mg.grad(loss)(W, xs), 1e-4)
"""


def test_explicit_meshes_and_shard_map():
    run(SHARDED, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")


def test_data_parallel_training_has_the_losses_of_one_device():
    def start(devices, *options):
        command = [sys.executable, ROOT / "examples" / "data_parallel.py", "--steps", "21", *options]
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)

    with socket.create_server(("127.0.0.1", 0)) as free:
        joined = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", "2"
    processes = [start(1, *joined, "--rank", "0"), start(1, *joined, "--rank", "1"), start(4), start(1)]
    try:
        outputs = [process.communicate(timeout=240)[0] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [re.findall(r"(\d) devices in (\d)", text) for text in outputs] == [
        [tuple(n)] for n in ("22", "22", "41", "11")
    ]
    *shared, alone = (np.array(re.findall(r"loss ([\d.]+)", text), float) for text in outputs)
    assert alone[-1] < alone[0] / 3
    np.testing.assert_allclose(shared, [alone] * 3, rtol=1e-4)
    assert all(re.search(r"the (cat|dog|owl|frog) in the (barn|garden|shed)", text) for text in outputs)
