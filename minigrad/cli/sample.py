"""`minigrad sample`."""

from typing import Any

import click

from minigrad.cli import options


@click.command("sample")
@options.model
@click.option("-n", type=click.IntRange(1, 10**7), metavar="N", help="Names (10), characters (500) or words (100).")
@click.option("--seed", type=click.IntRange(0), metavar="S", help="Makes the draws repeatable.")
@click.option("--prefix", default="", metavar="TEXT", help="How each name, or the text, begins.")
@click.option("--temperature", default=1.0, metavar="T", help="Below 1 is safer, above 1 wilder, 0 the likeliest.")
@click.option("--top-k", type=click.IntRange(1), metavar="K", help="Draw among the K likeliest tokens only.")
@click.option("--top-p", type=float, metavar="P", help="Draw among the fewest tokens whose probabilities add up to P.")
@click.option("--novel", is_flag=True, help="Only names that are not in the training file, each once.")
@click.option("--training-file", type=options.path, metavar="FILE", help="Where that file is now, if it has moved.")
def command(model: str, seed: int | None, **settings: Any) -> None:
    """Print names or text drawn from a trained model."""
    import numpy as np

    from minigrad_models import sample

    options.print_lines(sample(options.load_model(model), rng=np.random.default_rng(seed), **settings))
