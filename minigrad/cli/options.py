"""The arguments that several commands share, and how they print results."""

import os
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from minigrad_models import Checkpoint

path = os.path.expanduser  # the type of a file's name, since the shells of Windows leave ~ to the program
model = click.argument("model", metavar="MODEL.npz", type=path)
encoding = click.option("--encoding", metavar="E", help="The input's encoding, if not UTF-8: cp1252, cp949, ...")
column = click.option("--column", metavar="NAME_OR_NUMBER", help="A table's column of items or questions, from 1.")
separator = click.option(
    "--separator", metavar="S", help="What stands between cells, if not a comma, semicolon or tab."
)
case = click.option("--keep-case/--fold-case", default=None, help="By default only names are lower-cased.")


def reading(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that say how a file is read. Each is None unless it is given."""
    task = click.option(
        "--task",
        type=click.Choice(["names", "text", "words", "pairs"]),
        help="One item a line (a new run's default), running characters, running words, or questions and answers.",
    )
    target = click.option("--target", metavar="NAME_OR_NUMBER", help="A table's column of answers, for pairs.")
    header = click.option("--header/--no-header", default=None, help="Whether a table's first row names its columns.")
    quotes = click.option("--quotes/--no-quotes", default=None, help="Whether quotation marks enclose a table's cells.")
    for option in reversed([task, column, target, separator, header, quotes, encoding, case]):
        command = option(command)
    return command


def load_model(file: str) -> "Checkpoint":
    """The checkpoint in `file`, with a warning if its weights are untrained."""
    from minigrad_models import load

    checkpoint = load(file)
    if checkpoint.best[0] == 0:
        click.echo(f"{file} has untrained weights: its run stopped early. Go on with minigrad train --resume", err=True)
    return checkpoint


def print_lines(lines: Iterable[str]) -> None:
    """Write results as UTF-8, which is how they would be read back, whatever the locale."""
    click.echo("".join(f"{line}\n" for line in lines).encode("utf-8", "replace"), nl=False)
