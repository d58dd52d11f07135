"""Diagonals and triangles. In a flattened matrix of m columns, a diagonal is a slice with a step of m + 1."""

import numpy as np
from numpy.typing import DTypeLike

from minigrad.engine.arraylike import Array
from minigrad.ops.define import as_view, implements
from minigrad.ops.indexing import Index, place


def _flat_diagonal(rows: int, columns: int, offset: int) -> slice:
    row, column = max(-int(offset), 0), max(int(offset), 0)
    start, length = row * columns + column, max(min(rows - row, columns - column), 0)
    return slice(start, start + length * (columns + 1), columns + 1)


@implements(np.diagonal)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return as_view(a, lambda x: x.diagonal(offset, axis1, axis2), lambda x: _diagonal(x, offset, axis1, axis2))


def _diagonal(a: Array, offset: int, axis1: int, axis2: int) -> Array:
    matrices = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *stack, rows, columns = matrices.shape
    return matrices.reshape((*stack, rows * columns))[..., _flat_diagonal(rows, columns, offset)]


@implements(np.trace)
def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None) -> Array:
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype)


@implements(np.linalg.diagonal)
def diagonal_of_last_axes(x: Array, *, offset: int = 0) -> Array:
    return diagonal(x, offset, -2, -1)


@implements(np.linalg.trace)
def trace_of_last_axes(x: Array, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diagflat)
def diagflat(v: Array, k: int = 0) -> Array:
    n = v.size + abs(int(k))
    return place(v.ravel(), indices=(Index([_flat_diagonal(n, n, k)]),), shape=(n * n,)).reshape(n, n)


@implements(np.diag)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        raise ValueError(f"numpy.diag needs a vector or a matrix, got shape {v.shape}. For a stack, use numpy.diagonal")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.tril)
def tril(m: Array, k: int = 0) -> Array:
    return np.where(np.tril(np.ones(m.shape[-2:], bool), k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Array, k: int = 0) -> Array:
    return np.where(np.triu(np.ones(m.shape[-2:], bool), k), m, m.dtype.type(0))
