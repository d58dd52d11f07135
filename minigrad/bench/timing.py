"""The clock."""

import time
from collections.abc import Callable

import numpy as np

FEWEST_ROUNDS = 3


def durations(*stages: Callable[[], object], seconds: float) -> np.ndarray:
    """Call the stages in turn, in as many rounds as fill `seconds`, or in just one if that is 0.

    Row k of the result has the seconds that stage k took in each round.
    """
    found: list[list[float]] = [[] for _ in stages]
    end = time.perf_counter() + seconds
    while len(found[0]) < (FEWEST_ROUNDS if seconds else 1) or time.perf_counter() < end:
        for stage, times in zip(stages, found):
            start = time.perf_counter()
            stage()
            times.append(time.perf_counter() - start)
    return np.array(found)


def wait_until_quiet() -> None:
    """Libraries' threads spin for a while after a call, and would take a core from whatever is timed next."""
    for _ in range(100):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return
