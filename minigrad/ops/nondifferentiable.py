"""Functions with no gradient. On tensors they give plain results."""

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array, Function
from minigrad.engine.levels import Box, Option
from minigrad.engine.op import ArrayType, Op
from minigrad.ops.define import elementwise, implements
from minigrad.ops.rearranging import flat_if_none
from minigrad.ops.reductions import Axis

for ufunc in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.logical_not, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
    *(np.isnan, np.isinf, np.isfinite, np.sign, np.signbit),
):
    elementwise(ufunc)


def _position_of_extreme(function: Function) -> None:
    op: Op = Op(
        function.__name__,
        function,
        infer=lambda x, axis: ArrayType(x.shape[:axis] + x.shape[axis + 1 :], np.dtype(np.intp)),
        batch=lambda _, x, axis: op(x, axis=axis + 1),
    )

    @implements(function)
    def position(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        flat, along = flat_if_none(a, axis if a.ndim else None)
        if not flat.shape[along]:
            raise ValueError(f"attempt to get {function.__name__} of an empty sequence")
        found = op(flat, axis=along)
        return (
            found.reshape([n if axis is not None and i != along else 1 for i, n in enumerate(a.shape)])
            if keepdims
            else found
        )


_position_of_extreme(np.argmax)
_position_of_extreme(np.argmin)


@implements(np.count_nonzero)
def count_nonzero(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return np.sum(a != 0, axis, keepdims=keepdims)


@implements(np.any)
def any_of(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return count_nonzero(a, axis, keepdims=keepdims) > 0


@implements(np.all)
def all_of(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return count_nonzero(a == 0, axis, keepdims=keepdims) == 0


def _of_values(function: Function) -> Function:
    """An op with no rules of any kind: it is looped by `vmap`, and does not compile."""
    return Op(function.__name__, function)


def _of_type(function: Function) -> Function:
    """These read only shapes and dtypes, so they need no values."""

    def without_values(x: Option) -> Option:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Box) else x

    return lambda *args, **options: function(
        *map(without_values, args), **{name: without_values(x) for name, x in options.items()}
    )


OF_VALUES: list[Function] = [np.argsort, np.nonzero, np.allclose, np.isclose, np.array_equal]
OF_TYPE: list[Function] = [np.zeros_like, np.ones_like, np.empty_like, np.result_type, np.size]
NUMPY.update({f: _of_values(f) for f in OF_VALUES} | {f: _of_type(f) for f in OF_TYPE})
NUMPY[np.shape], NUMPY[np.ndim] = (lambda a: a.shape), (lambda a: a.ndim)
NUMPY[np.full_like] = lambda a, *args, **options: np.full_like(np.empty_like(a), *args, **options)
