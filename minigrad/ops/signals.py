"""Functions of sampled curves: differences, integrals, convolution, interpolation and polynomials."""

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.engine.arraylike import Array, Axis, as_array, as_operand
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import as_float, implements
from minigrad.ops.indexing import sliced, subscript
from minigrad.ops.reductions import axes_of
from minigrad.ops.shapes import with_ndim


@implements(np.diff)
def diff(a: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None) -> Array:
    if n < 0:
        raise ValueError(f"the order of a difference cannot be negative, got {n}")
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [as_array(x) for x in (prepend, a, append) if x is not None]
        a = np.concatenate([x if x.ndim else np.broadcast_to(x, edge) for x in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(sliced(a, axis, 1, None), sliced(a, axis, None, -1))
    return a


@implements(np.gradient)
def gradient(f: Array, *varargs: Array, axis: Axis = None) -> Array:
    """Central differences inside, and one-sided ones at the two ends. `varargs` are the spacings."""
    f, axes = as_float(f), axes_of(f, axis)
    if any(map(np.ndim, varargs)):
        raise Unsupported("numpy.gradient with coordinates", "Give one spacing for each axis, or use numpy.diff")
    if len(varargs) not in (0, 1, len(axes)) or any(f.shape[k] < 2 for k in axes):
        raise ValueError(f"numpy.gradient needs two elements and a spacing along each of axes {axes} of {f.shape}")
    slopes = []
    for k, spacing in zip(axes, (varargs or (1,)) * len(axes)):
        first, last = diff(sliced(f, k, None, 2), 1, k), diff(sliced(f, k, -2, None), 1, k)
        inside = (sliced(f, k, 2, None) - sliced(f, k, None, -2)) / 2
        slopes.append((np.concatenate([first, inside, last], k) / spacing).astype(f.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y = as_array(y)
    k = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = as_array(x)
        dx = diff(x)[(..., *[None] * (y.ndim - 1 - k))] if x.ndim == 1 else diff(x, axis=axis)
    return np.sum(dx * (sliced(y, k, 1, None) + sliced(y, k, None, -1)) / 2.0, axis)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    kernel, signal = sorted([with_ndim(v, 1), with_ndim(a, 1)], key=len)
    if signal.ndim != 1 or kernel.ndim != 1 or not len(kernel):
        raise ValueError(f"expected two vectors that are not empty, got shapes {signal.shape} and {kernel.shape}")
    n = len(kernel)
    widths = {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}
    if mode not in widths:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', got {mode!r}")
    windows = sliding_window_view(np.pad(signal, widths[mode]), n)
    if kernel.dtype.kind != "f" or mode == "valid":
        return windows @ kernel[::-1]
    # NumPy has no padding, so an infinity or NaN in the kernel must not meet it. Only the windows at the ends hold any.
    before, after = widths[mode]
    inside = sliding_window_view(np.pad(np.ones(len(signal), bool), widths[mode]), n)
    start, end = slice(before), slice(len(windows) - after, None)
    first, last = (np.sum(windows[part] * np.where(inside[part], kernel[::-1], 0), 1) for part in (start, end))
    return np.concatenate([first, windows[before : end.start] @ kernel[::-1], last])


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = as_array(a), as_array(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


@implements(np.interp)
def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (as_array(array).astype(np.float64) for array in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError(f"xp and fp must be vectors of one length, got shapes {xp.shape} and {fp.shape}")
    above = np.minimum(np.searchsorted(xp, x, "right"), len(xp) - 1)
    below = np.maximum(above - 1, 0)
    x0, x1, y0, y1 = (subscript(points, ids) for points in (xp, fp) for ids in (below, above))
    slope = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)
    y = y0 + slope * (x - x0)
    # Beside an infinite value that line can be NaN. NumPy then takes the point itself, or comes from the other side.
    mended = np.where((x == x0) | ((y0 == y1) & ~np.isnan(x)), y0, y1 + slope * (x - x1))
    y = np.where(x == xp[-1], fp[-1], np.where(np.isnan(y), mended, y))
    y = np.where(x < xp[0], fp[0] if left is None else left, y)
    return np.where(x > xp[-1], fp[-1] if right is None else right, y)


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    x = as_array(x)
    y = np.zeros_like(x)
    for coefficient in as_array(p):
        y = y * x + coefficient
    return y


@implements(np.linspace)
def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True, *, axis: int = 0) -> Array:
    start, stop = as_operand(start), as_operand(stop)
    span = as_float(stop - start)
    fractions = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape((num,) + (1,) * span.ndim)
    return np.moveaxis(np.where(fractions == 1, stop, start + fractions * span), 0, axis)
