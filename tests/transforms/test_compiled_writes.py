"""Under `jit` and `scan`, a write has the effect that it has without them, on the caller's arrays too."""

import re

import numpy
import pytest

import minigrad as mg
import minigrad.numpy as np
from minigrad.compiler.graphs.graph import type_of
from minigrad.compiler.graphs.tracing import retrace
from minigrad.engine.tensor import value_of
from minigrad.runtime.executable import Executable
from tests.transforms.agreement import assert_same, compiled, normal, trace_counter

X = normal(3, 4)


def step(params, g):
    params["w"] -= 0.1 * g
    params["w"][0, ::2] = 0
    return params["w"]


def test_a_write_to_an_argument_reaches_the_callers_array():
    jitted, expected = mg.jit(step), {"w": X.copy()}
    whole = numpy.stack([X, X], -1)
    for _ in range(2):
        with compiled():
            assert jitted({"w": (view := whole[..., 0])}, X) is view
        assert_same(whole, numpy.stack([step(expected, X), X], -1))


@pytest.mark.parametrize("transform", [mg.grad, mg.vmap])
def test_and_the_callers_tensor(transform):
    def f(x, step):
        step({"w": (w := x * 2)[None]}, np.sin(x))
        return np.sum(w * w)

    with compiled():
        got = transform(lambda x: f(x, mg.jit(step)))(X)
    assert_same(got, transform(lambda x: f(x, step))(X))


def test_a_plain_argument_stays_plain_beside_a_tensor():
    def f(w, counts):
        counts += 1
        return np.sum(w * counts)

    counts = numpy.zeros(4)
    with compiled():
        assert_same(mg.grad(mg.jit(f))(X[0], counts), numpy.ones(4))
        mg.vmap(mg.jit(f), (0, None))(X, counts)
    assert counts.tolist() == [2] * 4


def double_first(a, b):
    a *= 2
    return a + b


def test_arguments_that_are_one_array_are_one_symbol():
    x = X.copy()
    with compiled():
        assert_same([mg.jit(double_first)(x, x), x], [4 * X, 2 * X])


def test_arguments_that_overlap_are_judged_at_each_call():
    jitted, x = mg.jit(double_first), numpy.arange(4.0)
    with compiled():
        assert jitted(x[:2], x[2:]).tolist() == [2, 5]
    with pytest.warns(mg.NotCompiledWarning, match="shares memory"):
        assert jitted(x[1:3], x[:2]).tolist() == [4, 8]
    with pytest.raises(TypeError, match="shares memory"):
        gradient = mg.jit(mg.grad(lambda a, b: double_first(a, b).sum()))
        gradient(x[:2], x[2:]), gradient(x[1:3], x[:2])


def test_so_is_an_argument_that_the_function_also_closes_over():
    outer = numpy.ones(2)
    jitted = mg.jit(lambda a: double_first(a, outer))
    with compiled():
        assert jitted(numpy.ones(2)).tolist() == [3, 3]
    with pytest.warns(mg.NotCompiledWarning, match="shares memory"):
        assert jitted(outer).tolist() == [4, 4]


def test_a_write_that_fails_without_jit_fails_with_it():
    with pytest.raises(ValueError, match="read-only"):
        mg.jit(double_first)(numpy.broadcast_to(1.0, 2), 1.0)
    with pytest.raises(TypeError, match="while recording"):
        mg.jit(double_first)(mg.tensor(X, requires_grad=True), 1.0)
    with pytest.raises(TypeError, match="plain array"):
        mg.grad(lambda w: mg.jit(lambda out, w: np.copyto(out, w) or out.sum())(X.copy(), w))(X)


def test_a_write_through_reshape_follows_the_order_of_each_calls_argument():
    def f(x):
        a = x * 2
        a.reshape(-1)[0] = 0
        return a

    jitted = mg.jit(f)
    with compiled():
        assert jitted(X)[0, 0] == 0
    with pytest.warns(mg.NotCompiledWarning, match="reshape or ravel"):
        assert_same(jitted(numpy.asfortranarray(X)), 2 * X)


def with_two_names(x):
    a = b = x * 2
    b += 1
    return a.sum()


def test_an_operator_means_what_it_would_for_each_kind_of_argument():
    jitted, weight = mg.jit(with_two_names), mg.tensor(X, requires_grad=True)
    with compiled(3):
        assert numpy.isclose(jitted(weight).item(), 2 * X.sum())
        assert numpy.isclose(jitted(X), 2 * X.sum() + 12)
        assert numpy.isclose(mg.vjp(lambda x: jitted(x * weight / weight), X)[0].item(), 2 * X.sum() + 12)


def test_so_does_one_in_a_cell_whose_state_becomes_a_tensor():
    def cell(state, x, w):
        h, counts = old = state
        h += 1
        counts += 1
        return (h * w + x, counts), old

    args = (numpy.ones(4), numpy.zeros(4)), X, mg.tensor(0.5, requires_grad=True)
    with compiled():
        got = mg.scan(cell, *args, axis=0)
    assert_same(*mg.tree_map(value_of, (got, mg.unroll(cell, *args, axis=0))))


@pytest.mark.parametrize("transform", ["jit", "scan"])
def test_a_write_to_an_outer_tensor_runs_uncompiled(transform):
    log = mg.tensor(numpy.zeros(4))

    def note(x):
        log[...] = log + x

    with pytest.warns(mg.NotCompiledWarning, match="made outside it"):
        [*map(mg.jit(note), X)] if transform == "jit" else mg.scan(lambda h, x: (h, note(x)), 0.0, X, axis=0)
    assert_same(value_of(log), X.sum(0))


def test_later_writes_to_what_it_closes_over_are_seen():
    count, traces = trace_counter()

    def f(w):
        filled, plain = np.zeros((3, 4)), np.ones(4)
        row, total = filled[1], 0
        jitted = mg.jit(lambda x: count() or np.sum(row * x) + np.sum(filled * (plain * 2)))
        for k in range(4):
            filled[1, k] = w[k] ** 2
            plain[0] = k // 2
            total = total + jitted(X[0]) - 2 * jitted.__wrapped__(X[0])
        return total

    with compiled():
        got = mg.grad(f)(X[1])
    assert len(traces) == 4 + 2
    slopes = sum((numpy.arange(4) <= k) * (X[0] + 2 * numpy.array([k // 2, 1, 1, 1])) for k in range(4))
    assert_same(got, -2 * X[1] * slopes)


def test_what_minigrad_numpy_wraps_is_not_trusted_for_that():
    for draw in lambda x: x + np.random.rand(), lambda x: np.random.shuffle(y := np.arange(99.0)) or x + y[:4]:
        jitted = mg.jit(draw)
        with pytest.warns(mg.NotCompiledWarning, match="random"):
            results = [jitted(X[0]).tobytes() for _ in range(3)]
        assert len(set(results)) == 3


def test_a_row_of_writes_copies_the_array_once():
    def f(w, start):
        y = start.copy()
        for t in range(8):
            y[t + 1] += np.sin(y[t] * w)
        return np.sum(y * y)

    args = normal(5), normal(101, 5)
    graph = retrace(lambda trace, *xs: [trace.run(mg.grad(f), *xs)], [*map(type_of, args)])
    executable = Executable(graph)
    assert_same(executable(args)[0], mg.grad(f)(*args))
    assert 1 <= executable.text.count("grid(505)") <= 4


def test_a_step_that_writes_one_row_of_its_state_touches_no_other():
    def cell(state, _, w):
        rows, t = state
        rows[t + 1] = np.sin(rows[t] * w)
        return (rows, t + 1), None

    def loss(w, loop):
        return loop(cell, (numpy.ones((3001, 50)), 0), None, w, length=5, axis=0)[0][0].sum()

    with compiled():
        assert_same(mg.grad(loss)(normal(50), mg.scan), mg.grad(loss)(normal(50), mg.unroll))
    source = mg.scan_source(cell, (numpy.ones((3001, 50)), 0), None, normal(50), length=5, axis=0)
    repeats = re.findall(r"^for t\d.*\n((?: .*\n)+)", source + "\n", re.MULTILINE)
    assert len(repeats) >= 2 and max(int(n) for steps in repeats for n in re.findall(r"grid\((\d+)", steps)) == 50


def test_a_carried_array_keeps_its_value_when_a_copy_of_it_is_written_to():
    def cell(h, x):
        h[0] = x[0]
        other = h.copy()
        other[1] = x[1] * h[1, 0]
        return h, np.sum(other * other)

    args = numpy.ones((9, 100)), normal(3, 2, 100)
    with compiled():
        assert_same(mg.scan(cell, *args, axis=0), mg.unroll(cell, *args, axis=0))
