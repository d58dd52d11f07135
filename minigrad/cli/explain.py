"""`minigrad explain`."""

import unicodedata
from pathlib import Path

import click

from minigrad.cli import options


@click.command("explain")
@click.option(
    "-o",
    "--output",
    default="bptt.html",
    type=options.path,
    metavar="PAGE.html",
    help="Where to write the page (bptt.html).",
)
@click.option(
    "--model",
    type=options.path,
    metavar="MODEL.npz",
    help="A model from `minigrad train`. Otherwise a small one is trained.",
)
@click.option("--text", metavar="TEXT", help="What the model reads: up to 100 characters, or words for a word model.")
def command(output: str, model: str | None, text: str | None) -> None:
    """Write a page that shows backprop through time, step by step.

    The page is one file, and works offline. It replaces a page that it wrote earlier, and no other file.

    With --model and no --text, the text is a sample from the model. For a model of pairs, --text is a question.
    """
    from minigrad.explain import examples, page, saving

    saving.check_destination(Path(output))
    if model is not None:
        from minigrad_models.explaining import trace_checkpoint

        traces = [trace_checkpoint(options.load_model(model), Path(model).name, text)]
    elif text is not None:
        traces = [examples.trace_own_text(unicodedata.normalize("NFC", text))]
    else:
        click.echo("Training a small LSTM to explain...", err=True)
        traces = examples.trace_agreement()
    saving.save(Path(output), page.render(*[trace.run for trace in traces]))
    click.echo(f"Wrote {click.format_filename(output)}. Open it in a browser.", err=True)
