"""`minigrad check`: judge a hand-written backward pass."""

import json
import sys

import click

from minigrad.cli import options


@click.command()
@click.argument("file", metavar="FILE", type=options.path)
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts as JSON, and the report to standard error.")
def command(file: str, as_json: bool) -> None:
    """Check your own RNN, LSTM or GRU backward pass, and show the line to change.

    This runs FILE, a .py file or a notebook, and the helpers that it imports, so give it only code that you trust.
    It runs among throwaway copies of your files, and Python's ways to save a file are refused.

    Any style will do: functions from a course, a script with global weights, or a class of your own.

    The exit status is 0 if all that was checked is right, 1 if something is wrong, and 2 if the code does not run.
    """
    from minigrad.testing.learners import diagnose

    diagnosis = diagnose(file)
    encoding = sys.stdout.encoding  # the report quotes the learner's lines, in whatever script they are written
    click.echo(str(diagnosis).encode(encoding, "backslashreplace").decode(encoding), err=as_json)
    if as_json:
        click.echo(json.dumps(diagnosis.to_dict()))
    if not diagnosis.ok:
        sys.exit(1 if any(check.wrong or not (check.ok or check.error) for check in diagnosis.checks) else 2)
