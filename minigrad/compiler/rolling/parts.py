"""A part of an array, in one form however it was indexed: `y[t][1:]` and `y[t, 1:, None]` have the same region."""

from collections.abc import Hashable
from typing import NamedTuple

from minigrad.compiler.graphs.graph import Value
from minigrad.engine.arraylike import Array, Shape
from minigrad.ops.indexing import Index, getitem
from minigrad.ops.writing import updated

Region = tuple[range, ...]  # the elements that are taken of each axis. None is empty, and one of length 1 has step 1.


class Part(NamedTuple):
    """A region of `base`, or all of it for None. `shape` is the region's, give or take axes of size 1."""

    base: Value
    region: Region | None
    shape: Shape

    @classmethod
    def whole(cls, value: Value) -> "Part":
        return cls(value, None, value.shape)

    @property
    def extent(self) -> Region:
        return self.region or everything(self.base.shape)

    def narrowed(self, region: Region | None, shape: Shape) -> "Part":
        """A region of this part, given for the axes of `self.shape`."""
        if region is None or region == everything(self.shape):
            return Part(self.base, self.region, shape)
        if self.region is None and self.shape == self.base.shape:
            return Part(self.base, region, shape)
        inner = iter([taken for taken, size in zip(region, self.shape) if size > 1])
        return Part(self.base, tuple([_of(r, next(inner)) if len(r) > 1 else r for r in self.extent]), shape)


def _of(outer: range, inner: range) -> range:
    return spaced(outer[inner.start], len(inner), outer.step * inner.step)


def spaced(start: int, count: int, step: int = 1) -> range:
    return range(start, start + 1) if count == 1 else range(start, start + count * step, step)


def everything(shape: Shape) -> Region:
    return tuple(map(range, shape))


def sizes(region: Region) -> Shape:
    return tuple(map(len, region))


def squeezed(shape: Shape) -> Shape:
    return tuple([size for size in shape if size != 1])


def pattern(region: Region | None) -> Hashable:
    """What stays the same when a region is moved."""
    return region and tuple([(len(r), r.step) for r in region])


def along(region: Region, axis: int, taken: range) -> Region:
    return (*region[:axis], taken, *region[axis + 1 :])


def shifted(taken: range, distance: int) -> range:
    return range(taken.start + distance, taken.stop + distance, taken.step)


def shaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else x.reshape(shape)


def _index(region: Region) -> Index:
    return Index([r.start if len(r) == 1 else slice(r.start, None if r.stop < 0 else r.stop, r.step) for r in region])


def read(x: Array, region: Region | None, shape: Shape) -> Array:
    """The region of x, in this shape."""
    return shaped(x if region is None or region == everything(x.shape) else getitem(x, index=_index(region)), shape)


def written(x: Array, region: Region, value: Array) -> Array:
    """x, with the value in this region."""
    if region == everything(x.shape):
        return shaped(value, x.shape)
    return updated(x, shaped(value, squeezed(sizes(region))), index=_index(region))
