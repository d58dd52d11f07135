"""Ops that rearrange, join and split."""

import operator
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import NUMPY, Array, refuse
from minigrad.engine.memory import Part
from minigrad.ops.define import as_array, builtin, implements


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that applies `index` to one axis, counted from 0."""
    return (slice(None),) * axis + (index,)


def _pieces(g: Array, out: Array, axis: int, *arrays: Array) -> list[Array]:
    ends = accumulate([x.shape[axis] for x in arrays], initial=0)
    return [None] + [g[along(axis, slice(a, b))] for a, b in pairwise(ends)]


_reshape = builtin(
    lambda x, shape: x.reshape(shape), lambda g, out, x, _: g.reshape(x.shape), name="reshape", kind="linear"
)
_transpose = builtin(
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: g.transpose(tuple(map(axes.index, range(len(axes))))),
    name="transpose",
    kind="linear",
)
_broadcast_to = builtin(np.broadcast_to, lambda g, out, x, shape: g, kind="linear")
_concatenate = builtin(lambda axis, *xs: np.concatenate(xs, axis), name="concatenate", joint=_pieces, kind="linear")


def _axis_numbers(a: Array) -> np.ndarray:
    """An empty array of shape (0, 1, 2, ...): NumPy rearranges it, and its shape then is the permutation."""
    return np.empty(range(a.ndim))


@implements(np.reshape)
def reshape(a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: Any = None) -> Array:
    shape = newshape if shape is None else shape  # its name before NumPy 2.1
    if order == "F":
        return _reshape(a.T, tuple(np.ravel(shape).astype(int)[::-1])).T
    if order != "C":
        refuse(f"numpy.reshape or ravel with order={order!r}")
    return _reshape(a, shape)


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return _transpose(a, tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    return _transpose(a, _axis_numbers(a).swapaxes(axis1, axis2).shape)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    return _transpose(a, np.moveaxis(_axis_numbers(a), source, destination).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return _reshape(a, np.expand_dims(np.empty(a.shape, []), axis).shape)  # the dtype [] takes no memory


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return _reshape(a, np.empty(a.shape, []).squeeze(axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Array:
    return _broadcast_to(array, shape)


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    reps = [operator.index(r) for r in np.ravel(reps)]
    pairs = list(zip([1] * (A.ndim - len(reps)) + reps, [1] * (len(reps) - A.ndim) + list(A.shape)))
    spaced = A.reshape([m for _, n in pairs for m in (1, n)])
    return np.broadcast_to(spaced, [m for pair in pairs for m in pair]).reshape([r * n for r, n in pairs])


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    arrays = [as_array(x).ravel() if axis is None else as_array(x) for x in arrays]
    return _concatenate(normalize_axis_index(axis or 0, arrays[0].ndim), *arrays)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    arrays = [as_array(x) for x in arrays]
    shape = arrays[0].shape
    if any(x.shape != shape for x in arrays):
        raise ValueError(f"stack needs arrays of one shape, got {sorted({x.shape for x in arrays})}")
    axis = normalize_axis_index(axis, len(shape) + 1)
    if axis == len(shape):
        return _concatenate(axis, *[_reshape(x, (*shape, 1)) for x in arrays])
    return _reshape(_concatenate(axis, *arrays), (*shape[:axis], len(arrays), *shape[axis:]))


def _at_least(ndim: int, arrays: Sequence[Array]) -> list[Array]:
    return [x if x.ndim >= ndim else x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in map(as_array, arrays)]


@implements(np.hstack)
def hstack(tup: Sequence[Array]) -> Array:
    arrays = _at_least(1, tup)
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements(np.vstack)
def vstack(tup: Sequence[Array]) -> Array:
    return concatenate(_at_least(2, tup), 0)


@implements(np.split)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    shape, take = ary.shape, NUMPY[operator.getitem]
    if isinstance(indices_or_sections, int) or np.ndim(indices_or_sections) == 0:
        return [take(ary, part) for part in _equal_parts(shape, float(indices_or_sections), operator.index(axis))]
    axis = normalize_axis_index(axis, len(shape))
    cuts = [0, *map(operator.index, indices_or_sections), shape[axis]]
    return [ary[along(axis, slice(a, b))] for a, b in pairwise(cuts)]


@lru_cache(256)
def _equal_parts(shape: tuple[int, ...], count: float, axis: int) -> tuple[Part, ...]:
    axis = normalize_axis_index(axis, len(shape))
    if count < 1 or shape[axis] % count or not count.is_integer():
        raise ValueError(f"cannot split axis {axis} of shape {shape} into {count:g} equal parts")
    size = shape[axis] // int(count)
    parts = tuple(Part(along(axis, slice(k * size, (k + 1) * size))) for k in range(int(count)))
    siblings = parts[::-1]
    for part in parts:
        part.siblings = siblings
    return parts
