"""Beam search, and what attention shows afterwards."""

import copy
import itertools
import pickle

import numpy as np
import pytest

import minigrad as mg
import minigrad_models as mm

V, START, END = 3, 1, 0
XS = np.random.default_rng(1).integers(V, size=(12, 4))
MASK = np.arange(4) < 1 + np.arange(12)[:, None] % 4


def lively(cls, **options):
    model, rng = cls(V, 4, 5, dtype=np.float64, **options), np.random.default_rng(2)
    model.set_params([0.8 * rng.normal(size=p.shape) for p in model.params])
    return model


def log_likelihoods(model, answers, end_id):
    """Of each of the answers (A, S) to each question, as (N, A), from the decoder's `forward`."""
    rows, ts = np.repeat(np.arange(len(XS)), len(answers)), np.tile(answers, (len(XS), 1))
    fed = np.insert(ts, 0, START, axis=1)[:, :-1]
    scores = model.decoder.forward(fed, model.encoder.forward(XS[rows], MASK[rows]), MASK[rows])
    log_p = np.take_along_axis(mg.log_softmax(scores), ts[..., None], axis=2)[..., 0]
    return np.sum(log_p, axis=1, where=~np.maximum.accumulate(fed == end_id, axis=1)).reshape(len(XS), -1)


@pytest.mark.parametrize(
    ("cls", "cell", "end_id"),
    [(mm.Seq2seq, "rnn", None), (mm.PeekySeq2seq, "gru", END), (mm.AttentionSeq2seq, "lstm", END)],
)
def test_a_beam_as_wide_as_all_answers_finds_the_likeliest(cls, cell, end_id):
    model, answers = lively(cls, cell=cell), np.array([*itertools.product(range(V), repeat=4)])
    best = answers[log_likelihoods(model, answers, end_id).argmax(axis=1)]  # of equals, the one that repeats END
    assert model.generate_batch(XS, START, 4, MASK, end_id, beam=len(answers)).tolist() == best.tolist()
    assert model.generate_batch(XS, START, 4, MASK, end_id).tolist() != best.tolist()


def test_a_narrow_beam_keeps_the_best_beginnings():
    model, kept = lively(mm.Seq2seq, cell="rnn"), [[()]] * len(XS)
    for _ in range(3):
        longer = [[(*answer, token) for answer in answers for token in range(V)] for answers in kept]
        ranks = [np.argsort(-log_likelihoods(model, np.array(a), None)[n]) for n, a in enumerate(longer)]
        kept = [[answers[k] for k in rank[:2]] for answers, rank in zip(longer, ranks)]
    assert model.generate_batch(XS, START, 3, MASK, beam=2).tolist() == [list(answers[0]) for answers in kept]
    assert model.generate(XS[3], START, 3, beam=2) == list(kept[3][0])
    with pytest.raises(mg.InputError, match="beam must be at least 1"):
        model.generate(XS[3], START, 3, beam=0)


@pytest.mark.parametrize("beam", [1, 3])
def test_the_attention_weights_are_those_of_the_last_generate(beam):
    model = lively(mm.AttentionSeq2seq)
    witness = copy.deepcopy(model)
    model.forward(np.ones((2, 6), int), np.ones((2, 3), int))
    answers = model.generate_batch(XS, START, 5, MASK, beam=beam)
    witness.forward(XS, np.insert(answers, 0, START, axis=1), MASK)
    model.set_params([0 * p for p in model.params])  # training may go on before they are read
    for kept in pickle.loads(pickle.dumps(model)), model:
        np.testing.assert_allclose(
            kept.decoder.attention.attention_weights, witness.decoder.attention.attention_weights
        )
    assert model.generate(XS[0], START, 0, beam=beam) == model.decoder.attention.attention_weights == []
