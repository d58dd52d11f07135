import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_benchmark_generate_machine_info() -> dict[str, str]:
    """Asking takes a second, so `running.py` does it once and not for each contender."""
    return {}
