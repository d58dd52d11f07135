"""`minigrad train`."""

from typing import Any

import click

from minigrad.cli import options

INTERRUPTED = 130  # the shell's exit status for Ctrl-C


@click.command("train")
@click.argument("file", type=options.path)
@click.option("-o", "--output", type=options.path, metavar="MODEL.npz", required=True, help="The checkpoint to write.")
@options.reading
@click.option(
    "--model",
    metavar="CLASS",
    help="Rnnlm, SimpleRnnlm or BetterRnnlm. For pairs: Seq2seq, PeekySeq2seq or AttentionSeq2seq.",
)
@click.option("--cell", type=click.Choice(["rnn", "gru", "lstm"]), help="By default lstm.")
@click.option("--steps", type=int, metavar="N", help="Train for exactly N steps in all.")
@click.option("--hidden-size", type=int, metavar="H", help="Units in a recurrent layer.")
@click.option("--learning-rate", type=float, metavar="R", help="Adam's highest rate.")
@click.option("--dropout", type=float, metavar="P", help="The share of a language model's outputs to drop in training.")
@click.option("--seed", type=int, metavar="S", help="By default 0.")
@click.option("--resume", is_flag=True, help="Go on with the run in MODEL.npz.")
@click.option("--overwrite", is_flag=True, help="Replace MODEL.npz with a new run.")
def command(file: str, output: str, **settings: Any) -> None:
    """Train a recurrent network on FILE.

    Sizes and steps follow from the task and the amount of data. Ctrl-C saves the run, and --resume goes on with it.
    """
    from minigrad.cli.progress import Display
    from minigrad_models import train

    try:
        with Display() as display:
            checkpoint = train(file, output, watch=display, **settings)
    except KeyboardInterrupt as interrupt:
        click.echo(str(interrupt) or "Stopped before training.", err=True)
        raise SystemExit(INTERRUPTED) from None
    step, loss = checkpoint.best
    if checkpoint.step < checkpoint.recipe.steps:
        click.echo(f"Ended after step {checkpoint.step:,}, since the validation loss had begun to rise.", err=True)
    use = "predict" if checkpoint.reading.task == "pairs" else "sample"
    options.print_lines([f"{output}: validation loss {loss:.4f}, from step {step:,}. Next: minigrad {use} {output}"])
