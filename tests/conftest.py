import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture(scope="session")
def shared():
    """The folder of corpora and reference results that may not be redistributed."""
    if not os.environ.get("MINIGRAD_SHARED"):
        pytest.skip("MINIGRAD_SHARED is unset, so the corpora and reference results are not available")
    return Path(os.environ["MINIGRAD_SHARED"]).resolve()
