"""Letting a loop write its result over an operand that nothing reads afterwards, and which is already in the cache."""

import collections
from collections.abc import Sequence
from itertools import combinations
from math import prod

from minigrad.compiler.lowering.steps import Loop, Step, reads, writes
from minigrad.compiler.lowering.views import Buffer, View


def goes_in_step(loop: Loop, old: Buffer, new: Buffer) -> bool:
    """Whether the loop reads each element of `old` only as it writes the same element of `new`."""
    accesses = [
        (s.view, s.combine or s.tables) for s in loop.statements if s.view and s.view.buffer.memory in (old, new)
    ]
    places = {View(old, view.offset, view.strides, frozenset()) for view, _ in accesses}
    is_plain = not any(how for _, how in accesses)
    return is_plain and all(a.is_apart_from(b, loop.sizes) for a, b in combinations(places, 2))


def can_overwrite(steps: Sequence[Step], old: Buffer, new: Buffer) -> bool:
    """Whether the two can be one buffer: no element of `old` is read after that of `new` has been written."""
    writers = (k for k, step in enumerate(steps) if any(view.buffer.memory is new for view in writes(step)))
    first_write = next(writers, len(steps))
    readers = [step for step in steps[first_write:] if any(view.buffer is old for view in reads(step))]
    if not readers:
        return True
    loop = steps[first_write]
    return readers == [loop] and isinstance(loop, Loop) and goes_in_step(loop, old, new)


def without_needless_copies(steps: list[Step], depth: int) -> list[Step]:
    """Where a write begins by copying a whole buffer that nothing uses afterwards, make the two buffers one."""
    copies = [k for k, step in enumerate(steps) if isinstance(step, Loop) and step.takes_over]
    if not copies:
        return steps
    uses = collections.defaultdict[Buffer, list[int]](list)
    for k, step in enumerate(steps):
        for view in (*reads(step), *writes(step)):
            uses[view.buffer].append(k)
    needless = set()
    for k in reversed(copies):  # so that a whole row of buffers points straight at the last
        loop = steps[k]
        if not isinstance(loop, Loop) or [statement.name for statement in loop.statements] != ["load", "store"]:
            continue  # it has been fused with other work
        old, new = loop.views("load")[0], loop.views("store")[0]
        is_whole = old.buffer.size == new.buffer.size == prod(loop.sizes) and not old.moves and not new.moves
        is_local = all(content.depth == depth for content in old.holds)  # a carry is read in the next round too
        is_free = old.buffer.is_in_arena and is_local and old.buffer.depth == new.buffer.depth == depth
        is_alike = (old.offset, old.strides) == (new.offset, new.strides)
        if is_whole and is_free and is_alike and uses[old.buffer][-1] == k == uses[new.buffer][0]:
            old.buffer.shares = new.buffer.memory
            needless.add(k)
    return [step for k, step in enumerate(steps) if k not in needless]


def overwrite_operands(steps: Sequence[Step]) -> None:
    """For a program's outermost steps: give each such operand the memory of the result that it turns into."""
    last_use = {view.buffer.memory: step for step in steps for view in (*reads(step), *writes(step))}
    writers = collections.Counter(view.buffer.memory for step in steps for view in writes(step))
    for loop in steps:
        if not isinstance(loop, Loop):
            continue
        size = prod(loop.sizes)
        whole = [view.buffer for view in loop.views("load") if view.buffer.size == size]
        dying = [old for old in dict.fromkeys(whole) if last_use.get(old) is loop and old.is_in_arena]
        for new in (
            view.buffer for view in loop.views("store") if view.buffer.size == size and writers[view.buffer] == 1
        ):
            if old := next((old for old in dying if old.dtype == new.dtype and goes_in_step(loop, old, new)), None):
                old.shares = new
                dying.remove(old)
