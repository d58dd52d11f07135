"""Pictures of a model: how its loss fell, and where its attention went."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from minigrad import InputError
from minigrad_models.decoders import AttentionDecoder
from minigrad_models.seq2seq import AttentionSeq2seq
from minigrad_models.training.answers import Answer
from minigrad_models.training.checkpoint import Checkpoint

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Losses = Checkpoint | Sequence[float] | np.ndarray
MAX_DRAWN = 50  # questions on one page
_NO_BUTTONS = {"displayModeBar": False}


def loss_curve(losses: Losses | Mapping[str, Losses]) -> "Figure":
    """A Plotly chart of the loss against the step. It shows in a notebook, and its `write_html` saves it as a page.

    `losses` is a checkpoint, whose validation losses are drawn, or a list with one loss for each step. A dict of those
    gives a line for each, with its key as its name.

    >>> chart = loss_curve({"SGD": [3.0, 2.8, 2.7], "Adam": [3.0, 2.1, 1.7]})
    >>> [line.name for line in chart.data]
    ['SGD', 'Adam']
    """
    from plotly.graph_objects import Figure

    runs = losses if isinstance(losses, Mapping) else {"loss": losses}
    what = "validation loss" if all(isinstance(run, Checkpoint) for run in runs.values()) else "loss"
    chart = Figure(layout={"template": "plotly_white", "height": 400, "xaxis_title": "step", "yaxis_title": what})
    for name, run in runs.items():
        points = run.history if isinstance(run, Checkpoint) else [(t, _number(loss)) for t, loss in enumerate(run)]
        chart.add_scatter(x=[t for t, _ in points], y=[loss for _, loss in points], name=escape(str(name), quote=False))
    return chart


def _number(loss: float) -> float:
    return float(loss.item() if hasattr(loss, "item") else loss)  # `item` takes a tensor's loss out of its graph


def check_attends(checkpoint: Checkpoint) -> None:
    """Refuse a model that has no attention to draw."""
    if not isinstance(checkpoint.model, AttentionSeq2seq):
        raise InputError(
            f"--attention is for a model that attends, and this one is a {checkpoint.recipe.model}. "
            "Train one with --task pairs --model AttentionSeq2seq."
        )


def attention_page(checkpoint: Checkpoint, answers: Sequence[Answer]) -> str:
    """A page that works offline, with a chart of where the model looked as it wrote each of the first `answers`."""
    sections = [
        f"<h2>{escape(answer.question)} → {escape(answer.text)}</h2>"
        + attention_chart(checkpoint, answer).to_html(_NO_BUTTONS, full_html=False, include_plotlyjs=k == 0)
        for k, answer in enumerate(answers[:MAX_DRAWN])
    ]
    left_out = f" Only the first {MAX_DRAWN} of {len(answers):,} answers are drawn." * (len(answers) > MAX_DRAWN)
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>Attention</title>'
        '<body style="font-family: system-ui, sans-serif; margin: 2em"><h1>Where the model looked</h1>'
        "<p>Each row is a character of the answer, and ↵ is its end. The colours show how that step's attention was "
        f"shared among the characters of the question, so each row sums to 1.{left_out}</p>"
        f"{''.join(sections)}</body></html>\n"
    )


def attention_chart(checkpoint: Checkpoint, answer: Answer) -> "Figure":
    """A row of weights for each character of the answer, with a column for each of the question."""
    from plotly.graph_objects import Figure

    model, vocabulary = checkpoint.model, checkpoint.vocabulary
    assert isinstance(model, AttentionSeq2seq) and isinstance(model.decoder, AttentionDecoder)
    written = answer.text + "\n" * (len(answer.text) < 2 * checkpoint.longest)  # unless it was cut off
    # Training reverses each question, and the chart turns it back.
    model.forward(vocabulary.encode(answer.question)[None, ::-1], vocabulary.encode("\n" + written)[None])
    weights = np.concatenate(model.decoder.attention.attention_weights)[:, ::-1]
    chart = Figure(layout={"width": 200 + 24 * weights.shape[1], "height": 140 + 24 * len(weights)})
    chart.add_heatmap(z=weights.tolist(), zmin=0, zmax=1, colorscale="Blues", hovertemplate="%{z:.3f}<extra></extra>")
    chart.update_xaxes(_characters(answer.question), side="top", title="question", tickangle=0)
    chart.update_yaxes(_characters(written), autorange="reversed", title="answer")
    return chart.update_layout(margin={"l": 70, "t": 70, "b": 20})


def _characters(text: str) -> dict[str, list[int] | list[str]]:
    """The ticks of an axis."""
    shown = text.replace(" ", "␣").replace("\n", "↵")
    return {"tickvals": [*range(len(text))], "ticktext": [escape(char, quote=False) for char in shown]}
