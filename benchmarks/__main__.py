"""The command that makes one run."""

from dataclasses import replace
from pathlib import Path

import click
from platformdirs import user_cache_path

from benchmarks import report, running
from benchmarks.contenders import CONTENDERS, installed, package
from benchmarks.families import SIZES, Sizes, families

LAYERS = "builtin", "cells"
PHASES = "both", "forward", "backward", "no_grad"
FOLDER = user_cache_path("minigrad-benchmarks")


def parse_sizes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[Sizes]:
    sizes = []
    for text in texts:
        numbers = [int(part) if part.strip().isdecimal() else 0 for part in text.split(",")]
        if len(numbers) != 4 or not all(numbers):
            raise click.BadParameter(f"expected four positive sizes N,T,D,H, such as 16,100,64,64, but got {text!r}")
        sizes.append((numbers[0], numbers[1], numbers[2], numbers[3]))
    return sizes


@click.command(context_settings={"help_option_names": ["-h", "--help"]}, epilog=f"Families: {', '.join(families())}.")
@click.argument("names", metavar="[FAMILY]...", nargs=-1, type=click.Choice(list(families())))
@click.option("--slow", is_flag=True, help="Run the slow families, which a plain run leaves out.")
@click.option("-k", "--match", default="", metavar="TEXT", help="Only the rows whose name holds TEXT.")
@click.option("--shape", "sizes", multiple=True, metavar="N,T,D,H", callback=parse_sizes, help="Your own layer sizes.")
@click.option("--phase", default="both", type=click.Choice(PHASES), help="Time this part of the layers alone.")
@click.option("--widest-only", is_flag=True, help="Do not run again with AVX-512 turned off.")
@click.option("--seconds", default=0.12, type=click.FloatRange(0), show_default=True, help="Time for one measurement.")
@click.option("--folder", default=FOLDER, type=Path, show_default=True, help="Where runs and caches are kept.")
def main(
    names: tuple[str, ...],
    slow: bool,
    match: str,
    sizes: list[Sizes],
    phase: str,
    widest_only: bool,
    seconds: float,
    folder: Path,
) -> None:
    """Time minigrad and its peers, save the run, and print its tables. With no FAMILY, all but the slow ones run."""
    every = families(sizes or SIZES, phase)
    if sizes or phase != "both":
        if not set(names) <= set(LAYERS):
            raise click.UsageError(f"--shape and --phase apply only to the families {' and '.join(LAYERS)}")
        names = names or LAYERS
    if slow or not names:
        names += tuple(name for name, family in every.items() if family.slow == slow)
    rows = {name: [row for row in every[name].rows if match in str(row)] for name in names}
    chosen = {name: replace(every[name], rows=rows[name]) for name in rows if rows[name]}
    if not chosen:
        raise click.UsageError(f"no row of these families has {match!r} in its name")
    for missing in sorted({package(name) for name in CONTENDERS if not installed(name)}):
        click.echo(f"Skipping {missing}, which is not installed.", err=True)

    run, file = running.run(chosen, folder, seconds, not widest_only)
    for name, family in chosen.items():
        click.echo(f"\n{family.title}\n\n{report.table([run], name, family)}")
    click.echo(f"\n{report.headline([run], chosen)}\n\nSaved as {file}")
    if run["failures"]:
        raise click.ClickException("\n".join(["these rows failed, and have no figures:", *run["failures"]]))


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
