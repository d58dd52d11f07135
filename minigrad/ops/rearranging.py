"""Functions that are indexing in disguise. They need no rules of their own."""

import operator
from itertools import pairwise

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import Array, Unsupported, as_array
from minigrad.engine.tensor import value_of
from minigrad.ops.define import implements
from minigrad.ops.indexing import Index, along, getitem, place
from minigrad.ops.reductions import Axis


def flat_if_none(a: Array, axis: int | None) -> tuple[Array, int]:
    a = as_array(a)
    return (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


@implements(np.split)
def split(ary: Array, indices_or_sections: Array, axis: int = 0) -> list[Array]:
    axis = normalize_axis_index(axis, ary.ndim)
    size = ary.shape[axis]
    if np.ndim(indices_or_sections) == 0:
        count = float(indices_or_sections)
        if count < 1 or size % count or not count.is_integer():
            raise ValueError(f"cannot split axis {axis} of shape {ary.shape} into {count:g} equal parts")
        cuts = [k * size // int(count) for k in range(int(count) + 1)]
    else:
        cuts = [0, *map(operator.index, indices_or_sections), size]
    return [getitem(ary, index=Index(along(axis, slice(a, b)))) for a, b in pairwise(cuts)]


@implements(np.flip)
def flip(m: Array, axis: Axis = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@implements(np.roll)
def roll(a: Array, shift: Array, axis: Axis = None) -> Array:
    if axis is None:
        return roll(a.ravel(), int(np.sum(shift)), 0).reshape(a.shape)
    for by, k in np.broadcast(shift, axis):  # type: ignore[arg-type]
        k = normalize_axis_index(int(k), a.ndim)
        if a.shape[k] and (cut := -int(by) % a.shape[k]):
            a = np.concatenate([a[along(k, slice(cut, None))], a[along(k, slice(cut))]], k)
    return a


@implements(np.repeat)
def repeat(a: Array, repeats: Array, axis: int | None = None) -> Array:
    a, axis = flat_if_none(a if np.ndim(a) else a.ravel(), axis)
    return a[along(axis, np.repeat(np.arange(a.shape[axis]), value_of(repeats)))]


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_if_none(arr, axis)
    indices = as_array(indices)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with {arr.ndim} axes, got {indices.dtype} {indices.shape}"
        )
    grid = np.indices([1 if i == axis else n for i, n in enumerate(arr.shape)], sparse=True)
    return arr[(*grid[:axis], indices, *grid[axis + 1 :])]


@implements(np.pad)
def pad(array: Array, pad_width: Array, mode: str = "constant", *, constant_values: Array = 0) -> Array:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise Unsupported(f"numpy.pad with mode={mode!r}")
    if mode != "constant":
        if np.any(constant_values):
            raise ValueError(f"constant_values has no meaning for numpy.pad with mode={mode!r}")
        return array.ravel()[np.pad(np.arange(array.size).reshape(array.shape), pad_width, mode)]  # type: ignore[call-overload]
    border = np.pad(np.zeros(array.shape, array.dtype), pad_width, constant_values=constant_values)
    (before,) = np.argwhere(np.pad(np.ones((1,) * array.ndim), pad_width))  # NumPy reads the many forms of pad_width
    inside = Index(slice(int(a), int(a) + n) for a, n in zip(before, array.shape))
    placed = place(array, indices=(inside,), shape=border.shape)
    return placed + border if border.any() else placed
