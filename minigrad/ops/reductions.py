"""Ops that combine elements along axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import Array, refuse
from minigrad.ops.define import Function, as_float, builtin, implements
from minigrad.ops.questions import detach

Axes = tuple[int, ...]
How = tuple[Axes, int]  # the axes to reduce, and whether to keep them


def _restored(y: Array, x: Array, how: How) -> Array:
    """A reduction of x, with the reduced axes back at size 1."""
    axes, keepdims = how
    return y if keepdims else y.reshape(tuple([1 if i in axes else n for i, n in enumerate(x.shape)]))


def _to_extremes(g: Array, out: Array, x: Array, how: How) -> Array:
    hits = (x == _restored(out, x, how)).astype(g.dtype)
    return hits * (_restored(g, x, how) / hits.sum(how[0], keepdims=True))


def _reduction(ufunc: np.ufunc, name: str, rule: Function, kind: str = "other") -> Function:
    return builtin(lambda x, how: ufunc.reduce(x, how[0], keepdims=bool(how[1])), rule, name=name, kind=kind)


_sum = _reduction(np.add, "sum", lambda g, out, x, how: np.broadcast_to(_restored(g, x, how), x.shape), "linear")
_max, _min = _reduction(np.maximum, "max", _to_extremes), _reduction(np.minimum, "min", _to_extremes)
_cumsum = builtin(np.cumsum, lambda g, out, x, axis: np.flip(np.cumsum(np.flip(g, axis), axis), axis), kind="linear")


def _axes(a: Array, axis: Any) -> Axes:
    ndim = len(a.shape)
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),) if ndim or axis not in (0, -1) else ()
    return tuple(range(ndim)) if axis is None else normalize_axis_tuple(axis, ndim)


def _drop(a: Array, axes: Axes, keepdims: bool) -> Array:
    return a if keepdims else a.reshape(tuple([n for i, n in enumerate(a.shape) if i not in axes]))


def _count(a: Array, axis: Any) -> int:
    return math.prod([a.shape[i] for i in _axes(a, axis)])


def _real(dtype: Any, name: str) -> Any:
    if dtype is not None and np.dtype(dtype).kind != "f":
        refuse(f"numpy.{name} with dtype={np.dtype(dtype)}")
    return dtype


def _cast(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype)


def _root(x: Array, p: float = 2) -> Array:
    """The p-th root, with slope 0 at 0."""
    return np.where(x == 0, 0, np.sqrt(x) if p == 2 else x ** (1 / p))


@implements(np.sum)
def sum(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _sum(_cast(a, dtype), (_axes(a, axis), int(keepdims)))


@implements(np.max, np.amax)
def max(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _max(a, (_axes(a, axis), int(keepdims)))


@implements(np.min, np.amin)
def min(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return _min(a, (_axes(a, axis), int(keepdims)))


@implements(np.mean)
def mean(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    if dtype is None and a.dtype == np.float16:  # its sums overflow at 65504
        return mean(a, axis, np.float32, keepdims=keepdims).astype(a.dtype)
    return sum(a, axis, _real(dtype, "mean"), keepdims=keepdims) / float(_count(a, axis))


@implements(np.var)
def var(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: float = 0
) -> Array:
    if ddof and correction:
        raise ValueError("ddof and correction are two names for one option. Give only one")
    a = _cast(a, _real(dtype, "var"))
    squares = np.square(a - mean(a, axis, keepdims=True))
    freedom = float(_count(a, axis) - ddof - correction)
    return sum(squares, axis, keepdims=keepdims) / (freedom if freedom > 0 else 0.0)


@implements(np.std)
def std(
    a: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False, correction: float = 0
) -> Array:
    return _root(var(a, axis, _real(dtype, "std"), ddof=ddof, keepdims=keepdims, correction=correction))


@implements(np.prod)
def prod(a: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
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
    return _cumsum(a.ravel() if axis is None or not a.ndim else a, axis or 0)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x, axes = as_float(x), _axes(x, axis)
    rank = len(axes)
    if ord is None or (ord, rank) in ((2, 1), ("fro", 2)):
        return _root(sum(np.square(x), axis, keepdims=keepdims))
    if rank == 2 and ord in (1, -1, np.inf, -np.inf):  # the largest or smallest sum of a column, or of a row
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        sums = sum(abs(x), summed, keepdims=True)
        return _drop((max if ord > 0 else min)(sums, compared, keepdims=True), axes, keepdims)
    if rank != 1 or isinstance(ord, str) or not (ord >= 1 or ord == -np.inf):
        refuse(f"numpy.linalg.norm with ord={ord!r} over {rank} axes")
    if np.isinf(ord):
        return (max if ord > 0 else min)(abs(x), axis, keepdims=keepdims)
    return _root(sum(abs(x) ** float(ord), axis, keepdims=keepdims), float(ord))


def _peak(x: Array, axis: Any) -> Array:
    """A constant to subtract before `exp`, so that it cannot overflow."""
    if 0 in x.shape:
        return x.dtype.type(0)
    peak = detach(x).max(axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """log(sum(exp(x))) over `axis` (by default all axes, as in `np.sum`), without overflow."""
    x = as_float(x)
    peak = _peak(x, axis)
    with np.errstate(divide="ignore"):  # all -inf gives -inf
        return _drop(np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak, _axes(x, axis), keepdims)


def softmax(x: Array, axis: Any = -1) -> Array:
    """exp(x), scaled to sum to 1 along `axis`, without overflow. The shape is x's."""
    x = as_float(x)
    e = np.exp(x - _peak(x, axis))
    return e / e.sum(axis, keepdims=True)


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """log(softmax(x)), accurate for very unlikely entries too. The shape is x's."""
    x = as_float(x)
    x = x - _peak(x, axis)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))
