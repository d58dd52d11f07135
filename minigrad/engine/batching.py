"""Running a function on a whole batch of examples at once, by each op's batching rule."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import NoReturn

import numpy as np

from minigrad.engine import mode
from minigrad.engine.arguments import Arguments, lent
from minigrad.engine.arraylike import Array, Shape, as_array
from minigrad.engine.compound import Compound
from minigrad.engine.copies import snapshot
from minigrad.engine.derivatives import P
from minigrad.engine.levels import Box, Level, Options, clock, is_box
from minigrad.engine.memory import current
from minigrad.engine.op import Op
from minigrad.engine.refusals import Unsupported
from minigrad.engine.scipy_calls import refusal_to_convert
from minigrad.engine.tensor import Tensor, outside
from minigrad.hiding import check_are_arrays
from minigrad.tree import Nest, has_fields, is_nest, leaves, parts, rebuilt, tree_map


class Example(Box):
    """What f sees of a batch. It has the shape of one example, and holds them all along the first axis of `batch`."""

    __slots__ = ("batch",)

    def __init__(self, batch: Array, level: Level) -> None:
        self.batch, self.level, self.place, self.birth = batch, level, None, next(clock)

    @property
    def shape(self) -> Shape:
        return self.batch.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.batch.dtype

    @property
    def content(self) -> Array:
        return self.batch

    def holding(self, content: Array) -> "Example":
        return Example(content, self.level)

    def frozen(self) -> Array:
        now = current(self)
        return now.holding(snapshot(now.content)) if type(now) is Example else now.frozen()

    def _has_no_one_value(self, *args: object, **options: object) -> NoReturn:
        raise refusal_to_convert(
            "under vmap this value differs from example to example, so it cannot become one plain array or number. "
            "Use np.where in place of `if`, a dict or a boolean index, and mg.tensor(table)[i] to index a plain array. "
            "For np.array([a, b]), or an array to write into, import minigrad.numpy as np"
        )

    __array__ = __hash__ = __bool__ = __float__ = __int__ = __index__ = item = tolist = _has_no_one_value

    def __repr__(self) -> str:
        return f"one of {len(self.batch)} examples, of shape {self.shape}"


class Batch(Level):
    """The level of one call of `vmap`."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size, self.outer = size, mode.current().enclosing

    def unbox(self, operands: Sequence[Array]) -> tuple[tuple[bool, ...], list[Array]]:
        """Which operands differ between the examples, and each operand's value: for those, the whole batch."""
        batched = tuple([type(x) is Example and x.level is self for x in operands])
        return batched, [x.batch if is_batched else x for x, is_batched in zip(operands, batched)]

    def apply(self, op: Op, operands: Sequence[Array], options: Options) -> Array:
        batched, values = self.unbox(operands)
        if op.batch:
            return Example(op.batch(batched, *values, **options), self)
        return Example(self.looped(op, batched, values, options), self)

    def looped(self, op: Op, batched: Sequence[bool], values: Sequence[Array], options: Options) -> Array:
        """The results of an op that has no batching rule, one example at a time."""
        if self.size:
            examples = ([x[n] if is_batched else x for x, is_batched in zip(values, batched)] for n in range(self.size))
            return np.stack([op(*example, **options) for example in examples])
        made_up = [np.ones(x.shape[1:], x.dtype) if is_batched else x for x, is_batched in zip(values, batched)]
        with np.errstate(all="ignore"):  # there are no examples, but the result still needs a shape
            return as_array(op(*made_up, **options))[None][:0]

    def apply_compound(self, op: Compound, operands: Sequence[Array]) -> list[Array]:
        return [Example(y, self) for y in op.batch(*self.unbox(operands))]

    def supply(self, make: Callable[[Shape], Array], shape: Shape, random: bool) -> Array:
        shape = (self.size, *shape) if random else shape
        value = make(shape) if self.outer is None else self.outer.supply(make, shape, random)
        return Example(value, self) if random else value

    def check_outer_write(self, root: Box, operands: Sequence[Array]) -> None:
        for x in operands:
            while isinstance(x, Box) and x.level is not self:
                x = x.content
            if isinstance(x, Box):
                raise Unsupported(
                    "a write of one example's values into an array that was made outside vmap",
                    "Make the array, or a copy of it, inside the function, and return it",
                )

    def results(self, y: Array) -> Array:
        """All the examples of one of f's results."""
        y = current(y)
        y = outside(y) if type(y) is Tensor and y.level.depth > self.depth else y
        if type(y) is Example and y.level is self:
            return snapshot(y.batch)
        return np.broadcast_to(y, (self.size, *np.shape(y))).copy()


def vmap(f: Callable[P, Nest], in_axes: int | Sequence[int | None] = 0) -> Callable[P, Nest]:
    """f, which is written for one example, as a function of a whole batch. The results are stacked on axis 0.

    `in_axes` is the axis along which the examples lie, so for an argument of shape (N, D), f sees shape (D,). It may
    also have an axis for each argument, with None for one that all the examples share. An argument may be a nest of
    arrays. Keyword arguments are shared. f runs once, so it cannot use `if` on a value that differs between examples.

    >>> loss = lambda w, x: np.sum(w * x) ** 2
    >>> mg.vmap(mg.grad(loss), in_axes=(None, 0))(np.ones(3), np.ones((8, 3))).shape  # a gradient for each example
    (8, 3)
    """

    @wraps(f)
    def batched(*args: P.args, **options: P.kwargs) -> Nest:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ValueError(f"in_axes has {len(axes)} entries, but the function was given {len(args)} arguments")
        moved = [None if axis is None else _batch_first(arg, axis) for arg, axis in zip(args, axes)]
        sizes = {len(x) for x in leaves(moved) if not _is_number(x)}
        if len(sizes) != 1:
            got = sorted(sizes) or "none"
            raise ValueError(f"vmap needs one number of examples along in_axes={in_axes}, got {got}")
        level = Batch(sizes.pop())
        shared = lent(f, [arg if axis is None else None for arg, axis in zip(args, axes)])
        level.copied = arguments = Arguments(f, shared, options)

        def example(batch: Array, original: Array) -> Array:
            return batch if _is_number(batch) else arguments.add(Example(batch, level), original)

        given = [x if y is None else tree_map(example, y, arg) for x, y, arg in zip(shared, moved, args)]
        try:
            result = mode.run_inside(level, partial(f, **options), *given)
        finally:
            level.copied = None
        check_are_arrays(result, "the result of vmap", is_box)
        return tree_map(level.results, result)

    return batched


def _is_number(x: object) -> bool:
    return type(x) in (bool, int, float)


def _batch_first(arg: Nest, axis: int) -> Nest:
    """An argument with its examples along the first axis. A Python number in a field is shared by them all."""

    def moved(x: Nest, is_field: bool) -> Nest:
        if is_nest(x):
            return rebuilt(x, [moved(part, is_field or has_fields(x)) for part in parts(x).values()])
        if x is None or (is_field and _is_number(x)):
            return x
        if not -np.ndim(x) <= axis < np.ndim(x):
            raise ValueError(
                f"vmap cannot map over axis {axis} of an argument of shape {np.shape(x)}. "
                "Give None in in_axes for an argument that all the examples share"
            )
        x = current(as_array(x))
        return np.moveaxis(x.bare() if isinstance(x, Box) else x, axis, 0)

    check_are_arrays(arg, "mapped over", is_box)
    return moved(arg, False)
