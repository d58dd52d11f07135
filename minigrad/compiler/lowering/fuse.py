"""Merging loops, so that a value goes from the op that makes it to the ops that read it without passing through memory.

Each step gets a *stage*. A step is in a later stage than those that it depends on, except that a loop may share the
stage of a loop whose elements it reads one for one. The connected loops of each stage then become one.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from heapq import heapify, heappop, heappush
from itertools import accumulate
from math import prod
from operator import mul

from minigrad.compiler.graphs.lines import BackwardLine
from minigrad.compiler.lowering.in_place import overwrite_operands, without_needless_copies
from minigrad.compiler.lowering.scope import Scope
from minigrad.compiler.lowering.share_loops import shared
from minigrad.compiler.lowering.steps import Body, Loop, Parallel, Statement, Step, inner_steps, reads, writes
from minigrad.compiler.lowering.views import Buffer, Content, View
from minigrad.engine.arraylike import Shape

LONGEST = 96  # loops that become one, at most. LLVM's time grows faster than a function's length.
LARGE = 1 << 15  # elements. So many are slower to store and read again than to compute again,
CHEAP = 4  # with at most this many instructions each

Edges = list[dict[int, bool]]  # for each step, the earlier ones that it depends on, and whether it can fuse with them


def finish(scope: Scope) -> list[Step]:
    """The scope's steps: fused, rid of what nothing reads, and with large loops shared among the threads."""
    steps = fuse(scope.steps, scope.depth, len(scope.steps) if scope.in_registers else LONGEST)
    steps = without_needless_copies(steps, scope.depth)
    if not scope.outer:
        overwrite_operands(steps)
    return [part for step in steps for part in (shared(collapsed(step), scope) if isinstance(step, Loop) else [step])]


def fuse(steps: Sequence[Step], depth: int, longest: int) -> list[Step]:
    steps = _recomputing(_split_alike(steps))
    edges = _dependencies(steps, depth)
    groups = _in_order(_groups(steps, edges, _with_copies_late(steps, edges, _stages(edges))), edges)
    merged: list[Step] = []
    for group in groups:
        members = [steps[k] for k in group]
        if isinstance(members[0], Loop):
            loops = [step for step in members if isinstance(step, Loop)]
            merged += [_merged(loops[k : k + longest]) for k in range(0, len(loops), longest)]
        elif isinstance(members[0], Parallel):
            merged.append(Parallel([task for step in members if isinstance(step, Parallel) for task in step.tasks]))
        else:
            merged += members
    read = {content for step in merged for view in reads(step) for content in view.holds}
    return [kept for step in merged if (kept := _without_dead_stores(step, read, depth))]


def _is_plain(step: Step) -> bool:
    return (
        isinstance(step, Loop)
        and not step.is_sequential
        and not any(n.name == "store" and n.tables for n in step.statements)
    )


def _accesses(step: Step, name: str) -> list[tuple[View, bool]]:
    """The views that the step loads or stores, each with whether another loop could share in it."""
    if isinstance(step, Loop) and _is_plain(step):
        return [(s.view, not s.tables) for s in step.statements if s.name == name and s.view]
    return [(view, False) for view in (reads if name == "load" else writes)(step)]


def _split_alike(steps: Sequence[Step]) -> list[Step]:
    """The steps, with some loops' axes split to match those of a loop on the other side of a reshape."""
    result = list(steps)
    if len({len(step.sizes) for step in steps if isinstance(step, Loop)}) < 2:
        return result
    for order in range(len(steps)), reversed(range(len(steps))):
        finest: dict[tuple[Buffer, int], tuple[tuple[int, ...], View]] = {}  # the last whole pass over some elements
        for k in order:
            if not (isinstance(loop := result[k], Loop) and _is_plain(loop)):
                continue
            for view in loop.views("load") + loop.views("store"):
                sizes, theirs = finest.get((view.buffer, view.offset), ((), view))
                if (
                    len(sizes) > len(loop.sizes)
                    and _splits(sizes, loop.sizes)
                    and (finer := view.reshaped(loop.sizes, sizes))
                    and finer.place == theirs.place
                ):
                    result[k] = loop = _split(loop, sizes)
                    break
            whole = [view for view in loop.views("load") + loop.views("store") if all(view.strides)]
            finest |= {(view.buffer, view.offset): (loop.sizes, view) for view in whole}
    return result


def _splits(fine: Sequence[int], coarse: Sequence[int]) -> bool:
    return prod(fine) == prod(coarse) and set(accumulate(coarse, mul)) <= set(accumulate(fine, mul))


def _split(loop: Loop, sizes: tuple[int, ...]) -> Loop:
    return loop.with_views(lambda view: view.reshaped(loop.sizes, sizes) or view, sizes)  # any split has strides


def _recomputing(steps: list[Step]) -> list[Step]:
    """The steps, in which loops compute for themselves what is large but cheap, such as all pairs' differences."""
    if not any(isinstance(step, Loop) and prod(step.sizes) >= LARGE for step in steps):
        return steps
    writers = Counter(content for step in steps for content in {c for view in writes(step) for c in view.holds})
    recipes: dict[Hashable, Loop] = {}  # by the sizes of a loop and a place: a loop that only stores to that
    result = []
    for step in steps:
        if isinstance(step, Loop) and _is_plain(step) and prod(step.sizes) >= LARGE:
            keys = [(step.sizes, view.place) for view, is_plain in _accesses(step, "load") if is_plain]
            if used := [recipes[key] for key in dict.fromkeys(keys) if key in recipes]:
                statements = list(_merged([*used, step]).statements)
                theirs = {view.place for recipe in used for view in writes(recipe)}
                own = [s for s in statements if not (s.name == "store" and s.view and s.view.place in theirs)]
                step = replace(step, statements=own)
            for k, store in enumerate(step.statements):
                is_only_store = (
                    store.name == "store"
                    and store.view
                    and not store.combine
                    and all(writers[c] == 1 for c in store.view.holds)
                )
                if is_only_store and store.view and (recipe := keeping(step, [k])) and _is_cheap(recipe):
                    recipes[step.sizes, store.view.place] = recipe
        result.append(step)
    return result


def _is_cheap(loop: Loop) -> bool:
    """Whether the loop makes its elements in a few instructions, from vectors of much smaller arrays."""
    loads = _accesses(loop, "load")
    return loop.instructions <= prod(loop.sizes) * (CHEAP + 2 * len(loads) + 2) and all(
        is_plain and view.strides[-1] in (0, 1) and 8 * view.extent(loop.sizes) <= prod(loop.sizes)
        for view, is_plain in loads
    )


def _dependencies(steps: Sequence[Step], depth: int) -> Edges:
    # For each content and each size of plain loop: the last step that wrote each place. It follows the earlier ones.
    writers = defaultdict[Content, dict[Shape | None, dict[Hashable, tuple[int, View]]]](dict)
    readers = defaultdict[Content, list[int]](list)
    edges: Edges = []
    for k, step in enumerate(steps):
        edges.append(earlier := dict[int, bool]())
        sizes = step.sizes if isinstance(step, Loop) and _is_plain(step) else None
        loads, stores = _accesses(step, "load"), _accesses(step, "store")
        for number, (view, is_plain) in enumerate((*loads, *stores)):
            place, is_whole = view.place, number >= len(loads) or all(view.strides)  # a reduction can only be added to
            for theirs, places in [pair for content in view.holds for pair in writers[content].items()]:
                if not is_plain or sizes is None or sizes != theirs:
                    earlier |= {j: False for j, _ in places.values()}
                    continue
                if place in places:
                    earlier[places[place][0]] = earlier.get(places[place][0], True) and is_whole
                if sizes:  # single elements are either the same or apart
                    others = [writer for other, writer in places.items() if other != place]
                    earlier |= {j: False for j, other in others if not view.is_apart_from(other, sizes)}
        read = {content for view, _ in loads for content in view.holds if content.depth == depth}
        if isinstance(step, Loop) and step.takes_over:
            earlier |= {j: False for content in read for j in readers[content]}
        for content in read:
            readers[content].append(k)
        for view, _ in stores:
            for content in view.holds:
                if content.depth == depth:
                    writers[content].setdefault(sizes, {})[view.place] = k, view
    return edges


def _stages(edges: Edges) -> list[int]:
    """As early as can be; but a loop that can fuse with its first reader waits for it."""
    stages: list[int] = []
    readers: Edges = [{} for _ in edges]
    for k, earlier in enumerate(edges):
        stages.append(max([stages[j] + (not fuses) for j, fuses in earlier.items()], default=0))
        for j, fuses in earlier.items():
            readers[j][k] = fuses
    for j in reversed(range(len(edges))):
        latest = min([stages[k] - (not fuses) for k, fuses in readers[j].items()], default=stages[j])
        if any(fuses and stages[k] == latest for k, fuses in readers[j].items()):
            stages[j] = latest
    return stages


def _with_copies_late(steps: Sequence[Step], edges: Edges, stages: list[int]) -> list[int]:
    """A copy that nothing here reads joins the last loop that loads the same elements. So states that only move on, as
    in `(new, old) = (f(new, old), new)`, can all be replaced in one loop.
    """
    read, last = {j for earlier in edges for j in earlier}, dict[Hashable, int]()
    loops = {k: step for k, step in enumerate(steps) if isinstance(step, Loop) and _is_plain(step) and step.sizes}
    copies = [
        k
        for k, loop in loops.items()
        if [s.name for s in loop.statements] == ["load", "store"] and k not in read and not any(edges[k].values())
    ]
    for k, loop in loops.items() if copies else ():
        for view in loop.views("load"):
            if all(view.strides):
                last[loop.sizes, view.place] = max(stages[k], last.get((loop.sizes, view.place), 0))
    late = {k: last.get((loops[k].sizes, loops[k].views("load")[0].place), stages[k]) for k in copies}
    return [late.get(k, stage) for k, stage in enumerate(stages)]


def _groups(steps: Sequence[Step], edges: Edges, stages: list[int]) -> list[list[int]]:
    """The steps of one stage that become one: loops that pass on or read the same elements, and all sets of tasks."""
    leaders = list(range(len(steps)))

    def leader(k: int) -> int:
        while leaders[k] != k:
            leaders[k] = k = leaders[leaders[k]]
        return k

    first_with: dict[object, int] = {}
    for k, step in enumerate(steps):
        keys: list[object] = ["tasks"] if isinstance(step, Parallel) else []
        if isinstance(step, Loop) and _is_plain(step):
            keys = (
                [(step.sizes, view.place) for view in step.views("load") if all(view.strides)]
                if step.sizes
                else ["scalars"]
            )
        partners = [first_with.setdefault((stages[k], key), k) for key in keys]
        for j in (*partners, *[j for j in edges[k] if stages[j] == stages[k]]):
            leaders[leader(j)] = leader(k)
    groups = defaultdict[int, list[int]](list)
    for k in range(len(steps)):
        groups[leader(k)].append(k)
    return list(groups.values())


def _in_order(groups: list[list[int]], edges: Edges) -> list[list[int]]:
    """Each group after those that it depends on, and otherwise in the order in which the ops were written."""
    groups = sorted(groups, key=lambda group: group[-1])
    group_of = {k: g for g, group in enumerate(groups) for k in group}
    waits_for = [{group_of[j] for k in group for j in edges[k]} - {g} for g, group in enumerate(groups)]
    followers = defaultdict[int, list[int]](list)
    for g, earlier in enumerate(waits_for):
        for other in earlier:
            followers[other].append(g)
    ready, ordered = [g for g, earlier in enumerate(waits_for) if not earlier], []
    heapify(ready)
    while ready:
        ordered.append(groups[g := heappop(ready)])
        for follower in followers[g]:
            waits_for[follower].remove(g)
            if not waits_for[follower]:
                heappush(ready, follower)
    assert len(ordered) == len(groups), "fused loops depend on each other in a circle"
    return ordered


def _merged(loops: list[Loop]) -> Loop:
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


def _without_dead_stores(step: Step, read: set[Content], depth: int) -> Step | None:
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
