"""`minigrad explain`. It also joins `minigrad.explain` to a checkpoint, since neither knows of the other."""

import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from minigrad.explain import Trace
    from minigrad_models import Checkpoint, Rnnlm, Seq2seq

QUESTION, FIRST, ANSWER = range(3)  # what a step of a Seq2seq model reads; FIRST is the answer's start marker


@click.command("explain")
@click.option("-o", "--output", default="bptt.html", metavar="PAGE.html", help="Where to write the page (bptt.html).")
@click.option("--model", metavar="MODEL.npz", help="A model from `minigrad train`. Otherwise a small one is trained.")
@click.option("--text", metavar="TEXT", help="What the model reads: up to 100 characters, or words for a word model.")
def command(output: str, model: str | None, text: str | None) -> None:
    """Write a page that shows backprop through time, step by step.

    The page is one file, and works offline. It replaces an earlier HTML page, but no other kind of file.

    With --model and no --text, the text is a sample from the model. For a model of pairs, --text is a question.
    """
    from minigrad.explain import page, pupil

    page.check_destination(Path(output))
    if model is not None:
        result = trace_checkpoint(model, text)
    elif text is not None:
        result = pupil.trace_own_text(unicodedata.normalize("NFC", text))
    else:
        click.echo("Training a small LSTM to explain...", err=True)
        result = pupil.trace_agreement()
    result.save_html(output)
    click.echo(f"Wrote {click.format_filename(output)}. Open it in a browser.", err=True)


def trace_checkpoint(path: str, text: str | None) -> "Trace":
    """The trace of the best weights in the checkpoint at `path`, reading `text` as they did in training."""
    from minigrad_models import Rnnlm, load

    checkpoint = load(path)
    model, recipe = checkpoint.model, checkpoint.recipe
    name = f"The {recipe.cell.upper()} in {Path(path).name}, with {recipe.hidden_size} units,"
    if isinstance(model, Rnnlm):
        return _language_model(checkpoint, model, name, text)
    return _seq2seq(checkpoint, model, name, text)


def _language_model(checkpoint: "Checkpoint", model: "Rnnlm", name: str, text: str | None) -> "Trace":
    import numpy as np

    from minigrad.explain import Labels
    from minigrad.explain.text import MAX_TOKENS, check_length, trace_text
    from minigrad_models import sample
    from minigrad_models.corpus.vocabulary import END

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


def _seq2seq(checkpoint: "Checkpoint", model: "Seq2seq", name: str, text: str | None) -> "Trace":
    """The encoder and then the decoder as one cell, so that the page follows a gradient from answer to question."""
    import numpy as np

    import minigrad as mg
    from minigrad.explain import Labels, trace
    from minigrad.explain.labels import gate_names, state_names
    from minigrad.explain.text import MAX_TOKENS, check_length
    from minigrad_models import AttentionEncoder, predict
    from minigrad_models.corpus.vocabulary import END
    from minigrad_models.recurrence import FRESH, run_layer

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
