"""The models against what the book's own code computed."""

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm
from benchmarks import published


@pytest.mark.parametrize("name", ["Rnnlm", "BetterRnnlm", "Seq2seq", "PeekySeq2seq", "AttentionSeq2seq"])
def test_losses_gradients_and_greedy_output(shared, name):
    path = shared / "reference" / "small" / f"{name}.npz"
    with np.load(path) as book:
        model = getattr(mm, name)(*book["sizes"], **({"dropout_ratio": 0} if name == "BetterRnnlm" else {}))
        model.load_params(path)
        for k in range(2):
            assert model.forward(book[f"xs{k}"], book[f"ts{k}"]) == pytest.approx(book[f"loss{k}"], abs=2e-6)
            model.backward()
            for i, grad in enumerate(model.grads):
                np.testing.assert_allclose(grad, book[f"g{k}_{i}"], atol=1e-6, strict=True)
        if "generated" in book:
            assert [model.generate(row[None], 1, 6) for row in book["xs1"]] == book["generated"].tolist()
            assert np.array_equal(model.generate_batch(book["xs1"], 1, 6), book["generated"])


def test_pretrained_rnnlm(shared):
    model = mm.Rnnlm()
    model.load_params(shared / "reference" / "pretrained_Rnnlm.npz")
    train, _, test = published.read_ptb(shared / "data")
    assert published.perplexity(model, test) == pytest.approx(136.078, abs=2e-3)
    you = 316
    after_you = mg.softmax(model.predict(np.array([[you]]))[0, 0])
    likeliest = np.argsort(-after_you)[:2]
    assert after_you[likeliest] == pytest.approx([0.078186, 0.068542], abs=2e-6)
    assert set(likeliest) <= set(train[1:][train[:-1] == you])


def test_pretrained_attention_gets_every_date_right(shared):
    xs, ts, V = published.read_pairs(shared / "data" / "date.txt")
    model = mm.AttentionSeq2seq(V, 16, 256)
    model.load_params(shared / "reference" / "pretrained_AttentionSeq2seq.npz")
    for rows in np.split(np.arange(45_000, 50_000), 10):
        assert published.accuracy(model, xs[rows, ::-1], ts[rows]) == 1
