"""The example notebook runs in a real kernel, and shows pictures and tables where it says that it does."""

import nbformat
from nbclient import NotebookClient

from tests.test_docs import ROOT

NOTEBOOK = ROOT / "examples/rnn.ipynb"
CHART = "application/vnd.plotly.v1+json"


def test_the_notebook_is_kept_without_its_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(NOTEBOOK, as_version=4).cells)


def test_the_notebook_runs_and_shows_its_results(tmp_path, monkeypatch):
    monkeypatch.delenv("MINIGRAD_SHARED", raising=False)
    for name in "IPYTHONDIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path / name))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    slip = next(source for source in sources if "def rnn_backward" in source).replace(" + ds", "")
    notebook.cells.append(nbformat.v4.new_code_cell(slip))  # the exercise that the notebook sets
    notebook.cells.append(nbformat.v4.new_code_cell('diagnose(sys.modules["__main__"])  # again'))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    def shown(code):
        """What the first cell that holds `code` shows, by its kind of content."""
        cell = next(cell for cell in notebook.cells if cell.cell_type == "code" and code in cell.source)
        return {kind: value for output in cell.outputs for kind, value in output.get("data", {}).items()}

    assert [
        output.text for cell in notebook.cells for output in cell.get("outputs", []) if output.get("name") == "stderr"
    ] == []
    assert shown("mg.to_dot(")["image/svg+xml"].count(">tanh<") == 2
    assert "<iframe" in shown("trace(mg.rnn_cell")["text/html"]
    for code in "gradcheck(rnn", "diagnose(sys", "mg.profile()", "train(GENERA":
        assert "<table" in shown(code)["text/html"] and len(shown(code)["text/plain"]) < 3000
    assert "WRONG" not in shown("diagnose(sys")["text/html"]
    assert "hidden-carry-dropped" in shown("# again")["text/html"]
    assert CHART in shown("bench.compare(")
    losses = shown("loss_curve(")[CHART]["data"][0]["y"]
    assert losses[-1] < 0.7 * losses[0]
