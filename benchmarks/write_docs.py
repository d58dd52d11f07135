"""The command that writes saved runs into docs/benchmarks.md, its chart and the README."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

import click

from benchmarks import report
from benchmarks.families import families
from benchmarks.running import Run

IN_README = "plain", "control", "builtin", "untuned", "chain", "unroll"
MARKED = re.compile(r"(<!-- ([\w-]+) -->).*?(<!-- end -->)", re.DOTALL)


def read(file: Path) -> Run:
    try:
        run = json.loads(file.read_bytes())
    except ValueError:
        run = None
    if not isinstance(run, dict) or run.keys() != Run.__required_keys__:
        raise click.UsageError(f"{file} is not a run that `python -m benchmarks` saved")
    return run


def parts(runs: report.Runs) -> dict[str, str]:
    """The text for each marker."""
    every, found = families(), {}
    counts = {name: _count(runs, name) for name in every}
    for name, family in every.items():
        found[name] = report.table(runs, name, family) if counts[name] else "This has not been measured."
        if counts[name] and counts[name] != max(counts.values()):
            found[name] += f"\n\nThis table is from {_runs(counts[name])}."
    method = f"The figures are from {_runs(max(counts.values()))} on this machine: {runs[0]['processor']}."
    found["headline"] = f"{report.headline(runs, every)}\n\n{method}"
    found["highlights"] = f"{report.headline(runs, {name: every[name] for name in IN_README})}\n\n{method}"
    found["versions"] = f"The last run was on {max(run['date'] for run in runs)}, with {runs[0]['versions']}."
    return found


def _count(runs: report.Runs, name: str) -> int:
    return sum(any(found.get(name) for found in run["figures"].values()) for run in runs)


def _runs(count: int) -> str:
    return "one run" if count == 1 else f"the medians of {count} runs"


def fill(page: Path, texts: Mapping[str, str]) -> None:
    """Replace what stands between each `<!-- NAME -->` and the next `<!-- end -->`."""
    text, count = MARKED.subn(lambda m: f"{m[1]}\n{texts[m[2]]}\n{m[3]}", page.read_text(encoding="utf-8"))
    if not count:
        raise click.ClickException(f"{page} has no place for figures. Add <!-- headline --> and <!-- end --> to it.")
    page.write_text(text, encoding="utf-8")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--root", default=Path(__file__).parents[1], type=Path, help="The clone to write in.")
def main(files: tuple[Path, ...], root: Path) -> None:
    """Write the medians of the runs in FILES into docs/benchmarks.md, its chart and the README."""
    runs = [read(file) for file in files]
    if len({(run["processor"], run["versions"]) for run in runs}) > 1:
        raise click.UsageError("these runs were made on different processors, or with different versions")
    if not report.speeds(runs, families()):
        raise click.UsageError("these runs hold no whole family of timed rows")
    texts = parts(runs)
    fill(root / "docs/benchmarks.md", texts)
    report.draw_chart(runs, families(), root / "docs/images/speed.svg")
    fill(root / "README.md", texts)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.write_docs")
