"""Ops that combine elements along axes: sums and extremes, and the softmaxes that are made of them."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import Array, Axis, Function, Shape, as_array
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.ops.define import as_float, cast, implements, rules
from minigrad.ops.elementwise import held_constant

Axes = tuple[int, ...]  # counted from 0


def _restored(y: Array, shape: Shape, axes: Axes) -> Array:
    """A reduction of an array of this shape, with the reduced axes back at size 1."""
    return y.reshape(reduced_shape(shape, axes, keepdims=True))


def _to_extremes(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    """The elements that equal the largest (or the smallest) share its gradient evenly."""
    hits = (x == _restored(out, x.shape, axes)).astype(g.dtype)
    return hits * (_restored(g, x.shape, axes) / hits.sum(axes, keepdims=True))


def _reduction(ufunc: np.ufunc, name: str, rule: Function, kind: Kind = Kind.OTHER) -> Op:
    def infer(x: ArrayType, axes: Axes, keepdims: bool) -> ArrayType:
        if ufunc.identity is None and any(x.shape[i] == 0 for i in axes):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        shape = reduced_shape(x.shape, axes, keepdims)
        return ArrayType(shape, ufunc.reduce(np.zeros(1, x.dtype)).dtype)  # a sum of small integers is a wider one

    op: Op = Op(
        name,
        lambda x, axes, keepdims: ufunc.reduce(x, axes, keepdims=keepdims),
        rules(rule),
        kind,
        infer=infer,
        batch=lambda _, x, axes, keepdims: op(x, axes=tuple(i + 1 for i in axes), keepdims=keepdims),
    )
    return op


_sum = _reduction(
    np.add, "sum", lambda g, x_shape, axes: np.broadcast_to(_restored(g, x_shape, axes), x_shape), Kind.MOVES
)
_max = _reduction(np.maximum, "max", _to_extremes)
_min = _reduction(np.minimum, "min", _to_extremes)


def axes_of(a: Array, axis: Axis) -> Axes:
    ndim = len(a.shape)
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),) if ndim or axis not in (0, -1) else ()
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def reduced_shape(shape: Shape, axes: Axes, keepdims: bool) -> Shape:
    return tuple([1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes])


def count(a: Array, axis: Axis) -> int:
    """How many elements go into each result."""
    return math.prod([a.shape[i] for i in axes_of(a, axis)])


def as_rows(a: Array, axes: Axes, keepdims: bool) -> Array:
    """a with the shape of its reduction, and one more axis that holds the elements of each result."""
    kept = [i for i in range(a.ndim) if i not in axes]
    return a.transpose([*kept, *axes]).reshape((*reduced_shape(a.shape, axes, keepdims), count(a, axes)))


def widened(a: Array, dtype: DTypeLike | None) -> Array:
    """a in the dtype of its product: NumPy multiplies small integers as wide ones."""
    return cast(a, np.prod(np.ones(1, a.dtype), dtype=dtype).dtype)


def _only(a: Array, where: Array, neutral: Array) -> Array:
    """a, with a value that makes no difference in place of the elements that `where=` leaves out."""
    return a if where is True else np.where(np.broadcast_to(where, a.shape), a, as_array(neutral).astype(a.dtype))


@implements(np.sum)
def sum(
    a: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    total = _sum(_only(cast(a, dtype), where, 0), axes=axes_of(a, axis), keepdims=bool(keepdims))
    return cast(total if initial is None else total + as_array(initial).astype(total.dtype), dtype)


def _extreme(op: Op, of_two: np.ufunc) -> Function:
    def extreme(
        a: Array, axis: Axis = None, *, keepdims: bool = False, initial: Array = None, where: Array = True
    ) -> Array:
        axes = axes_of(a, axis)
        if initial is None:
            if where is not True:
                raise ValueError(f"numpy.{op.name} with where= needs initial= too")
            return op(a, axes=axes, keepdims=bool(keepdims))
        initial = as_array(initial).astype(a.dtype)
        if not count(a, axes):
            return sum(a, axes, a.dtype, keepdims=keepdims, initial=initial)  # of no elements, so just `initial`
        return of_two(op(_only(a, where, initial), axes=axes, keepdims=bool(keepdims)), initial)

    return extreme


implements(np.max, np.amax)(_extreme(_max, np.maximum))
implements(np.min, np.amin)(_extreme(_min, np.minimum))


# The softmaxes make two passes over x: one for the peak, and one for the sum of the exponentials. All else is done once
# for each row, or is elementwise. The peak has no gradient, since the results do not depend on it.


def _peak(x: Array, axis: Axis) -> Array:
    """A constant to subtract before `exp`, so that it cannot overflow."""
    if 0 in x.shape:
        return x.dtype.type(0)
    peak = held_constant(x).max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) over `axis` (by default all axes, as in `np.sum`), without overflow.

    Those axes of x are dropped, or with `keepdims` stay at size 1.

    >>> mg.logsumexp(np.array([[1000.0, 0.0], [2.0, -np.inf]]), axis=1)
    array([1000.,    2.])
    """
    x = as_float(x)
    peak = _peak(x, axis)
    with np.errstate(divide="ignore"):  # all -inf gives -inf
        result = np.log(np.exp(x - peak).sum(axis, keepdims=True)) + peak
    return result if keepdims else result.reshape(reduced_shape(x.shape, axes_of(x, axis), False))


def softmax(x: Array, axis: Axis = -1) -> Array:
    """`mg.softmax` of a floating-point array, never compiled."""
    e = np.exp(x - _peak(x, axis))
    return e * (1 / e.sum(axis, keepdims=True)) if x.size else e  # one division for each row, forward and backward


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """`mg.log_softmax` of a floating-point array, never compiled."""
    x = x - _peak(x, axis)
    return x - np.log(np.exp(x).sum(axis, keepdims=True)) if x.size else x
