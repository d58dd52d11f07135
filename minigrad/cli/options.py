"""The arguments that several commands share, and how they print results."""

from collections.abc import Callable, Iterable
from typing import Any

import click

model = click.argument("model", metavar="MODEL.npz")
encoding = click.option("--encoding", metavar="E", help="The input's encoding, if not UTF-8: cp949, utf-16, ...")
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
    for option in reversed([task, column, target, separator, header, encoding, case]):
        command = option(command)
    return command


def print_lines(lines: Iterable[str]) -> None:
    """Write results as UTF-8, which is how they would be read back, whatever the locale."""
    click.echo("".join(f"{line}\n" for line in lines).encode("utf-8", "replace"), nl=False)
