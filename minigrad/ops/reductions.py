"""Ops that combine elements along axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import Array, Function, Shape, Unsupported
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.ops.define import as_float, elementwise, implements, rules
from minigrad.ops.elementwise import held_constant

Axes = tuple[int, ...]
Axis = int | Axes | None  # as NumPy's reductions take it


def _restored(y: Array, shape: Shape, axes: Axes) -> Array:
    """A reduction of an array of this shape, with the reduced axes back at size 1."""
    return y.reshape(tuple([1 if i in axes else n for i, n in enumerate(shape)]))


def _to_extremes(g: Array, x: Array, out: Array, axes: Axes) -> Array:
    hits = (x == _restored(out, x.shape, axes)).astype(g.dtype)
    return hits * (_restored(g, x.shape, axes) / hits.sum(axes, keepdims=True))


def _reduction(ufunc: np.ufunc, name: str, rule: Function, kind: Kind = Kind.OTHER) -> Op:
    def infer(x: ArrayType, axes: Axes, keepdims: bool) -> ArrayType:
        if ufunc.identity is None and any(x.shape[i] == 0 for i in axes):
            raise ValueError(f"zero-size array to reduction operation {ufunc.__name__} which has no identity")
        shape = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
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
_cumsum: Op = Op(
    "cumsum",
    np.cumsum,
    rules(lambda g, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis)),
    Kind.MOVES,
    infer=lambda x, axis: ArrayType(x.shape, np.cumsum(np.zeros(1, x.dtype)).dtype),
    batch=lambda _, x, axis: _cumsum(x, axis=axis + 1),
)


def _axes(a: Array, axis: Axis) -> Axes:
    ndim = len(a.shape)
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),) if ndim or axis not in (0, -1) else ()
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _drop(a: Array, axes: Axes, keepdims: bool) -> Array:
    return a if keepdims else a.reshape(tuple([n for i, n in enumerate(a.shape) if i not in axes]))


def _count(a: Array, axis: Axis) -> int:
    return math.prod([a.shape[i] for i in _axes(a, axis)])


def _real(dtype: Any, name: str) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise Unsupported(f"numpy.{name} with dtype={np.dtype(dtype)}")
    return dtype


def _cast(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


# The square root, with slope 0 at 0.
_flat_sqrt = elementwise(lambda x: np.sqrt(x), lambda g, out: np.where(out == 0, 0, g * 0.5 / out), name="sqrt")


def _root(x: Array, p: float = 2) -> Array:
    """The p-th root, with slope 0 at 0."""
    return _flat_sqrt(x) if p == 2 else np.where(x == 0, 0, x ** (1 / p))


@implements(np.sum)
def sum(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _sum(_cast(a, dtype), axes=_axes(a, axis), keepdims=bool(keepdims))


@implements(np.max, np.amax)
def max(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return _max(a, axes=_axes(a, axis), keepdims=bool(keepdims))


@implements(np.min, np.amin)
def min(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return _min(a, axes=_axes(a, axis), keepdims=bool(keepdims))


@implements(np.mean)
def mean(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    if dtype is None and a.dtype == np.float16:  # its sums overflow at 65504
        return mean(a, axis, np.float32, keepdims=keepdims).astype(a.dtype)
    return sum(a, axis, _real(dtype, "mean"), keepdims=keepdims) / float(_count(a, axis))


@implements(np.var)
def var(
    a: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: float = 0
) -> Array:
    if ddof and correction:
        raise ValueError("ddof and correction are two names for one option. Give only one")
    a = _cast(a, _real(dtype, "var"))
    squares = np.square(a - mean(a, axis, keepdims=True))
    freedom = float(_count(a, axis) - ddof - correction)
    return sum(squares, axis, keepdims=keepdims) / (freedom if freedom > 0 else 0.0)


@implements(np.std)
def std(
    a: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: float = 0
) -> Array:
    return _root(var(a, axis, _real(dtype, "std"), ddof=ddof, keepdims=keepdims, correction=correction))


@implements(np.prod)
def prod(a: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Multiplies halves together. With no division, every derivative is right at zeros too."""
    a, axes = _cast(a, dtype), _axes(a, axis)
    if a.dtype.kind != "f":  # NumPy widens small integers first
        return np.prod(np.asarray(a), axis, dtype, keepdims=keepdims)
    kept = [i for i in range(a.ndim) if i not in axes]
    rest = tuple(a.shape[i] for i in kept)
    factors = a.transpose([*kept, *axes]).reshape((*rest, _count(a, axes)))
    while (n := factors.shape[-1]) != 1:
        if n == 0 or n % 2:
            factors = np.concatenate([factors, np.ones((*rest, 1), a.dtype)], -1)
        else:
            factors = factors[..., 0::2] * factors[..., 1::2]
    return _drop(factors.reshape([1 if i in axes else n for i, n in enumerate(a.shape)]), axes, keepdims)


@implements(np.cumsum)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    a = _cast(a, dtype)
    a = a.ravel() if axis is None or not a.ndim else a
    return _cumsum(a, axis=normalize_axis_index(axis or 0, a.ndim))


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    x, axes = as_float(x), _axes(x, axis)
    rank = len(axes)
    if ord is None or (ord, rank) in ((2, 1), ("fro", 2)):
        return _root(sum(np.square(x), axis, keepdims=keepdims))
    if rank == 2 and ord in (1, -1, np.inf, -np.inf):  # the largest or smallest sum of a column, or of a row
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        sums = sum(abs(x), summed, keepdims=True)
        return _drop((max if ord > 0 else min)(sums, compared, keepdims=True), axes, keepdims)
    if rank != 1 or isinstance(ord, str) or not (ord >= 1 or ord == -np.inf):
        raise Unsupported(f"numpy.linalg.norm with ord={ord!r} over {rank} axes")
    if np.isinf(ord):
        return (max if ord > 0 else min)(abs(x), axis, keepdims=keepdims)
    return _root(sum(abs(x) ** float(ord), axis, keepdims=keepdims), float(ord))


def _peak(x: Array, axis: Axis) -> Array:
    """A constant to subtract before `exp`, so that it cannot overflow."""
    if 0 in x.shape:
        return x.dtype.type(0)
    peak = held_constant(x).max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Axis = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) over `axis` (by default all axes, as in `np.sum`), without overflow."""
    x = as_float(x)
    peak = _peak(x, axis)
    with np.errstate(divide="ignore"):  # all -inf gives -inf
        return _drop(np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak, _axes(x, axis), keepdims)


def softmax(x: Array, axis: Axis = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`, without overflow. The shape is x's."""
    x = as_float(x)
    e = np.exp(x - _peak(x, axis))
    return e / e.sum(axis, keepdims=True)


def log_softmax(x: Array, axis: Axis = -1) -> Array:
    """log(softmax(x)), accurate for very unlikely entries too. The shape is x's."""
    x = as_float(x)
    x = x - _peak(x, axis)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))
