"""Sharing out tasks between threads, without the GIL.

A thread posts a kernel on the board, and then takes tasks from it like any worker. So a worker that is asleep or has
lost its core delays nothing that it has not started, and which thread runs a task never affects a result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from minigrad.compiler.cpu import X86
from minigrad.compiler.fields import (
    COUNT,
    JOB,
    KERNEL,
    NAP,
    NAP_TIME,
    SHARE,
    STAGE,
    TAKEN,
    UNCLAIMED,
    UNFINISHED,
    A,
    C,
    M,
)
from minigrad.compiler.kernels.memory import INT, offset, skip, table_at
from minigrad.compiler.kernels.vectors import I32, I64, call

WATCH = 30_000  # pauses before an idle worker sleeps: about half a millisecond, to bridge the Python between calls
WAIT = 10_000  # pauses before a thread that waits for a worker starts napping, which frees its core for that worker


def run(builder: Any, kernel: Any, *args: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(builder.inttoptr(kernel, signature.as_pointer()), args)


@intrinsic
def _run(_: Any, kernel: Any, first: Any, second: Any) -> Any:
    return types.void(INT, first, INT), lambda context, builder, signature, args: run(builder, *args)


@intrinsic
def _address(_: Any, job: Any) -> Any:
    return INT(job), lambda context, builder, signature, args: builder.ptrtoint(args[0], I64)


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
        return builder.extract_value(
            builder.cmpxchg(builder.gep(args[0], [args[1]]), *args[2:], "acq_rel", "acquire"), 1
        )

    return types.boolean(board, INT, INT, INT), emit


@intrinsic
def _pause(_: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        call(
            builder, *(["llvm.x86.sse2.pause", ir.VoidType()] if X86 else ["llvm.aarch64.isb", ir.VoidType(), I32(15)])
        )

    return types.void(), emit


@intrinsic
def multiply(_: Any, stage: Any, source: Any, target: Any, source_step: Any, target_step: Any, rows: Any) -> Any:
    """Run the product that `stage` describes, from `rows` rows of one view into another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stage, source, target, source_step, target_step, rows = args
        places = [
            offset(builder, builder.extract_value(view, 0), (step, builder.extract_value(view, 1)))
            for view, step in ((source, source_step), (target, target_step))
        ]
        for field, value in zip((A, C, M), (*places, rows)):
            builder.store(value, builder.gep(stage, [I64(STAGE + field)]))
        board = builder.inttoptr(builder.load(stage), stage.type)
        run(builder, builder.load(builder.gep(board, [I64(SHARE)])), stage, I64(1))

    return types.void(stage, source, target, INT, INT, INT), emit


def share(job: Any, role: int) -> None:
    """One kernel for three roles, since each kernel costs a compilation.

    Role -1 runs a script: job is the board, then (kernel, tasks, length, table...) for each stage, then 0.
    Role 1 runs one such stage. Role 0 is a worker's, and job is the board itself.
    """
    board = table_at(job, job[0]) if role else job
    stage = skip(job, 1)
    while role == 0 or stage[0]:
        if role and (stage[1] == 1 or not _swap(board, TAKEN, 0, 1)):  # one task, or another caller has the workers
            for task in range(stage[1]):
                _run(stage[0], skip(stage, 3), task)
        else:
            if role:
                board[KERNEL], board[JOB], board[COUNT] = stage[0], _address(skip(stage, 3)), stage[1]
                _add(board, UNFINISHED, stage[1])
                _add(board, UNCLAIMED, stage[1])
            idle = 0
            while _peek(board, UNFINISHED) if role else idle < WATCH:
                left = _peek(board, UNCLAIMED)
                if left and _swap(board, UNCLAIMED, left, left - 1):
                    _run(board[KERNEL], board[JOB], board[COUNT] - left)
                    _add(board, UNFINISHED, -1)
                    idle = 0
                elif role and idle > WAIT:
                    _run(board[NAP], board[NAP_TIME], 0)
                else:
                    _pause()
                    idle += 1
            if role:
                _add(board, TAKEN, -1)
        if role >= 0:
            break
        stage = skip(stage, 3 + stage[2])
