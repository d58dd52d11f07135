"""The tables and the chart, from made-up results."""

import re
from dataclasses import replace

import pytest

from benchmarks import report
from benchmarks.families import Family, documented
from benchmarks.problems import Layer, Peak
from benchmarks.running import ROOT

SMALL, LARGE = Layer("rnn", 1, 2, 3, 4), Layer("rnn", 100, 100, 100, 100)  # 1.2e9 operations
FAMILY = Family("Cells", [SMALL, LARGE], mean=2, worst=1.1)


def times(small, large):
    return {str(row): {"q1": ms / 1e3, "date": "2030-01-02"} for row, ms in ((SMALL, small), (LARGE, large))}


@pytest.fixture
def results():
    peak = {str(Peak()): {"flops": 240e9, "date": "2030-01-01"}}
    rows = {
        "minigrad": times(2, 10) | peak,
        "torch": times(5, 80),
        "torch, 1 thread": times(1, 99),
        "jax": times(3, 90),
    }
    return {"machine": {"hardware": "Abacus", "versions": "Python 9"}, "rows": rows}


def cells(table):
    return [[cell.strip() for cell in line.strip("|").split("|")] for line in table.splitlines()[2:]]


def test_a_row_is_set_against_the_fastest_peer_at_its_better_thread_count(results):
    assert cells(report.table(results, FAMILY)) == [
        [f"`{SMALL}`", "2.00", "1.00", "3.00", "**0.50×**", ""],
        [f"`{LARGE}`", "10.0", "80.0", "90.0", "8.00×", "50%"],
    ]


def test_a_lost_row_fails_its_family_whatever_the_mean(results):
    assert cells(report.summary(results, [replace(FAMILY, mean=1.5)])) == [
        ["Cells", "2.00×", "1.5×", "0.50×", "1.1×", "**no**"]
    ]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"worst": 0.4, "mean": 1.9}, "yes"),
        ({"worst": 0.4, "mean": 2.1}, "**no**"),
        ({"peers": ("jax", "mygrad")}, "yes, without mygrad"),
        ({"rows": [LARGE, Layer("gru", 1, 1, 1, 1)]}, "1 of 2 not measured"),
        ({"avx512": False}, "2 of 2 not measured"),
        ({"limit": 11}, "yes"),
        ({"limit": 9}, "**no**"),
    ],
)
def test_verdicts(results, changes, verdict):
    assert cells(report.summary(results, [replace(FAMILY, **changes)]))[0][-1] == verdict


def test_only_the_marked_parts_of_a_page_change(results, tmp_path):
    page = tmp_path / "page.md"
    page.write_text("A\n<!-- machine -->\nstale\n<!-- end -->\nB\n<!-- x -->\n<!-- end -->\nC\n", encoding="utf-8")
    for _ in range(2):
        report.write_page(results, {"x": FAMILY}, page)
        assert page.read_text(encoding="utf-8") == (
            "A\n<!-- machine -->\nAbacus. Python 9. Measured 2030-01-01 to 2030-01-02.\n<!-- end -->\n"
            f"B\n<!-- x -->\n{report.table(results, FAMILY)}\n<!-- end -->\nC\n"
        )


def test_the_docs_have_a_place_for_every_family():
    markers = re.findall(r"<!-- (\S+) -->", (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8"))
    assert set(markers) == {*documented(), "machine", "summary", "end"}


def test_the_chart_names_each_family_with_its_mean(results, tmp_path):
    pytest.importorskip("matplotlib")
    report.draw_chart(results, [FAMILY], tmp_path / "speed.svg")
    assert "Cells: 2.00×" in (tmp_path / "speed.svg").read_text(encoding="utf-8")
