import gc
import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.compiler.guard_zones import guard_zones

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=300)
settings.load_profile("seeded")  # pytest --hypothesis-profile=thorough overrides this


def pytest_addoption(parser):
    parser.addoption("--guard-zones", action="store_true", help="catch kernels that reach outside their buffers")
    parser.addoption("--random-cases", type=int, help="how many random loops and functions to compile")


@pytest.fixture(scope="session", autouse=True)
def _guard_zones(pytestconfig):
    with guard_zones() if pytestconfig.getoption("guard_zones") else nullcontext():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of corpora and reference results that may not be redistributed."""
    if not os.environ.get("MINIGRAD_SHARED"):
        pytest.skip("MINIGRAD_SHARED is unset, so the corpora and reference results are not available")
    return Path(os.environ["MINIGRAD_SHARED"]).resolve()


@pytest.fixture(scope="module", autouse=True)
def _quick_collections():
    """What earlier modules left alive, such as JAX's caches, would make each `gc.collect()` take half a second."""
    gc.collect()
    gc.freeze()
