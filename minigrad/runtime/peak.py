"""The most arithmetic that this machine can do, to judge benchmarks by."""

from timeit import repeat
from typing import Any

import numpy as np

from minigrad.compiler.script import At, Script, Stage
from minigrad.runtime.cache import library
from minigrad.runtime.cpu import cpu
from minigrad.runtime.threads import get_threads

CHAINS = 12  # independent sums: enough to fill the pipelines, few enough for 16 registers
ROUNDS = 1_000_000


def fma_peak(dtype: Any = np.float32) -> float:
    """Floating-point operations a second, from fused multiply-adds on all of our threads."""
    numbers, script = np.zeros((get_threads(), 16), dtype), Script(1, get_threads())
    job = [ROUNDS, At(0), 0, 0, numbers.strides[0]]
    script.add(Stage(library("peak", "churn", dtype), len(numbers), job))  # type: ignore[arg-type]
    script.finish()
    seconds = min(repeat(lambda: script(numbers * 0), number=1, repeat=30))
    return 2 * CHAINS * ROUNDS * cpu().lanes(numbers.itemsize) * len(numbers) / seconds
