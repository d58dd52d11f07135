"""Merging loops, so that a value goes from the op that makes it to the ops that read it without passing through memory.

Each step gets a *stage*. A step is in a later stage than those that it depends on, except that a loop may share the
stage of a loop whose elements it reads one for one. The connected loops of each stage then become one.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate
from math import prod
from operator import mul

from minigrad.compiler.lowering.in_place import overwrite_operands, without_needless_copies
from minigrad.compiler.lowering.merging import accesses, collapsed, is_plain, merged, without_dead_stores
from minigrad.compiler.lowering.recompute import recomputing
from minigrad.compiler.lowering.scope import Scope
from minigrad.compiler.lowering.share_loops import shared
from minigrad.compiler.lowering.steps import Loop, Parallel, Step, reads
from minigrad.compiler.lowering.views import Buffer, Content, View
from minigrad.engine.arraylike import Shape

LONGEST = 96  # loops that become one, at most. LLVM's time grows faster than a function's length.

Edges = list[dict[int, bool]]  # for each step, the earlier ones that it depends on, and whether it can fuse with them


def finish(scope: Scope) -> list[Step]:
    """The scope's steps: fused, rid of what nothing reads, and with large loops shared among the threads."""
    steps = fuse(scope.steps, scope.depth, len(scope.steps) if scope.in_registers else LONGEST)
    steps = without_needless_copies(steps, scope.depth)
    if not scope.outer:
        overwrite_operands(steps)
    return [part for step in steps for part in (shared(collapsed(step), scope) if isinstance(step, Loop) else [step])]


def fuse(steps: Sequence[Step], depth: int, longest: int) -> list[Step]:
    steps = recomputing(_split_alike(steps))
    edges = _dependencies(steps, depth)
    groups = _in_order(_groups(steps, edges, _with_copies_late(steps, edges, _stages(edges))), edges)
    fused: list[Step] = []
    for group in groups:
        members = [steps[k] for k in group]
        if isinstance(members[0], Loop):
            loops = [step for step in members if isinstance(step, Loop)]
            fused += [merged(loops[k : k + longest]) for k in range(0, len(loops), longest)]
        elif isinstance(members[0], Parallel):
            fused.append(Parallel([task for step in members if isinstance(step, Parallel) for task in step.tasks]))
        else:
            fused += members
    read = {content for step in fused for view in reads(step) for content in view.holds}
    return [kept for step in fused if (kept := without_dead_stores(step, read, depth))]


def _split_alike(steps: Sequence[Step]) -> list[Step]:
    """The steps, with some loops' axes split to match those of a loop on the other side of a reshape."""
    result = list(steps)
    if len({len(step.sizes) for step in steps if isinstance(step, Loop)}) < 2:
        return result
    for order in range(len(steps)), reversed(range(len(steps))):
        finest: dict[tuple[Buffer, int], tuple[tuple[int, ...], View]] = {}  # the last whole pass over some elements
        for k in order:
            if not (isinstance(loop := result[k], Loop) and is_plain(loop)):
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


def _dependencies(steps: Sequence[Step], depth: int) -> Edges:
    # For each content and each size of plain loop: the last step that wrote each place. It follows the earlier ones.
    writers = defaultdict[Content, dict[Shape | None, dict[Hashable, tuple[int, View]]]](dict)
    readers = defaultdict[Content, list[int]](list)
    edges: Edges = []
    for k, step in enumerate(steps):
        earlier: dict[int, bool] = {}
        edges.append(earlier)
        sizes = step.sizes if isinstance(step, Loop) and is_plain(step) else None
        loads, stores = accesses(step, "load"), accesses(step, "store")
        for number, (view, can_share) in enumerate((*loads, *stores)):
            place, is_whole = view.place, number >= len(loads) or all(view.strides)  # a reduction can only be added to
            for theirs, places in [pair for content in view.holds for pair in writers[content].items()]:
                if not can_share or sizes is None or sizes != theirs:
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
    """A copy that nothing here reads joins the last loop that loads the same elements.

    So states that only move on, as in `(new, old) = (f(new, old), new)`, are all replaced in one loop.
    """
    read, last = {j for earlier in edges for j in earlier}, dict[Hashable, int]()
    loops = {k: step for k, step in enumerate(steps) if isinstance(step, Loop) and is_plain(step) and step.sizes}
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
        if isinstance(step, Loop) and is_plain(step):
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
