"""Ops that change an array's shape, and that join arrays."""

import operator
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import Array, Shape, Unsupported, as_array
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.ops.define import Batched, all_batched, blank, implements, rules
from minigrad.ops.indexing import Index, along, getitem

_reshape: Op = Op(
    "reshape",
    lambda x, shape: x.reshape(shape),
    rules(lambda g, x_shape: g.reshape(x_shape)),
    Kind.MOVES,
    infer=lambda x, shape: ArrayType(shape, x.dtype),
    batch=lambda _, x, shape: _reshape(x, shape=(len(x), *shape)),
)
_transpose: Op = Op(
    "transpose",
    lambda x, axes: x.transpose(axes),
    rules(lambda g, axes: g.transpose(tuple(map(axes.index, range(len(axes)))))),
    Kind.MOVES,
    infer=lambda x, axes: ArrayType(tuple(x.shape[i] for i in axes), x.dtype),
    batch=lambda _, x, axes: _transpose(x, axes=(0, *[i + 1 for i in axes])),
)


def _broadcast_batch(_: Batched, x: Array, shape: Shape) -> Array:
    padded = x.reshape((len(x),) + (1,) * (len(shape) + 1 - x.ndim) + x.shape[1:])
    return _broadcast_to(padded, shape=(len(x), *shape))


_broadcast_to: Op = Op(
    "broadcast_to",
    np.broadcast_to,
    rules(lambda g: g),  # the backward pass sums over whatever was broadcast, for any op
    Kind.MOVES,
    infer=lambda x, shape: ArrayType(shape, x.dtype),
    batch=_broadcast_batch,
)


def _joined_type(*parts: ArrayType, axis: int, cuts: Sequence[int]) -> ArrayType:
    (rest,) = {x.shape[:axis] + x.shape[axis + 1 :] for x in parts}
    return ArrayType((*rest[:axis], cuts[-1], *rest[axis:]), parts[0].dtype)


_concatenate: Op = Op(  # part k lies from cuts[k] to cuts[k + 1], and all have one dtype
    "concatenate",
    lambda *parts, axis, cuts: np.concatenate(parts, axis),
    rules(lambda g, position, axis, cuts: getitem(g, index=Index(along(axis, slice(*cuts[position : position + 2]))))),
    Kind.MOVES,
    variadic=True,
    infer=_joined_type,
    batch=lambda batched, *parts, axis, cuts: _concatenate(*all_batched(batched, parts), axis=axis + 1, cuts=cuts),
)


def _axis_numbers(a: Array) -> np.ndarray:
    """An empty array of shape (0, 1, 2, ...): NumPy rearranges it, and its shape then is the permutation."""
    return np.empty(range(a.ndim))


@implements(np.reshape)
def reshape(a: Array, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: Any = None) -> Array:
    shape = newshape if shape is None else shape  # its name before NumPy 2.1
    if order == "F":
        return reshape(a.T, tuple(np.ravel(shape).astype(int)[::-1])).T
    if order != "C":
        raise Unsupported(f"numpy.reshape or ravel with order={order!r}")
    shape = blank(a.shape).reshape(shape).shape
    return _reshape(a, shape=shape)


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    return reshape(a, -1, order)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    return _transpose(a, axes=tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    return _transpose(a, axes=_axis_numbers(a).swapaxes(axis1, axis2).shape)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    return _transpose(a, axes=np.moveaxis(_axis_numbers(a), source, destination).shape)


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Any) -> Array:
    return _reshape(a, shape=np.expand_dims(blank(a.shape), axis).shape)


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    return _reshape(a, shape=blank(a.shape).squeeze(axis).shape)


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Any) -> Array:
    return _broadcast_to(array, shape=np.broadcast_to(blank(array.shape), shape).shape)


@implements(np.tile)
def tile(A: Array, reps: Any) -> Array:
    reps = [operator.index(r) for r in np.ravel(reps)]
    pairs = list(zip([1] * (A.ndim - len(reps)) + reps, [1] * (len(reps) - A.ndim) + list(A.shape)))
    spaced = A.reshape([m for _, n in pairs for m in (1, n)])
    return np.broadcast_to(spaced, [m for pair in pairs for m in pair]).reshape([r * n for r, n in pairs])


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    arrays = [as_array(x).ravel() if axis is None else as_array(x) for x in arrays]
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    shapes = {x.shape for x in arrays}
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"concatenate needs shapes that differ only along axis {axis}, got {sorted(shapes)}")
    dtype = np.result_type(*{x.dtype for x in arrays})
    cuts = tuple(accumulate([x.shape[axis] for x in arrays], initial=0))
    return _concatenate(*[x if x.dtype == dtype else x.astype(dtype) for x in arrays], axis=axis, cuts=cuts)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    arrays = [as_array(x) for x in arrays]
    shape = arrays[0].shape
    if any(x.shape != shape for x in arrays):
        raise ValueError(f"stack needs arrays of one shape, got {sorted({x.shape for x in arrays})}")
    axis = normalize_axis_index(axis, len(shape) + 1)
    return concatenate([x.reshape((*shape[:axis], 1, *shape[axis:])) for x in arrays], axis)


def _at_least(ndim: int, arrays: Sequence[Array]) -> list[Array]:
    return [x if x.ndim >= ndim else x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in map(as_array, arrays)]


@implements(np.hstack)
def hstack(tup: Sequence[Array]) -> Array:
    arrays = _at_least(1, tup)
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements(np.vstack)
def vstack(tup: Sequence[Array]) -> Array:
    return concatenate(_at_least(2, tup), 0)
