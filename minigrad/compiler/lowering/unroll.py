"""Writing out some axes of a loop, so that it has statements for each of their elements.

Slices, sums and concatenations along those axes then pass on elements one for one, so their loops can fuse.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from minigrad.compiler.lowering.steps import Body, Loop, Statement


def unrolled(loop: Loop, axes: Sequence[int], sequential: int | None = None) -> Loop:
    """The loop without these axes. `sequential` is the axis that its carries go along."""
    axes = sorted(axes, key=lambda axis: axis == sequential)
    kept = [axis for axis in range(len(loop.sizes)) if axis not in axes]
    body, following = Body(), dict[int, int]()  # the next value of each carry
    stored = defaultdict[Statement, list[int]](list)  # for each store, without its first argument: all that it gets
    for index in product(*[range(loop.sizes[axis]) for axis in axes]):
        positions: list[int] = []
        for k, statement in enumerate(loop.statements):
            statement = statement.with_args(positions)
            if view := statement.view:
                skip = sum([i * view.strides[axis] for i, axis in zip(index, axes)])
                statement = statement._replace(view=view.strided([view.strides[axis] for axis in kept], skip))
                statement = _with_known_ids(statement, body)
            position = -1
            if statement.name == "store":
                stored[statement._replace(args=statement.args[1:])].append(statement.args[0])
            elif statement.name == "load" and statement.view and not statement.tables:
                position = body.load(statement.view)
            elif statement.name == "carry" and sequential in axes:
                position = following[k] if index[-1] else statement.args[0]
            elif statement.name == "next" and sequential in axes:
                following[loop.statements[k].args[0]] = statement.args[1]
            else:
                position = body.add(statement)
            positions.append(position)
    sizes = tuple([loop.sizes[axis] for axis in kept])
    totals = [_combined(body, store, terms) for store, terms in stored.items()]
    for store, total in zip(stored, totals):
        is_complete = store.is_first and store.view and store.view.is_whole(sizes)
        body.add(store._replace(args=(total, *store.args), combine="" if is_complete else store.combine))
    return replace(
        loop, sizes=sizes, statements=body.statements, is_unrolled=len(body.statements) > len(loop.statements)
    )


def _with_known_ids(access: Statement, body: Body) -> Statement:
    """A look-up whose ids are all constants in range is a plain load or store."""
    if not access.tables or access.view is None:
        return access
    first = len(access.args) - len(access.tables)
    skip = 0
    for arg, (size, stride) in zip(access.args[first:], access.tables):
        number = body.known(arg)
        if number is None or not -size <= number < size:
            return access
        skip += int(number) % size * stride
    return access._replace(args=access.args[:first], view=access.view.strided(access.view.strides, skip), tables=())


def _combined(body: Body, store: Statement, terms: list[int]) -> int:
    """In pairs, so that no long chain of operations has to wait, each for the last."""
    if store.combine in ("", "last"):
        return terms[-1]
    while len(terms) > 1:
        pairs = [body.combined(store.combine, a, b) for a, b in zip(terms[::2], terms[1::2])]
        terms = pairs + terms[2 * len(pairs) :]
    return terms[0]
