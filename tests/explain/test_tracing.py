import numpy as np
import pytest

import minigrad as mg
from minigrad.explain import Labels, trace
from minigrad.handwritten import TimeGRU, TimeLSTM, TimeRNN
from minigrad.tree import leaves, tree_map
from tests.explain.cases import CASES, T, built_in, traced, weighted

LAYERS = {mg.rnn_cell: TimeRNN, mg.gru_cell: TimeGRU, mg.lstm_cell: TimeLSTM}
t, k = np.indices((T, T))


@pytest.mark.parametrize("name", CASES)
def test_the_triangle_adds_up_to_the_gradient_of_unroll(name):
    cell, state, xs, params, step_loss = CASES[name]

    def loss(params):
        ys = mg.unroll(cell, state, xs, *params)[1]
        return sum(step_loss(tree_map(lambda y, t=t: y[:, t], ys), t) for t in range(T))

    result, (value, grads) = traced(CASES[name]), mg.value_and_grad(loss)(params)
    assert result.losses.sum() == pytest.approx(value)
    for i, grad in enumerate(grads):
        for triangle, g in zip(leaves(result.contributions(i)), leaves(grad), strict=True):
            assert triangle.shape == (T, T, *g.shape)
            assert not triangle[k > t].any()
            np.testing.assert_allclose(triangle.sum(axis=(0, 1)), g, atol=1e-12, equal_nan=False)


def test_each_entry_is_the_effect_on_one_loss_of_nudging_one_use():
    cell, first, xs, (Wx, Wh, b), step_loss = CASES["lstm_cell"]
    direction = np.cos(np.arange(Wh.size)).reshape(Wh.shape)

    def losses(k, nudge):
        state, found = first, []
        for t in range(T):
            state, y = cell(state, xs[:, t], Wx, Wh + nudge * direction * (t == k), b)
            found.append(step_loss(y, t))
        return np.array(found)

    expected = np.transpose([(losses(k, 1e-6) - losses(k, -1e-6)) / 2e-6 for k in range(T)])
    found = np.tensordot(traced(CASES["lstm_cell"]).contributions(1), direction)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def by_hand(case, cut, length):
    """The truncated gradients, from the hand-written layer run over each stretch from the true state at its start."""
    cell, first, xs, params, _ = case
    T, total = xs.shape[1], [0 * p for p in params]
    for t in range(T):
        start = t - t % length if cut == "blocks" else max(0, t + 1 - length)
        layer = LAYERS[cell](*params, stateful=True)
        layer.set_state(*leaves(first))
        if start:
            layer.forward(xs[:, :start])
        hs = layer.forward(xs[:, start : t + 1])
        dhs = np.zeros_like(hs)
        dhs[:, -1] = np.cos(hs[:, -1] + t)
        layer.backward(dhs)
        total = [a + b for a, b in zip(total, layer.grads)]
    return total


@pytest.mark.parametrize("cell", LAYERS)
@pytest.mark.parametrize("length", [1, 2, 4, T])
def test_truncated_sums_equal_the_handwritten_layer(cell, length):
    result = traced(built_in(cell))
    for cut, kept in {"blocks": t // length == k // length, "window": t - k < length}.items():
        for i, expected in enumerate(by_hand(built_in(cell), cut, length)):
            np.testing.assert_allclose(result.contributions(i)[kept].sum(axis=0), expected, atol=1e-12)


def test_float32_stays_float32_and_negative_positions_count_from_the_end():
    cell, *arrays, step_loss = CASES["gru_cell"]
    result = traced((cell, *tree_map(lambda x: x.astype(np.float32), arrays), step_loss))
    assert result.contributions(-1).dtype == np.float32
    np.testing.assert_array_equal(result.contributions(-1), result.contributions(2))


def test_tensors_and_later_changes_and_no_grad_make_no_difference():
    cell, state, xs, params, step_loss = built_in(mg.rnn_cell)
    expected = traced((cell, state, xs, params, step_loss)).contributions(1)
    Wh, one = mg.tensor(params[1], requires_grad=True), mg.tensor(1.0, requires_grad=True)
    with mg.no_grad():
        result = trace(cell, state, xs, params[0], Wh, params[2], step_loss=lambda y, t: one * step_loss(y, t))
    for array in state, xs, *params:
        array[...] = 9
    np.testing.assert_array_equal(result.contributions(1), expected)
    assert Wh.grad is None and one.grad is None


def test_a_random_cell_is_run_once():
    rng, draws = np.random.default_rng(0), []

    def cell(h, x, w):
        draws.append(rng.normal())
        return h, w * draws[-1]

    result = trace(cell, None, np.zeros((1, T)), 2.0, step_loss=lambda y, t: y)
    np.testing.assert_array_equal(result.contributions(0), np.diag(draws))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step_loss": lambda y, t: y}, r"must be a scalar, got shape \(2, 4\)"),
        ({"step_loss": lambda y, t: None}, "got NoneType. Sum it, or return 0"),
        ({"labels": Labels(tokens="abc")}, "the 6 tokens read and the last target"),
        ({"labels": Labels(focus=T)}, "a step from 0 to 5"),
        ({"labels": Labels(decoder_start=0)}, "a step from 1 to 5"),
        ({"labels": Labels(decoder_start=2, attention=np.ones((2, 4)))}, r"It has shape \(2, 4\)"),
    ],
)
def test_mistakes_are_named(options, message):
    cell, state, xs, params, _ = CASES["rnn_cell"]
    with pytest.raises(ValueError, match=message):
        trace(cell, state, xs, *params, **{"step_loss": weighted} | options)


def test_no_steps_and_weights_with_no_gradient_are_refused():
    with pytest.raises(ValueError, match="xs has no steps"):
        traced(built_in(mg.rnn_cell, T=0))
    result = trace(lambda h, x, n: (h * n, h), 1.0, np.ones((1, 2)), 3, step_loss=weighted)
    with pytest.raises(TypeError, match="not floating-point"):
        result.contributions(0)
    with pytest.raises(IndexError, match=r"no params\[1\]"):
        result.contributions(1)


def test_an_error_in_the_cell_gives_the_shapes_of_its_weights():
    weights = np.ones((3, 4)), np.eye(4), np.zeros(4)  # an RNN's, and too narrow for a GRU
    with pytest.raises(ValueError, match=r"params \[\(3, 4\), \(4, 4\), \(4,\)\]"):
        trace(mg.gru_cell, np.zeros((2, 4)), np.ones((2, 8, 3)), *weights, step_loss=lambda y, t: np.sum(y))
