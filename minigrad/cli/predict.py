"""`minigrad predict`."""

import io
import sys
from collections.abc import Iterable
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

    Each question gets one line. That line is empty if the question is, or if it has a character that the model does
    not know, and a message names each such question.
    """
    from minigrad_models.corpus.text import read_document
    from minigrad_models.training.answers import answer_each, questions_in

    checkpoint = options.load_model(model)

    def answer(asked: Iterable[str]) -> None:
        answers, problems = answer_each(checkpoint, asked, reading["keep_case"])
        options.print_lines(answers)
        for problem in problems:
            click.echo(f"No answer: {problem}.", err=True)

    answer(questions)  # with none, this still refuses a model of another task before anybody types
    if not questions:
        stdin = sys.stdin.buffer
        for part in map(io.BytesIO, stdin) if sys.stdin.isatty() else [stdin]:  # at a terminal, answer line by line
            answer(questions_in(checkpoint, read_document(part, "standard input", encoding), **reading))
