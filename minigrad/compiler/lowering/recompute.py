"""Letting each loop compute what is large but cheap, such as `x[:, None] - y`, so that it is never stored."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace
from math import prod

from minigrad.compiler.lowering.merging import accesses, is_plain, keeping, merged
from minigrad.compiler.lowering.steps import Loop, Step, writes

LARGE = 1 << 15  # elements. So many are slower to store and read again than to compute again,
CHEAP = 4  # with at most this many instructions each


def recomputing(steps: list[Step]) -> list[Step]:
    if not any(isinstance(step, Loop) and prod(step.sizes) >= LARGE for step in steps):
        return steps
    writers = Counter(content for step in steps for content in {c for view in writes(step) for c in view.holds})
    recipes: dict[Hashable, Loop] = {}  # by the sizes of a loop and a place: a loop that only stores to that
    result = []
    for step in steps:
        if isinstance(step, Loop) and is_plain(step) and prod(step.sizes) >= LARGE:
            keys = dict.fromkeys((step.sizes, view.place) for view, can_share in accesses(step, "load") if can_share)
            step = _following(step, [recipes[key] for key in keys if key in recipes])
            for k, statement in enumerate(step.statements):
                view = statement.view if statement.name == "store" and not statement.combine else None
                is_only_store = view is not None and all(writers[content] == 1 for content in view.holds)
                if view and is_only_store and (recipe := keeping(step, [k])) and _is_cheap(recipe):
                    recipes[step.sizes, view.place] = recipe
        result.append(step)
    return result


def _following(loop: Loop, recipes: list[Loop]) -> Loop:
    """The loop with the recipes' statements in place of its loads of what they store."""
    theirs = {view.place for recipe in recipes for view in writes(recipe)}
    statements = merged([*recipes, loop]).statements
    return replace(
        loop, statements=[s for s in statements if not (s.name == "store" and s.view and s.view.place in theirs)]
    )


def _is_cheap(loop: Loop) -> bool:
    """Whether the loop makes its elements in a few instructions, from vectors of much smaller arrays."""
    loads = accesses(loop, "load")
    return loop.instructions <= prod(loop.sizes) * (CHEAP + 2 * len(loads) + 2) and all(
        can_share and view.strides[-1] in (0, 1) and 8 * view.extent(loop.sizes) <= prod(loop.sizes)
        for view, can_share in loads
    )
