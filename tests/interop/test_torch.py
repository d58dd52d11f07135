import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from minigrad.interop import as_torch, weights_from_torch, weights_to_torch

torch = pytest.importorskip("torch")
pytest.importorskip("torch.fx.experimental.proxy_tensor")

CELLS = {"RNN": mg.rnn_cell, "GRU": mg.gru_cell, "LSTM": mg.lstm_cell}
each_kind = pytest.mark.parametrize("kind", CELLS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def recurrent(kind, **options):
    return getattr(torch.nn, kind)(3, 4, batch_first=True, dtype=torch.float64, **options)


def test_importing_loads_neither_torch_nor_jax():
    code = "import sys, minigrad.interop; sys.exit('torch' in sys.modules or 'jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_nests_keywords_and_what_has_no_gradient():
    def f(p, ids, power, *, scale):
        y = np.tanh(p["E"][ids] @ p["W"]) ** power * scale
        return {"y": y, "rest": (y.sum(), ids + 1, None)}

    E, W, scale, ids = randn(5, 3), randn(3, 2), randn(()), torch.tensor([4, 0, 4])
    out = as_torch(f)({"E": E, "W": W.detach()}, ids, 2, scale=scale)
    expected = torch.tanh(E[ids] @ W.detach()) ** 2 * scale
    torch.testing.assert_close(out, {"y": expected, "rest": (expected.sum(), ids + 1, None)})
    torch.testing.assert_close(
        torch.autograd.grad(out["y"].T[0].sum(), (E, scale)), torch.autograd.grad(expected[:, 0].sum(), (E, scale))
    )


def test_torchs_own_gradcheck_accepts_it():
    assert torch.autograd.gradcheck(as_torch(lambda x, W: (np.tanh(x @ W), x[::-1])), (randn(2, 3), randn(3, 4)))


@pytest.mark.filterwarnings("error")  # a scan that does not compile warns
def test_a_compiled_scan_trains_as_torchs_own_lstm_does():
    module, xs = recurrent("LSTM"), randn(2, 5, 3)
    module.bias_hh_l0.requires_grad_(False)  # we have one bias, so it must move as one of torch's two does
    params = [torch.tensor(w, requires_grad=True) for w in weights_from_torch(module)[0]]
    layer = as_torch(lambda xs, *params: mg.scan(mg.lstm_cell, (np.zeros((2, 4)),) * 2, xs, *params)[1])
    for run, weights in ((lambda: layer(xs, *params), params), (lambda: module(xs)[0], module.parameters())):
        optimizer = torch.optim.SGD(weights, lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (run() - 1).square().sum().backward()
            optimizer.step()
    for ours, theirs in zip(params, weights_from_torch(module)[0]):
        assert_allclose(ours.detach(), theirs, atol=1e-10)


@pytest.mark.filterwarnings("error")  # and so does a jit
def test_a_jitted_function():
    x, W = randn(2, 3), randn(3, 4)
    layer = as_torch(mg.jit(lambda x, W: np.tanh(x @ W)))
    ours, theirs = layer(x, W), torch.tanh(x @ W)
    with torch.no_grad():
        torch.testing.assert_close(layer(-x, W), -theirs)  # a later call, which must not disturb the first
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), (x, W)), torch.autograd.grad(theirs.sum(), (x, W)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_dtypes_are_kept(dtype):
    x = torch.ones(3, dtype=dtype, requires_grad=True)
    y = as_torch(np.sin)(x)
    y.sum().backward()
    assert y.dtype == x.grad.dtype == dtype


def test_later_changes_to_arguments_and_results_do_not_reach_the_gradient():
    x, c = randn(3), torch.ones(3, dtype=torch.float64)
    expected = torch.exp(x.detach())
    y = as_torch(lambda x, c: np.exp(x * c))(x, c)
    with torch.no_grad():
        x += 1
        c += 1
    y += 1
    y.sum().backward()
    torch.testing.assert_close(x.grad, expected)


def test_without_gradients_f_gets_plain_arrays_and_results_are_copies():
    x = randn(3)
    with torch.no_grad():
        y = as_torch(lambda x: x if type(x) is np.ndarray else None)(x)
    assert torch.equal(y, x) and not y.requires_grad and y.data_ptr() != x.data_ptr()


def test_what_it_cannot_do_is_refused():
    sin, x = as_torch(np.sin), randn(3)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        torch.autograd.grad(sin(x).sum(), x, create_graph=True)
    with pytest.raises(ValueError, match="is on meta"):
        sin(x.to("meta"))
    with pytest.raises(TypeError, match="bfloat16"):
        sin(x.bfloat16())


def test_an_inner_gradient_gives_second_derivatives():
    x = randn(3)
    as_torch(mg.grad(lambda x: np.sin(x).sum()))(x).sum().backward()
    torch.testing.assert_close(x.grad, -torch.sin(x.detach()))


def stacked(kind, weights, xs, directions):
    """What a torch module with these weights gives, by our cells."""
    for first in range(0, len(weights), directions):
        h = np.zeros((len(xs), 4))
        state, layer = (h, h) if kind == "LSTM" else h, weights[first : first + directions]
        ys = [mg.unroll(CELLS[kind], state, xs, *params, reverse=k == 1)[1] for k, params in enumerate(layer)]
        xs = np.concatenate(ys, axis=-1)
    return xs


@each_kind
@pytest.mark.parametrize(("layers", "directions", "bias"), [(1, 1, True), (2, 2, True), (3, 1, False)])
def test_weights_go_both_ways(kind, layers, directions, bias):
    source, target = (recurrent(kind, num_layers=layers, bidirectional=directions == 2, bias=bias) for _ in range(2))
    xs, weights = randn(2, 5, 3).detach(), weights_from_torch(source)
    assert len(weights) == layers * directions
    weights_to_torch(weights, target)
    for module in (source, target):
        assert_allclose(stacked(kind, weights, xs.numpy(), directions), module(xs)[0].detach(), atol=1e-12)


@each_kind
def test_weights_are_copies(kind):
    module = recurrent(kind)
    for w in weights_from_torch(module)[0]:
        w[...] = np.nan
    assert all(p.isfinite().all() for p in module.parameters())


def test_a_gru_may_come_without_bh():
    module = recurrent("GRU").float()
    weights_to_torch([(np.ones((3, 12)), np.ones((4, 12)), mg.tensor(np.ones(12)))], module)
    assert module.bias_ih_l0.eq(1).all() and module.bias_hh_l0.eq(0).all()


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda: recurrent("LSTM", proj_size=2), "proj_size=2"),
        (lambda: recurrent("RNN", nonlinearity="relu"), "nonlinearity='relu'"),
        (lambda: torch.nn.Linear(3, 4), "got Linear"),
    ],
)
def test_what_has_no_counterpart_is_refused_by_name(make, text):
    for convert in (weights_from_torch, lambda module: weights_to_torch([], module)):
        with pytest.raises((TypeError, ValueError), match=text):
            convert(make())


def test_weights_that_do_not_fit_leave_the_module_as_it_was():
    module = recurrent("RNN", num_layers=2, bias=False)
    before, (first, second) = weights_from_torch(module), weights_from_torch(recurrent("RNN", num_layers=2, bias=False))
    misfits = {
        "2 in all": [first],
        r"weights\[1\] must": [first, first],
        "bias=False": [first, (*second[:2], np.ones(4))],
    }
    for text, weights in misfits.items():
        with pytest.raises(ValueError, match=text):
            weights_to_torch(weights, module)
    assert_array_equal(weights_from_torch(module)[0][0], before[0][0])


def test_the_examples_in_the_docs_run():
    """They are fenced as `py`, since the `python` blocks must run without torch."""
    page = (Path(__file__).parents[2] / "docs" / "torch.md").read_text(encoding="utf-8")
    scope = {}
    exec("\n".join(re.findall(r"```py\n(.*?)```", page, re.DOTALL)), scope)
    assert scope["model"].decay.grad.any() and scope["ours"].shape == (4, 20, 10)


def doubled(x):
    return 2 * x


@as_torch
def tripled(x):
    return 3 * x


def test_a_layer_can_be_pickled_with_its_model():
    layers = pickle.loads(pickle.dumps([as_torch(doubled), tripled]))
    assert [layer(torch.ones(1)).item() for layer in layers] == [2, 3]


@pytest.mark.parametrize("f", [lambda x: x * torch.ones(2, requires_grad=True), lambda x: torch.sigmoid(x)])
def test_torch_inside_the_function_gets_advice_that_keeps_the_gradient(f):
    with pytest.raises((RuntimeError, TypeError), match="Inside as_torch"):
        as_torch(f)(torch.ones(2, requires_grad=True))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # torch's forward mode loads `torch.jit.script`
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_tangent_is_never_dropped(mode):
    with torch.autograd.forward_ad.dual_level(), mode():
        assert tripled(torch.ones(2)).tolist() == [3, 3]
        with pytest.raises(RuntimeError, match="forward mode"):
            tripled(torch.autograd.forward_ad.make_dual(torch.ones(2), torch.ones(2)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("record", [torch.jit.trace, lambda f, x: torch.fx.experimental.proxy_tensor.make_fx(f)(x)])
def test_a_trace_is_refused_and_never_frozen(record):
    with pytest.raises(RuntimeError, match="cannot trace or export"):
        record(lambda x: tripled(x) + 0, torch.ones(2))
