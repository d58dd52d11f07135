"""A trained model as a trace for `minigrad.explain`."""

import numpy as np

import minigrad as mg
from minigrad.engine.arraylike import Array
from minigrad.explain import Labels, Trace, trace
from minigrad.explain.labels import built_in_gates
from minigrad.explain.text import MAX_TOKENS, check_length, trace_text, zero_state
from minigrad.tree import Nest
from minigrad_models import AttentionSeq2seq, Checkpoint, PeekySeq2seq, Rnnlm, Seq2seq, predict, sample
from minigrad_models.corpus.vocabulary import END

State = dict[str, Array]
Layer = dict[str, Array]  # Wx, Wh and b


def trace_checkpoint(checkpoint: Checkpoint, file_name: str, text: str | None) -> Trace:
    """The trace of the best weights, reading `text` as they did in training. The page calls the model `file_name`."""
    model, recipe = checkpoint.model, checkpoint.recipe
    name = f"The {recipe.cell.upper()} in {file_name}, with {recipe.hidden_size} units,"
    if isinstance(model, Rnnlm):
        return _language_model(checkpoint, model, name, text)
    return _seq2seq(checkpoint, model, name, text)


def _language_model(checkpoint: Checkpoint, model: Rnnlm, name: str, text: str | None) -> Trace:
    vocabulary, is_name = checkpoint.vocabulary, checkpoint.reading.task == "names"
    if text is None:
        drawn = sample(checkpoint, 1 if is_name else 40, rng=np.random.default_rng(0))
        ids, reads = checkpoint.encode("\n".join(drawn))[:MAX_TOKENS], "reads a sample of its own:"
    else:
        ids, reads = checkpoint.encode(text.strip() if is_name else text), "reads"
    check_length(len(ids), "words" if vocabulary.of_words else "characters", least=1)
    about = f"{name} {reads} “{vocabulary.decode(ids)}”. A newline, ↵, marks the start{' and the end' * is_name}."
    sequence = [END, *ids] + [END] * is_name
    return trace_text(model.cell, model.params, sequence, Labels(about, [vocabulary.tokens[i] for i in sequence]))


def _seq2seq(checkpoint: Checkpoint, model: Seq2seq, name: str, text: str | None) -> Trace:
    """The encoder and then the decoder as one cell, so that the page follows a gradient from answer to question."""
    if text is None:
        raise mg.InputError("this model was trained on pairs, so it needs a question. Give one with --text")
    vocabulary, question = checkpoint.vocabulary, checkpoint.encode(text.strip())
    check_length(len(question), least=1)
    answer = [*vocabulary.encode(predict(checkpoint, [text])[0]), END][:MAX_TOKENS]
    sequence = [*question[::-1], END, *answer]
    (E_question, *encoder), (E_answer, *decoder, W, b) = model.encoder.params, model.decoder.params
    embedded = np.concatenate([E_question[question[::-1]], E_answer[[END, *answer[:-1]]]])
    Q, xs = len(question), (embedded[None], np.arange(len(embedded))[None])
    weights = [dict(zip(["Wx", "Wh", "b"], layer)) for layer in (encoder, decoder)]
    cell = EncoderThenDecoder(model, Q)

    def step_loss(y: Array, t: int) -> Array:
        return 0 if t < Q else mg.cross_entropy(y @ W + b, np.array([sequence[t + 1]]))

    about = (
        f"{name} reads the question “{vocabulary.decode(question)}” backward, as it did in training, and then its own "
        f"answer “{vocabulary.decode(answer).strip()}” between two newlines, ↵. The encoder reads the question and the "
        "decoder reads the answer, each with weights of its own. Only the answer has a loss."
    )
    labels = Labels(
        about,
        [vocabulary.tokens[i] for i in sequence],
        built_in_gates(model.encoder.cell),
        focus=Q,
        decoder_start=Q,
        attention=cell.attention(xs, *weights) if cell.attends else None,
    )
    return trace(cell, cell.first_state(), xs, *weights, step_loss=step_loss, labels=labels)


class EncoderThenDecoder:
    """A Seq2seq model as one cell, for one question of Q tokens. A step's input is its embedded token and its number.

    The state holds the recurrent layer's h (1, H), an LSTM's c, and the `memory` of the question that some decoders
    read: the encoder's last h for a peeky one, and its every h, (Q, H), for one that attends.
    """

    def __init__(self, model: Seq2seq, Q: int) -> None:
        self.cell, self.Q = model.encoder.cell, Q
        self.peeks, self.attends = isinstance(model, PeekySeq2seq), isinstance(model, AttentionSeq2seq)
        self.zeros = zero_state(mg.rnn_cell, model.encoder.params[2])

    def first_state(self) -> State:
        """Zeros, for each part that this model has."""
        state = {"h": self.zeros, "c": self.zeros} if self.cell is mg.lstm_cell else {"h": self.zeros}
        if self.peeks or self.attends:
            state["memory"] = np.repeat(self.zeros, self.Q if self.attends else 1, axis=0)
        return state

    def __call__(self, state: State, inputs: Nest, encoder: Layer, decoder: Layer) -> tuple[State, Array]:
        """The new state, and what the output layer reads. The encoder's steps have no output."""
        x, (t,) = inputs
        if t < self.Q:
            state = self._step(state, x, encoder)
            if self.peeks:
                state["memory"] = state["h"]
            elif self.attends:
                state["memory"] = np.where(np.arange(self.Q)[:, None] == t, state["h"], state["memory"])
            return state, None
        if t == self.Q and "c" in state:
            state = state | {"c": self.zeros}  # the decoder is handed h alone
        state = self._step(state, np.concatenate([state["memory"], x], axis=1) if self.peeks else x, decoder)
        if "memory" not in state:
            return state, state["h"]
        h, memory = state["h"], state["memory"]
        return state, np.concatenate([_attend(h, memory) @ memory if self.attends else memory, h], axis=1)

    def attention(self, xs: Nest, encoder: Layer, decoder: Layer) -> np.ndarray:
        """The weight that each step of the decoder gives to each step of the encoder, (T - Q, Q)."""

        def showing_h(state: State, inputs: Nest) -> tuple[State, Array]:
            state, _ = self(state, inputs, encoder, decoder)
            return state, state["h"]

        last, hs = mg.unroll(showing_h, self.first_state(), xs)
        return _attend(hs[0, self.Q :], last["memory"])

    def _step(self, state: State, x: Array, layer: Layer) -> State:
        weights = layer["Wx"], layer["Wh"], layer["b"]
        if "c" in state:
            (h, c), _ = self.cell((state["h"], state["c"]), x, *weights)
            return state | {"h": h, "c": c}
        return state | {"h": self.cell(state["h"], x, *weights)[0]}


def _attend(hs: Array, memory: Array) -> Array:
    return mg.softmax(hs @ memory.T)
