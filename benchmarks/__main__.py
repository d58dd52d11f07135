"""The command line."""

from dataclasses import replace
from pathlib import Path

import click

from benchmarks import report, running
from benchmarks.contenders import CONTENDERS
from benchmarks.families import LAYERS, PHASES, SIZES, Family, Setting, Sizes, documented, families
from benchmarks.problems import Peak, Problem

RESIZABLE = *LAYERS, "unroll", "phases"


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
@click.option("-c", "--contender", "only", multiple=True, type=click.Choice(list(CONTENDERS)), help="Time only these.")
@click.option("-k", "--match", default="", metavar="TEXT", help="Only the rows whose name holds TEXT.")
@click.option("--shape", "sizes", multiple=True, metavar="N,T,D,H", callback=parse_sizes, help="Your own layer sizes.")
@click.option("--phase", default="both", type=click.Choice(PHASES), help="Time this part of the layers alone.")
@click.option("--no-avx512", is_flag=True, help="Turn AVX-512 off for every contender.")
@click.option("--seconds", default=0.2, type=click.FloatRange(0), show_default=True, help="Time for one measurement.")
@click.option("--folder", default=running.ROOT / ".benchmarks", type=Path, help="Where results are kept.")
@click.option("--show", is_flag=True, help="Time nothing: print the saved results.")
@click.option(
    "--docs", is_flag=True, help="Time nothing: write the saved results into docs/benchmarks.md and its chart."
)
def main(
    names: tuple[str, ...],
    only: tuple[str, ...],
    match: str,
    sizes: list[Sizes],
    phase: str,
    no_avx512: bool,
    seconds: float,
    folder: Path,
    show: bool,
    docs: bool,
) -> None:
    """Time minigrad and its peers, merge the times into the saved results, and print the tables.

    With no FAMILY: all of them, or the layers alone under --shape, --phase or --no-avx512.
    """
    if docs:
        return write_docs(folder)
    if sizes and not set(names) <= set(RESIZABLE):
        raise click.UsageError(f"--shape applies only to the families {', '.join(RESIZABLE)}")
    if phase != "both" and not set(names) <= set(LAYERS):
        raise click.UsageError(f"--phase applies only to the families {', '.join(LAYERS)}")
    every = families(sizes or SIZES, phase)
    chosen = [every[name] for name in names or (LAYERS if sizes or phase != "both" or no_avx512 else every)]
    chosen = [family.without_avx512() if no_avx512 else family for family in chosen]
    chosen = [replace(f, rows=rows) for f in chosen if (rows := [row for row in f.rows if match in str(row)])]
    measurements = [(s, row) for family in chosen for s, row in needed(family) if not only or s.contender in only]
    if not measurements:
        raise click.UsageError("no row of these families matches --match and --contender")
    succeeded = show or running.run(measurements, folder, seconds)
    results = running.read(folder)
    for family in chosen:
        click.echo(f"\n{family.title}\n\n{report.table(results, family)}")
    click.echo(f"\n{report.summary(results, chosen)}")
    if not succeeded:
        raise click.ClickException("some rows failed, and have no figure. The reasons are above the tables.")


def needed(family: Family) -> list[tuple[Setting, Problem]]:
    """The family's own measurements, and the FMA peaks that its large rows are set against."""
    ours = Setting("minigrad", family.threads, family.avx512)
    peaks = [(ours, Peak(dtype=row.dtype)) for row in family.rows if row.flops() >= report.LARGE]
    return [*family.measurements(), *peaks]


def write_docs(folder: Path) -> None:
    results, every = running.read(folder), documented()
    if not any(results["rows"].values()):
        raise click.UsageError(f"there are no results in {folder}. Run the benchmarks first, without --docs")
    report.write_page(results, every, running.ROOT / "docs/benchmarks.md")
    report.draw_chart(results, every.values(), running.ROOT / "docs/images/speed.svg")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
