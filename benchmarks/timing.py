"""The clock."""

import time
from collections.abc import Callable

import numpy as np

FEWEST_CALLS = 3


def durations(run: Callable[[], object], seconds: float) -> list[float]:
    """The seconds that each call took, in as many calls as fill `seconds`."""
    found: list[float] = []
    end = time.perf_counter() + seconds
    while len(found) < (FEWEST_CALLS if seconds else 1) or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return found


def lower_quartile(run: Callable[[], object], seconds: float) -> float:
    return float(np.quantile(durations(run, seconds), 0.25))


def wait_until_quiet() -> None:
    """Libraries' threads spin for a while after a call, and would take a core from the next contender."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return
