"""`diagnose` within a running notebook."""

import linecache
import sys
from types import ModuleType
from xml.etree import ElementTree

import pytest

from minigrad.testing import diagnose
from tests.testing.learners.specimens import source
from tests.testing.learners.styles import HEADER, TRUNCATED

RNN = source("cs231n", "rnn")


@pytest.fixture
def run_cells(monkeypatch):
    """Runs cells as Jupyter does: each under a file name of digits, and listed in `In`."""

    def run(*cells):
        main = ModuleType("__main__")
        main.In = ["", *(cell.rstrip("\n") for cell in cells)]
        monkeypatch.setitem(sys.modules, "__main__", main)
        for number, cell in enumerate(cells):
            name = f"/ipykernel_1/414747637{number}.py"
            monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
            exec(compile(cell, name, "exec"), vars(main))
        return diagnose(main)

    return run


def test_a_repair_and_a_note_name_the_cell(run_cells):
    report = str(run_cells(HEADER, TRUNCATED.replace("W.T", "W")))
    assert "Change cell In [2], line" in report and "  cell In [2], line" in report and "414747637" not in report


@pytest.mark.usefixtures("short_searches", "no_repairs")
def test_an_exception_names_the_cell(run_cells):
    assert "cell In [3], line" in run_cells("1", "2", RNN.replace("dh0 = dh_back", "1 / 0")).checks[0].error


def test_the_report_shows_as_a_table_in_which_text_stays_text(run_cells):
    diagnosis = run_cells(RNN.replace("dWh += dWh_t", "dWh = dWh_t  # <b>&"))
    page = ElementTree.fromstring(f"<div>{diagnosis._repr_html_()}</div>")
    *cells, repair = (cell.text for cell in page.iter("td"))
    assert cells == ["RNN, cs231n style", "WRONG", "dWh", "overwritten-not-accumulated"]
    assert repair.startswith("cell In [1], line") and repair.endswith("+ dWh += dWh_t  # <b>&")
    assert page.find("details/pre").text == str(diagnosis)
    assert diagnosis.checks[0]._repr_html_() == diagnosis._repr_html_()
