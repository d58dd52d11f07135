"""Each model against finite differences, and against the same model built from the hand-written layers."""

import numpy as np
import pytest

import minigrad_models as mm
from minigrad import handwritten as hw
from minigrad.testing import gradcheck

LANGUAGE_MODELS = [mm.Rnnlm, mm.BetterRnnlm]
SEQ2SEQS = [mm.Seq2seq, mm.PeekySeq2seq, mm.AttentionSeq2seq]
# Each new shape costs a trace, so these few stand for all. A layer looks up rows of E @ Wx if 4V ≤ NT, and else of E.
SIZES = {"few tokens": (3, 2, 4, 5, 6, 7), "many tokens": (7, 3, 4, 2, 5, 6), "one of each": (2, 1, 1, 1, 1, 1)}
every_size = pytest.mark.parametrize(("V", "D", "H", "N", "S", "T"), SIZES.values(), ids=SIZES)


def build(cls, V, D, H, rng, **options):
    """In float64, with weights large enough for every path to matter."""
    model = cls(V, H if cls is mm.BetterRnnlm else D, H, dtype=np.float64, **options)
    model.set_params([rng.normal(0, 0.7, p.shape) for p in model.params])
    return model


def assert_same(found, expected):
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-12, rtol=1e-10)


def through(layers, xs):
    for layer in layers:
        xs = layer.forward(xs)
    return xs


def back_through(layers, dout):
    for layer in reversed(layers):
        dout = layer.backward(dout)
    return dout


def grads_of(*layers):
    return [g for layer in layers for g in layer.grads]


@pytest.mark.parametrize("cls", LANGUAGE_MODELS + SEQ2SEQS)
def test_gradcheck(cls):
    rng = np.random.default_rng(0)
    model = build(cls, 5, 2, 3, rng)
    xs, ts = rng.integers(5, size=(2, 3, 4))
    ts[0, -1] = -1
    if cls in SEQ2SEQS:
        gradcheck(lambda *params: model.loss(params, xs, ts), *model.params)
    else:
        gradcheck(lambda *params: model.loss(params, xs, ts)[0], *model.params)


def test_gradcheck_with_dropout():
    rng = np.random.default_rng(0)
    model = build(mm.BetterRnnlm, 5, 3, 3, rng)
    xs, ts = rng.integers(5, size=(2, 3, 4))

    def loss(*params):
        model.rng = np.random.default_rng(1)
        return model.loss(params, xs, ts, train_flg=True)[0]

    assert loss(*model.params) != model.loss(model.params, xs, ts)[0]
    gradcheck(loss, *model.params)


@pytest.mark.parametrize("cls", LANGUAGE_MODELS)
@every_size
def test_language_models_equal_the_handwritten_layers(cls, V, D, H, N, S, T):
    rng = np.random.default_rng(0)
    model = build(cls, V, D, H, rng, dropout_ratio=0)
    p, tied, loss = model.params, cls is mm.BetterRnnlm, hw.TimeSoftmaxWithLoss()
    lstms = [hw.TimeLSTM(*p[i : i + 3], stateful=True) for i in ([1, 4] if tied else [1])]
    layers = [hw.TimeEmbedding(p[0]), *lstms, hw.TimeAffine(p[0].T if tied else p[-2], p[-1])]
    for _ in range(2):  # the second batch starts from the first one's state
        xs, ts = rng.integers(V, size=(N, T)), rng.integers(-1, V, size=(N, T))
        assert_same([model.forward(xs, ts)], [loss.forward(through(layers, xs), ts)])
        model.backward(0.5)
        back_through(layers, loss.backward(0.5))
        expected = grads_of(*layers)
        if tied:
            expected[0] = expected[0] + expected.pop(-2).T
        assert_same(model.grads, expected)


@pytest.mark.parametrize("cls", SEQ2SEQS)
@every_size
def test_seq2seqs_equal_the_handwritten_layers(cls, V, D, H, N, S, T):
    rng = np.random.default_rng(0)
    model = build(cls, V, D, H, rng)
    xs, ts = rng.integers(V, size=(N, S)), rng.integers(V, size=(N, T + 1))
    p, peeky, attends = model.params, cls is mm.PeekySeq2seq, cls is mm.AttentionSeq2seq
    encoder = [hw.TimeEmbedding(p[0]), hw.TimeLSTM(*p[1:4])]
    embed, lstm, affine = hw.TimeEmbedding(p[4]), hw.TimeLSTM(*p[5:8], stateful=True), hw.TimeAffine(*p[8:])
    attention, loss = hw.TimeAttention(), hw.TimeSoftmaxWithLoss()

    memory = through(encoder, xs)
    lstm.set_state(memory[:, -1])
    peek = [np.repeat(memory[:, -1:], T, axis=1)] * peeky
    hs = lstm.forward(np.concatenate([*peek, embed.forward(ts[:, :-1])], axis=2))
    front = [attention.forward(memory, hs)] if attends else peek
    expected_loss = loss.forward(affine.forward(np.concatenate([*front, hs], axis=2)), ts[:, 1:])

    dfront, dhs = np.split(affine.backward(loss.backward()), [H * len(front)], axis=2)
    dmemory, dqueries = attention.backward(dfront) if attends else (np.zeros_like(memory), 0)
    dpeek, dembedded = np.split(lstm.backward(dhs + dqueries), [H * peeky], axis=2)
    embed.backward(dembedded)
    dmemory[:, -1] += lstm.dh + ((dfront + dpeek).sum(axis=1) if peeky else 0)
    back_through(encoder, dmemory)

    assert_same([model.forward(xs, ts)], [expected_loss])
    model.backward()
    assert_same(model.grads, grads_of(*encoder, embed, lstm, affine))

    # The same again through the encoder's and the decoder's own forward and backward, as the book wires them.
    whole = [g.copy() for g in model.grads]
    loss.forward(model.decoder.forward(ts[:, :-1], model.encoder.forward(xs)), ts[:, 1:])
    for g in model.grads:
        g.fill(np.nan)
    model.encoder.backward(model.decoder.backward(loss.backward()))
    assert_same(model.grads, whole)


@pytest.mark.parametrize("cls", SEQ2SEQS)
@pytest.mark.parametrize("lengths", [[(7, 3), (3, 6), (3, 3)], [(3, 6), (7, 6), (3, 6)]], ids=["both", "questions"])
def test_padding_changes_nothing(cls, lengths):
    rng = np.random.default_rng(0)
    model = build(cls, 5, 2, 3, rng)
    xs, ts = rng.integers(5, size=(2, len(lengths), 7))
    mask = np.arange(7) < np.array(lengths)[:, :1]
    total, expected, answers = sum(T for _, T in lengths), [np.zeros_like(g) for g in model.grads], []
    for n, (S, T) in enumerate(lengths):
        model.forward(xs[n : n + 1, :S], ts[n : n + 1, : T + 1])
        model.backward(T / total)
        expected = [sum_ + g for sum_, g in zip(expected, model.grads)]
        answers.append(model.generate(xs[n, :S], 0, 4))
        ts[n, T + 1 :] = -1
    model.forward(xs, ts, mask)
    model.backward()
    assert_same(model.grads, expected)
    assert model.generate_batch(xs, 0, 4, mask).tolist() == answers


@pytest.mark.parametrize("lengths", [[1, 5, 1], [5, 5, 1, 5]], ids=str)
def test_a_row_with_restarts_equals_separate_sequences(lengths):
    rng = np.random.default_rng(0)
    model = build(mm.Rnnlm, 3, 2, 3, rng)  # so few tokens that longer rows look up E @ Wx, and shorter ones do not
    pieces = [np.array([0, *rng.integers(1, 3, size=T - 1), 0]) for T in lengths]
    expected = [np.zeros_like(g) for g in model.grads]
    for piece in pieces:
        model.reset_state()
        model.forward(piece[None, :-1], piece[None, 1:])
        model.backward((len(piece) - 1) / sum(lengths))
        expected = [sum_ + g for sum_, g in zip(expected, model.grads)]
    row = np.concatenate([[0], *(piece[1:] for piece in pieces)])[None]
    model.forward(row[:, :-1], row[:, 1:], restart_id=0)
    model.backward()
    assert_same(model.grads, expected)
