"""The small LSTM that is trained on the spot when there is no model to explain.

It trains on the eager engine: at this size that is quicker than a first compile.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from minigrad import Adam, clip_by_norm, cross_entropy, grad, lstm_cell, softmax, unroll
from minigrad.explain.labels import Labels
from minigrad.explain.text import check_length, trace_text, zero_state
from minigrad.explain.tracing import Trace

D, H, BATCH = 12, 32, 24
SENTENCE = "the keys by the bed are lost."


def trace_agreement() -> Trace:
    """Teach an LSTM that a verb agrees with a distant subject, and trace it on a sentence that it has not seen."""
    parts = ["key", "cat", "map", "dog"], ["", "s"], ["by", "on"], ["bed", "rug", "mat"], ["lost", "here"]
    corpus = [
        f"the {noun}{s} {near} the {place} {'are' if s else 'is'} {where}."
        for noun, s, near, place, where in product(*parts)
        if (noun, near, place) != ("key", "by", "bed")
    ]
    characters, params = _train(corpus, steps=250)
    verb = SENTENCE.index("are")

    def chance_of_a(start: str) -> float:
        return softmax(_scores(params, _encode([start], characters))[0, -1])[characters.index("a")]

    plural, singular = SENTENCE[:verb], SENTENCE[:verb].replace("keys", "key")
    about = (
        f"A character LSTM with {H} units, trained just now on {len(corpus)} made-up sentences, reads a new one. "
        f"It expects the “a” of “are” with probability {chance_of_a(plural):.1%} after “{plural.strip()}”, "
        f"and {chance_of_a(singular):.1%} after “{singular.strip()}”."
    )
    return trace_text(lstm_cell, params, _encode([SENTENCE], characters)[0], Labels(about, SENTENCE, focus=verb - 1))


def trace_own_text(text: str) -> Trace:
    """Train an LSTM briefly on `text` alone, and trace it on the same text."""
    check_length(len(text))
    steps = 25  # a model that knew the text by heart would have no gradient left to show
    characters, params = _train([text], steps)
    about = f"A character LSTM with {H} units, trained just now for {steps} steps on this text alone, reads “{text}”."
    return trace_text(lstm_cell, params, _encode([text], characters)[0], Labels(about, text))


def _train(corpus: Sequence[str], steps: int) -> tuple[str, list[np.ndarray]]:
    characters = "".join(sorted(set("".join(corpus))))
    ids, V, rng = _encode(corpus, characters), len(characters), np.random.default_rng(0)
    E = 0.3 * rng.standard_normal((V, D))
    Wx, W = (rng.standard_normal(shape) / np.sqrt(shape[0]) for shape in [(D, 4 * H), (H, V)])
    # At first the cell keeps much and takes in little, so that the subject is still there when the verb comes.
    Wh, b = np.zeros((H, 4 * H)), np.repeat([4.0, 0, -2.0, 0], H)
    params = [p.astype(np.float32) for p in (E, Wx, Wh, b, W, np.zeros(V))]
    gradient, optimizer = (
        grad(lambda params, rows: cross_entropy(_scores(params, rows[:, :-1]), rows[:, 1:])),
        Adam(0.02),
    )
    for _ in range(steps):
        grads = gradient(params, rng.permutation(ids)[:BATCH])
        clip_by_norm(grads, 1.0)
        optimizer.update(params, grads)
    return characters, params


def _scores(params: Sequence[Any], ids: np.ndarray) -> Any:
    E, Wx, Wh, b, W, by = params
    return unroll(lstm_cell, zero_state(lstm_cell, Wh, len(ids)), E[ids], Wx, Wh, b)[1] @ W + by


def _encode(texts: Sequence[str], characters: str) -> np.ndarray:
    """Ids (N, T), padded with -1, which the loss ignores."""
    T = max(map(len, texts))
    return np.array([[characters.index(c) for c in text] + [-1] * (T - len(text)) for text in texts])
