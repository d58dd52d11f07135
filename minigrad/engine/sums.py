"""Adding up the gradients that reach one tensor."""

from typing import Any

import numpy as np
from numpy import ndarray  # quicker to look up than np.ndarray

from minigrad.buffers import add_rows, copy, zeros
from minigrad.engine.arraylike import Array
from minigrad.engine.memory import Part, is_basic
from minigrad.engine.tensor import Op, Tensor


def _add_all(target: ndarray, indices: Any, pieces: Any) -> ndarray:
    for index, values in zip(indices, pieces):
        if type(index) is Part or is_basic(index):
            target[index] += values
        elif type(index) is ndarray and index.dtype.kind in "iu" and target.size:
            add_rows(target, index, values)
        else:
            np.add.at(target, index, values)
    return target


def _scatter(shape: tuple[int, ...], dtype: Any, indices: tuple[Any, ...], *pieces: Any) -> ndarray:
    if type(indices[0]) is Part and [*map(id, indices)] == [*map(id, indices[0].siblings)]:
        return np.concatenate(pieces[::-1], len(indices[0]) - 1)
    return _add_all(zeros(shape, np.dtype(dtype)), indices, pieces)


# Zeros with each piece added at its index: the reverse of indexing.
scatter = Op("scatter", _scatter, joint=lambda g, out, *a: [None] * 3 + [g[i] for i in a[2]], kind="linear").apply


class Sum:
    """A gradient still being added up: an array that nobody else holds, plus pieces of the form (index, values).

    Leaving the pieces unplaced until the end is what keeps a loop over `x[t]` linear in the number of steps.
    """

    __slots__ = ("dense", "pieces")

    def __init__(self, dense: Array = None, *pieces: tuple[Any, Array]) -> None:
        self.dense, self.pieces = dense, list(pieces)

    def total(self, like: Tensor) -> Array:
        if not self.pieces:
            return self.dense
        indices, pieces = zip(*self.pieces)
        if type(self.dense) is ndarray and self.dense.flags.c_contiguous and {*map(type, pieces)} == {ndarray}:
            return _add_all(self.dense, indices, pieces)
        placed = scatter(like.shape, like.dtype, indices, *pieces)
        return placed if self.dense is None else placed + self.dense


def add(a: Any, b: Any) -> Sum:
    """The sum of two gradients, each an array or a Sum. A Sum is reused."""
    if type(a) is not Sum:
        return add(b, a) if type(b) is Sum else Sum(a + b)
    if type(b) is Sum:
        a.pieces += b.pieces
        b = b.dense
    if type(a.dense) is ndarray and type(b) is ndarray:
        a.dense += b
    elif b is not None:
        a.dense = (copy(b) if type(b) is ndarray else b.copy()) if a.dense is None else a.dense + b
    return a
