"""Functions with no gradient. On tensors they give plain results."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import NUMPY, Array, Axis, Function, Ints, as_array, as_operand
from minigrad.engine.levels import Box, Option
from minigrad.engine.op import ArrayType, Op
from minigrad.engine.tensor import value_of
from minigrad.engine.writable import Writable, writable
from minigrad.ops.define import Batched, all_batched, elementwise, implements, in_common_dtype
from minigrad.ops.reductions import axes_of, reduced_shape
from minigrad.ops.shapes import flat_if_none

for ufunc in (
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.logical_not, np.logical_xor),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift),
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
        return found.reshape(reduced_shape(a.shape, axes_of(a, axis), keepdims)) if keepdims else found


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


@implements(np.isclose)
def isclose(a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False) -> Array:
    x, y, rtol, atol = (as_operand(value_of(z)) for z in (a, b, rtol, atol))
    y = y * 1.0  # as a float, so that the difference cannot wrap round
    with np.errstate(invalid="ignore"):
        is_close = (np.less_equal(abs(x - y), atol + rtol * abs(y)) & np.isfinite(y)) | np.equal(x, y)
    return is_close | (np.isnan(x) & np.isnan(y)) if equal_nan else is_close


@implements(np.allclose)
def allclose(a: Array, b: Array, rtol: Array = 1e-5, atol: Array = 1e-8, equal_nan: bool = False) -> Array:
    return _as_python_bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@implements(np.array_equal)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Array:
    a1, a2 = as_array(a1), as_array(a2)
    return a1.shape == a2.shape and _as_python_bool(np.all((a1 == a2) | (equal_nan & (a1 != a1) & (a2 != a2))))


def _as_python_bool(answer: Array) -> Array:
    return answer if isinstance(answer, Box) else bool(answer)


def _searchsorted_batch(batched: Batched, a: Array, v: Array, side: str) -> Array:
    tables, values = all_batched(batched, [a, v])
    if batched[0] and len(tables):
        return np.stack([_searchsorted(*example, side=side) for example in zip(tables, values)])
    return _searchsorted(a.ravel(), values, side=side)


_searchsorted: Op = Op(  # both have one dtype
    "searchsorted",
    np.searchsorted,
    infer=lambda a, v, side: ArrayType(v.shape, np.dtype(np.intp)),
    batch=_searchsorted_batch,
)


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    a, v = in_common_dtype(as_array(value_of(a)), as_array(value_of(v)))
    _searchsorted(np.zeros((0,) * a.ndim), 0, side=side)  # for NumPy's errors
    return _searchsorted(a, v, side=side)


def _of_numbers(function: Function) -> Function:
    """The shapes of these functions' results depend on the values, so neither `vmap` nor `jit` can follow them."""
    return lambda a: function(np.asarray(value_of(a)))


def _of_type(function: Function) -> Function:
    """These read only shapes and dtypes, so they need no values."""

    def without_values(x: Option) -> Option:
        return np.broadcast_to(np.zeros((), x.dtype), x.shape) if isinstance(x, Box) else x

    return lambda *args, **options: function(
        *map(without_values, args), **{name: without_values(x) for name, x in options.items()}
    )


OF_NUMBERS: list[Function] = [np.nonzero, np.flatnonzero, np.argwhere]
OF_TYPE: list[Function] = [np.result_type, np.size, np.iscomplexobj]
NUMPY.update({f: _of_numbers(f) for f in OF_NUMBERS})
NUMPY.update({f: _of_type(f) for f in OF_TYPE})


def _filled_like(function: Function) -> Function:
    def filled(a: Array, dtype: DTypeLike | None = None, order: str = "K", *, shape: Ints | None = None) -> Array:
        array = function(
            a.shape if shape is None else shape, a.dtype if dtype is None else dtype, "F" if order == "F" else "C"
        )
        result = writable(array)
        if type(result) is Writable and order in ("K", "A") and isinstance(a, Box):
            result.knows_order = a.is_in_c_order()
        return result

    return filled


implements(np.zeros_like, np.empty_like)(_filled_like(np.zeros))
implements(np.ones_like)(_filled_like(np.ones))
NUMPY[np.shape] = lambda a: a.shape
NUMPY[np.ndim] = lambda a: a.ndim


@implements(np.full_like)
def full_like(a: Array, fill_value: Array, dtype: DTypeLike | None = None, *, shape: Ints | None = None) -> Array:
    """The result has a gradient only if `fill_value` has."""
    filled = np.broadcast_to(as_array(fill_value), a.shape if shape is None else shape)
    return writable(filled.astype(a.dtype if dtype is None else dtype))
