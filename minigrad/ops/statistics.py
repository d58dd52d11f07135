"""Means, spreads and quantiles. All are made of other ops."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import Array, Axis, as_array
from minigrad.engine.levels import Box
from minigrad.engine.refusals import Unsupported
from minigrad.engine.tensor import value_of
from minigrad.ops.define import as_float, cast, implements
from minigrad.ops.norms import root
from minigrad.ops.reductions import as_rows, axes_of, count
from minigrad.ops.shapes import with_ndim


def _floating(a: Array, dtype: DTypeLike | None, caller: str) -> Array:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise Unsupported(f"numpy.{caller} with dtype={np.dtype(dtype)}", "Use a floating-point dtype")
    return as_float(cast(a, dtype))


@implements(np.mean)
def mean(
    a: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False, where: Array = True
) -> Array:
    if dtype is None and a.dtype == np.float16:  # its sums overflow at 65504
        return mean(a, axis, np.float32, keepdims=keepdims, where=where).astype(a.dtype)
    a = _floating(a, dtype, "mean")
    if where is True:
        return a.sum(axis, keepdims=keepdims) / float(count(a, axis))
    counts = np.sum(np.broadcast_to(where, a.shape), axis, a.dtype, keepdims=keepdims)
    return np.sum(a, axis, keepdims=keepdims, where=where) / counts


@implements(np.nansum)
def nansum(a: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    return np.sum(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@implements(np.nanmean)
def nanmean(a: Array, axis: Axis = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Array:
    return mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a))


@implements(np.average)
def average(a: Array, axis: Axis = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = as_float(a), as_array(weights)
    if weights.shape != a.shape:  # then they lie along the axes that are averaged
        axes = axes_of(a, axis)
        if axis is None or weights.shape != tuple(a.shape[i] for i in axes):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape} with axis={axis}")
        weights = np.moveaxis(with_ndim(weights, a.ndim), range(-len(axes), 0), axes)
    weights = weights.astype(np.result_type(a.dtype, weights.dtype))
    total = np.sum(weights, axis, keepdims=keepdims)
    if not isinstance(known := value_of(total), Box) and np.any(known == 0):  # under `jit` or `vmap`, it gives NaN
        raise ZeroDivisionError("the weights sum to zero, so they cannot be normalized")
    return np.sum(a * weights, axis, keepdims=keepdims) / total


@implements(np.var)
def var(
    a: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Array:
    if ddof and correction:
        raise ValueError("ddof and correction are two names for one option. Give only one")
    a = _floating(a, dtype, "var")
    squares = np.square(a - mean(a, axis, keepdims=True))
    return squares.sum(axis, keepdims=keepdims) / float(max(count(a, axis) - ddof - correction, 0))


@implements(np.std)
def std(
    a: Array,
    axis: Axis = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float = 0,
) -> Array:
    return root(var(_floating(a, dtype, "std"), axis, ddof=ddof, keepdims=keepdims, correction=correction))


@implements(np.cov)
def cov(m: Array, y: Array = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    def variables(x: Array) -> Array:
        if x.ndim > 2:
            raise ValueError(f"numpy.cov needs at most two axes, got shape {x.shape}")
        return (with_ndim(x, 2) if rowvar or x.ndim < 2 else x.T).astype(np.float64)

    rows = np.concatenate([variables(as_array(x)) for x in (m, y) if x is not None])
    centred = rows - mean(rows, 1, keepdims=True)
    freedom = rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof)
    return np.squeeze(centred @ centred.T / float(max(freedom, 0)))


@implements(np.ptp)
def ptp(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)


@implements(np.quantile)
def quantile(a: Array, q: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Interpolates between the two nearest of the sorted elements."""
    a, fractions = as_array(a), np.asarray(q, float)
    if not np.all((fractions >= 0) & (fractions <= 1)):
        raise ValueError("quantiles must lie from 0 to 1, and percentiles from 0 to 100")
    if not count(a, axis):
        raise ValueError(f"an array of shape {a.shape} has no elements to take a quantile of")
    a = cast(a, np.quantile(np.zeros(1, a.dtype), q).dtype)  # NumPy's rule for this has changed between its versions
    ordered = np.sort(as_rows(a, axes_of(a, axis), keepdims))

    def at(fraction: float) -> Array:
        below, part = divmod(fraction * (ordered.shape[-1] - 1), 1)
        low = ordered[..., int(below)]
        return low * (1 - part) + ordered[..., int(below) + 1] * part if part else low

    found = np.stack([*map(at, fractions.ravel().tolist())]).reshape(fractions.shape + ordered.shape[:-1])
    return np.where(np.isnan(ordered[..., -1]), ordered[..., -1], found)  # a NaN is sorted last, and spoils its row


@implements(np.percentile)
def percentile(a: Array, q: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    result = quantile(a, (q if isinstance(q, (int, float)) else np.asarray(q)) / 100, axis, keepdims=keepdims)
    return cast(result, np.percentile(np.zeros(1, as_array(a).dtype), q).dtype)


@implements(np.median)
def median(a: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    return quantile(a, 0.5, axis, keepdims=keepdims)
