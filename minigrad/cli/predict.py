"""`minigrad predict`."""

import io
import sys
from typing import Any

import click

from minigrad.cli import options


@click.command("predict")
@options.model
@click.argument("questions", nargs=-1, metavar="[QUESTION]...")
@options.reading
def command(model: str, questions: tuple[str, ...], encoding: str | None, **reading: Any) -> None:
    """Answer questions with a model that was trained on pairs.

    With no QUESTION, each line of standard input is one. Put -- before a question that begins with a dash.
    """
    from minigrad_models import load, predict
    from minigrad_models.corpus.text import read_text
    from minigrad_models.training.using import questions_in

    checkpoint, name = load(model), "standard input"
    predict(checkpoint, [])  # refuses a model of another task before anybody types
    if questions:
        options.print_lines(predict(checkpoint, questions, keep_case=reading["keep_case"]))
        return
    stdin = sys.stdin.buffer
    for part in map(io.BytesIO, stdin) if sys.stdin.isatty() else [stdin]:  # at a terminal, answer line by line
        asked = questions_in(checkpoint, read_text(part, name, encoding), name, **reading)
        options.print_lines(predict(checkpoint, asked, keep_case=reading["keep_case"]))
