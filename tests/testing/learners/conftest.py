import pytest

from minigrad.testing.learners import diagnosis
from minigrad.testing.learners.own_forward import judging
from minigrad.testing.learners.repair import search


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
