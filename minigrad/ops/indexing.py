"""Indexing. It has two ops, and each has a reverse, which is its rule:

`getitem` is `x[2, 1:, None]`, by integers and slices. Its reverse, `place`, adds values into zeros at such indices.
`gather` is `x[rows, columns]`, by arrays, on the first axes. Its reverse, `scatter`, adds values into zeros there.
"""

import operator
from collections.abc import Sequence
from functools import partial, reduce
from math import prod
from types import EllipsisType, NoneType
from typing import Self

import numpy as np

from minigrad import buffers
from minigrad.engine.arraylike import NUMPY, Array, Shape, as_array
from minigrad.engine.copies import snapshot
from minigrad.engine.levels import Box, innermost
from minigrad.engine.memory import contents, current, is_far, is_followed, latest, memory_of, read_from_root, view_of
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.engine.sums import Piece
from minigrad.engine.tensor import value_of
from minigrad.ops.define import Batched, aligned, all_batched, blank, rules
from minigrad.ops.masked import Selection

Part = int | slice | EllipsisType | None
_BASIC = {int, slice, EllipsisType, NoneType}
_INTEGERS = {int}
ALL = slice(None)


class Index(tuple[Part, ...]):
    """An index of only Python integers, slices of them, None and `...`. Unlike a plain tuple of slices, it hashes."""

    __slots__ = ()

    def __hash__(self) -> int:
        return hash(tuple([(part.start, part.stop, part.step) if type(part) is slice else part for part in self]))


def along(axis: int, part: Array) -> tuple[Array, ...]:
    """The index that applies `part` to one axis, counted from 0."""
    return (ALL,) * axis + (part,)


def in_each_row(shape: Shape, axis: int, ids: Array) -> tuple[Array, ...]:
    """The index by which each row along an axis, counted from 0, has ids of its own, as in `take_along_axis`."""
    grid = np.indices([1 if i == axis else n for i, n in enumerate(shape)], sparse=True)
    return (*grid[:axis], ids, *grid[axis + 1 :])


def in_range(ids: Array, size: int, mode: str) -> Array:
    """The ids as the `mode` of `take` and `put` reads them. With "raise", indexing is left to check them."""
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', got {mode!r}")
    return ids % size if mode == "wrap" else np.clip(ids, 0, size - 1) if mode == "clip" else ids


class Sliced(Piece):
    __slots__ = ("index", "values")

    def __init__(self, values: Array, index: Index) -> None:
        self.values, self.index = values, index

    def add_to(self, target: Array) -> bool:
        if isinstance(self.values, Box) and type(target) is np.ndarray:
            return False
        target[self.index] += self.values
        return True

    def with_values(self, values: Array) -> "Sliced":
        return Sliced(values, self.index)

    @classmethod
    def assemble(cls, pieces: Sequence[Self], shape: Shape) -> Array:
        return place(*[piece.values for piece in pieces], indices=tuple(piece.index for piece in pieces), shape=shape)


def _place(*pieces: Array, indices: Sequence[Index], shape: Shape) -> np.ndarray:
    whole = buffers.zeros(shape, pieces[0].dtype)
    for values, index in zip(pieces, indices):
        whole[index] += values
    return whole


def _place_batch(batched: Batched, *pieces: Array, indices: Sequence[Index], shape: Shape) -> Array:
    batches = all_batched(batched, pieces)
    return place(*batches, indices=tuple(Index((ALL, *index)) for index in indices), shape=(len(batches[0]), *shape))


getitem: Op = Op(
    "getitem",
    lambda x, index: x[index],
    rules(lambda g, index: Sliced(g, index)),
    Kind.MOVES,
    infer=lambda x, index: ArrayType(np.shape(blank(x.shape)[index]), x.dtype),
    batch=lambda _, x, index: getitem(x, index=Index((ALL, *index))),
)
place: Op = Op(  # each piece has exactly the shape that its index selects, and all have one dtype
    "place",
    _place,
    rules(lambda g, position, indices: getitem(g, index=indices[position])),
    Kind.MOVES,
    variadic=True,
    infer=lambda *pieces, indices, shape: ArrayType(shape, pieces[0].dtype),
    batch=_place_batch,
)


def sliced(x: Array, axis: int, start: int | None, stop: int | None, step: int | None = None) -> Array:
    """`x[start:stop:step]`, along an axis that is counted from 0."""
    return getitem(x, index=Index(along(axis, slice(start, stop, step))))


class Gathered(Piece):
    __slots__ = ("ids", "values")

    def __init__(self, values: Array, ids: Sequence[Array]) -> None:
        self.values, self.ids = values, ids

    def add_to(self, target: Array) -> bool:
        if isinstance(target, Box):
            np.add.at(target, tuple(self.ids), self.values)
        elif innermost([self.values, *self.ids]):
            return False
        else:
            _add_at(target, self.ids, self.values)
        return True

    def with_values(self, values: Array) -> "Gathered":
        return Gathered(values, self.ids)

    @classmethod
    def assemble(cls, pieces: Sequence[Self], shape: Shape) -> Array:
        return reduce(operator.add, [scatter(piece.values, *piece.ids, shape=shape) for piece in pieces])


def _add_at(target: np.ndarray, ids: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """`np.add.at(target, ids, values)`, which is many times quicker on a flat array."""
    if not target.flags.c_contiguous or not target.size:
        np.add.at(target, tuple(ids), values)
        return target
    rows = np.ravel_multi_index(tuple(ids), target.shape[: len(ids)], mode="wrap")
    row = np.arange(np.prod(target.shape[len(ids) :], dtype=int))
    np.add.at(target.reshape(-1), np.add.outer(rows * len(row), row).ravel(), np.ravel(values))
    return target


def _scatter(values: np.ndarray, *ids: np.ndarray, shape: Shape) -> np.ndarray:
    np.broadcast_to(False, shape[: len(ids)])[ids]  # checks the ids, since a compiled gradient may have no `gather`
    return _add_at(buffers.zeros(shape, values.dtype), ids, values)


def _gather_type(x: ArrayType, *ids: ArrayType) -> ArrayType:
    return ArrayType(np.broadcast_shapes(*[i.shape for i in ids]) + x.shape[len(ids) :], x.dtype)


def with_example_numbers(size: int, batched: Batched, ids: Sequence[Array]) -> list[Array]:
    """The ids, after one more that picks each example's own table."""
    return aligned([True, *batched], [np.arange(size), *ids])


def _gather_batch(batched: Batched, x: Array, *ids: Array) -> Array:
    return gather(x, *(with_example_numbers(len(x), batched[1:], ids) if batched[0] else aligned(batched[1:], ids)))


def _scatter_batch(batched: Batched, values: Array, *ids: Array, shape: Shape) -> Array:
    values = all_batched(batched, [values, *ids])[0]
    return scatter(values, *with_example_numbers(len(values), batched[1:], ids), shape=(len(values), *shape))


gather: Op = Op(
    "gather",
    lambda x, *ids: np.array(x[ids]) if not any(map(np.ndim, ids)) else x[ids],  # NumPy would give a view for 0-d ids
    rules(lambda g, ids: Gathered(g, ids)),
    Kind.MOVES,
    infer=_gather_type,
    batch=_gather_batch,
)
scatter: Op = Op(  # the values have exactly the shape that `gather` would give
    "scatter",
    _scatter,
    rules(lambda g, ids: gather(g, *ids)),
    Kind.MOVES,
    infer=lambda values, *ids, shape: ArrayType(shape, values.dtype),
    batch=_scatter_batch,
)


def _plain(part: object) -> Part | Array:
    """One part of an index, with Python integers for any other kind of integer, and an array for a list."""
    if part is None or part is ... or type(part) is int:
        return part
    if type(part) is slice:
        bounds = part.start, part.stop, part.step
        is_plain = _BASIC.issuperset(map(type, bounds))
        return part if is_plain else slice(*[n if n is None else operator.index(n) for n in bounds])
    if isinstance(part, np.integer):
        return int(part)
    array = as_array(value_of(part))
    if array.dtype.kind not in "iub" and array.size:
        raise IndexError(f"an index must be made of integers, slices or booleans, got {array.dtype}")
    return array if array.dtype.kind in "iub" else array.astype(np.intp)


def parts_of(index: object) -> list[Array]:
    return [*map(_plain, index)] if isinstance(index, tuple) else [_plain(index)]


def is_basic(parts: Sequence[Array]) -> bool:
    """Whether an index is made only of integers, slices, None and `...`."""
    return _BASIC.issuperset(map(type, parts))


def _is_mask(part: Array) -> bool:
    return isinstance(part, (np.ndarray, Box)) and part.dtype == bool


def subscript(x: Array, index: object) -> Array:
    """`x[index]`, for any index that NumPy takes."""
    parts = parts_of(index)
    kinds = {*map(type, parts)}
    if not kinds <= _BASIC:
        if isinstance(x, Box) and (selection := Selection.of(x, parts)) is not None:
            return Selection(snapshot(selection.whole), snapshot(selection.mask), selection.trailing)
        return Picks(x, parts).read()
    if kinds <= _INTEGERS and len(parts) == len(x.shape):  # NumPy copies a single element
        return _element(x, Index(parts)) if is_followed(x) else getitem(x, index=Index(parts))
    return view_of(x, partial(getitem, index=Index(parts)))


def _element(x: Box, index: Index) -> Array:
    if is_far(x, 1, through_x=True):
        return current(x[(*index, ...)])
    return memory_of(x).shared(getitem(latest(x), index=index))


class Picks:
    """An index with arrays in it, in the form that `gather` takes.

    `table` is a view of x, with the slices applied and the axes that the arrays index in front, and `ids` are those
    arrays. NumPy may put the axes that they give further back.
    """

    def __init__(self, x: Array, parts: list[Array]) -> None:
        picks = [k for k, part in enumerate(parts) if not (part is None or part is ... or type(part) is slice)]
        widths = [part.ndim if _is_mask(part) else int(part is not None and part is not ...) for part in parts]
        if sum(widths) > x.ndim:
            raise IndexError(f"too many indices: the array has {x.ndim} axes, but {sum(widths)} were indexed")

        slices: list[Part] = []  # for each axis of the sliced array
        ids: dict[int, Array] = {}  # by those axes
        masks: dict[int, Shape] = {}
        for k, part in enumerate(parts):
            if part is ...:
                slices += [ALL] * (x.ndim - sum(widths))
            elif k not in picks:
                slices.append(part)
            elif _is_mask(part):  # it stands for the positions at which it is true. One with no axes adds an axis.
                masks[len(slices)] = part.shape
                ids.update(enumerate(np.nonzero(np.atleast_1d(np.asarray(part))), len(slices)))
                slices += [ALL] * part.ndim if part.ndim else [None]
            else:
                ids[len(slices)] = as_array(part)
                slices.append(ALL)
        if any(part != ALL for part in slices):
            x = view_of(x, partial(getitem, index=Index(slices)))
        for axis, shape in masks.items():
            if x.shape[axis : axis + len(shape)] != shape:
                raise IndexError(f"a boolean index of shape {shape} does not match an array of shape {x.shape}")

        order = [*ids, *[axis for axis in range(x.ndim) if axis not in ids]]
        self.table, self.ids = x if order == sorted(order) else x.transpose(order), [*ids.values()]
        are_adjacent = picks[-1] - picks[0] < len(picks)
        self._first = min(ids) if are_adjacent else 0  # where NumPy has the axes that the ids give

    @property
    def shape(self) -> Shape:
        """That of `x[index]`."""
        try:
            picked = np.broadcast_shapes(*[i.shape for i in self.ids])
        except ValueError:
            raise IndexError(f"indices of the shapes {[i.shape for i in self.ids]} do not broadcast") from None
        rest = self.table.shape[len(self.ids) :]
        return (*rest[: self._first], *picked, *rest[self._first :])

    def read(self) -> Array:
        table, ids = self.table, self.ids
        if not is_followed(table) or not all(isinstance(contents(i), (np.ndarray, np.generic)) for i in ids):
            return self._moved(gather(table, *ids), 0, self._first)
        if not innermost(ids) and is_far(table, prod(self.shape), through_x=True):
            return self._moved(read_from_root(table, ids), 0, self._first)
        return self._moved(gather(latest(table), *ids), 0, self._first)

    def undo(self, values: Array) -> Array:
        """Values in the shape of `x[index]`, in that of `table[ids]`."""
        return self._moved(values, self._first, 0)

    def _moved(self, y: Array, source: int, destination: int) -> Array:
        if source == destination:
            return y
        axes = range(y.ndim - (self.table.ndim - len(self.ids)))
        moved = np.moveaxis(y, [source + i for i in axes], [destination + i for i in axes])
        return moved.bare() if isinstance(moved, Box) else moved


NUMPY[operator.getitem] = subscript
