"""Joining arrays and splitting them. One op, `concatenate`, does all the joining, and slices do the splitting."""

import operator
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.engine.arraylike import Array, Ints, as_array
from minigrad.engine.memory import Take, view_of
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.ops.define import all_batched, if_numpy_has, implements, in_common_dtype, rules
from minigrad.ops.indexing import Index, along, getitem
from minigrad.ops.shapes import with_ndim
from minigrad.tree import Nest, leaves


def _joined_type(*parts: ArrayType, axis: int, cuts: Sequence[int]) -> ArrayType:
    (rest,) = {x.shape[:axis] + x.shape[axis + 1 :] for x in parts}
    return ArrayType((*rest[:axis], cuts[-1], *rest[axis:]), parts[0].dtype)


_concatenate: Op = Op(  # part k lies from cuts[k] to cuts[k + 1], and all have one dtype
    "concatenate",
    lambda *parts, axis, cuts: np.concatenate(parts, axis),
    rules(lambda g, position, axis, cuts: g[along(axis, slice(cuts[position], cuts[position + 1]))]),
    Kind.MOVES,
    variadic=True,
    infer=_joined_type,
    batch=lambda batched, *parts, axis, cuts: _concatenate(*all_batched(batched, parts), axis=axis + 1, cuts=cuts),
)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    arrays = [as_array(x).ravel() if axis is None else as_array(x) for x in arrays]
    axis = normalize_axis_index(axis or 0, arrays[0].ndim)
    shapes = {x.shape for x in arrays}
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise ValueError(f"concatenate needs shapes that differ only along axis {axis}, got {sorted(shapes)}")
    cuts = tuple(accumulate([x.shape[axis] for x in arrays], initial=0))
    return _concatenate(*in_common_dtype(*arrays), axis=axis, cuts=cuts)


@implements(np.stack)
def stack(arrays: Sequence[Array], axis: int = 0) -> Array:
    arrays = [as_array(x) for x in arrays]
    shapes = {x.shape for x in arrays}
    if len(shapes) != 1:
        raise ValueError(f"stack needs arrays of one shape, got {sorted(shapes)}")
    (shape,) = shapes
    axis = normalize_axis_index(axis, len(shape) + 1)
    if axis == len(shape):
        arrays = [x.reshape((*shape, 1)) for x in arrays]
    return concatenate(arrays, axis).reshape((*shape[:axis], len(arrays), *shape[axis:]))


@implements(np.hstack)
def hstack(tup: Sequence[Array]) -> Array:
    arrays = [with_ndim(x, 1) for x in tup]
    return concatenate(arrays, 0 if arrays[0].ndim == 1 else 1)


@implements(np.vstack)
def vstack(tup: Sequence[Array]) -> Array:
    return concatenate([with_ndim(x, 2) for x in tup], 0)


@implements(np.dstack)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate([np.atleast_3d(as_array(x)) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([x.reshape(x.size, 1) if x.ndim < 2 else x for x in map(as_array, tup)], 1)


@implements(np.append)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Nest) -> Array:
    """The innermost lists are joined along the last axis, those around them along the one before, and so on."""
    ndim = max(_depth(arrays), *map(np.ndim, leaves(arrays)))

    def joined(part: Nest) -> Array:
        return concatenate([*map(joined, part)], -_depth(part)) if isinstance(part, list) else with_ndim(part, ndim)

    return joined(arrays)


def _depth(blocks: Nest) -> int:
    if not isinstance(blocks, list):
        return 0
    depths = set(map(_depth, blocks))
    if len(depths) != 1:
        raise ValueError("numpy.block needs lists that are nested to one depth, and not empty")
    return 1 + depths.pop()


@implements(np.array_split)
def array_split(ary: Array, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    shape = ary.shape
    axis = normalize_axis_index(axis, len(shape))
    return [view_of(ary, take) for take in _parts(shape[axis], _count_or_cuts(indices_or_sections), axis)]


def _count_or_cuts(given: Array) -> float | tuple[int, ...]:
    return float(given) if type(given) is int or not np.ndim(given) else tuple(map(operator.index, given))


@lru_cache(1024)  # a cell splits its gates alike at every step
def _parts(length: int, count_or_cuts: float | tuple[int, ...], axis: int) -> list[Take]:
    if isinstance(count_or_cuts, tuple):
        cuts = [0, *count_or_cuts, length]
    elif count_or_cuts >= 1 and count_or_cuts.is_integer():
        size, larger = divmod(length, int(count_or_cuts))  # the first parts have one element more
        cuts = [k * size + min(k, larger) for k in range(int(count_or_cuts) + 1)]
    else:
        raise ValueError(f"cannot split an array into {count_or_cuts:g} parts")
    return [partial(getitem, index=Index(along(axis, slice(start, stop)))) for start, stop in pairwise(cuts)]


@implements(np.split)
def split(ary: Array, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    parts, count = array_split(ary, indices_or_sections, axis), _count_or_cuts(indices_or_sections)
    if not isinstance(count, tuple) and ary.shape[axis] % count:
        raise ValueError(f"cannot split axis {axis} of shape {ary.shape} into {count:g} equal parts")
    return parts


@implements(np.hsplit)
def hsplit(ary: Array, indices_or_sections: Ints) -> list[Array]:
    return split(ary, indices_or_sections, 1 if ary.ndim > 1 else 0)


@implements(np.vsplit)
def vsplit(ary: Array, indices_or_sections: Ints) -> list[Array]:
    if ary.ndim < 2:
        raise ValueError(f"vsplit needs at least two axes, got shape {ary.shape}")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit)
def dsplit(ary: Array, indices_or_sections: Ints) -> list[Array]:
    return split(ary, indices_or_sections, normalize_axis_index(2, ary.ndim))


@implements(*if_numpy_has("unstack"))
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[along(axis, i)] for i in range(x.shape[axis]))
