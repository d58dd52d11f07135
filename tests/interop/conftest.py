import pytest


@pytest.fixture
def quick_xla(monkeypatch):
    """Each test compiles a function to run it once or twice, so optimising it would take most of the time."""
    jax = pytest.importorskip("jax")
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # for the processes that a test starts
    before = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", before)
