"""`minigrad check`: judge a hand-written RNN or LSTM backward pass."""

import json
import sys

import click


@click.command()
@click.argument("file", metavar="FILE.py")
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts as JSON, and the report to standard error.")
def command(file: str, as_json: bool) -> None:
    """Check your own RNN or LSTM backward pass, and name the mistake.

    This runs FILE.py and the helpers that it imports, so give it only code that you trust.

    The file may be written in the style of Deep Learning from Scratch 2 (TimeRNN, TimeLSTM), of cs231n or of Coursera's
    Sequence Models (rnn_forward, rnn_backward, lstm_forward, lstm_backward).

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
