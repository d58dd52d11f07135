"""The most arithmetic that this machine can do, to judge benchmarks by."""

from timeit import repeat

import numpy as np
from numpy.typing import DTypeLike

from minigrad.runtime import threads
from minigrad.runtime.cache import library
from minigrad.runtime.cpu import cpu
from minigrad.runtime.fields import CHAINS

ROUNDS = 1_000_000


def fma_peak(dtype: DTypeLike = np.float32) -> float:
    """Floating-point operations a second, from fused multiply-adds on all of our threads."""
    numbers = np.zeros((threads.get_threads(), 16), dtype)
    churn, share = library("peak", "churn", numbers.dtype), threads.Kernel(library("sharing", "share"))
    job = np.array([threads.board(), len(numbers), churn, ROUNDS, numbers.ctypes.data, numbers.strides[0]], np.int64)

    def run() -> None:
        numbers.fill(0)
        threads.wake(len(numbers) - 1)
        share(job.ctypes.data, 0)

    seconds = min(repeat(run, number=1, repeat=30))
    return 2 * CHAINS * ROUNDS * cpu().machine.lanes(numbers.itemsize) * len(numbers) / seconds
