"""How much memory the tape of a `while_loop` may take."""

import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

FIRST_TAPE = 1 << 25  # bytes. Only the part that the steps fill is ever touched.
GROWTH = 8


def larger_tape(tape_bytes: int, arena_bytes: int) -> int:
    """The size to try after tapes of this one were too small, in an arena of that one."""
    larger = min(GROWTH * tape_bytes, tape_bytes * most_memory() // arena_bytes)
    if larger < tape_bytes * 5 // 4:
        raise MemoryError(
            f"the gradient of a while_loop needs more than {arena_bytes / 1e9:.2g} GB to keep the loop's steps. "
            "If the loop should have ended by now, give it max_steps"
        )
    return larger


@cache
def most_memory() -> int:
    """Half of what the process can have. Linux lends any amount, and kills the process that then uses it."""
    limits = [sys.maxsize]  # Windows lends only what it has
    if sys.platform != "win32":
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in "memory.max", "memory/memory.limit_in_bytes":  # a container's
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits) // 2
