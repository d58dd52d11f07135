"""Each promise of `jit`."""

import gc
import inspect
import multiprocessing
import numbers
import pickle
import random
import tracemalloc
from argparse import Namespace
from collections import namedtuple
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from minigrad.compiler.graphs import tracing
from minigrad.compiler.graphs.graph import NotCompilable
from minigrad.transforms.program import Program
from minigrad.tree import leaves
from tests.transforms.agreement import (
    assert_jit_equals,
    assert_same,
    compiled,
    compiled_grad,
    executions,
    normal,
    trace_counter,
)
from tests.transforms.changes import CHANGES

X, W = normal(3, 4), normal(4, 4)
MODEL = SimpleNamespace(E=W)
Pair = namedtuple("Pair", "a b")


def counted(f):
    """`jit(f)`, and a list that grows each time that it is traced."""
    note, traces = trace_counter()
    return mg.jit(lambda *args, **options: note() or f(*args, **options)), traces


def test_nests_of_any_kind_go_in_and_come_out():
    def f(nest, rate, n):
        pair = nest["pair"]
        return {"sum": [pair.a.sum() * rate, Pair(pair.b * rate, None)], "same": (pair.a, n, rate * 2, np.ones(2), 0.5)}

    assert_jit_equals(f, {"pair": Pair(X, np.arange(3, dtype="f4"))}, 0.1, 3, tolerance=1e-7)


def test_arrays_and_floats_are_run_time_values_and_the_rest_chooses_the_program():
    def f(x, rate, n=1, *, act=np.tanh, kind="sum"):
        return getattr(act(x[:n] * rate), kind)()

    jitted, traces = counted(f)
    calls = [
        ((X, 0.1), {}, 1),
        ((X + 1, 0.2), {}, 1),
        ((X, 0.2, 2), {}, 2),
        ((X, 0.3), {"kind": "max"}, 3),
        ((X, 0.3), {"act": np.sin}, 4),
        ((X.astype("f4"), 0.3), {}, 5),
        ((X[:2], 0.3), {}, 6),
        ((X, 2), {}, 7),
        ((X.T.copy().T, 0.4), {}, 7),
    ]
    for args, options, traced in calls:
        with compiled():
            assert_same(jitted(*args, **options), f(*args, **options), 1e-6)
        assert len(traces) == traced


def test_python_floats_behave_as_python_floats():
    def f(x, rate):
        return x * (1 - rate) ** 2, x * ((rate > 0) * 0.5), (rate > 0) + (rate > -1), -rate, np.exp(rate) * x

    assert_jit_equals(f, X.astype("f4"), 0.25, tolerance=1e-7)


@pytest.mark.parametrize("x", [X, X[0, 0], 0.5, mg.tensor(X, requires_grad=True)], ids=type)
def test_isinstance_takes_the_same_branch_as_without_jit(x):
    def f(x):
        kinds = np.ndarray, np.generic, float, numbers.Real, mg.Tensor
        return x * 2, [isinstance(y, kind) for y in (x, x * 2, x > 0) for kind in kinds], np.isscalar(x)

    assert_jit_equals(f, x)


def test_what_depends_on_no_tensor_comes_back_as_an_array():
    assert_jit_equals(lambda w, x: (x @ w, x * 2, np.mean(w > 0)), mg.tensor(W, requires_grad=True), X)


def test_grad_and_jit_nest_in_any_order():
    def loss(W, x):
        return np.sum(np.tanh(x @ W) ** 2)

    expected = mg.grad(loss)(W, X)
    assert_same(compiled_grad(mg.jit(loss), 0, W, X), expected)
    assert_same(assert_jit_equals(mg.grad(loss), W, X), expected)
    with compiled() as ran:
        assert_same(mg.jit(mg.grad(mg.jit(loss)))(W, X), expected)
    assert len(ran) == 1
    with compiled(times=3):
        assert_same(mg.hessian(mg.jit(loss))(W, X), mg.hessian(loss)(W, X))


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_seen_at_the_next_call(case, monkeypatch):
    gain, change = case(monkeypatch)
    jitted, traces = counted(lambda x: x * gain())
    for expected in 0.5, 0.7:
        with compiled(times=2):
            assert_same([jitted(X), jitted(X)], [X * expected] * 2)
        change()
    assert len(traces) == 2


def test_a_value_that_keeps_changing_needs_no_more_programs():
    table = np.ones(4)
    jitted = mg.jit(lambda x: x * np.exp(table) * rate)
    with executions() as ran:
        for rate in 0.1, 0.2, 0.3, 0.4:
            table += normal(4)
            assert_same(jitted(X), X * np.exp(table) * rate)
    assert len(ran) == 4 and len(set(ran)) == 2


def test_a_variable_that_only_shares_a_name_with_an_attribute_causes_no_trace(monkeypatch):
    model = SimpleNamespace(gain=2.0, steps=0)
    jitted, traces = counted(lambda x: x * model.gain)
    for model.steps in range(3):
        monkeypatch.setitem(globals(), "gain", model.steps)
        with compiled():
            jitted(X)
    assert len(traces) == 1


def test_methods_and_objects_as_arguments():
    class Model:
        def __init__(self):
            self.W = W.copy()

        @mg.jit
        def forward(self, x):
            return x @ self.W

    model, other = Model(), Model()
    for _ in range(2):
        model.W *= 2
        with compiled(times=2):
            assert_same([model.forward(X), other.forward(X)], [X @ model.W, X @ W])


def test_a_table_of_pandas_is_read_at_each_call_unless_the_function_is_pure():
    table = pytest.importorskip("pandas").DataFrame({"a": [1.0, 2.0, 3.0, 4.0], "name": list("abcd")})

    def f(x, table):
        return x * table["a"].to_numpy()

    jitted = mg.jit(f)
    for table.loc[0, "a"] in 5.0, 6.0:
        with pytest.warns(mg.NotCompiledWarning, match="table, from the library pandas.*@mg.pure"):
            assert_same(jitted(X, table), f(X, table))
    jitted = mg.jit(mg.pure(f))
    for given in table, table, table.assign(a=2.0):
        assert_jit_equals(f, X, given, jitted=jitted)


def test_closed_over_weights_get_gradients_and_need_no_new_trace():
    weight = mg.tensor(W, requires_grad=True)

    def loss(x):
        return np.sum(np.tanh(x @ weight) @ (weight.T * (weight > 0))) + np.sum(slope(x))

    slope = mg.grad(lambda x: np.sum(x @ weight))
    jitted, traces = counted(loss)
    with mg.no_grad():
        assert not jitted(X).requires_grad
    for _ in range(3):
        found = []
        for f in jitted, loss:
            weight.grad = None
            with compiled(times=2 * (f is jitted)):
                (value := f(X)).backward()
            found.append([value.item(), weight.grad])
        assert_same(*found)
        weight.assign(weight.data - 0.1 * weight.grad)
    assert len(traces) == 1


def test_a_function_may_close_over_what_grad_or_vmap_gives():
    def loss(W, transform):
        layer = transform(lambda x: np.tanh(x @ (W * 2)))
        return np.sum(layer(layer(X)))

    assert_same(compiled_grad(loss, 0, W, mg.jit), mg.grad(loss)(W, lambda f: f))
    stack = normal(2, 4, 4)
    with compiled():
        assert_same(mg.vmap(loss, (0, None))(stack, mg.jit), mg.vmap(loss, (0, None))(stack, lambda f: f))


@pytest.mark.parametrize("make", [lambda: mg.SGD(0.1, momentum=0.9), lambda: mg.Adam(0.1)])
def test_an_optimizers_settings_are_read_at_each_call(make):
    optimizer = make()

    def step(params, state):
        grads, _ = mg.clipped(mg.grad(lambda params: np.sum(np.sin(X @ params["W"])))(params), 1.0)
        return optimizer.step(params, grads, state)

    def steps(params, state):
        return mg.scan(lambda both, _: (step(*both), None), (params, state), None, length=3)[0]

    for f in step, steps:
        jitted, traces = counted(f)
        params = {"W": W}
        state = optimizer.init(params)
        for rate in 0.1, 0.01, 1:
            vars(optimizer).update({"l" + "r": rate})
            with compiled():
                got = jitted(params, state)
            expected = params, state
            for _ in range(1 if f is step else 3):
                expected = step(*expected)
            assert_same(got, expected)
            params, state = got
        assert len(traces) == 1


def subtract(w, g):
    w -= g


def set_first(w, g):
    w[0] = g[0]


def subtract_from_row(w, g):
    w[0] -= g[0]


WRITES = [
    subtract,
    set_first,
    subtract_from_row,
    lambda w, g: np.subtract(w, g, out=w),
    lambda w, g: np.copyto(w, g),
    lambda w, g: w.fill(0),
    lambda w, g: subtract(w, 1.0),
    lambda w, g: mg.SGD(0.1).update([w], [g]),
    lambda w, g: mg.clip_by_norm([w], 1e-3),
]


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("is_argument", [True, False])
@pytest.mark.filterwarnings("ignore::minigrad.NotCompiledWarning")
def test_a_change_in_place_happens_at_each_call(write, is_argument):
    def run(jit):
        w = W.copy()
        f = partial(jit(write), w) if is_argument else jit(lambda g: write(w, g))
        return [f(W + k) is None or w.copy() for k in range(3)], w

    assert_same(run(mg.jit), run(lambda f: f))


def test_so_does_assigning_a_weight_or_an_item_of_an_argument():
    weight, params = mg.tensor(W, requires_grad=True), {"W": W}
    for f in lambda p: weight.assign(weight.data + 1), lambda p: p.update(W=p["W"] + 1):
        jitted = mg.jit(f)
        with pytest.warns(mg.NotCompiledWarning, match="changes"):
            jitted(params), jitted(params)
    assert_same([params["W"], weight.data], [W + 2, W + 2])


def aliased(x):
    a = x * 2
    b, earlier = a, a + 1
    a += np.ones(4)
    a *= a
    total = other = a.sum()
    total += 1  # a scalar is not changed in place
    return a, b, earlier, total, other


def test_an_operator_in_place_on_a_local_array_does_what_numpy_does():
    assert_jit_equals(aliased, X)
    assert_jit_equals(aliased, X.astype("f4"), tolerance=1e-6)


def test_a_new_closure_or_object_at_each_call_needs_no_new_program():
    jitted = mg.jit(lambda x, config, act: act(x * config.gain))
    with executions() as ran:
        for gain in 0.1, 0.2, 0.3, 0.4:
            assert_same(jitted(X, SimpleNamespace(gain=gain), lambda x, gain=gain: x + gain), X * gain + gain)
    assert len(ran) == 4 and len(set(ran[1:])) == 1


def into_zeros(x):
    total = np.zeros(4)
    total += x[0]
    return total


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (lambda x: x if x.sum() > 0 else -x, "branches"),
        (lambda x: x[x > 0], "plain array"),
        (lambda x: x * round(x[0, 0]), "plain array"),
        (lambda x: np.fft.fft(x).real, "fft"),
        (lambda x: x.view(np.int64), r"\.view"),
        (lambda x: (x * 1j).imag, "complex"),
        (lambda x: Namespace(y=x * 2), "of the class Namespace"),
        (lambda x: MODEL.E[x.argmax(1)], "mg.embed"),
        (mg.pure(lambda x: mg.dropout(x, 0.5, np.random.default_rng(0))), "makes a generator"),
        (into_zeros, "writes into"),
    ],
)
def test_what_cannot_be_compiled_runs_as_it_is_with_a_warning(f, reason):
    jitted = mg.jit(f)
    for x in X, -X:
        with pytest.warns(mg.NotCompiledWarning, match=reason) as caught:
            got = jitted(x)
        assert_same(getattr(got, "y", got), getattr(f(x), "y", f(x)))
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("transform", ["jit", "scan", "pure scan"])
def test_a_gradient_that_cannot_be_compiled_comes_from_the_engine(transform, monkeypatch):
    def refuse(*_):
        raise NotCompilable("of its rule")

    def cell(h, x):
        return np.sin(h + x), None

    def loss(x, loop):
        return loop(mg.pure(cell) if transform == "pure scan" else cell, np.zeros(3), x)[0].sum()

    monkeypatch.setattr(Program, "linearize", refuse)
    with pytest.warns(mg.NotCompiledWarning, match="of its rule"):
        got = mg.grad(mg.jit(loss))(X, mg.unroll) if transform == "jit" else mg.grad(loss)(X, mg.scan)
    assert_same(got, mg.grad(loss)(X, mg.unroll))


def test_a_function_that_stores_its_results_runs_uncompiled_and_stores_numbers():
    model, log = SimpleNamespace(W=W), []

    def step(x):
        model.W = model.W - 0.1 * x.T @ x
        model.last = x * 2
        log.append(x.sum())

    jitted = mg.jit(step)
    with pytest.warns(mg.NotCompiledWarning, match="stores"):
        jitted(X), jitted(X)
    assert_same([model.W, model.last, log], [W - 0.2 * X.T @ X, X * 2, [X.sum()] * 2])


def lookup(ids):
    return W[ids]


def test_traced_ids_index_a_global_array_in_a_helper():
    assert_jit_equals(lambda ids: lookup(ids) * 2, np.array([3, 0]))


def test_traced_ids_index_a_closed_over_array_and_are_checked():
    E = normal(5, 4)
    jitted = mg.jit(mg.grad(lambda w, ids: np.sum(np.sin(E[ids] @ w))))
    for ids in np.array([0, 4]), np.array([-1, 2]):
        with compiled():
            assert_same(jitted(W, ids), jitted.__wrapped__(W, ids))
        E *= 2
    for ids in np.array([0, 5]), np.array([-6, 0]):
        with pytest.raises(IndexError):
            jitted(W, ids)


@pytest.mark.parametrize("source", ["generator", "argument", "np.random.seed", "seed"])
@pytest.mark.parametrize("order", ["jit", "vmap of jit", "jit of vmap", "jit of grad"])
def test_dropout_draws_as_it_would_eagerly(source, order):
    def run(jit):
        np.random.seed(0)
        rng = {"generator": np.random.default_rng(0), "seed": 5}.get(source)
        given = np.random.default_rng(0) if source == "argument" else None

        def f(x, given):
            mg.dropout(x, 0.5, given or rng)  # unused, but drawn
            return np.sum(mg.dropout(x, 0.5, given or rng) * mg.dropout(x, 0.2, given or rng))

        g = {
            "jit": jit(f),
            "vmap of jit": mg.vmap(jit(f), (0, None)),
            "jit of vmap": jit(mg.vmap(f, (0, None))),
            "jit of grad": jit(mg.grad(f)),
        }[order]
        return [g(normal(3, 40), given) for _ in range(3)]

    with compiled(times=3):
        got = run(mg.jit)
    assert_same(got, run(lambda f: f))
    assert (got[0] == got[1]).all() == (source == "seed")


def test_masks_that_a_failed_trace_drew_are_drawn_again():
    def run(jit):
        rng = np.random.default_rng(0)
        return jit(lambda x: np.flatnonzero(mg.dropout(x, 0.5, rng)))(normal(40))

    with pytest.warns(mg.NotCompiledWarning, match="plain array"):
        assert_same(run(mg.jit), run(lambda f: f))


GENERATOR = np.random.default_rng(0)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + np.random.rand(4),
        lambda x: x + GENERATOR.normal(),
        lambda x: x + np.random.default_rng(GENERATOR.integers(99)).normal(),
        lambda x: np.random.seed(3) or x + np.random.rand(),
        lambda x: mg.dropout(x, 0.5, GENERATOR) + GENERATOR.normal(),
        lambda x: x if random.random() < 2 else -x,
        lambda x: mg.dropout(x + GENERATOR.normal(), 0.5, GENERATOR),
        lambda x, draw=GENERATOR.normal: x + draw(),
    ],
)
def test_other_randomness_is_drawn_as_without_jit(f):
    def run(f):
        random.seed(0), np.random.seed(0)
        GENERATOR.bit_generator.state = np.random.PCG64(0).state
        return [[f(X), np.random.rand()] for _ in range(4)], random.random(), GENERATOR.random()

    with pytest.warns(mg.NotCompiledWarning, match="random"):
        assert_same(run(mg.jit(f)), run(f))


def test_numbers_from_a_fixed_seed_are_constants_of_a_pure_function():
    assert_jit_equals(mg.pure(lambda x: x + np.random.default_rng(0).normal(size=4)), X)


def test_results_are_the_callers_own():
    x, table = X.copy(), np.arange(4000.0)
    jitted = mg.jit(lambda x: (x, x, x.T, x * 2, table, np.zeros(3)))
    with compiled(times=2):
        first = jitted(x)
        for y in first:
            y += 1
        second = jitted(x)
    assert_same(second, (X, X, X.T, X * 2, np.arange(4000.0), np.zeros(3)))
    assert_same(first, [y + 1 for y in second])


def test_a_scan_on_constants_is_still_compiled():
    def f(x):
        return x * mg.scan(lambda h, _: (np.cos(h), None), 1.0, None, length=1000)[0]

    with compiled(times=2):
        assert_same(mg.jit(f)(X), f(X))


def test_calls_from_several_threads():
    jitted, traces = counted(mg.grad(lambda W, x: np.sum(np.tanh(x @ W))))
    inputs = [normal(2 + k % 3, 4, seed=k) for k in range(60)]
    with compiled(times=60), ThreadPoolExecutor(4) as pool:
        got = list(pool.map(jitted, [W] * 60, inputs))
    assert_same(got, [mg.grad(lambda W, x=x: np.sum(np.tanh(x @ W)))(W) for x in inputs])
    assert len(traces) == 3


def test_threads_that_share_a_generator_for_dropout_all_get_their_own_masks():
    rng = np.random.default_rng(0)
    jitted = mg.jit(lambda x: mg.dropout(x, 0.5, rng))
    with compiled(times=200), ThreadPoolExecutor(4) as pool:
        masks = list(pool.map(jitted, [np.ones(100 + k // 20) for k in range(200)]))
    assert len({mask[:100].tobytes() for mask in masks}) == 200


@mg.jit
def decorated(x: np.ndarray, rate: float = 2.0):
    """Scales x."""
    return x * rate


def test_it_looks_like_its_function_and_pickles_if_that_does():
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Scales x.")
    assert list(inspect.signature(decorated).parameters) == ["x", "rate"]
    with compiled(times=2):
        assert_same([pickle.loads(pickle.dumps(f))(X) for f in (decorated, mg.jit(np.tanh))], [X * 2, np.tanh(X)])


def test_a_sweep_over_processes(tmp_path, monkeypatch):
    (tmp_path / "sweep.py").write_text("import minigrad as mg\n@mg.jit\ndef scale(x, rate):\n    return x * rate\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONWARNINGS", "error::UserWarning")  # so that the workers cannot run it uncompiled
    from sweep import scale

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_same(list(pool.map(scale, [X] * 3, [1.0, 2.0, 3.0])), [X, X * 2, X * 3])


def test_memory_stays_flat_while_shapes_change():
    jitted = mg.jit(lambda x: x * 2)

    def held_after(sizes):
        for size in sizes:
            jitted(X)
            jitted(np.ones(size))
        tracing._signature.cache_clear()  # it has a bound of its own, which takes thousands of shapes to reach
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    with compiled():
        jitted(X)
    tracemalloc.start()
    try:
        full = held_after(range(2, 302))
        assert held_after(range(302, 602)) - full < full / 4
    finally:
        tracemalloc.stop()


def test_a_large_factorisation_is_left_to_numpy_between_compiled_parts():
    def likelihood(scale, X, y):
        K = np.exp(-scale * (X[:, None] - X) ** 2) + np.eye(len(X))
        L = np.linalg.cholesky(K)
        return np.sum(np.linalg.solve(L, y) ** 2) + np.linalg.slogdet(K)[1] + np.sum(K), K

    args = np.array(0.7), normal(40), normal(40, seed=1)
    expected = mg.value_and_grad(likelihood, (0, 1, 2), has_aux=True)(*args)
    for f in (
        mg.jit(mg.value_and_grad(likelihood, (0, 1, 2), has_aux=True)),
        mg.value_and_grad(mg.jit(likelihood), (0, 1, 2), has_aux=True),
    ):
        with compiled():
            assert_same(leaves(f(*args)), leaves(expected))
    with pytest.raises(np.linalg.LinAlgError):
        mg.jit(np.linalg.cholesky)(-np.eye(40))


@pytest.mark.parametrize("pivots", [[1e200, 1e200, 1e-200, 1e-200], [1e-200, 1e-200, 1e200, 1e200]])
def test_a_determinant_whose_partial_products_leave_the_range_is_left_to_numpy(pivots):
    value, gradient = mg.jit(mg.value_and_grad(np.linalg.det))(np.diag(pivots))
    np.testing.assert_allclose(value, 1)
    np.testing.assert_allclose(gradient, np.diag(1 / np.array(pivots)))
