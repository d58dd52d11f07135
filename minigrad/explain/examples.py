"""The small LSTMs that are trained on the spot when there is no model to explain.

They train on the eager engine: at this size that is quicker than a first compile.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain.labels import Labels
from minigrad.explain.layers import zero_state
from minigrad.explain.text import check_length, language_model, trace_model
from minigrad.explain.tracing import Trace

H, BATCH = 24, 32
SENTENCES = "the keys by the old bed are lost", "the key by the old bed is lost"
VERB = 6  # its position in each sentence


def trace_agreement() -> list[Trace]:
    """Teach an LSTM that a verb agrees with a distant subject, and trace it on two sentences that it has not seen."""
    parts = ["key", "cat", "map", "dog"], ["", "s"], ["by", "on"], ["old", "red"], ["bed", "rug"], ["lost", "here"]
    corpus = [
        ["the", noun + s, near, "the", kind, place, "are" if s else "is", where]
        for noun, s, near, kind, place, where in product(*parts)
        if (noun, near, place) != ("key", "by", "bed")
    ]
    # Noise teaches the model to ignore nudges to the words that do not matter. Without it, the gradient is often
    # larger at those than at the subject. It also keeps the model unsure of the verb. One that was sure would get
    # almost no gradient from the verb, and truncation would have nothing to lose.
    words, params = _train(corpus, steps=250, noise=0.45)
    about = (
        f"An LSTM with {H} units was trained just now to predict the next word of {len(corpus)} made-up sentences. "
        "Here it reads a new one. To choose between “are” and “is”, it must remember the subject, five words earlier."
    )
    sentences = [sentence.split() for sentence in SENTENCES]
    return [
        _trace(params, ids, Labels(about, tokens, focus=VERB - 1))
        for tokens, ids in zip(sentences, _encode(sentences, words))
    ]


def trace_own_text(text: str) -> Trace:
    """Train an LSTM briefly on `text` alone, and trace it on the same text."""
    check_length(len(text))
    steps = 25  # a model that knew the text by heart would have no gradient left to show
    characters, params = _train([text], steps)
    about = f"A character LSTM with {H} units, trained just now for {steps} steps on this text alone, reads “{text}”."
    return _trace(params, _encode([text], characters)[0], Labels(about, text))


def _trace(params: list[np.ndarray], ids: Sequence[int], labels: Labels) -> Trace:
    one_hot, *trained = params
    before = "x = 1 for the token, 0 for all others"
    return trace_model(lambda trained: language_model(mg.lstm_cell, [one_hot, *trained], ids), trained, labels, before)


def _train(corpus: Sequence[Sequence[str]], steps: int, noise: float = 0.0) -> tuple[list[str], list[np.ndarray]]:
    """The vocabulary, and the weights that `language_model` takes. A token's input is its one-hot row."""
    vocabulary = sorted({token for text in corpus for token in text})
    ids, V, rng = _encode(corpus, vocabulary), len(vocabulary), np.random.default_rng(0)
    # At first the cell keeps much and takes in little, so that the subject is still there when the verb comes.
    b = np.repeat([4.0, 0, -2.0, 0], H)
    params = [rng.normal(0, 0.3, (V, 4 * H)), np.zeros((H, 4 * H)), b, rng.normal(0, H**-0.5, (H, V)), np.zeros(V)]
    one_hot, optimizer = np.eye(V), mg.Adam(0.02)
    for _ in range(steps):
        rows = rng.permutation(ids)[:BATCH]
        xs = one_hot[rows[:, :-1]]
        grads = mg.grad(_loss)(params, xs + noise * rng.standard_normal(xs.shape), rows[:, 1:])
        mg.clip_by_norm(grads, 1.0)
        optimizer.update(params, grads)
    return vocabulary, [one_hot, *params]


def _loss(params: Sequence[Array], xs: np.ndarray, targets: np.ndarray) -> Array:
    Wx, Wh, b, W, by = params
    _, hs = mg.unroll(mg.lstm_cell, zero_state(mg.lstm_cell, Wh, len(xs)), xs, Wx, Wh, b)
    return mg.cross_entropy(hs @ W + by, targets)


def _encode(texts: Sequence[Sequence[str]], vocabulary: list[str]) -> np.ndarray:
    """Ids (N, T), for texts of one length."""
    return np.array([[vocabulary.index(token) for token in text] for text in texts])
