from pathlib import Path

import pytest

from minigrad.testing.learners import diagnosis
from minigrad.testing.learners.own_forward import judging
from minigrad.testing.learners.repair import search


@pytest.fixture
def own_process():
    """Marks a test that checks files as users do, each in a new process."""


@pytest.fixture(autouse=True)
def _in_this_process(request, monkeypatch):
    """The other tests save the time that a process takes to start, and can patch the checker."""

    def run_here(job, path):
        monkeypatch.chdir(path.parent)
        monkeypatch.setattr("sys.argv", [path.name])
        return job(path, lambda real: Path(real).resolve())

    if "own_process" not in request.fixturenames:
        monkeypatch.setattr(diagnosis, "in_own_process", run_here)


@pytest.fixture
def short_searches(monkeypatch):
    """For tests of other things: a search for another way to call a broken course cell is bound to fail, and slow."""
    monkeypatch.setattr(diagnosis, "check_variant", lambda pair, check: None)
    monkeypatch.setattr(judging, "SECONDS", 0.3)


@pytest.fixture
def no_repairs(monkeypatch):
    monkeypatch.setattr(search.Search, "run", lambda self: [])


@pytest.fixture
def is_thorough(pytestconfig):
    return pytestconfig.getoption("--hypothesis-profile") == "thorough"
