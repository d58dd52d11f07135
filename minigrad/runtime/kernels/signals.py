"""Letting Python handle its signals, such as Ctrl-C, while compiled code runs. `header` is the start of a call's table.

Python only notes a signal when it comes, and runs the handler when it is asked to. So the caller's thread now and then
takes the GIL and asks. If the handler raises an error, the call stops early, and ctypes passes that error on.
"""

from typing import Any

from numba import njit

from minigrad.runtime.job_layout import (
    CALLER,
    CHECK_SIGNALS,
    GIVE_GIL,
    STOPPED,
    TAKE_GIL,
    THIS_THREAD,
    THREAD_STATE,
)
from minigrad.runtime.kernels.jobs import ask, flush_denormals, run

LOW = 0xFFFFFFFF  # the half of a register that C's `int` fills


@njit(inline="always")
def leave_python(header: Any) -> None:
    header[CALLER] = ask(header[THIS_THREAD])
    header[THREAD_STATE] = ask(header[GIVE_GIL])


@njit(inline="always")
def enter_python(header: Any) -> None:
    run(header[TAKE_GIL], header[THREAD_STATE], 0)


@njit(inline="always")
def must_stop(header: Any) -> bool:
    """Any thread may ask, but only the caller's looks for signals."""
    if not header[STOPPED] and ask(header[THIS_THREAD]) == header[CALLER]:
        flushing = flush_denormals(0)
        enter_python(header)
        header[STOPPED] = ask(header[CHECK_SIGNALS]) & LOW
        leave_python(header)
        flush_denormals(flushing)
    return header[STOPPED] != 0
