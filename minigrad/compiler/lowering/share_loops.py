"""Sharing one large loop among the threads."""

from dataclasses import replace
from math import prod

from minigrad.buffers import round_up
from minigrad.compiler.graphs.record import Record
from minigrad.compiler.lowering.scope import Scope
from minigrad.compiler.lowering.steps import Body, Loop, Parallel, Statement, Step, Task
from minigrad.compiler.lowering.stretches import in_stretches
from minigrad.compiler.lowering.views import View, dense_strides
from minigrad.compiler.passes.machine import ranges, tasks_for

UNIT = 64  # the innermost axis is cut at multiples of this, so that no vector or cache line is split


def shared(loop: Loop, scope: Scope) -> list[Step]:
    """The loop as tasks, each for a range of one axis. If that is reduced, a second loop combines their results."""
    if scope.machine.threads == 1:
        return in_stretches(loop)
    tasks = tasks_for(  # a loop of its own also waits for memory
        2 * loop.instructions * Record.work_per_instruction, scope.machine.threads
    )
    axis = next((axis for axis in range(len(loop.sizes)) if _can_cut(loop, axis, tasks)), None)
    if tasks == 1 or axis is None or (loop.takes_over and scope.outer):  # the copy of a carry may yet prove needless
        return in_stretches(loop)
    parts = ranges(loop.sizes[axis], tasks, UNIT if axis == len(loop.sizes) - 1 else 1)
    shares: dict[int, View] = {}  # for each store that reduces the axis, a buffer with a row for each task
    combining: list[Step] = []
    for k, statement in enumerate(loop.statements):
        if statement.name == "store" and statement.view and not statement.view.strides[axis]:
            shares[k], last = _share_of(statement, statement.view, loop, len(parts), scope)
            combining.append(last)

    def task(number: int, part: range) -> Task:
        sizes = [len(part) if i == axis else size for i, size in enumerate(loop.sizes)]
        piece = loop.with_views(lambda view: view.strided(view.strides, part.start * view.strides[axis]), sizes)
        own = {k: view.strided(view.strides[1:], number * view.strides[0]) for k, view in shares.items()}
        statements = [
            statement._replace(view=own[k], is_first=True) if k in own else statement
            for k, statement in enumerate(piece.statements)
        ]
        return Task(in_stretches(replace(piece, statements=statements)), {})

    return [Parallel([task(number, part) for number, part in enumerate(parts)]), *combining]


def _kept_shape(view: View, loop: Loop) -> tuple[int, ...]:
    return tuple(size if stride else 1 for size, stride in zip(loop.sizes, view.strides))


def _can_cut(loop: Loop, axis: int, tasks: int) -> bool:
    is_innermost = axis == len(loop.sizes) - 1
    if loop.sizes[axis] < tasks * (UNIT if is_innermost else 1) or (is_innermost and loop.is_sequential):
        return False
    if loop.sizes[axis] < 4 * tasks and loop.sizes[axis] % tasks and not is_innermost:  # the tasks would be too unequal
        return False
    return all(
        statement.view.strides[axis]
        or (not statement.tables and 8 * tasks * prod(_kept_shape(statement.view, loop)) <= prod(loop.sizes))
        for statement in loop.statements
        if statement.name == "store" and statement.view
    )


def _share_of(store: Statement, view: View, loop: Loop, tasks: int, scope: Scope) -> tuple[View, Loop]:
    """A place for each task's result, and the loop that combines those into the store's own view."""
    shape = _kept_shape(view, loop)
    row = round_up(prod(shape), 16)  # so that no two tasks write to one cache line
    strides = [s if size > 1 else 0 for s, size in zip(dense_strides(shape, range(len(shape))), shape)]
    share = scope.allocate((tasks * row,), view.dtype).strided([row, *strides])
    body = Body()
    body.store(view.strided([0, *view.strides]), body.load(share), store.combine, store.is_first)
    axes = [axis for axis, size in enumerate((tasks, *shape)) if size > 1]
    combining = Loop((tasks, *shape), body.statements, loop.line)
    return share, combining.along(axes)
