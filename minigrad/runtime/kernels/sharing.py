"""Sharing out tasks between threads, without the GIL.

A thread posts a kernel on the board, and then takes tasks from it like any worker. So a worker that is asleep or has
lost its core delays nothing that it has not started, and which thread runs a task never affects a result.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from minigrad.runtime.cpu import X86
from minigrad.runtime.job_layout import (
    BOARD,
    COUNT,
    FLUSHING,
    JOB,
    KERNEL,
    NAP,
    NAP_TIME,
    TAKEN,
    TASK_HEADER,
    TASK_JOB,
    TASK_KERNEL,
    TASKS,
    UNCLAIMED,
    UNFINISHED,
    YIELD,
)
from minigrad.runtime.kernels.jobs import INT, address_of, flush_denormals, run, skip, table_at
from minigrad.runtime.kernels.signals import must_stop
from minigrad.runtime.kernels.vectors import call

WATCH = 600  # rounds of waiting before an idle worker sleeps: about a millisecond, to bridge the Python between calls
WAIT = 100  # rounds before a thread that waits for a worker starts napping, which frees its core for that worker
NAPS = 100  # between two looks for signals


@intrinsic
def _peek(_: Any, board: Any, i: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)

    return INT(board, INT), emit


@intrinsic
def _add(_: Any, board: Any, i: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "acq_rel")

    return types.void(board, INT, INT), emit


@intrinsic
def _swap(_: Any, board: Any, i: Any, old: Any, new: Any) -> Any:
    """Replace board[i] if it is still `old`; says whether it was."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        outcome = builder.cmpxchg(builder.gep(args[0], [args[1]]), *args[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(board, INT, INT, INT), emit


@intrinsic
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), emit


@njit(inline="always")
def _work_a_round(board: Any, poster: bool) -> bool:
    """Watch the board for a microsecond or so; says whether there was a task. A poster stops when all are done."""
    for _ in range(50):
        left = _peek(board, UNCLAIMED)
        if left and _swap(board, UNCLAIMED, left, left - 1):
            flush_denormals(board[FLUSHING])
            run(board[KERNEL], board[JOB], board[COUNT] - left)
            _add(board, UNFINISHED, -1)
            return True
        if poster and not _peek(board, UNFINISHED):
            return True
        _pause()
    run(board[YIELD], 0, 0)  # in case a thread with real work wants this core
    return False


def serve(board: Any, _: int) -> None:
    """A worker's loop. It returns when there has been nothing to do for a while."""
    idle = 0
    while idle < WATCH:
        idle = 0 if _work_a_round(board, False) else idle + 1


def share(job: Any, _: int) -> None:
    """Run some tasks, with whichever workers are awake."""
    board, tasks = table_at(job, job[BOARD]), job[TASKS]
    kernel, theirs = job[TASK_KERNEL], address_of(skip(job, TASK_JOB))
    if not _swap(board, TAKEN, 0, 1):  # another caller has the workers
        for task in range(tasks):
            run(kernel, theirs, task)
        return
    flushing = flush_denormals(0)  # only to read the setting, which the workers take over
    flush_denormals(flushing)
    board[KERNEL], board[JOB], board[COUNT], board[FLUSHING] = kernel, theirs, tasks, flushing
    _add(board, UNFINISHED, tasks - 1)
    _add(board, UNCLAIMED, tasks - 1)
    run(kernel, theirs, 0)  # always the first, whose data this core is likely to have in its cache still
    idle = 0
    while _peek(board, UNFINISHED):
        idle = 0 if _work_a_round(board, True) else idle + 1
        if idle > WAIT:
            run(board[NAP], board[NAP_TIME], 0)
            if idle % NAPS == 0:
                must_stop(table_at(job, job[TASK_HEADER]))  # the workers see the answer
    _add(board, TAKEN, -1)
