"""Indexing, and the ops that are indexing in disguise."""

from operator import getitem
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import NUMPY, Array, refuse
from minigrad.engine.sums import Sum, scatter
from minigrad.engine.tensor import value_of
from minigrad.ops.define import as_array, builtin, implements
from minigrad.ops.shapes import along

NUMPY[getitem] = builtin(getitem, lambda g, out, x, index: Sum(None, (index, g)), kind="linear")


def _flat_if_none(a: Array, axis: int | None) -> tuple[Array, int]:
    a = as_array(a)
    return (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


@implements(np.flip)
def flip(m: Array, axis: Any = None) -> Array:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@implements(np.repeat)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, axis = _flat_if_none(a if np.ndim(a) else a.ravel(), axis)
    return a[along(axis, np.repeat(np.arange(a.shape[axis]), value_of(repeats)))]


@implements(np.take_along_axis)
def take_along_axis(arr: Array, indices: Any, axis: int | None = -1) -> Array:
    arr, axis = _flat_if_none(arr, axis)
    indices = np.asarray(indices)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with {arr.ndim} axes, got {indices.dtype} {indices.shape}"
        )
    grid = np.indices([1 if i == axis else n for i, n in enumerate(arr.shape)], sparse=True)
    return arr[(*grid[:axis], indices, *grid[axis + 1 :])]


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        refuse(f"numpy.pad with mode={mode!r}")
    if mode != "constant":
        if np.any(constant_values):
            raise ValueError(f"constant_values has no meaning for numpy.pad with mode={mode!r}")
        return array.ravel()[np.pad(np.arange(array.size).reshape(array.shape), pad_width, mode)]
    border = np.pad(np.zeros(array.shape, array.dtype), pad_width, constant_values=constant_values)
    (before,) = np.argwhere(np.pad(np.ones((1,) * array.ndim), pad_width))  # NumPy reads the many forms of pad_width
    inside = tuple(slice(int(a), int(a) + n) for a, n in zip(before, array.shape))
    return scatter(border.shape, array.dtype, (inside,), array) + border


def _unsort(g: Array, out: Array, x: Array) -> Array:
    """Send each gradient back to where its element came from. Equal elements share theirs evenly."""
    ordered = value_of(out)
    repeats = np.zeros(ordered.shape, bool)
    repeats[..., 1:] = ordered[..., 1:] == ordered[..., :-1]
    repeats, g = repeats.ravel(), g.ravel()
    (tied,) = np.nonzero(repeats | np.roll(repeats, -1))
    sources = np.arange(g.size).reshape(ordered.shape)  # where in g each sorted element's gradient is
    places = np.argsort(x) + sources[..., :1]
    if len(tied):  # each run of equal elements gets a mean, after the end of g
        run = np.cumsum(~repeats[tied]) - 1
        sources.flat[tied], sizes = g.size + run, np.bincount(run).astype(g.dtype)
        g = np.concatenate([g, scatter(sizes.shape, g.dtype, (run,), g[tied]) / sizes])
    picks = np.empty(ordered.size, np.intp)
    picks[places] = sources
    return g[picks].reshape(ordered.shape)


_sort = builtin(np.sort, _unsort, kind="linear")


@implements(np.sort)
def sort(a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    a, axis = _flat_if_none(a, axis)
    return _sort(a.swapaxes(axis, -1)).swapaxes(axis, -1)
