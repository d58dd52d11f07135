"""`minigrad demo`."""

import tempfile
from pathlib import Path

import click

from minigrad.cli import options


@click.command("demo")
def command() -> None:
    """Find an LSTM's gradient four ways, then train one to invent dinosaurs."""
    from minigrad.cli.progress import Display
    from minigrad_models import sample, train
    from minigrad_models.demo import GENERA, SHAPE, compare_routes

    click.echo("The first run compiles a few loops, which takes some seconds.\n", err=True)
    click.echo(f"Four routes to the gradient of one LSTM, with (N, T, D, H) = {SHAPE}, in float64:\n")
    click.echo(f"  {'route':28}{'off by':>10}{'time':>13}")
    for route in compare_routes():
        difference = "reference" if route.name == "hand-written layer" else f"{route.difference:.0e}"
        click.echo(f"  {route.name:28}{difference:>10}{route.seconds * 1000:10.2f} ms")

    count = len(GENERA.read_text(encoding="utf-8").split())
    click.echo(f"\nTraining an LSTM through scan on {count} dinosaur genera (a model-written list):\n", err=True)
    with tempfile.TemporaryDirectory() as folder, Display() as display:
        checkpoint = train(GENERA, Path(folder, "demo.npz"), watch=display)
    names = sample(checkpoint, 12, temperature=0.8, novel=True)
    options.print_lines(["", "Dinosaurs that are not on the list:", "", *(f"  {name.capitalize()}" for name in names)])
    click.echo(
        "\nNow try a list of your own: minigrad train FILE -o model.npz, then minigrad sample model.npz", err=True
    )
