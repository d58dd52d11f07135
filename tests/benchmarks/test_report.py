"""The tables and the chart, from made-up runs."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks import report, write_docs
from benchmarks.families import families

PAGE = Path(__file__).parents[2] / "docs/benchmarks.md"
FAMILY = families()["torch"]
FIRST, SECOND = map(str, FAMILY.rows)


def run(ours, plain, compiled, processor="Abacus"):
    def rows(slowed):
        second = {"minigrad": slowed, "torch": 8, "torch.compile": 9}
        return {
            "torch": {FIRST: {"minigrad": ours * slowed, "torch": plain, "torch.compile": compiled}, SECOND: second}
        }

    figures = {"AVX-512": rows(1), "AVX2": rows(2)}
    return {"processor": processor, "versions": "Python 9", "date": "2030-01-02", "figures": figures, "failures": []}


@pytest.fixture
def runs():
    return [run(1, 2, 5), run(2, 9, 2), run(10, 30, 40)]


def cells(table):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]


def test_a_ratio_is_the_median_of_each_run_against_its_fastest_peer(runs):
    assert cells(report.table(runs, "torch", FAMILY))[0] == [f"`{FIRST}`", "2.00", "9.00", "5.00", "2.00×", "1.00×"]


def test_the_headline_has_the_geometric_mean_and_the_worst_row(runs):
    assert cells(report.headline(runs, families())) == [
        [FAMILY.title, "torch, torch.compile", "4.00× (2.00×)", "2.00× (1.00×)"]
    ]


def test_a_family_with_a_failed_row_has_no_mean(runs):
    for each in runs:
        del each["figures"]["AVX2"]["torch"][FIRST]
    assert cells(report.headline(runs, families()))[0][2:] == ["4.00× (2.00×)"]


def test_the_docs_have_a_place_for_every_family():
    markers = {match[2] for match in write_docs.MARKED.finditer(PAGE.read_text(encoding="utf-8"))}
    assert markers == {*families(), "headline", "versions"}


def write(root, runs):
    for i, each in enumerate(runs):
        (root / f"{i}.json").write_text(json.dumps(each), encoding="utf-8")
    return CliRunner().invoke(write_docs.main, [*map(str, root.glob("*.json")), "--root", str(root)])


def test_one_command_writes_the_page_the_chart_and_only_the_marked_part_of_the_readme(runs, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.write_docs.IN_README", ["torch", "plain"])
    pytest.importorskip("matplotlib")
    (tmp_path / "docs/images").mkdir(parents=True)
    shutil.copy(PAGE, tmp_path / "docs")
    (tmp_path / "README.md").write_text("A\n<!-- highlights -->\nstale\n<!-- end -->\nB\n", encoding="utf-8")
    assert write(tmp_path, runs).exit_code == 0
    readme, page, chart = (
        (tmp_path / name).read_text(encoding="utf-8")
        for name in ("README.md", "docs/benchmarks.md", "docs/images/speed.svg")
    )
    assert readme.startswith(f"A\n<!-- highlights -->\n{report.headline(runs, families())}")
    assert readme.endswith("medians of 3 runs on this machine: Abacus.\n<!-- end -->\nB\n")
    assert report.table(runs, "torch", FAMILY) in page
    assert FAMILY.title in chart and "Abacus" in chart


@pytest.mark.parametrize(
    ("other", "message"), [(run(1, 2, 3, "Slide rule"), "different processors"), ([], "not a run")]
)
def test_runs_that_do_not_belong_together_are_refused(runs, other, message, tmp_path):
    result = write(tmp_path, [*runs, other])
    assert result.exit_code == 2 and message in result.stderr
