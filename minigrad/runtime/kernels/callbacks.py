"""Calling a Python function from compiled code, on any thread."""

from typing import Any

from minigrad.runtime.job_layout import (
    ALARM,
    AS_INT,
    CALL_HEADER,
    CALL_ONE,
    CALLED,
    CALLER,
    CLEAR_ERROR,
    DROP,
    ENSURE_GIL,
    FIRST_ARRAY,
    RELEASE_GIL,
    STOPPED,
    THIS_THREAD,
)
from minigrad.runtime.kernels.jobs import address_of, answer, ask, flush_denormals, run, skip, table_at


def call_python(job: Any, _: int) -> None:
    """An error on the caller's thread stays set, and ctypes passes it on. A worker's sets the alarm."""
    header = table_at(job, job[CALL_HEADER])
    if header[ALARM] or header[STOPPED]:
        return
    flushing, state = flush_denormals(0), ask(job[ENSURE_GIL])
    addresses = answer(job[AS_INT], address_of(skip(job, FIRST_ARRAY)), 0)
    result = answer(job[CALL_ONE], job[CALLED], addresses) if addresses else 0
    if not result:
        if ask(header[THIS_THREAD]) == header[CALLER]:
            header[STOPPED] = 1
        else:
            header[ALARM] = 1
            run(job[CLEAR_ERROR], 0, 0)
    run(job[DROP], result, 0)
    run(job[DROP], addresses, 0)
    run(job[RELEASE_GIL], state, 0)
    flush_denormals(flushing)
