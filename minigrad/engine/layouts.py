"""Which elements of an array a view shows, however it was taken.

NumPy can tell us. A *probe* is an array of bytes that nobody reads, in the shape of the real one. Take the same view of
the probe, and its address and strides say where each of its elements lies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from minigrad.engine.arraylike import Array, Shape


def new_probe(shape: Shape, in_c_order: bool) -> np.ndarray:
    """If the order is not known, it has gaps along each axis, so NumPy copies it wherever some order needs a copy."""
    if in_c_order:
        return np.empty(shape, bool)
    return np.empty((shape[0], *[2 * n for n in shape[1:]], 2), bool)[..., 0][tuple(map(slice, shape))]


class Location(NamedTuple):
    """A part of an array is `whole[at]`, apart from the order of its axes and their grouping."""

    at: tuple[Array, ...]  # an index of integers and slices, or else an array for each axis
    selected: Shape  # the shape of `whole[at]`
    order: tuple[int, ...]  # the axes of that, as the part has them
    shape: Shape  # that of the part

    def read(self, whole: Array) -> Array:
        return _reshaped(_transposed(whole[self.at], self.order), self.shape)

    def arranged(self, part: Array) -> Array:
        """Values for the part, as values for `whole[at]`."""
        part = _reshaped(part, tuple(self.selected[axis] for axis in self.order))
        return _transposed(part, tuple(map(self.order.index, range(len(self.order)))))


def _reshaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else x.reshape(shape)


def _transposed(x: Array, order: tuple[int, ...]) -> Array:
    return x if order == tuple(range(len(order))) else x.transpose(order)


def locate(part: np.ndarray, whole: np.ndarray, ids: Sequence[np.ndarray] = ()) -> Location:
    """Where `part[ids]` lies in the probe `whole`, of which `part` is a view that is not empty."""
    start = part.__array_interface__["data"][0] - whole.__array_interface__["data"][0]
    if not ids and part.size == whole.size and part.flags.c_contiguous:
        return Location((), whole.shape, tuple(range(whole.ndim)), part.shape)
    if not ids and (sliced := _as_slices(part, whole, _coordinates(start, whole))):
        return sliced
    shape = part[tuple(ids)].shape  # this checks the ids too
    rest = np.indices(part.shape[len(ids) :], sparse=True)
    picks = [np.reshape(i.astype(np.intp) % n, i.shape + (1,) * len(rest)) for i, n in zip(ids, part.shape)]
    offsets = start + sum(i * stride for i, stride in zip([*picks, *rest], part.strides))
    return Location(tuple(_coordinates(np.asarray(offsets), whole)), shape, tuple(range(len(shape))), shape)


def _coordinates(offset: Array, whole: np.ndarray) -> list[Array]:
    found = []
    for stride in whole.strides:
        coordinate, offset = divmod(offset, stride)
        found.append(coordinate)
    return found


def _as_slices(part: np.ndarray, whole: np.ndarray, corner: list[int]) -> Location | None:
    """The part by integers and slices, if each of its axes runs along an axis of its own of the whole."""
    index: list[int | slice] = [*corner]
    sizes: dict[int, int] = {}  # by the axes of the whole, in the part's order
    for size, stride in zip(part.shape, part.strides):
        if size == 1:
            continue
        axis = next((k for k in range(whole.ndim) if whole.shape[k] > 1 and stride % whole.strides[k] == 0), None)
        if axis is None or axis in sizes or not stride:
            return None
        step = stride // whole.strides[axis]
        last = corner[axis] + step * (size - 1)
        if not 0 <= last < whole.shape[axis]:
            return None
        stop = last + 1 if step > 0 else last - 1 if last else None
        index[axis], sizes[axis] = slice(corner[axis], stop, step), size
    axes = sorted(sizes)
    return Location(tuple(index), tuple(sizes[axis] for axis in axes), tuple(map(axes.index, sizes)), part.shape)
