"""Nesting: how `grad`, `vmap` and `jit` work inside one another, in any order, with no code for the pairs.

Each call of a transform opens a *level*, and puts its function's arguments in *boxes* of that level. Inside
`grad(grad(f))`, f is given a tensor whose value is a tensor whose value is an array. An op goes to the innermost level
among its operands. That level opens its own boxes, calls the op again on what was inside, and boxes the result. So each
level sees the op once, and the last call is on plain arrays.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, Function, Shape
from minigrad.engine.methods import ArrayMethods
from minigrad.engine.refusals import refuse_shuffling

if TYPE_CHECKING:
    from minigrad.engine.arguments import Arguments
    from minigrad.engine.compound import Compound
    from minigrad.engine.memory import Memory, ViewOf
    from minigrad.engine.mode import Mode
    from minigrad.engine.op import Op

Option: TypeAlias = Any  # a setting of an op: an axis, a shape, a dtype
Options = dict[str, Option]
clock = count()  # tells which of two levels or boxes was made first


class Level:
    """One running call of a transform. One that was opened later lies further in."""

    # Each kind of level has these two methods. They run an op, at least one of whose operands is a box of the level.
    apply: Callable[..., Array]  # (op, operands, options) -> the result
    apply_compound: Callable[..., list[Array]]  # (op with several outputs, operands) -> the results

    outer: "Level | None" = None  # for a `vmap` or a trace, the next such level out
    copied: "Arguments | None" = None  # the arguments of which its function has copies

    def __init__(self) -> None:
        self.depth = next(clock)

    def divert(self, now: "Mode", op: "Op", operands: Sequence[Array], options: Options) -> Array:
        """`apply`, while a function is traced or someone watches. A tape has more to do: see `watching.py`."""
        return self._taker(now).apply(op, operands, options)

    def divert_compound(self, now: "Mode", op: "Compound", operands: Sequence[Array]) -> list[Array]:
        return self._taker(now).apply_compound(op, operands)

    def _taker(self, now: "Mode") -> "Level":
        """A trace takes the ops on the boxes that its function closes over, so that a branch's work stays in it."""
        return now.jit if now.jit and now.jit.depth > self.depth >= 0 else self

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        """`make(shape)`, for a value that comes from no operand: see `mode.supply`."""
        raise NotImplementedError

    def shortened(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> Sequence[Array]:
        """For `vjp` inside this level: the same outputs, by a way from the inputs that is quicker to go back along."""
        return outputs

    # The rest is a level's say in writes: see `memory.py`.

    def changes_in_place(self, target: "Box") -> bool:
        """Whether `target += x` is a write, where the target's root is of this level. If not, it makes a new value."""
        return not target.is_scalar()

    def check_write(self, root: "Box") -> None:
        """One of its boxes is about to be written to."""
        if self.copied:
            self.copied.check_write(root)

    def check_is_alone(self, root: "Box") -> None:
        """A copy of one of its boxes is about to be written to, which is right only if the box shares no memory."""
        if self.copied:
            self.copied.check_write(root)

    def check_outer_write(self, root: "Box", operands: Sequence[Array]) -> None:
        """Its function is about to write these values, or at these indices, into an array that is older than it."""


def _in_place(operate: Function, ufunc: np.ufunc) -> Function:
    return lambda self, other: NUMPY["in place"](self, other, operate, ufunc)


class Box(ArrayMethods):
    """What a function sees in place of an array, while a transform runs it.

    What is inside is the value that it was made with. After a write, only `memory.current` knows what it stands for.
    """

    __slots__ = ("birth", "level", "place")
    birth: int  # by the `clock`
    level: Level
    place: "ViewOf | Memory | None"  # None unless it is a view, or has been written to
    content: Array  # what is inside
    is_plain = False  # whether its content is the plain array that it stands for, and changes as that would

    __iadd__, __isub__ = _in_place(operator.add, np.add), _in_place(operator.sub, np.subtract)
    __imul__, __itruediv__ = _in_place(operator.mul, np.multiply), _in_place(operator.truediv, np.divide)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv, np.floor_divide), _in_place(operator.mod, np.remainder)
    __ipow__, __imatmul__ = _in_place(operator.pow, np.power), _in_place(operator.matmul, np.matmul)
    __iand__, __ior__ = _in_place(operator.and_, np.bitwise_and), _in_place(operator.or_, np.bitwise_or)
    __ixor__ = _in_place(operator.xor, np.bitwise_xor)
    __ilshift__, __irshift__ = _in_place(operator.lshift, np.left_shift), _in_place(operator.rshift, np.right_shift)

    def __init_subclass__(cls) -> None:
        refuse_shuffling(cls)

    def holding(self, content: Array) -> Array:
        """A box like this one, around the same numbers in another array."""
        raise NotImplementedError

    def bare(self) -> Array:
        """The value that it was made with, as an array of its own: no write to either reaches the other."""
        return self.holding(self.content)

    def frozen(self) -> Array:
        """The current value, in a form that later changes to this box, or to the caller's arrays, cannot reach."""
        raise NotImplementedError

    def is_scalar(self) -> bool:
        """Whether it stands for a number, which has no views and never changes in place."""
        return self.place is None and not self.shape

    def is_in_c_order(self) -> bool:
        """Whether NumPy is known to lay out the array that it stands for row by row."""
        if isinstance(inside := self.content, Box):
            return inside.is_in_c_order()
        strides = [abs(stride) for stride, n in zip(inside.strides, inside.shape) if stride and n > 1]
        return strides == sorted(strides, reverse=True)

    def as_array(self) -> Array:
        """The value of a scalar as an array with no axes, which can change in place."""
        return self.reshape(1).reshape(())

    def __copy__(self) -> Array:
        return self.copy("K")

    def __deepcopy__(self, memo: object) -> Array:
        return self.__copy__()


def is_box(x: object) -> bool:
    return isinstance(x, Box)


def innermost(operands: Sequence[Array]) -> Level | None:
    """The level that handles an op on these operands, or None if they are all plain."""
    level = None
    for x in operands:
        if isinstance(x, Box) and (level is None or x.level.depth > level.depth):
            level = x.level
    return level
