"""A repeat of one loop of scalars as one loop over time, in which the carries stay in registers."""

from collections.abc import Sequence
from dataclasses import replace

from minigrad.compiler.lowering.steps import Body, Loop, Step
from minigrad.compiler.lowering.stretches import in_stretches
from minigrad.compiler.lowering.views import Buffer, Counter, View


def in_registers(steps: Sequence[Step], counter: Counter, carried: dict[Buffer, View]) -> list[Step]:
    """Steps that do all the counter's rounds of these steps, or none if they are not one loop of scalars.

    A round writes each carry to a buffer, and `carried` says where the next round reads it.
    """
    if len(steps) != 1 or not isinstance(step := steps[0], Loop) or step.sizes:
        return []
    states, written = {view.buffer for view in carried.values()}, {view.buffer for view in step.views("store")}
    loads = [(s.view.buffer, s.tables) for s in step.statements if s.name == "load" and s.view]
    if any(buffer in written or (buffer in states and by_ids) for buffer, by_ids in loads):  # these need memory
        return []
    return in_stretches(_over_time(step, counter, carried), can_resume=True)


def _over_time(step: Loop, counter: Counter, carried: dict[Buffer, View]) -> Loop:
    def along_time(view: View) -> View:
        moves = tuple([move for move in view.moves if move[0] is not counter])
        return view._replace(strides=(dict(view.moves).get(counter, 0),), moves=moves)

    states = {view.buffer for view in carried.values()}
    body, positions, carries = Body(), list[int](), dict[tuple[Buffer, int], int]()
    for statement in step.with_views(along_time, [counter.count]).statements:
        view, args = statement.view, tuple([positions[arg] for arg in statement.args])
        if view and view.buffer in states:
            if (view.buffer, view.offset) not in carries:
                carries[view.buffer, view.offset] = body.carry(body.load(view))
            positions.append(carries[view.buffer, view.offset])
        elif view and view.buffer in carried:  # a store. Those come last, so the carry has been read by now.
            state = carried[view.buffer]
            if (state.buffer, view.offset) in carries:
                body.set_next(carries[state.buffer, view.offset], args[0])
            body.store(state.strided([0], view.offset), args[0], "last")
            positions.append(-1)
        else:
            positions.append(body.add(statement._replace(args=args)))
    return replace(step, sizes=(counter.count,), statements=body.statements, is_sequential=True)
