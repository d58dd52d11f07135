"""Letting a loop write its result over an operand that nothing reads afterwards, and which is already in the cache."""

import collections
from collections.abc import Sequence
from itertools import combinations
from math import prod

from minigrad.compiler.lowering.steps import Loop, Step, reads, writes
from minigrad.compiler.lowering.views import Buffer, View


def goes_in_step(loop: Loop, old: Buffer, new: Buffer) -> bool:
    """Whether the loop reads each element of `old` only as it writes the same element of `new`."""
    accesses = [(s.view, s.combine or s.tables) for s in loop.statements if s.view and s.view.buffer in (old, new)]
    places = {View(old, view.offset, view.strides, frozenset()) for view, _ in accesses}
    is_plain = not any(how for _, how in accesses)
    return is_plain and all(a.is_apart_from(b, loop.sizes) for a, b in combinations(places, 2))


def can_overwrite(steps: Sequence[Step], old: Buffer, new: Buffer) -> bool:
    """Whether the two can be one buffer: no element of `old` is read after that of `new` has been written."""
    first_write = next((k for k, step in enumerate(steps) if any(v.buffer is new for v in writes(step))), len(steps))
    readers = [step for step in steps[first_write:] if any(view.buffer is old for view in reads(step))]
    if not readers:
        return True
    loop = steps[first_write]
    return readers == [loop] and isinstance(loop, Loop) and goes_in_step(loop, old, new)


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
