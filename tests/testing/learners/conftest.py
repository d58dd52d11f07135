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
def with_repairs(request):
    """Whether repairs are searched for, which takes most of the time, and so is left to the thorough profile."""
    is_thorough = request.config.getoption("--hypothesis-profile") == "thorough"
    if not is_thorough:
        request.getfixturevalue("no_repairs")
    return is_thorough
