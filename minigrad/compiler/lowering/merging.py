"""Making one loop of several, and dropping the statements and axes that it then has no need of."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from minigrad.compiler.graphs.lines import BackwardLine
from minigrad.compiler.lowering.steps import Body, Loop, Statement, Step, inner_steps, reads, writes
from minigrad.compiler.lowering.views import Content, View


def is_plain(step: Step) -> bool:
    return (
        isinstance(step, Loop)
        and not step.is_sequential
        and not any(n.name == "store" and n.tables for n in step.statements)
    )


def accesses(step: Step, name: str) -> list[tuple[View, bool]]:
    """The views that the step loads or stores, each with whether another loop could share in it."""
    if isinstance(step, Loop) and is_plain(step):
        return [(s.view, not s.tables) for s in step.statements if s.name == name and s.view]
    return [(view, False) for view in (reads if name == "load" else writes)(step)]


def merged(loops: list[Loop]) -> Loop:
    """One loop with all their statements, the stores last. What was just stored is not loaded again."""
    if len(loops) == 1:
        return loops[0]
    body, stores = Body(), dict[Hashable, Statement]()
    for loop in loops:
        positions: list[int] = []
        for statement in loop.statements:
            statement = statement.with_args(positions)
            place = statement.view.place if statement.view and not statement.tables else None
            if statement.name == "store":
                stores[place] = _after(body, stores[place], statement) if place in stores else statement
                positions.append(-1)
            elif place in stores:
                stores[place] = _settled(body, stores[place])
                positions.append(stores[place].args[0])
            else:
                positions.append(body.add(statement))
    return replace(
        max(loops, key=lambda loop: (isinstance(loop.line, BackwardLine), loop.instructions)),
        statements=[*body.statements, *stores.values()],
        is_unrolled=any(loop.is_unrolled for loop in loops),
    )


def _after(body: Body, first: Statement, second: Statement) -> Statement:
    """One store that does what these two, to one place, do."""
    assert first.view and second.view
    view = first.view._replace(holds=first.view.holds | second.view.holds)
    if second.is_first or not second.combine:
        return second._replace(view=view)
    return first._replace(view=view, args=(body.combined(second.combine, first.args[0], second.args[0]),))


def _settled(body: Body, store: Statement) -> Statement:
    """A store that reduces no axis, as one that is given the very element that it leaves in memory."""
    assert store.view
    adds = store.combine and not store.is_first
    x = body.combined(store.combine, body.load(store.view), store.args[0]) if adds else store.args[0]
    return store._replace(args=(x,), combine="", is_first=True)


def without_dead_stores(step: Step, read: set[Content], depth: int) -> Step | None:
    if not isinstance(step, Loop):
        return step if inner_steps(step) or writes(step) else None

    def is_needed(view: View) -> bool:
        return any(content in read or content.depth < depth for content in view.holds)

    return keeping(
        step,
        [
            k
            for k, n in enumerate(step.statements)
            if n.name == "next" or (n.name == "store" and n.view and is_needed(n.view))
        ],
    )


def without_idle_stores(step: Step) -> Step | None:
    """The step without the stores that put an element back where it came from, once two buffers have become one."""
    if not isinstance(step, Loop):
        return step

    def place(statement: Statement) -> object:
        view = statement.view
        return (
            view
            and not statement.combine
            and not statement.tables
            and (view.buffer.memory, view.offset, view.strides, view.moves)
        )

    def is_needed(statement: Statement) -> bool:
        return statement.name == "next" or (
            statement.name == "store"
            and (not place(statement) or place(statement) != place(step.statements[statement.args[0]]))
        )

    return keeping(step, [k for k, statement in enumerate(step.statements) if is_needed(statement)])


def keeping(loop: Loop, roots: Sequence[int]) -> Loop | None:
    """The loop with only these statements and those that they need, or None if it then stores nothing."""
    live = set(roots)
    for k in reversed(range(len(loop.statements))):
        if k in live:
            live.update(loop.statements[k].args)
    if len(live) == len(loop.statements):
        return loop
    positions = {k: new for new, k in enumerate(sorted(live))}
    statements = [loop.statements[k].with_args(positions) for k in positions]
    return replace(loop, statements=statements) if any(statement.name == "store" for statement in statements) else None


def collapsed(loop: Loop) -> Loop:
    """The loop, with neighbouring axes made one wherever every view lies evenly across both."""
    views, sizes = [statement.view for statement in loop.statements if statement.view], list(loop.sizes)
    kept = list(range(len(sizes)))
    for axis in range(len(sizes) - 1 - loop.is_sequential):
        if all(view.strides[axis] == view.strides[axis + 1] * loop.sizes[axis + 1] for view in views):
            sizes[axis + 1] *= sizes[axis]
            kept.remove(axis)
    return replace(loop, sizes=tuple(sizes)).along(kept)
