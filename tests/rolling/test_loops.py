"""Loops as people write them: each is rolled into a few scans, or says why not, and gives what Python does."""

import warnings
from unittest.mock import patch

import numpy
import pytest

import minigrad as mg
import minigrad.numpy as np
from minigrad.compiler.lowering.steps import Loop, Repeat
from minigrad.compiler.passes.parallel_axes import every_value
from tests.compiler.thresholds import UNROLLED, lowered
from tests.transforms.agreement import assert_same, compiled, normal

T, D = 40, 4
X, W = normal(T, D), normal(D, D)
DATA = normal(T, 2000)[:, :D]


def fills_an_array(x, w):
    y = np.zeros((D, T + 1))
    for t in range(T):
        y[:, t + 1] = np.tanh(w @ y[:, t] + x[t])
    return y


def appends_to_a_list(x, w):
    hs = [x[0], x[1]]
    for row in x:
        hs.append(np.tanh(hs[-1] @ w + row * hs[-2]))
    return np.stack(hs, axis=1)


def reads_a_window_of_the_past(x, w):
    y = np.ones(T + D)
    for t in range(T):
        y[t + D] = np.sin(w[0] @ y[t : t + D] + x[t, 0])
    return y


def swaps_buffers(x, w):
    old, new = x.copy(), np.zeros_like(x)
    for t in range(T):
        new[1:-1] = np.tanh(old[2:] - old[:-2] @ w + 0.01 * t)
        old, new = new, old
    return old


def takes_buffers_by_turns(x, w):
    both = np.zeros((2, D))
    for t in range(T):
        both[(t + 1) % 2] = np.tanh(both[t % 2] @ w + x[t])
    return both


def runs_backward(x, w):
    y = np.zeros_like(x)
    for t in reversed(range(T - 1)):
        y[t] = np.tanh(y[t + 1] @ w + x[t])
    return y


def writes_into_its_argument(x, w):
    x = x * 1
    for t in range(1, T):
        x[t] += np.sin(x[t - 1] @ w)
    return x


def fills_a_table(x, w):
    table = np.zeros((T, T))
    for i in range(1, T):
        for j in range(1, T):
            table[i, j] = np.tanh(table[i - 1, j] * w[0, 0] + table[i][j - 1] - table[i - 1, j - 1] + x[i, 0] * x[j, 1])
    return table


def has_a_short_loop_inside(x, w):
    y = np.zeros((T + 1, D))
    for t in range(T):
        for k in range(D):
            y[t + 1, k] = np.tanh(y[t] @ w[k] + x[t, k])
    return y


def adds_up_a_loss(x, w):
    h, loss = x[0], 0.0
    for t in numpy.argsort(DATA[:, 0]):
        h = np.tanh(h @ w + x[t])
        loss += np.sum((h - DATA[t]) ** 2)
    return loss


def jumps_about(x, w):
    y = np.zeros((2000, D))
    for t in range(T):
        y[t * t] = np.tanh(y[t] @ w + x[t])
    return y


def samples_a_field(x, w):
    heard = []
    for t in range(T):
        x = x * 1
        x[1:] += 0.1 * np.sin(x[:-1] @ w)
        heard += [x[3, 0], x[t, 1]]
    return np.array(heard)


def appends_pairs(x, w):
    a, b, path = x[0, 0], x[0, 1], []
    for t in range(2 * T):
        a, b = np.sin(a * w[0, 0] + b), a + x[t // 2, 0]
        path.append((a, b))
    return np.array(path)


def rescales_now_and_then(x, w):
    h = x[0]
    for t in range(4 * T):
        h = np.tanh(h @ w + x[t % T])
        if t % 4 == 0:
            h = h / np.linalg.norm(h)
    return h


def only_counts(x, w):
    for _ in range(100):
        x = x + 1
    return x


def descends(x, w):
    for t in range(T):
        w = w - 0.1 * 0.9**t * mg.grad(lambda w, row: np.sum(np.tanh(row @ w)))(w, x[t])
    return w


def stops_some_gradients(x, w):
    h = x[0]
    for t in range(T):
        with mg.no_grad():
            scale = np.cos(h)
        h = np.tanh(h @ w * scale + mg.stop_gradient(h) * x[t])
    return h


def branches_and_sorts(x, w):
    h = x[0]
    for t in range(T):
        h = mg.cond(h[0] > 0, lambda h: np.sort(h @ w), np.sin, h + x[t])
    return h


def lies_in_a_cell(x, w):
    def cell(h, row):
        for k in range(T):
            h = h + 0.1 * np.sin(h @ w + row + 0.5 * k)
        return h, h

    return mg.scan(cell, x[0], x[:5], axis=0)[1]


def drops_eigenvectors_with_no_slope(x, w):
    vectors = [np.linalg.eigh(np.diag(np.array([-1.0, -1.0, 2 + np.sin(row @ w[0])]))).eigenvectors for row in x]
    return np.stack(vectors)[..., 2] ** 2


def overwrites_a_step_with_no_slope(x, w):
    h, distances = x[0], np.zeros(T)
    for t in range(T):
        distances[t] = np.sqrt(np.sum((h - x[0]) ** 2))
        h = np.tanh(h @ w + x[t])
    distances[0] = 1
    return distances


def drops_a_step_that_is_nan(x, w):
    h, products = x[0], []
    for t in range(T):
        products.append(h * x[t] * (np.inf if t == 5 else 1.0))
        h = np.tanh(h @ w + x[t])
    return np.stack(products[:5] + products[6:])


ROLLED = [
    *(fills_an_array, appends_to_a_list, reads_a_window_of_the_past, swaps_buffers, takes_buffers_by_turns),
    *(runs_backward, writes_into_its_argument, fills_a_table, has_a_short_loop_inside, adds_up_a_loss, only_counts),
    *(jumps_about, samples_a_field, appends_pairs, rescales_now_and_then),
    *(descends, stops_some_gradients, branches_and_sorts, lies_in_a_cell),
    *(drops_eigenvectors_with_no_slope, overwrites_a_step_with_no_slope, drops_a_step_that_is_nan),
]


def gradient(f):
    return mg.value_and_grad(lambda x, w: np.sum(np.sin(f(x, w))), (0, 1))


def size_of(executable):
    return len([*every_value(executable.graph)])


@pytest.mark.parametrize("f", ROLLED)
def test_it_is_rolled_before_it_is_differentiated(f):
    with lowered(thresholds=UNROLLED), numpy.errstate(invalid="ignore"):
        expected = gradient(f)(X, W)
    with compiled() as ran:
        assert_same(mg.jit(gradient(f))(X, W), expected, 1e-9)
    assert numpy.isfinite(expected[1][0]).all()
    assert size_of(*ran) < 8 * T


@pytest.mark.parametrize("f", [fills_an_array, appends_to_a_list])
@pytest.mark.parametrize(
    "nest",
    [
        lambda jit, f: gradient(jit(f)),
        lambda jit, f: jit(gradient(lambda x, w: gradient(f)(x, w)[1][1])),
        lambda jit, f: jit(gradient(lambda x, w: mg.grad(lambda w: np.sum(f(x, w)))(W))),
        lambda jit, f: jit(lambda x, w: mg.vmap(gradient(f), (0, None))(np.stack([x, -x]), w)),
        lambda jit, f: jit(lambda x, w: mg.no_grad()(gradient(f))(x, w)),
        lambda jit, f: jit(lambda x, w: mg.grad(lambda a, b: np.sum(f(a, b[:D])), (0, 1))(x, x)),
        lambda jit, f: jit(gradient(mg.checkpoint(f))),
    ],
    ids=["outside", "second", "closed over", "vmap", "no_grad", "one array twice", "checkpoint"],
)
def test_among_other_transforms(f, nest):
    with compiled():
        got = nest(mg.jit, f)(X, W)
    assert_same(got, nest(lambda f: f, f)(X, W), 1e-9)


def test_an_earlier_value_of_the_same_function_is_a_constant():
    def f(x, w):
        first, _ = gradient(fills_an_array)(x, w)
        return gradient(lambda x, w: first * fills_an_array(x, w))(x, w)

    with compiled():
        assert_same(mg.jit(f)(X, W), f(X, W))


def test_a_loop_that_is_traced_again_with_other_numbers_is_still_rolled():
    rate = [0.5]

    def f(x, w):
        h = x[0]
        for t in range(T):
            h = np.tanh(h @ w * rate[0] + DATA[t] + rate[0] * t)
        return h

    jitted = mg.jit(gradient(f))
    for rate[0] in 0.5, 0.25, 0.125:
        with compiled() as ran:
            assert_same(jitted(X, W), gradient(f)(X, W))
        assert len(ran[0].graph.inputs) < 10


def test_each_step_has_its_own_dropout_mask():
    def results(jit):
        rng = numpy.random.default_rng(0)

        def f(x, w):
            h = x[0]
            for row in x:
                h = mg.dropout(np.tanh(h @ w + row), 0.2, rng)
            return h

        step = jit(gradient(f))
        return step(X, W), step(X, W)

    with compiled(times=2):
        assert_same(results(mg.jit), results(lambda f: f))


def grows(x, w):
    for t in range(1, T):
        w = w * np.cos(np.mean(x[:t]))
    return w


def has_layers(x, w):
    h, layers = np.tile(x, 10), [np.tile(w, (10, 10)) / 9, np.tile(w.T, (10, 10)) / 7]
    for layer in layers * 8:
        h = np.tanh(h @ layer + 1)
    return h


def filters(x, w):
    signal = np.tile(x.ravel(), 10)
    return sum(x[k, 0] * signal[k : k + 1500] for k in range(T)) * w[0, 0]


def changes_its_ops(x, w):
    for t in range(T):
        w = np.cos(w) if DATA[t, 0] > 0 else np.sin(np.sin(w))
        w = w + x[t]
    return w


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (grows, "shapes"),
        (has_layers, "large array of its own"),
        (filters, "overlap"),
        (changes_its_ops, "differ in their ops"),
    ],
)
def test_profile_says_why_a_loop_is_not_rolled(f, reason):
    with compiled(), mg.profile() as p:
        got = mg.jit(gradient(f))(X, W)
    assert_same(got, gradient(f)(X, W))
    (loop,) = p.loops
    assert not loop.is_rolled and reason in loop.why_not and reason in str(p)


def test_profile_names_a_rolled_loop_that_was_traced_earlier():
    jitted = mg.jit(fills_an_array)
    jitted(X, W)
    with mg.profile() as p:
        jitted(X, W)
    line = fills_an_array.__code__.co_firstlineno + 3
    assert p.loops == [(__file__, line, T, "")]
    assert f"test_loops.py:{line}" in str(p).partition("rolled into a scan")[2]


@pytest.mark.parametrize(("limit", "f"), [("LONG_TRACE", fills_an_array), ("LONG_PROGRAM", grows)])
def test_a_long_trace_warns_once_and_names_scan(limit, f):
    with patch(f"minigrad.compiler.rolling.tracing.{limit}", 60), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with compiled():
            mg.jit(f)(X, W)
    (warning,) = caught
    assert "mg.scan" in str(warning.message) and warning.filename == __file__


@pytest.mark.parametrize("discards", [False, True])
def test_a_stencil_carries_a_mask_backward_only_if_it_discards_something(discards):
    def f(x, w):
        u = x[:, 0] ** 2
        for _ in range(T):
            if discards:
                u[0] = 0  # the root of it, which has no slope, is overwritten at the next step
                u[:-1] = np.sqrt(u[:-1]) + u[1:] * w[0, 0] ** 2
            else:
                u[1:-1] = np.sqrt(u[:-2] + u[1:-1] + u[2:]) * w[0, 0] ** 2
        return u

    with compiled() as ran:
        got = mg.jit(gradient(f))(X, W)
    assert_same(got, gradient(f)(X, W))
    assert ("where" in ran[0].text) == discards


def test_the_work_of_a_loop_that_jumps_about_in_a_large_array_is_linear():
    def instructions(steps, rounds=1):
        inner = [instructions(step.steps, rounds * len(step.rounds)) for step in steps if isinstance(step, Repeat)]
        return sum(inner) + rounds * sum(step.instructions for step in steps if isinstance(step, Loop))

    def f(x):
        y, h = np.zeros_like(x), x[0]
        for t in range(len(x)):
            y[7 * t % len(x)] = np.tanh(h + x[t])
            h = np.sin(y[11 * t % len(x)] + h)
        return np.sum(y**2) + np.sum(h)

    with compiled(times=2) as ran:
        for length in 50, 400:
            mg.jit(mg.grad(f))(normal(length, 16))
    short, long = (instructions(executable.steps(1)) for executable in ran)
    assert long < 10 * short
