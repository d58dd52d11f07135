"""A trained model as a trace for `minigrad.explain`."""

from pathlib import Path
from typing import Any

import numpy as np

import minigrad as mg
from minigrad.explain import Labels, Trace, trace
from minigrad.explain.labels import gate_names, state_names
from minigrad.explain.text import MAX_TOKENS, check_length, trace_text
from minigrad_models import AttentionEncoder, Checkpoint, Rnnlm, Seq2seq, load, predict, sample
from minigrad_models.corpus.vocabulary import END
from minigrad_models.recurrence import FRESH, run_layer

QUESTION, FIRST, ANSWER = range(3)  # what a step of a Seq2seq model reads; FIRST is the answer's start marker


def trace_checkpoint(path: str, text: str | None) -> Trace:
    """The trace of the best weights in the checkpoint at `path`, reading `text` as they did in training."""
    checkpoint = load(path)
    model, recipe = checkpoint.model, checkpoint.recipe
    name = f"The {recipe.cell.upper()} in {Path(path).name}, with {recipe.hidden_size} units,"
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
    phases = np.repeat([QUESTION, FIRST, ANSWER], [len(question), 1, len(answer) - 1])

    def cell(state: Any, inputs: Any, encoder: dict[str, Any], decoder: dict[str, Any]) -> tuple[Any, Any]:
        (layer, memory), (x, (phase,)) = state, inputs
        if phase == QUESTION:
            layer, hs = run_layer(model.encoder.cell, [*encoder.values()], layer, x[:, None])
            if not isinstance(model.encoder, AttentionEncoder):
                return (layer, hs[:, 0]), None
            return (layer, hs if memory is None else np.concatenate([memory, hs], axis=1)), None
        params, ids = [x, *decoder.values()], np.zeros((1, 1), int)  # x is embedded already: a table of one row
        layer, features = model.decoder.features(params, ids, memory, state=layer if phase == ANSWER else None)
        return (layer, memory), features[:, 0]

    def step_loss(y: Any, t: int) -> Any:
        return 0 if y is None else mg.cross_entropy(y @ W + b, np.array([sequence[t + 1]]))

    about = (
        f"{name} reads the question “{vocabulary.decode(question)}” backward, as it did in training, and then its own "
        f"answer “{vocabulary.decode(answer).strip()}” between two newlines, ↵. Only the answer has a loss."
    )
    tokens, kind = [vocabulary.tokens[i] for i in sequence], model.encoder.cell
    labels = Labels(about, tokens, gate_names(kind), [*state_names(kind), "memory"], focus=len(question))
    weights = [dict(zip(["Wx", "Wh", "b"], layer)) for layer in (encoder, decoder)]
    return trace(cell, (FRESH, None), (embedded[None], phases[None]), *weights, step_loss=step_loss, labels=labels)
