"""How much memory a call needs."""

import gc
import tracemalloc
from collections.abc import Callable

from minigrad import buffers


def peak_bytes(run: Callable[[], object]) -> int:
    """The most memory that `run()` holds at once, over what was held before it.

    That counts NumPy's arrays, Python's objects and the memory of minigrad's compiled code, but not that of torch or
    JAX. Call `run` once beforehand, or compiling is counted too.

    >>> peak_bytes(lambda: np.ones(1_000_000).sum()) // 1_000_000
    8
    """
    gc.collect()
    buffers.release()  # or `run` would borrow memory that an earlier call allocated, and seem to need none
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        tracemalloc.reset_peak()
        before = tracemalloc.get_traced_memory()[0]
        run()
        return tracemalloc.get_traced_memory()[1] - before
    finally:
        if not was_tracing:
            tracemalloc.stop()
