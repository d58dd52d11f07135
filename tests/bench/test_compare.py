"""What `compare`, `sweep` and `passes` run, refuse and report. No test here depends on how fast anything is."""

import time
from dataclasses import dataclass

import numpy as np
import pytest

import minigrad as mg
from minigrad import bench, handwritten
from minigrad.bench import comparing
from minigrad.testing import GradientMismatch

rng = np.random.default_rng(0)
x, W = rng.standard_normal((4, 3)), rng.standard_normal((3, 5))


def gate(x, W):
    return np.tanh(x @ W)


def gate_vjp(g, x, W):
    da = g * (1 - gate(x, W) ** 2)
    return da @ W.T, x.T @ da


def compare(*args, **options):
    return bench.compare(*args, seconds=0, **options)


def test_each_pass_is_timed_by_itself_and_the_median_is_taken(monkeypatch):
    clock, costs = [0.0], iter([9, 9, 2, 50, 3])  # the first two rounds warm up
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def f(x):
        clock[0] += 1
        return 2 * x

    def vjp(g, x):
        clock[0] += next(costs, 0)
        return 2 * g

    found = bench.compare(f, x, vjp=vjp, routes=["by hand"], progress=False)["by hand"]
    assert (found.forward, found.backward, found.total, found.spread) == (1, 3, 4, 24 / 4)


@pytest.mark.parametrize("route", ["graph", "as written", "jit"])
def test_only_the_graph_route_runs_no_compiled_code(route):
    def f(xs):
        return np.sin(mg.scan(lambda h, x: (np.tanh(h + x), h), np.zeros(4), xs)[1])

    forward, backward = bench.passes(f, x, route=route)
    with mg.profile() as p:
        forward(), backward()
    assert bool(p.parts) == (route != "graph")
    assert ("sin" in [row.op for row in p.rows]) == (route != "jit")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("factor", [1.01, np.nan, np.inf])
def test_a_wrong_gradient_is_named_and_not_timed(dtype, factor, monkeypatch):
    def vjp(g, x, W):
        dx, dW = gate_vjp(g, x, W)
        return dx, factor * dW

    monkeypatch.setattr(comparing, "durations", None)
    with pytest.raises(GradientMismatch, match='"by hand" and "graph" disagree') as caught:
        compare(gate, x.astype(dtype), W.astype(dtype), vjp=vjp)
    assert caught.value.argument == "W"


def test_a_small_gradient_is_judged_at_its_own_size_unless_it_is_rounding():
    def f(x, b, c):
        return x + b - np.mean(x + b) + 1e-9 * c

    def vjp(factor):
        return lambda g, x, b, c: (g - g.mean(), 0.0, factor * g.sum())

    assert "by hand" in compare(f, x, 0.3, 0.5, vjp=vjp(1e-9), routes=["graph", "by hand"])
    with pytest.raises(GradientMismatch, match="for c"):
        compare(f, x, 0.3, 0.5, vjp=vjp(2e-9), routes=["graph", "by hand"])


def test_a_random_function_needs_check_false():
    def f(x):
        return mg.dropout(x, 0.5)

    with pytest.raises(GradientMismatch, match="check=False"):
        compare(f, np.ones(100), routes=["graph", "as written"])
    assert len(compare(f, np.ones(100), routes=["graph", "as written"], check=False)) == 2


def test_a_function_that_does_not_compile_says_so_in_the_table():
    with pytest.warns(mg.NotCompiledWarning) as caught:
        result = compare(lambda x: x * 2 if x.sum() > 0 else x * 3, x)
    assert len(caught) == 1 and "In the route jit, jit runs <lambda> uncompiled" in str(result)


class Affine:
    def __init__(self, slip=1):
        self.W, self.slip = W.copy(), slip

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, g):
        self.dW = self.slip * self.x.T @ g
        return g @ self.W.T


def test_a_layer_is_held_to_the_engine_and_left_as_it_was():
    layer = Affine()
    assert list(compare(layer, x)) == ["graph", "jit", "by hand"]
    with pytest.raises(GradientMismatch, match="for W"):
        compare(Affine(slip=2), x)
    assert vars(layer).keys() == {"W", "slip"}


def test_what_the_engine_cannot_run_is_still_timed_by_hand():
    layer, xs = handwritten.TimeRNN(W, np.eye(5), np.zeros(5)), np.ones((2, 4, 3))
    result = compare(layer, xs)
    assert list(result) == ["by hand"] and "graph and jit are left out" in str(result)
    with pytest.raises(TypeError, match='route "graph"'):
        compare(layer, xs, routes=["graph"])


def test_a_function_that_works_in_place_gets_the_same_arguments_each_time():
    seen = []

    def f(x):
        seen.append(x.sum())
        x *= 2
        return x

    compare(f, ones := np.ones(3), vjp=lambda g, x: 2 * g, routes=["by hand"])
    assert set(seen) == {3} and ones.sum() == 3


@dataclass
class Table:
    E: np.ndarray
    power: int


def lookup(table, ids, weights):
    rows = table.E[ids] ** table.power * weights
    return {"rows": rows, "best": rows.argmax(), "all": rows.sum()}


def reordered(*args):
    return dict(reversed(lookup(*args).items()))


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_another_library_with_nests_integers_and_constants(library):
    pytest.importorskip(library)
    args, options = (Table(x, 2), np.array([0, 3, 3]), x[0]), {"constant": ["weights"], "routes": ["graph", library]}
    assert compare(lookup, *args, **options, **{library: reordered})[library].peak_bytes >= x.nbytes
    with pytest.raises(GradientMismatch, match=r"output\['rows'\]"):
        compare(lookup, *args, **options, **{library: lambda table, ids, w: lookup(table, ids, 2 * w)})
    with pytest.raises(GradientMismatch, match="shapes"):
        compare(lookup, *args, **options, **{library: lambda table, ids, w: lookup(table, ids[1:], w)})


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_jax_runs_the_same_function_or_layer(dtype):
    jax = pytest.importorskip("jax")

    def f(E, ids, W):
        return {"h": mg.scan(lambda h, x: (np.tanh(h + x @ W),) * 2, np.zeros(5, dtype), E[ids], axis=0)[1], "a": ids}

    args = x.astype(dtype), np.array([0, 3, 3]), W.astype(dtype)
    assert list(compare(f, *args, jax=True)) == ["graph", "jit", "jax"]
    gradient = bench.passes(f, *args, route="jax")[1]()[0]
    assert isinstance(gradient, jax.Array) and gradient.dtype == dtype and not jax.config.jax_enable_x64
    assert "jax" in compare(Affine(), x, jax=True)


@pytest.mark.parametrize("route", ["jit", "by hand", "torch", "jax"])
def test_passes_can_be_called_again_and_again(route):
    others = {}
    if route in ("torch", "jax"):
        xp = pytest.importorskip(route.replace("jax", "jax.numpy"))
        others[route] = lambda x, W: xp.tanh(x @ W)
    forward, backward = bench.passes(gate, x, W, route=route, vjp=gate_vjp, **others)
    expected = bench.passes(gate, x, W, route="graph")[1]()
    for _ in range(2):
        np.testing.assert_allclose(forward().tolist(), gate(x, W))
        for found, wanted in zip(backward(), expected, strict=True):
            np.testing.assert_allclose(found, wanted)


@pytest.mark.parametrize("keyword", ["vjp", "jax", "torch"])
def test_passes_runs_the_version_that_it_is_given(keyword):
    if keyword != "vjp":
        pytest.importorskip(keyword)
    tripled = {keyword: (lambda g, x: 3 * g) if keyword == "vjp" else (lambda x: 3 * x)}
    assert np.ravel(bench.passes(lambda x: 2 * x, np.array(1.0), **tripled)[1]()).tolist() == [3]
    assert bench.passes(lambda x: 2 * x, np.array(1.0), route="jit", **tripled)[1]() == (2,)


def test_passes_runs_a_layers_own_backward():
    class Tripled:
        def forward(self, x):
            return 2 * x

        def backward(self, g):
            return 3 * g

    assert bench.passes(Tripled(), np.array(1.0))[1]() == (3,)


def test_a_sweep_is_data_a_table_a_chart_and_a_page(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(comparing, "PATIENCE", 0)
    sizes = {"<b>few</b>": 10, "many": 10_000}
    result = bench.sweep(lambda size: (gate, (np.ones((sizes[size], 3)), W)), sizes, routes=["graph"], seconds=0)
    assert "size many (2 of 2): timing graph" in capsys.readouterr().err
    peaks = [result[size]["graph"].peak_bytes for size in sizes]
    assert peaks[1] > 50 * peaks[0] and list(result.chart().data[2].y) == [peak / 1e6 for peak in peaks]
    assert "From <b>few</b> to many, graph takes" in str(result)
    result.save(tmp_path / "sweep.html")
    page = (tmp_path / "sweep.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;few" in page and "<b>few" not in page and "Plotly.newPlot" in page
    assert [bar.name for bar in result["many"].chart().data] == ["forward", "backward", "memory"]


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: compare(x, W), TypeError, "a function or a layer"),
        (lambda: compare(gate, x, W, torch=True), TypeError, "torch= takes a function"),
        (lambda: compare(gate, x, W, routes=[]), ValueError, "at least one route"),
        (lambda: compare(np.argmax, x), TypeError, "floating-point"),
        (lambda: bench.passes(gate, x, W, route="by hand"), ValueError, "needs vjp="),
        (lambda: bench.passes(gate, x, W, vjp=gate_vjp, jax=True), TypeError, "route='by hand' or route='jax'"),
        (lambda: bench.sweep(lambda n: (np.tanh, x), [1]), TypeError, r"pair \(f, args\)"),
        (lambda: bench.sweep(lambda n: (np.tanh, [x]), []), ValueError, "at least one size"),
        (lambda: bench.sweep(lambda n: (gate, [x, x]), [7]), ValueError, "at size 7"),
    ],
)
def test_bad_input_is_explained(call, error, text):
    with pytest.raises(error, match=text):
        call()
