"""Nesting: how `grad`, `vmap` and `jit` work inside one another, in any order, with no code for the pairs.

Each call of a transform opens a *level*, and puts its function's arguments in *boxes* of that level. Inside
`grad(grad(f))`, f is given a tensor whose value is a tensor whose value is an array. An op goes to the innermost level
among its operands. That level opens its own boxes, calls the op again on what was inside, and boxes the result. So each
level sees the op once, and the last call is on plain arrays.
"""

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeAlias

from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.methods import ArrayMethods

Option: TypeAlias = Any  # a setting of an op: an axis, a shape, a dtype
Options = dict[str, Option]
_depths = count()


class Level:
    """One running call of a transform. One that was opened later lies further in."""

    # Each kind of level has these two methods. They run an op, at least one of whose operands is a box of the level.
    apply: Callable[..., Array]  # (op, operands, options) -> the result
    apply_compound: Callable[..., list[Array]]  # (op with several outputs, operands) -> the results

    def __init__(self) -> None:
        self.depth = next(_depths)

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        """`make(shape)`, for a value that comes from no operand: see `mode.supply`."""
        raise NotImplementedError


class Box(ArrayMethods):
    """What a function sees in place of an array, while a transform runs it."""

    __slots__ = ("level",)
    level: Level

    def frozen(self) -> Array:
        """The same value, in a form that later changes to this box, or to the caller's arrays, cannot reach."""
        raise NotImplementedError


def innermost(operands: Sequence[Array]) -> Level | None:
    """The level that handles an op on these operands, or None if they are all plain."""
    level = None
    for x in operands:
        if isinstance(x, Box) and (level is None or x.level.depth > level.depth):
            level = x.level
    return level
