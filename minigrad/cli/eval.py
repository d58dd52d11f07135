"""`minigrad eval`."""

import json
from typing import Any

import click

from minigrad.cli import options


@click.command("eval")
@options.model
@click.argument("file", type=options.path)
@options.reading
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
def command(model: str, file: str, as_json: bool, **reading: Any) -> None:
    """Score a trained model on FILE.

    FILE is read as the training file was, except for the options that are given here.
    """
    from minigrad_models import evaluate

    score = evaluate(options.load_model(model), file, **reading)
    if score.unknown:
        click.echo(
            f"{score.unknown:,} of the tokens are not in the model's vocabulary, and count against it.", err=True
        )
    result = {"loss": score.loss, "perplexity": score.perplexity, "tokens": score.tokens, "unknown": score.unknown}
    lines = [f"loss {score.loss:.4f} nats a token, over {score.tokens:,} tokens", f"perplexity {score.perplexity:.3f}"]
    if score.accuracy is not None:
        result["accuracy"] = score.accuracy
        lines.append(f"accuracy {score.accuracy:.2%} of whole answers")
    options.print_lines([json.dumps(result)] if as_json else lines)
