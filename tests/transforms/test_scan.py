"""`scan` on awkward input, and on cells that it cannot compile."""

import multiprocessing
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import minigrad as mg
from tests.transforms.agreement import (
    assert_same,
    assert_scan_equals_unroll,
    compiled,
    compiled_grad,
    compiled_scan,
    executions,
    lstm_arguments,
    normal,
    results,
)


@pytest.fixture
def threads():
    before = mg.get_threads()
    yield mg.set_threads
    mg.set_threads(before)


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1, 1), (2, 0, 3, 4), (0, 2, 3, 4), (7, 45, 13, 31), (211, 3, 9, 40), (2, 3, 300, 270), (31, 2, 300, 270)],
)
def test_sizes_and_thread_counts(threads, count, sizes):
    threads(count)
    assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(*sizes), compiles=sizes[1] > 0)


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize("sizes", [(1, 5, 40, 150), (3, 4, 30, 171), (20, 1, 9, 33), (110, 3, 9, 40), (30, 2, 9, 270)])
def test_a_first_state_of_zeros(threads, count, sizes):
    threads(count)
    (h, c), *rest = lstm_arguments(*sizes)
    assert_scan_equals_unroll(mg.lstm_cell, (0 * h, 0 * c), *rest)


def test_a_first_state_of_zeros_does_not_hide_a_weight_that_is_nan():
    h, xs, Wh = np.zeros((20, 9)), normal(20, 1, 3), normal(9, 9)
    Wh[4, 2] = np.nan
    _, ys = compiled_scan(mg.rnn_cell, h, xs, normal(3, 9), Wh, normal(9))
    assert (np.isnan(ys) == (np.arange(9) == 2)).all()


def test_float32_and_mixed_dtypes():
    state, *rest = lstm_arguments(5, 6, 7, 19, np.float32)
    assert_scan_equals_unroll(mg.lstm_cell, state, *rest, tolerance=2e-6)
    assert_scan_equals_unroll(mg.lstm_cell, state, *rest[:-1], rest[-1].astype(float), tolerance=2e-6)
    assert_scan_equals_unroll(
        mg.lstm_cell, (state[0].astype(int), state[1]), rest[0].astype(int), *rest[1:], tolerance=2e-6
    )


def test_strided_and_broadcast_inputs():
    (h, c), xs, Wx, Wh, b = lstm_arguments(3, 4, 5, 6)
    args = (
        (h[::-1], np.broadcast_to(c[0], c.shape)),
        xs[:, ::-1, ::-1],
        np.asfortranarray(Wx),
        Wh.repeat(2, 1)[::-1, ::2],
        b[::-1],
    )
    assert_same(compiled_scan(mg.lstm_cell, *args)[1:], mg.unroll(mg.lstm_cell, *args)[1:])
    assert_scan_equals_unroll(mg.lstm_cell, *args)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e300])
def test_values_that_are_not_finite(value):
    state, xs, *params = lstm_arguments(3, 4, 5, 6)
    xs[1, 2, 3] = value
    with np.errstate(all="ignore"):
        assert_scan_equals_unroll(mg.lstm_cell, state, xs, *params)


def test_masked_out_inputs_are_never_looked_at():
    def cell(h, x, W):
        h = np.tanh(h + np.log(x) @ W)  # not finite at 0 either
        return h, h

    h, xs, W = normal(3, 4), abs(normal(3, 5, 2)), normal(2, 4)
    mask = np.array([[0, 1, 1, 0, 1], [1, 1, 0, 0, 0], [0, 0, 0, 0, 0]], bool)
    expected = assert_scan_equals_unroll(cell, h, xs, W, mask=mask)
    xs[~mask] = np.nan
    last, ys, _, dxs, _ = got = assert_scan_equals_unroll(cell, h, xs, W, mask=mask)
    assert_same(got, expected)
    assert not ys[~mask].any() and not dxs[~mask].any()
    np.testing.assert_array_equal(last[2], h[2])
    np.testing.assert_allclose(last[0], mg.unroll(cell, h[:1], xs[:1, mask[0]], W)[0][0])


@pytest.mark.parametrize("used", ["state", "some of ys"])
def test_an_infinite_slope_that_no_gradient_passes_through_does_no_harm(used):
    def loss(loop, xs, W):
        h, ys = loop(lambda h, x: (h + x @ W, np.sqrt(x @ W)), np.zeros((2, 2)), xs)
        return np.sum(h if used == "state" else np.where(xs > 0, ys, 0))

    xs = np.array([[[0.0, 1.0]], [[4.0, 9.0]]])
    got, expected = compiled_grad(loss, (1, 2), mg.scan, xs, np.eye(2)), mg.grad(loss, (1, 2))(mg.unroll, xs, np.eye(2))
    assert np.isfinite(got[0]).all()
    assert_same(got, expected)


def test_closed_over_values_get_gradients_and_are_read_at_each_call():
    W, bias, rate = mg.tensor(normal(3, 3), requires_grad=True), normal(3), [0.5]

    def cell(h, x):
        h = np.tanh(h @ (W * 2) * rate[0] + x + bias)
        return h, h

    def gradient(loop):
        W.grad = None
        total = loop(cell, normal(2, 3), normal(2, 4, 3))[1].sum()
        kept, bias[:] = bias.copy(), 9  # too late to matter
        with compiled(times=loop is compiled_scan):
            total.backward()
        bias[:] = kept
        return W.grad

    for rate[0] in 0.5, 0.25, 0.25:
        bias += 1
        assert_same([gradient(compiled_scan)], [gradient(mg.unroll)])


def test_changing_the_arguments_or_the_results_afterwards_does_not_change_the_gradient():
    state, xs, Wx, Wh, b = lstm_arguments(40, 30, 16, 32)
    out, pullback = mg.vjp(lambda Wh: compiled_scan(mg.lstm_cell, state, xs, Wx, Wh, b)[1], Wh)
    g = out.copy()
    expected = mg.vjp(lambda Wh: mg.unroll(mg.lstm_cell, state, xs, Wx, Wh, b)[1], Wh)[1](g)
    for array in *state, xs, Wx, Wh, b, out:
        array[...] = 7
    compiled_scan(mg.lstm_cell, state, xs, Wx, Wh, b)
    assert_same(pullback(g), expected)


def test_a_tensors_packed_form_does_not_outlive_assign():
    state, xs, Wx, Wh, b = lstm_arguments(2, 3, 4, 5)
    weight = mg.tensor(Wh)
    for scale in 1, 2, 3:
        weight.assign(Wh * scale)
        expected = mg.unroll(mg.lstm_cell, state, xs, Wx, Wh * scale, b)[1]
        assert_same([compiled_scan(mg.lstm_cell, state, xs, Wx, weight, b)[1].data], [expected])


def test_one_array_used_for_two_weights():
    state, xs, Wx, Wh, b = lstm_arguments(2, 3, 11, 11)
    for params in (Wx, Wx, b), (Wx, Wh, b):
        assert_same(*[loop(mg.lstm_cell, state, xs, *params)[1:] for loop in (compiled_scan, mg.unroll)])


def test_second_derivatives_and_checkpoint():
    state, xs, Wx, Wh, b = lstm_arguments(2, 3, 2, 2)

    def loss(b, loop):
        return np.sum(loop(mg.lstm_cell, state, xs, Wx, Wh, b, mask=xs[..., 0] > -0.5)[1] ** 2)

    expected = mg.hessian(loss)(b, mg.unroll)
    assert_same([mg.hessian(loss)(b, compiled_scan), mg.hessian(mg.checkpoint(loss))(b, compiled_scan)], [expected] * 2)


def run_lstm(seed):
    state, xs, *params = lstm_arguments(24, 20, 16, 48)
    return results(mg.scan, mg.lstm_cell, state, xs + seed, params)


def test_calls_from_several_threads_give_the_same_bits(threads):
    threads(2)
    with compiled(times=8):
        expected = [run_lstm(seed) for seed in range(4)]
    with compiled(times=80), ThreadPoolExecutor(4) as pool:
        for seed, got in enumerate(pool.map(run_lstm, [0, 1, 2, 3] * 10)):
            assert_same(got, expected[seed % 4], tolerance=0)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_workers_survive_fork(threads):
    threads(2)
    with compiled(times=2):
        expected = run_lstm(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_same(pool.apply_async(run_lstm, [0]).get(60), expected, tolerance=0)


def without_recording(h, x):
    with mg.no_grad():
        scale = np.tanh(x)
    return h * scale, h


@pytest.mark.parametrize(
    "cell",
    [
        lambda h, x: (h + x - x.mean(0), h),
        lambda h, x: (h + x[::-1], h),
        lambda h, x: (h + x.sum(1), h),  # (N, H) + (N,) runs only because N = H
        lambda h, x: (h + x.T, h),
        lambda h, x: (h @ x, h),
        lambda h, x: (h + np.cumsum(x, 0), h),
        lambda h, x: (h + mg.grad(lambda w: np.sum(np.sin(x * w)))(np.ones(3)), h),
        without_recording,
    ],
)
def test_a_cell_may_mix_rows_take_gradients_or_stop_recording(cell):
    assert_scan_equals_unroll(cell, normal(3, 3), normal(3, 4, 3))


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        (lambda h, x: (h + x if x[0, 0] > 0 else h - x, h), "branches"),
        (lambda h, x: (h + x * x[0, 0].item(), h), "plain array or number"),
        (lambda h, x: (h + x[x[:, 0] > -9], h), "plain array or number"),
    ],
)
def test_a_cell_that_cannot_be_compiled_runs_with_one_warning(cell, reason):
    with pytest.warns(mg.NotCompiledWarning, match=reason) as caught:
        assert_scan_equals_unroll(cell, normal(3, 3), normal(3, 4, 3), compiles=False)
    assert len(caught) == 1
    assert caught[0].filename.endswith("agreement.py")
    assert f"{__file__}, line {cell.__code__.co_firstlineno}" in str(caught[0].message)


def test_by_default_the_warning_is_shown_once_for_many_calls():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for _ in range(3):
            mg.scan(lambda h, x: (h + x[x[:, 0] > -9], h), normal(3, 3), normal(3, 4, 3))
    assert len(caught) == 1


def test_a_state_that_keeps_growing_runs_uncompiled():
    with pytest.warns(mg.NotCompiledWarning, match="keeps changing"):
        cell = lambda h, x: (np.concatenate([h, x], 1), h.sum(1))  # noqa: E731
        assert_scan_equals_unroll(cell, normal(2, 1), normal(2, 9, 1), compiles=False)


def test_under_detect_anomaly_each_op_is_run_by_the_engine():
    with mg.detect_anomaly(), executions() as ran:
        assert_scan_equals_unroll(mg.lstm_cell, *lstm_arguments(2, 3, 4, 5), compiles=False)
    assert not ran


@pytest.mark.parametrize("loop", [mg.scan, mg.unroll])
def test_mistakes_get_errors_that_say_what_to_do(loop):
    state, xs, Wx, Wh, b = lstm_arguments(2, 3, 4, 5)
    with warnings.catch_warnings(record=True) as caught:
        with pytest.raises(ValueError, match="axis=0"):
            loop(mg.lstm_cell, state, xs[0, :, 0], Wx, Wh, b)
        with pytest.raises(ValueError, match="axis=0"):
            loop(mg.rnn_cell, state[0][0], xs[0], Wx[:, :5], Wh[:, :5], b[:5])
        with pytest.raises(ValueError, match="length="):
            loop(mg.lstm_cell, state, None, Wx, Wh, b)
        with pytest.raises(ValueError, match="length is 4, but xs has 3"):
            loop(mg.lstm_cell, state, xs, Wx, Wh, b, length=4)
        with pytest.raises(TypeError, match="masked arrays"):
            loop(lambda h, x, b: (h + b, h), state[0], xs, np.ma.masked_less(b[:5], 0))
        with pytest.raises(ValueError, match=r"time-major.*axis=0"):
            loop(mg.lstm_cell, state, xs.swapaxes(0, 1), Wx, Wh, b)
        with pytest.raises(ValueError, match=r"mask must have shape \(N, T\) = \(2, 3\)"):
            loop(mg.lstm_cell, state, xs, Wx, Wh, b, mask=np.ones((3, 2)))
        with pytest.raises(ValueError, match=r"params \[\(20, 4\)"):
            loop(mg.lstm_cell, state, xs, Wx.T, Wh, b)
        with pytest.raises(TypeError, match=r"pair \(h, c\)"):
            loop(mg.lstm_cell, state[0], xs, Wx, Wh, b)
        with pytest.raises(TypeError, match=r"pair \(state, y\)"):
            loop(lambda h, x: h, state[0], xs)
    assert not caught


@pytest.mark.parametrize("loop", [mg.scan, mg.unroll])
def test_an_error_gives_only_the_advice_that_fits(loop):
    def message(cell, *arguments, **options):
        with pytest.raises((ValueError, TypeError)) as caught:
            loop(cell, *arguments, **options)
        return " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])

    h, xs = normal(2, 5), normal(2, 3, 5)
    wrong_weight = message(lambda h, x, W, rate: (h @ W, h), h, xs, normal(4, 4), 0.5)
    assert "params [(4, 4), ()]" in wrong_weight and "axis=0" not in wrong_weight
    assert "same sizes up to their time axis" in message(lambda h, x: (h, h), h, (xs, xs[:, :2]))
    assert "got 3 values" in message(lambda h, x: (h, h, h), h, xs)
    no_y = message(lambda state, x: (h @ state[1] @ state[0], x), (normal(5), normal(5, 5)), xs[0], axis=0)
    assert "The first state was ((5,), (5, 5))" in no_y


def test_a_warning_has_the_name_of_the_users_function():
    def loss(x):
        return np.sum(x if x[0] > 0 else -x)

    with pytest.warns(mg.NotCompiledWarning, match="jit runs loss uncompiled"):
        mg.jit(mg.grad(loss))(np.ones(2))


def test_a_profile_tells_the_backward_pass_inside_jit_from_the_forward_one():
    def loss(W, x):
        return np.sum(np.tanh(x @ W))

    with mg.profile() as p:
        mg.jit(mg.grad(loss))(normal(40, 48), normal(64, 40))
    products = [(part.is_backward, part.line) for part in p.parts if part.what.startswith("product")]
    assert products == [(False, line := loss.__code__.co_firstlineno + 1), (True, line)]


@pytest.mark.parametrize("argument", range(5))
def test_an_unused_output_cannot_spoil_any_kind_of_gradient(argument):
    def cell(h, x, W, b, V):
        unused = np.sqrt(h * x + b + x @ W), np.log(x) @ V
        return h + x @ (W + V) + b, unused

    def loss(loop, *args):
        with np.errstate(divide="ignore", invalid="ignore"):
            return loop(cell, *args)[0].sum()

    args = np.ones((1, 2)), np.array([[[1.0, 0.0]]]), np.eye(2), np.zeros(2), np.eye(2)
    got, expected = compiled_grad(loss, 1 + argument, mg.scan, *args), mg.grad(loss, 1 + argument)(mg.unroll, *args)
    assert np.isfinite(expected).all()
    assert_same([got], [expected])


def test_an_array_that_is_changed_in_place_is_seen_at_the_next_call():
    state, *args = lstm_arguments(2, 3, 4, 5)
    for _ in range(2):
        args[2] *= 2
        assert_same(*[loop(mg.lstm_cell, state, *args)[1:] for loop in (compiled_scan, mg.unroll)])


def test_calls_of_the_same_shapes_may_lay_out_their_arrays_differently():
    (h, c), xs, *weights = lstm_arguments(3, 4, 5, 6)
    for layout in np.asarray, np.asfortranarray, lambda x: x[::-1], lambda x: np.broadcast_to(x[:1], x.shape):
        state, arrays = (layout(h), layout(c)), [layout(x) for x in (xs, *weights)]
        got, expected = (loop(mg.lstm_cell, state, *arrays) for loop in (compiled_scan, mg.unroll))
        assert_same([*got[0], got[1]], [*expected[0], expected[1]])
