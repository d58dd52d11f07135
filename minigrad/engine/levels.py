"""Nesting: how `grad`, `vmap` and `jit` work inside one another, in any order, with no code for the pairs.

Each call of a transform opens a *level*, and puts its function's arguments in *boxes* of that level. Inside
`grad(grad(f))`, f is given a tensor whose value is a tensor whose value is an array. An op goes to the innermost level
among its operands. That level opens its own boxes, calls the op again on what was inside, and boxes the result. So each
level sees the op once, and the last call is on plain arrays.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, NoReturn, TypeAlias

from minigrad.engine.arraylike import Array, Function, Shape
from minigrad.engine.methods import ArrayMethods
from minigrad.engine.overwrites import Memory, Place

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

    def update(self, target: "Box", result: Array) -> Array:
        """What `target += x` gives, where `result` is `target + x`: see `overwrites.py`."""
        if target.shape:  # NumPy's scalars never change in place
            place_of(target).overwrite()
        return result

    def refuse_overwritten(self) -> NoReturn:
        raise TypeError(
            "an operator such as += has changed this array through another name or a view, which grad and vmap "
            "cannot follow. Write a = a + b for a += b, and return the new array from a function that makes one"
        )


def _in_place(operate: Function) -> Function:
    return lambda self, other: self.level.update(self, operate(self, other))


class Box(ArrayMethods):
    """What a function sees in place of an array, while a transform runs it."""

    __slots__ = ("level", "place")
    level: Level
    place: Place | None  # None until it is, or has, a view, or is the target of `+=`

    __iadd__, __isub__, __imul__ = _in_place(operator.add), _in_place(operator.sub), _in_place(operator.mul)
    __itruediv__, __ifloordiv__ = _in_place(operator.truediv), _in_place(operator.floordiv)
    __imod__, __ipow__, __imatmul__ = _in_place(operator.mod), _in_place(operator.pow), _in_place(operator.matmul)
    __iand__, __ior__, __ixor__ = _in_place(operator.and_), _in_place(operator.or_), _in_place(operator.xor)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)

    def frozen(self) -> Array:
        """The same value, in a form that later changes to this box, or to the caller's arrays, cannot reach."""
        raise NotImplementedError


def is_box(x: object) -> bool:
    return isinstance(x, Box)


def innermost(operands: Sequence[Array]) -> Level | None:
    """The level that handles an op on these operands, or None if they are all plain."""
    level = None
    for x in operands:
        if isinstance(x, Box) and (level is None or x.level.depth > level.depth):
            level = x.level
    return level


def place_of(x: Box) -> Place:
    if x.place is None:
        x.place = Place(Memory(x.shape))
    return x.place


def check_not_overwritten(values: Iterable[Array]) -> None:
    for x in values:
        if isinstance(x, Box) and x.place and x.place.is_overwritten():
            x.level.refuse_overwritten()
