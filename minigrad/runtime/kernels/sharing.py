"""Sharing out tasks between threads, without the GIL.

A thread posts a kernel on the board, and then takes tasks from it like any worker. So a worker that is asleep or has
lost its core delays nothing that it has not started, and which thread runs a task never affects a result.
"""

from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from minigrad.buffers import DATA
from minigrad.runtime.cpu import X86
from minigrad.runtime.fields import (
    ADDING,
    COUNT,
    JOB,
    KERNEL,
    NAP,
    NAP_TIME,
    REVERSED,
    SHARE,
    STAGE,
    TAKEN,
    UNCLAIMED,
    UNFINISHED,
    YIELD,
    A,
    B,
    C,
    K,
    M,
)
from minigrad.runtime.kernels.memory import INT, offset, skip, table_at
from minigrad.runtime.kernels.vectors import I64, call

WATCH = 600  # rounds of waiting before an idle worker sleeps: about a millisecond, to bridge the Python between calls
WAIT = 100  # rounds before a thread that waits for a worker starts napping, which frees its core for that worker


def run(builder: Any, kernel: Any, *args: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(builder.inttoptr(kernel, signature.as_pointer()), args)


@intrinsic
def _run(_: Any, kernel: Any, job: Any, task: Any) -> Any:
    return types.void(INT, INT, INT), lambda context, builder, signature, args: run(builder, *args)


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
        if X86:
            call(builder, "llvm.x86.sse2.pause", ir.VoidType())

    return types.void(), emit


def _launch(builder: Any, stage: Any, changes: dict[int, Any]) -> None:
    """Fill in these fields of a product's stage, and run it."""
    for field, value in changes.items():
        builder.store(value, builder.gep(stage, [I64(STAGE + field)]))
    board = builder.inttoptr(builder.load(stage), stage.type)
    run(builder, builder.load(builder.gep(board, [I64(SHARE)])), stage, I64(0))


@intrinsic
def multiply(_: Any, stage: Any, source: Any, target: Any, source_step: Any, target_step: Any, rows: Any) -> Any:
    """target = source @ the stage's weight, for so many rows from these steps of two views."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        a, c = (
            offset(builder, builder.extract_value(view, 0), (step, builder.extract_value(view, 1)))
            for view, step in zip(args[1:3], args[3:5])
        )
        before = builder.load(builder.gep(args[0], [I64(STAGE + REVERSED)]))
        _launch(builder, args[0], {A: a, C: c, M: args[5], REVERSED: builder.xor(before, I64(1))})

    return types.void(stage, source, target, INT, INT, INT), emit


@intrinsic
def accumulate(_: Any, stage: Any, left: Any, right: Any, rows: Any) -> Any:
    """The stage's weight gradient += left.T @ right, over the first rows of two views."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _launch(
            builder, args[0], {A: builder.extract_value(args[1], 0), B: builder.extract_value(args[2], 0), K: args[3]}
        )
        builder.store(I64(1), builder.gep(args[0], [I64(STAGE + ADDING)]))

    return types.void(stage, left, right, INT), emit


@njit(inline="always")
def _work_a_round(board: Any, poster: bool) -> bool:
    """Watch the board for a microsecond or so; says whether there was a task. A poster stops when all are done."""
    for _ in range(50):
        left = _peek(board, UNCLAIMED)
        if left and _swap(board, UNCLAIMED, left, left - 1):
            _run(board[KERNEL], board[JOB], board[COUNT] - left)
            _add(board, UNFINISHED, -1)
            return True
        if poster and not _peek(board, UNFINISHED):
            return True
        _pause()
    _run(board[YIELD], 0, 0)  # in case a thread with real work wants this core
    return False


def serve(board: Any, _: int) -> None:
    """A worker's loop. It returns when there has been nothing to do for a while."""
    idle = 0
    while idle < WATCH:
        idle = 0 if _work_a_round(board, False) else idle + 1


def share(stage: Any, _: int) -> None:
    """Run the tasks of one stage, with whichever workers are awake."""
    board, kernel, tasks, job = table_at(stage, stage[0]), stage[1], stage[2], _address(skip(stage, STAGE))
    if tasks <= 1 or not _swap(board, TAKEN, 0, 1):  # another caller may have the workers
        for task in range(tasks):
            _run(kernel, job, task)
        return
    board[KERNEL], board[JOB], board[COUNT] = kernel, job, tasks
    _add(board, UNFINISHED, tasks - 1)
    _add(board, UNCLAIMED, tasks - 1)
    _run(kernel, job, 0)  # always the first, whose data this core is likely to have in its cache still
    idle = 0
    while _peek(board, UNFINISHED):
        idle = 0 if _work_a_round(board, True) else idle + 1
        if idle > WAIT:
            _run(board[NAP], board[NAP_TIME], 0)
    _add(board, TAKEN, -1)


@njit(inline="always")
def _run_stages(stage: Any) -> None:
    while stage[0]:
        _run(table_at(stage, stage[0])[SHARE], _address(stage), 0)
        stage = skip(stage, STAGE + stage[3])


def run_stack(job: Any, task: int) -> None:
    """Run a product's stage for each of a stack of matrices. It follows their count, and how far A, B and C move on."""
    stage = skip(job, 4)
    for _ in range(job[0]):
        _run(stage[1], _address(skip(stage, STAGE)), 0)
        stage[STAGE + A] += job[1]
        stage[STAGE + B] += job[2]
        stage[STAGE + C] += job[3]


def run_list(job: Any, task: int) -> None:
    """Run the stages that begin at job[job[task]]."""
    _run_stages(skip(job, job[task]))


@njit(inline="always")
def _resolve(call: Any, entry: Any) -> int:
    """An entry of a template is (offset, array, alignment); alignment 0 marks a plain number."""
    if entry[2] == 0:
        return entry[0]
    data = table_at(call, call[1 + entry[1]] + DATA)[0]
    return ((data + entry[2] - 1) & -entry[2]) + entry[0]


def start(call: Any, _: int) -> None:
    """Run a script. `call` is its template's address, then each array's id.

    A template has entries for the table's length, for where the table goes, and then for the table itself.
    """
    template = table_at(call, call[0])
    stage = table_at(call, _resolve(call, skip(template, 3)))
    for i in range(template[0]):
        stage[i] = _resolve(call, skip(template, 6 + 3 * i))
    _run_stages(stage)
