"""The layers with no recurrence, held to the engine and to finite differences."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import minigrad as mg
from minigrad.handwritten import TimeAffine, TimeAttention, TimeDropout, TimeEmbedding, TimeSoftmaxWithLoss
from minigrad.testing import GradientMismatch, gradcheck, strategies
from minigrad.tree import leaves


def attention(enc, dec):
    return np.einsum("nts,nsh->nth", mg.softmax(np.einsum("nth,nsh->nts", dec, enc)), enc)


def dropout(x):
    return x * (np.random.default_rng(0).random(x.shape) >= 0.25) / 0.75


# name: the shapes of the inputs and then the weights, how many are inputs, the layer, and the same in the engine
LAYERS = {
    "embedding": ("xs: N T | <V, W: V D", 1, TimeEmbedding, lambda xs, W: W[xs]),
    "affine": ("xs: N T D, W: D M, b: M", 1, TimeAffine, lambda xs, W, b: xs @ W + b),
    "attention": ("enc: N S H | -2..2, dec: N T H | -2..2", 2, TimeAttention, attention),
    "dropout": ("xs: N T D", 1, lambda: TimeDropout(0.25, np.random.default_rng(0)), dropout),
    "loss": ("xs: N T V, ts: N T | <V", 2, TimeSoftmaxWithLoss, mg.cross_entropy),
}


def assert_equals_engine(name, args, spoil=lambda layer: layer, tolerance=1e-12):
    _, count, Layer, f = LAYERS[name]
    floats = {k: x for k, x in enumerate(args) if x.dtype.kind == "f"}
    out, pullback = mg.vjp(lambda floats: f(*[floats.get(k, x) for k, x in enumerate(args)]), floats)
    g = np.cos(np.arange(out.size) + 1).reshape(out.shape).astype(out.dtype)
    layer = spoil(Layer(*args[count:]))
    ours = leaves([layer.forward(*args[:count]), layer.backward(g), layer.grads])
    for found, wanted in zip(ours, leaves([out, pullback(g)]), strict=True):
        np.testing.assert_allclose(found, wanted, tolerance, tolerance, strict=True)


def assert_passes_gradcheck(name, args, spoil=lambda layer: layer):
    _, count, Layer, _ = LAYERS[name]
    gradcheck(spoil(Layer(*args[count:])), *args[:count])


def for_examples(name, check, count, **options):
    @settings(max_examples=count, phases=[Phase.generate], report_multiple_bugs=False)
    @given(strategies.arguments(LAYERS[name][0], **options))
    def run(example):
        check(list(example.values()))

    run()


@pytest.mark.parametrize("name", LAYERS)
def test_equals_the_engine_and_finite_differences(name):
    for_examples(name, lambda args: assert_equals_engine(name, args), 20)
    for_examples(name, lambda args: assert_equals_engine(name, args, tolerance=1e-4), 3, dtype=np.float32)
    for_examples(name, lambda args: assert_passes_gradcheck(name, args), 4)


@pytest.mark.parametrize("name", LAYERS)
def test_a_planted_slip_is_caught(name):
    def spoil(layer):
        class Slipped(type(layer)):
            def backward(self, g):
                return super().backward(g * 1.0005)

        layer.__class__ = Slipped
        return layer

    with pytest.raises(AssertionError, match="Not equal"):
        for_examples(name, lambda args: assert_equals_engine(name, args, spoil), 10)
    with pytest.raises(GradientMismatch, match=r"1\.0005"):
        for_examples(name, lambda args: assert_passes_gradcheck(name, args, spoil), 10)


@pytest.mark.parametrize("ts", [[[0, -1], [2, 1]], [[-1, -1], [-1, -1]]])
@pytest.mark.parametrize("scale", [1, 1e4])
def test_the_loss_ignores_minus_one_and_survives_huge_scores(ts, scale):
    assert_equals_engine("loss", [scale * np.sin(np.arange(12.0)).reshape(2, 2, 3), np.array(ts)])


def test_the_loss_takes_one_hot_targets():
    xs, ts = np.sin(np.arange(6.0)).reshape(1, 2, 3), np.array([[2, 0]])
    assert TimeSoftmaxWithLoss().forward(xs, np.eye(3)[ts]) == TimeSoftmaxWithLoss().forward(xs, ts)
    with pytest.raises(ValueError, match="one-hot"):
        TimeSoftmaxWithLoss().forward(xs, np.full((1, 2, 3), 1 / 3))


@pytest.mark.parametrize("wrong", [-2, 3])
def test_ids_out_of_range_are_refused(wrong):
    with pytest.raises(ValueError, match=f"the id {wrong}, but ids run from 0 to 2"):
        TimeEmbedding(np.eye(3)).forward([[wrong]])
    with pytest.raises(ValueError, match=f"the id {wrong}"):
        TimeSoftmaxWithLoss().forward(np.zeros((1, 1, 3)), [[wrong]])


def test_dropout_keeps_the_mean_and_rests_outside_training():
    layer, xs = TimeDropout(0.2, np.random.default_rng(0)), np.ones((50, 20, 10))
    ys = layer.forward(xs)
    assert set(ys.flat) == {0, 1.25} and abs(ys.mean() - 1) < 0.02
    layer.train_flg = False
    np.testing.assert_array_equal(layer.backward(layer.forward(xs)), xs)


def test_attention_weights_are_listed_by_step():
    layer = TimeAttention()
    layer.forward(np.eye(3)[None] * 10, np.eye(3)[None, [2, 0]] * 10)
    np.testing.assert_allclose(layer.attention_weights, [[[0, 0, 1]], [[1, 0, 0]]], atol=1e-12)
