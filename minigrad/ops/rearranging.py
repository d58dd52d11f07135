"""Functions that are indexing in disguise, and so need no rules of their own.

Where it can, each uses slices, broadcasting and `concatenate`, which compile to plainer loops than indexing by arrays.
"""

import operator
from typing import Literal, get_args

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.engine.arraylike import NUMPY, Array, Axis, Ints, as_array
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import as_view, blank, implements
from minigrad.ops.indexing import Index, along, in_each_row, in_range, place, sliced, subscript
from minigrad.ops.shapes import flat_if_none, with_ndim

PadMode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


NUMPY[np.flipud] = lambda m: flip(m, 0)
NUMPY[np.fliplr] = lambda m: flip(m, 1)


@implements(np.rot90)
def rot90(m: Array, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    first, second = normalize_axis_tuple(axes, m.ndim)
    for _ in range(k % 4):
        m = flip(m, second).swapaxes(first, second)
    return m


@implements(np.roll)
def roll(a: Array, shift: Ints, axis: Ints | None = None) -> Array:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for by, k in np.broadcast(shift, axis):
        k = normalize_axis_index(int(k), a.ndim)
        if a.shape[k] and (cut := -int(by) % a.shape[k]):
            a = np.concatenate([sliced(a, k, cut, None), sliced(a, k, None, cut)], k)
    return a


@implements(np.tile)
def tile(A: Array, reps: Ints) -> Array:
    counts = [operator.index(r) for r in np.ravel(reps)]
    A = with_ndim(A, len(counts))
    pairs = [*zip([1] * (A.ndim - len(counts)) + counts, A.shape)]
    spaced = A[(None, slice(None)) * A.ndim]
    return np.broadcast_to(spaced, [n for pair in pairs for n in pair]).reshape([r * n for r, n in pairs])


@implements(np.repeat)
def repeat(a: Array, repeats: Ints, axis: int | None = None) -> Array:
    a, axis = flat_if_none(a, axis)
    counts, before, n, after = np.asarray(repeats), a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if counts.size != 1:
        return take(a, np.repeat(np.arange(n), counts), axis)
    times = int(counts.item())
    return np.broadcast_to(np.expand_dims(a, axis + 1), (*before, n, times, *after)).reshape(*before, n * times, *after)


@implements(np.take)
def take(a: Array, indices: Array, axis: int | None = None, *, mode: str = "raise") -> Array:
    a, axis = flat_if_none(a, axis)
    ids = as_array(indices)
    if ids.dtype == bool:  # here they are the numbers 0 and 1, and not a mask
        ids = ids.astype(np.intp)
    return a[along(axis, in_range(ids, a.shape[axis], mode))]


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_if_none(arr, axis)
    indices = as_array(indices)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        got = f"{indices.dtype} of shape {indices.shape}"
        raise ValueError(f"take_along_axis needs integer indices with {arr.ndim} axes, got {got}")
    return subscript(arr, in_each_row(arr.shape, axis, indices))  # a plain array's own indexing takes no traced ids


def _pick(a: Array, ids: np.ndarray, axis: int) -> Array:
    """`take` for known positions, as a slice or a broadcast if they are evenly spaced."""
    steps = set(np.diff(ids).tolist()) or {1}
    if len(steps) > 1 or not len(ids):
        return take(a, ids, axis) if len(ids) else sliced(a, axis, 0, 0)
    first, step = int(ids[0]), steps.pop()
    if step == 0:
        return repeat(sliced(a, axis, first, first + 1), len(ids), axis)
    stop = first + step * len(ids)
    return sliced(a, axis, first, None if stop < 0 else stop, step)


@implements(np.delete)
def delete(arr: Array, obj: Ints | slice, axis: int | None = None) -> Array:
    arr, axis = flat_if_none(arr, axis)
    return _pick(arr, np.delete(np.arange(arr.shape[axis]), obj), axis)


@implements(np.insert)
def insert(arr: Array, obj: Ints | slice, values: Array, axis: int | None = None) -> Array:
    """NumPy inserts the elements' numbers, which shows where each element goes."""
    arr, axis = flat_if_none(arr, axis)
    values, obj = as_array(values).astype(arr.dtype), obj if isinstance(obj, slice) else np.asarray(obj).tolist()
    old, new = (np.arange(x.size).reshape(x.shape) for x in (arr, values))
    return np.concatenate([arr, values], None)[np.insert(old, obj, new + arr.size, axis)]


@implements(np.pad)
def pad(array: Array, pad_width: Array, mode: PadMode = "constant", *, constant_values: Array = 0) -> Array:
    if mode not in get_args(PadMode):
        raise Unsupported(f"numpy.pad with mode={mode!r}", f"Use one of {get_args(PadMode)}")
    framed = np.pad(np.ones((1,) * array.ndim, bool), pad_width)  # NumPy reads the many forms of pad_width
    widths = [(int(i), n - 1 - int(i)) for i, n in zip(np.argwhere(framed)[0], framed.shape)]
    if mode == "constant":
        return _padded_with(array, widths, constant_values)
    if np.any(constant_values):
        raise ValueError(f"constant_values has no meaning for numpy.pad with mode={mode!r}")
    for axis, (before, after) in enumerate(widths):
        if before or after:
            ids = np.pad(np.arange(array.shape[axis]), (before, after), mode)
            borders = _pick(array, ids[:before], axis), _pick(array, ids[len(ids) - after :], axis)
            array = np.concatenate([borders[0], array, borders[1]], axis)
    return array


def _padded_with(array: Array, widths: list[tuple[int, int]], values: Array) -> Array:
    values = as_array(values).astype(array.dtype)
    if isinstance(values, np.ndarray) and not values.any():
        inside = Index(slice(before, before + n) for (before, _), n in zip(widths, array.shape))
        return place(array, indices=(inside,), shape=tuple(n + sum(w) for w, n in zip(widths, array.shape)))
    values = np.broadcast_to(values, (array.ndim, 2))
    for axis, width in enumerate(widths):
        shapes = [(*array.shape[:axis], n, *array.shape[axis + 1 :]) for n in width]
        before, after = (np.broadcast_to(values[axis, side], shapes[side]) for side in (0, 1))
        array = np.concatenate([before, array, after], axis)
    return array


@implements(sliding_window_view)
def windows(x: Array, window_shape: Ints, axis: Axis = None) -> Array:
    sliding_window_view(blank(x.shape), window_shape, axis)  # NumPy checks the sizes
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    widths = np.ravel(window_shape).tolist()

    def stacked(x: Array) -> Array:
        for k, width in zip(axes, widths):
            count = x.shape[k] - width + 1
            x = np.stack([sliced(x, k, start, start + count) for start in range(width)], -1)
        return x

    return as_view(x, lambda x: sliding_window_view(x, widths, tuple(axes)), stacked)
