"""Running a program: a list of stages, some of which run lists of their own. Their form is in `job_layout.py`."""

from typing import Any

from numba import njit, types
from numba.extending import intrinsic

from minigrad.runtime.job_layout import (
    ALARM,
    ARENA,
    BETWEEN_SIGNALS,
    COUNTDOWN,
    END_OF_MOVES,
    FILLS_TAPE,
    FIRST_MOVE,
    FIRST_STAGE,
    FLUSHES,
    OVERFLOW,
    REPEAT_HEADER,
    REPEATED,
    ROUND_TIME,
    ROUNDS,
    STAGE,
    TAPE_IS_FULL,
    TEMPLATE,
    TEST,
)
from minigrad.runtime.kernels.jobs import address_of, flush_denormals, run, skip, table_at
from minigrad.runtime.kernels.signals import enter_python, leave_python, must_stop
from minigrad.runtime.kernels.vectors import I64, call


@njit(inline="always")
def _run_stages(stage: Any) -> None:
    while stage[0]:
        run(stage[0], address_of(skip(stage, STAGE)), 0)
        stage = skip(stage, STAGE + stage[1])


def start(arrays: Any, _: int) -> None:
    """Run a whole call, which is made with the GIL held. The alarm comes back in place of the template's address."""
    template, table = table_at(arrays, arrays[TEMPLATE]), table_at(arrays, arrays[ARENA])
    for i in range(template[0]):
        table[i] = template[2 + i]
    addresses = skip(template, 2 + template[0])
    for i in range(template[1]):
        table[addresses[2 * i]] += arrays[addresses[2 * i + 1]]
    leave_python(table)
    _run_stages(skip(table, FIRST_STAGE))
    enter_python(table)
    arrays[TEMPLATE] = TAPE_IS_FULL if table[OVERFLOW] else table[ALARM]


def repeat(job: Any, _: int) -> None:
    """Run some stages again and again, moving their addresses on each time. Afterwards those are as they were."""
    flushing = flush_denormals(1) if job[FLUSHES] else 0
    header, countdown, done = table_at(job, job[REPEAT_HEADER]), table_at(job, job[COUNTDOWN]), 0
    # After an alarm the numbers are wrong, so a test might stay true for ever.
    while not job[TEST] or (table_at(job, job[TEST])[0] and not header[ALARM]):
        if done == job[ROUNDS]:
            if job[FILLS_TAPE]:
                header[OVERFLOW] = header[ALARM] = 1
            break
        countdown[0] -= job[ROUND_TIME]
        if countdown[0] < 0:
            if must_stop(header):  # the countdown stays run out, so later repeats stop too
                break
            countdown[0] = BETWEEN_SIGNALS
        _run_stages(skip(job, REPEATED))
        done += 1
        for i in range(job[FIRST_MOVE], job[END_OF_MOVES], 2):
            job[job[i]] += job[i + 1]
    for i in range(job[FIRST_MOVE], job[END_OF_MOVES], 2):
        job[job[i]] -= job[i + 1] * done
    if job[FLUSHES]:
        flush_denormals(flushing)


def run_task(job: Any, task: int) -> None:
    """Run the stages that begin at job[job[task]]."""
    _run_stages(skip(job, job[task]))


@intrinsic
def _ticks(_: Any) -> Any:
    return types.int64(), lambda context, builder, signature, args: call(builder, "llvm.readcyclecounter", I64)


def timed(job: Any, _: int) -> None:
    """Run the stages that follow job[0], add their ticks to the integer at that address, and 1 to the next."""
    before = _ticks()
    _run_stages(skip(job, 1))
    table_at(job, job[0])[1] += 1
    table_at(job, job[0])[0] += _ticks() - before
