"""Each function at a size that runs in NumPy and at one that is compiled, against its plain definition."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.ops import reductions
from minigrad.tree import leaves
from tests.transforms.agreement import assert_same, normal

both_sizes = pytest.mark.parametrize(("T", "V"), [(3, 5), (53, 1301)])


def assert_equivalent(ours, plain, *args, tolerance=1e-12):
    got, expected = (mg.vjp(f, *args) for f in (ours, plain))
    g = normal(*got[0].shape, seed=7)
    assert_same(*[leaves([out, pullback(g), pullback(g)]) for out, pullback in (got, expected)], tolerance)


def plain_loss(logits, ts, reduction):
    losses = -np.take_along_axis(reductions.log_softmax(logits), np.maximum(ts, 0)[..., None], -1)[..., 0] * (ts >= 0)
    return losses if reduction == "none" else losses.sum() / (int((ts >= 0).sum()) if reduction == "mean" else 1)


def output_layer(T, V, dtype=np.float64):
    ts = np.random.default_rng(0).integers(V, size=(2, T))
    ts[0, 1], ts[1, 0] = -1, V - 1
    return normal(2, T, 19, dtype=dtype), normal(19, V, dtype=dtype), normal(V, dtype=dtype), ts


@both_sizes
@pytest.mark.parametrize(("reduction", "order", "dtype"), [("mean", "C", "d"), ("sum", "F", "d"), ("none", "C", "f")])
def test_losses(T, V, reduction, order, dtype):
    h, W, b, ts = output_layer(T, V, dtype)
    for ours in (
        lambda h, W, b: mg.linear_cross_entropy(h, W, b, ts, reduction=reduction),
        lambda h, W, b: mg.cross_entropy(mg.linear(h, W, b), ts, reduction=reduction),
    ):
        args = h, np.asarray(W, order=order), b
        assert_equivalent(
            ours, lambda h, W, b: plain_loss(h @ W + b, ts, reduction), *args, tolerance=50 * np.finfo(dtype).eps
        )


@both_sizes
def test_second_derivative_of_the_fused_loss(T, V):
    h, W, b, ts = output_layer(T, V)
    ours, plain = (
        mg.grad(lambda h: mg.linear_cross_entropy(h, W, b, ts)),
        mg.grad(lambda h: plain_loss(h @ W + b, ts, "mean")),
    )
    assert_equivalent(ours, plain, h)


@both_sizes
def test_huge_logits_and_ignored_targets(T, V):
    h, W, b, ts = output_layer(T, V, np.float32)
    b[2], ts[ts == 2] = -np.inf, 0
    expected = plain_loss(h.astype(float) * 1e30 @ W + b, ts, "mean")
    h[0, 1] = np.nan
    loss, grads = mg.value_and_grad(mg.linear_cross_entropy, (0, 1, 2))(h * 1e30, W, b, ts)
    np.testing.assert_allclose(loss, expected, rtol=1e-5)
    assert all(np.isfinite(g).all() for g in grads)
    loss, grads = mg.value_and_grad(mg.linear_cross_entropy, (0, 1, 2))(h, W, b, ts * 0 + 3, ignore_index=3)
    assert loss == 0 and not any(g.any() for g in grads)


@both_sizes
def test_ids_and_shapes_are_checked_at_any_size(T, V):
    h, W, b, ts = output_layer(T, V)
    for bad, advice in [
        (ts + 1, f"0 to {V - 1}, got {V}"),
        (ts - 1, "got -2"),
        (ts * 1.0, "integers"),
        (ts.T, "shape"),
    ]:
        with pytest.raises((ValueError, TypeError), match=advice):
            mg.linear_cross_entropy(h, W, b, bad)
    with pytest.raises(ValueError, match=r"W \(H, V\)"):
        mg.linear_cross_entropy(h, W.T, b, ts)
    with pytest.raises(ValueError, match="reduction"):
        mg.cross_entropy(h @ W, ts, reduction="average")
    with pytest.raises(IndexError, match="got -1"):
        mg.embed(mg.tensor(W.T, requires_grad=True), ts)


@both_sizes
def test_embed_and_softmax(T, V):
    ids = np.random.default_rng(0).integers(4, size=(9, T), dtype=np.uint8)
    assert_equivalent(lambda E: mg.embed(E, ids), lambda E: np.eye(V)[ids] @ E, normal(V, 33))
    assert_equivalent(lambda E: E[ids.astype(np.int8) - 2], lambda E: np.eye(V)[ids.astype(int) - 2] @ E, normal(V, 33))
    for name in "softmax", "log_softmax":
        assert_equivalent(getattr(mg, name), getattr(reductions, name), normal(2, T, V) * 30)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("row", [(), (3,), (37,), (4, 5)])
@pytest.mark.parametrize("kind", [np.int16, np.uint64])
def test_the_gradient_of_a_large_look_up(dtype, row, kind):
    rng = np.random.default_rng(0)
    ids = rng.integers(-300 * (kind is np.int16), 300, (100, 90)).astype(kind)
    g, expected = rng.integers(-3, 4, (100, 90, *row)).astype(dtype), np.zeros((300, *row), dtype)
    np.add.at(expected, ids.astype(int), g)
    np.testing.assert_array_equal(mg.vjp(lambda E: E[ids], expected * 0)[1](g)[0], expected, strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_sigmoid_is_the_same_on_a_large_array(dtype):
    x = np.array([-np.inf, -6e4, -9, -1, 0, 1, 9, 6e4, np.inf, np.nan], dtype)
    expected = [0, 0, *1 / (1 + np.exp([9.0, 1, 0, -1, -9])), 1, 1, np.nan]
    for y in mg.sigmoid(x), mg.sigmoid(np.tile(x, 1000))[:10]:
        assert y.dtype == dtype
        np.testing.assert_allclose(y, expected, rtol=4 * np.finfo(dtype).eps)


def test_dropout():
    x = np.ones((400, 501), np.float32)
    np.random.seed(0)
    y, pullback = mg.vjp(lambda x: mg.dropout(x, 0.2), x)
    assert y.dtype == np.float32 and set(np.unique(y)) == {0, 1.25}
    assert abs((y == 0).mean() - 0.2) < 0.003
    np.testing.assert_array_equal(pullback(x)[0], y)
    assert (mg.dropout(x, 0.2) != y).any()
    np.random.seed(0)
    np.testing.assert_array_equal(mg.dropout(x, 0.2), y)
    with pytest.raises(ValueError, match="ratio"):
        mg.dropout(x, 1.5)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_cross_entropy_of_logits_with_several_axes_and_nothing_ignored(order, reduction):
    logits, ts = np.asarray(normal(3, 37, 1301), order=order), np.random.default_rng(0).integers(1301, size=(3, 37))
    assert_equivalent(lambda x: mg.cross_entropy(x, ts, -1, reduction), lambda x: plain_loss(x, ts, reduction), logits)


@pytest.mark.parametrize("column", [0, 700, 1300])
def test_a_nan_logit_makes_its_own_loss_nan_and_no_other(column):
    logits = normal(106, 1301)
    logits[5, column] = np.nan
    losses = mg.cross_entropy(logits, np.full(106, 3), reduction="none")
    assert np.flatnonzero(np.isnan(losses)).tolist() == [5]


def test_the_fused_loss_with_few_classes_and_many_rows():
    h, W, b, ts = output_layer(5100, 13)
    assert_equivalent(
        lambda *args: mg.linear_cross_entropy(*args, ts, reduction="none"),
        lambda h, W, b: plain_loss(h @ W + b, ts, "none"),
        *(h, W, b),
    )


def test_an_empty_table_can_be_looked_up_with_no_ids():
    assert mg.grad(lambda E: mg.embed(E, np.zeros(0, int)).sum())(np.zeros((0, 3))).shape == (0, 3)


@both_sizes
@pytest.mark.parametrize("junk", [np.nan, np.inf, -np.inf])
def test_an_ignored_row_of_logits_is_harmless(T, V, junk):
    h, W, _, ts = output_layer(T, V)
    clean, logits = h @ W, h @ W
    logits[0, 1] = junk
    assert_same(*[leaves(mg.value_and_grad(mg.cross_entropy)(x, ts)) for x in (logits, clean)], tolerance=0)
    with mg.detect_anomaly():
        assert not mg.grad(mg.cross_entropy)(logits, ts)[0, 1].any()


@pytest.mark.parametrize("shape", [(70_000, 3), (2, 70_000)])
def test_a_float16_loss_over_more_rows_or_classes_than_float16_can_count(shape):
    loss, g = mg.value_and_grad(mg.cross_entropy)(np.zeros(shape, np.float16), np.zeros(shape[0], np.uint8))
    assert loss.dtype == g.dtype == np.float16
    np.testing.assert_allclose([loss, g[0, 0]], [np.log(shape[1]), (1 / shape[1] - 1) / shape[0]], rtol=5e-3)


def test_layers_and_losses_under_vmap():
    E, W, ids = normal(5, 3), normal(3, 5), np.array([[0, 4, 2], [1, 1, 3]])

    def loss(W, ids):
        return mg.linear_cross_entropy(mg.embed(E, ids), W, None, ids - 1)

    expected = np.stack([mg.grad(loss)(W, row) for row in ids])
    assert_same([mg.vmap(mg.grad(loss), (None, 0))(W, ids)], [expected])
    with pytest.raises(IndexError, match="token ids must be from 0 to 4, got 5"):
        mg.vmap(loss, (None, 0))(W, ids + 1)
    first, second = mg.vmap(lambda _: mg.dropout(np.ones(100), rng=0))(np.zeros(2))
    assert (first != second).any()


def test_the_second_bias_of_a_gru_is_added_before_the_reset_gate():
    h, x, Wx, Wh, b, bh = normal(2, 3), normal(2, 4), normal(4, 9), normal(3, 9), normal(9), normal(9, seed=1)
    p, q = x @ Wx + b, h @ Wh + bh
    r, z = np.split(1 / (1 + np.exp(-(p + q)[:, :6])), 2, axis=1)
    np.testing.assert_allclose(mg.gru_cell(h, x, Wx, Wh, b, bh)[0], (1 - z) * np.tanh(p[:, 6:] + r * q[:, 6:]) + z * h)
    np.testing.assert_array_equal(mg.gru_cell(h, x, Wx, Wh, b), mg.gru_cell(h, x, Wx, Wh, b, np.zeros(9)))
