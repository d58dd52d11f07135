"""What the records of several families of ops share."""

from collections.abc import Sequence

import numpy as np

from minigrad.compiler.graphs.graph import Value, apply_op, is_zero
from minigrad.compiler.graphs.record import Labels
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.engine.arraylike import Array, Shape


def from_the_end(value: Value) -> Labels:
    """The ties of an op that broadcasts."""
    return [range(-len(x.shape), 0) for x in (value, *value.args)]


def all_but(value: Value, axis: int) -> Labels:
    """The ties of an op that works along one axis, and whose arguments have as many axes as its value."""
    return [[None if i == axis else i for i in range(len(x.shape))] for x in (value, *value.args)]


def others_are_zero(value: Value, shared: Sequence[bool]) -> bool:
    """`is_linear`, for an op that moves and adds the elements of all its arguments."""
    return all(is_shared or is_zero(arg) for is_shared, arg in zip(shared, value.args))


def args_of(x: Symbol) -> list[Symbol]:
    return [Symbol(arg, x.level) for arg in x.value.args]


def stretched(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else np.broadcast_to(x, shape)


def summed_wider(value: Value, args: Sequence[Symbol]) -> Array | None:
    """`expand`, for an op that adds up terms. As in NumPy, only the total of float16 is rounded."""
    if value.dtype != np.float16:
        return None
    return apply_op(value, [x.astype(np.float32) for x in args]).astype(np.float16)
