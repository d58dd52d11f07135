"""A trained model as a trace for `minigrad.explain`."""

from collections.abc import Sequence

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain import Labels, Trace
from minigrad.explain.layers import Cell, Layered, built_in_name, by_name, zero_state
from minigrad.explain.text import (
    EMBEDDING,
    MAX_TOKENS,
    PREDICTION,
    Unrolling,
    check_length,
    language_model,
    trace_model,
)
from minigrad.tree import Nest
from minigrad_models import AttentionSeq2seq, Checkpoint, PeekySeq2seq, Seq2seq, predict, sample
from minigrad_models.corpus.vocabulary import END
from minigrad_models.rnnlm import BetterRnnlm, LanguageModel


def trace_checkpoint(checkpoint: Checkpoint, file_name: str, text: str | None) -> Trace:
    """The trace of the best weights, reading `text` as they did in training. The page calls the model `file_name`."""
    model = checkpoint.model
    kind = built_in_name(model.cell if isinstance(model, LanguageModel) else model.encoder.cell)
    layers = "two layers of " * isinstance(model, BetterRnnlm)
    name = f"The {kind} in {file_name}, with {layers}{checkpoint.recipe.hidden_size} units,"
    if isinstance(model, LanguageModel):
        return _language_model(checkpoint, model, name, text)
    return _seq2seq(checkpoint, model, name, text)


def _language_model(checkpoint: Checkpoint, model: LanguageModel, name: str, text: str | None) -> Trace:
    vocabulary, is_name = checkpoint.vocabulary, checkpoint.reading.task == "names"
    if text is None:
        drawn = sample(checkpoint, 1 if is_name else 40, rng=np.random.default_rng(0))
        ids, reads = checkpoint.encode("\n".join(drawn))[:MAX_TOKENS], "reads a sample of its own:"
    else:
        ids, reads = checkpoint.encode(text.strip() if is_name else text), "reads"
    check_length(len(ids), "words" if vocabulary.of_words else "characters", least=1)
    about = f"{name} {reads} “{vocabulary.decode(ids)}”. A newline, ↵, marks the start{' and the end' * is_name}."
    sequence = [END, *ids] + [END] * is_name
    labels, is_tied = Labels(about, [vocabulary.tokens[i] for i in sequence]), isinstance(model, BetterRnnlm)

    def unrolling(params: Sequence[Array]) -> Unrolling:
        return language_model(model.cell, [*params[:-1], params[0].T, params[-1]] if is_tied else params, sequence)

    after = "layer 2 does the same, with h1 as its x\np = softmax(h2 @ Eᵀ + by)" if is_tied else PREDICTION
    return trace_model(unrolling, model.params, labels, EMBEDDING, after)


def _seq2seq(checkpoint: Checkpoint, model: Seq2seq, name: str, text: str | None) -> Trace:
    """The encoder and then the decoder as one cell, so that the page follows a gradient from answer to question."""
    if text is None:
        raise mg.InputError("this model was trained on pairs, so it needs a question. Give one with --text")
    vocabulary, question = checkpoint.vocabulary, checkpoint.encode(text.strip())
    check_length(len(question), least=1)
    answer = [*vocabulary.encode(predict(checkpoint, [text])[0]), END][:MAX_TOKENS]
    sequence, Q = [*question[::-1], END, *answer], len(question)

    def unrolling(params: Sequence[Array]) -> Unrolling:
        E_question, Wx, Wh, b, E_answer, *decoder, W, by = params
        embedded = np.concatenate([E_question[question[::-1]], E_answer[np.array(sequence[Q:-1])]])
        cell = EncoderThenDecoder(model, Q)

        def step_loss(h: Array, t: int) -> Array:
            if t < Q:
                cell.encoded.append(h)
                return 0
            return mg.cross_entropy(cell.features(h) @ W + by, np.array([sequence[t + 1]]))

        xs, weights = (embedded[None], np.arange(len(embedded))[None]), (by_name([Wx, Wh, b]), by_name(decoder))
        return Unrolling(cell, zero_state(cell.layer, Wh), xs, weights, step_loss)

    about = (
        f"{name} reads the question “{vocabulary.decode(question)}” backward, as it did in training, and then its own "
        f"answer “{vocabulary.decode(answer).strip()}” between two newlines, ↵. The encoder reads the question and the "
        "decoder reads the answer, each with weights of its own. Only the answer has a loss."
    )
    before, after, attention = EMBEDDING, PREDICTION, None
    if isinstance(model, PeekySeq2seq):
        about += " The decoder also peeks: each of its steps reads h_enc, the encoder’s last h."
        before, after = "x = E[token], or [h_enc, E[token]] in the decoder", "p = softmax([h_enc, h] @ W + by)"
    elif isinstance(model, AttentionSeq2seq):
        about += (
            " The decoder also attends: each prediction reads a weighted sum of hs, which is every h of the encoder."
        )
        after = "context = softmax(h @ hsᵀ) @ hs\np = softmax([context, h] @ W + by)"
        cell, state, xs, weights, _ = unrolling(model.params)
        hs = mg.unroll(cell, state, xs, *weights)[1][0]
        attention = mg.softmax(hs[Q:] @ hs[:Q].T)
    labels = Labels(about, [vocabulary.tokens[i] for i in sequence], focus=Q, decoder_start=Q, attention=attention)
    return trace_model(unrolling, model.params, labels, before, after)


class EncoderThenDecoder(Layered):
    """A Seq2seq model as one cell, for one run on a question of Q tokens. A step's input is a token's x, and t.

    The state is the recurrent layer's alone. A decoder that peeks or attends finds the encoder's outputs in `encoded`,
    where the step's loss leaves them. So their gradient comes back as their dy, and not along the chain.
    """

    def __init__(self, model: Seq2seq, Q: int) -> None:
        super().__init__(model.encoder.cell, ["encoder", "decoder"])
        self.Q, self.peeks, self.attends = Q, isinstance(model, PeekySeq2seq), isinstance(model, AttentionSeq2seq)
        self.encoded: list[Array] = []  # each (1, H)

    def step(self, layer: Cell, state: Nest, x: Nest, *params: Nest) -> tuple[Nest, Array]:
        (x, (t,)), (encoder, decoder) = x, params
        if t < self.Q:
            return layer(state, x, *encoder.values())
        if t == self.Q and self.layer is mg.lstm_cell:
            state = state[0], np.zeros(state[1].shape, state[1].dtype)  # the decoder is handed h alone
        return layer(state, np.concatenate([self.encoded[-1], x], axis=1) if self.peeks else x, *decoder.values())

    def features(self, h: Array) -> Array:
        """What the output layer reads, for the decoder's h (1, H)."""
        if self.attends:
            hs = np.concatenate(self.encoded)
            return np.concatenate([mg.softmax(h @ hs.T) @ hs, h], axis=1)
        return np.concatenate([self.encoded[-1], h], axis=1) if self.peeks else h
