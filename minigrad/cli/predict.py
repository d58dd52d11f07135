"""`minigrad predict`."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from minigrad.cli import options


@click.command("predict")
@options.model
@click.argument("questions", nargs=-1, metavar="[QUESTION]...")
@click.option("--beam", default=1, metavar="B", help="Follow B answers at once, and give the likeliest.")
@click.option("--attention", type=options.path, metavar="PAGE.html", help="Also draw where the model looked.")
@options.reading
def command(model: str, questions: tuple[str, ...], beam: int, attention: str | None, **reading: Any) -> None:
    """Answer questions with a model that was trained on pairs.

    With no QUESTION, each line of standard input is one. Put -- before a question that begins with a dash.

    Each question gets one line. That line is empty if the question is, or if it has a character that the model does
    not know, and a message names each such question.
    """
    from minigrad_models import charts
    from minigrad_models.training.answers import Answer, answer_each, questions_in

    checkpoint, answered = options.load_model(model), list[Answer]()
    if attention is not None:
        from minigrad.explain import saving

        charts.check_attends(checkpoint)
        saving.check_destination(Path(attention))

    def answer(asked: Iterable[str]) -> None:
        answers = answer_each(checkpoint, asked, reading["keep_case"], beam)
        options.print_lines(answer.text for answer in answers)
        for answer in answers:
            if answer.problem:
                click.echo(f"No answer: {answer.problem}.", err=True)
            else:
                answered.append(answer)

    answer(questions)  # with none, this still refuses a model of another task before anybody types
    if not questions:
        stdin = sys.stdin.buffer
        for part in map(io.BytesIO, stdin) if sys.stdin.isatty() else [stdin]:  # at a terminal, answer line by line
            answer(questions_in(checkpoint, part, "standard input", **reading))
    if attention is not None:
        saving.save(Path(attention), charts.attention_page(checkpoint, answered))
        click.echo(f"Wrote {click.format_filename(attention)}. Open it in a browser.", err=True)
