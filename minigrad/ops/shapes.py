"""Ops that change an array's shape, or the order of its axes."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from minigrad.engine.arraylike import NUMPY, Array, Axis, Function, Ints, Shape, as_array
from minigrad.engine.memory import view_of
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import Batched, as_view, blank, implements, rules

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


def _axis_numbers(a: Array) -> np.ndarray:
    """An empty array of shape (0, 1, 2, ...): NumPy rearranges it, and its shape then is the permutation."""
    return np.empty(range(a.ndim))


@implements(np.reshape)
def reshape(
    a: Array, shape: Ints | None = None, order: str = "C", *, newshape: Ints | None = None, copy: bool | None = None
) -> Array:
    shape = newshape if shape is None else shape  # its name before NumPy 2.1
    if shape is None:
        raise TypeError("numpy.reshape needs a shape")
    if copy:
        return np.copy(reshape(a, shape, order))
    if order == "F":
        return reshape(a.T, tuple(np.ravel(shape).astype(int)[::-1])).T
    if order != "C":
        raise Unsupported(f"numpy.reshape or ravel with order={order!r}", 'Use "C" or "F"')
    return view_of(a, partial(_reshape, shape=blank(a.shape).reshape(shape).shape))


@implements(np.ravel)
def ravel(a: Array, order: str = "C") -> Array:
    """Unlike `reshape`, it gives a view only of elements that lie side by side."""
    if order != "C":
        return ravel(a.T) if order == "F" else reshape(a, -1, order)
    return as_view(a, np.ravel, partial(_reshape, shape=(a.size,)))


@implements(np.transpose)
def transpose(a: Array, axes: Ints | None = None) -> Array:
    order = tuple(range(a.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"transpose needs an order for all {a.ndim} axes, got {axes}")
    return view_of(a, partial(_transpose, axes=order))


@implements(np.swapaxes)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    return view_of(a, partial(_transpose, axes=_axis_numbers(a).swapaxes(axis1, axis2).shape))


@implements(np.moveaxis)
def moveaxis(a: Array, source: Ints, destination: Ints) -> Array:
    return view_of(a, partial(_transpose, axes=np.moveaxis(_axis_numbers(a), source, destination).shape))


@implements(np.expand_dims)
def expand_dims(a: Array, axis: Ints) -> Array:
    return view_of(a, partial(_reshape, shape=np.expand_dims(blank(a.shape), axis).shape))


@implements(np.squeeze)
def squeeze(a: Array, axis: Axis = None) -> Array:
    return view_of(a, partial(_reshape, shape=blank(a.shape).squeeze(axis).shape))


@implements(np.broadcast_to)
def broadcast_to(array: Array, shape: Ints) -> Array:
    return view_of(array, partial(_broadcast_to, shape=np.broadcast_to(blank(array.shape), shape).shape))


@implements(np.rollaxis)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return view_of(a, partial(_transpose, axes=np.rollaxis(_axis_numbers(a), axis, start).shape))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Array) -> tuple[Array, ...]:
    arrays = [*map(as_array, args)]
    shape = np.broadcast_shapes(*[x.shape for x in arrays])
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in arrays)


@implements(np.meshgrid)
def meshgrid(
    *xi: Array, copy: bool = True, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> Sequence[Array]:
    lines = [*map(as_array, xi)]
    layouts = np.meshgrid(*[blank(x.shape) for x in lines], sparse=True, indexing=indexing)
    grids = tuple(x.reshape(layout.shape) for x, layout in zip(lines, layouts))
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(map(np.copy, grids)) if copy else grids


def _adding_axes(function: Function) -> Function:
    def at_least(*arrays: Array) -> Array:
        results = tuple(x.reshape(function(blank(x.shape)).shape) for x in map(as_array, arrays))
        return results[0] if len(results) == 1 else results

    return at_least


NUMPY.update({function: _adding_axes(function) for function in (np.atleast_1d, np.atleast_2d, np.atleast_3d)})


def with_ndim(a: Array, ndim: int) -> Array:
    """a with axes of size 1 in front, if it has fewer axes than this."""
    a = as_array(a)
    return a if a.ndim >= ndim else a.reshape((1,) * (ndim - a.ndim) + a.shape)


def flat_if_none(a: Array, axis: int | None) -> tuple[Array, int]:
    """The array and the axis, counted from 0, for a function that flattens its argument when `axis` is None."""
    a = with_ndim(a, 1)
    return (a.ravel(), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
