"""The norms of vectors and matrices. Each has slope 0 at 0."""

import numpy as np

from minigrad.engine.arraylike import Array, Axis
from minigrad.ops.define import as_float, elementwise, implements
from minigrad.ops.reductions import Axes, axes_of, reduced_shape

Order = float | str | None

_flat_sqrt = elementwise(lambda x: np.sqrt(x), lambda g, out: np.where(out == 0, 0, g * 0.5 / out), name="sqrt")


def root(x: Array, p: float = 2) -> Array:
    """The p-th root, with slope 0 at 0."""
    return _flat_sqrt(x) if p == 2 else np.where(x == 0, 0, x ** (1 / p))


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Array:
    x = as_float(x)
    if ord == 2:
        return root(np.square(x).sum(axis, keepdims=keepdims))
    if ord == 1:
        return abs(x).sum(axis, keepdims=keepdims)
    if ord == 0:
        return np.ceil(np.fmin(abs(x), 1)).sum(axis, keepdims=keepdims)  # how many are not 0, as NaN is not
    if np.isinf(ord):
        return _extreme(abs(x), ord, axis, keepdims)
    return root((abs(x) ** float(ord)).sum(axis, keepdims=keepdims), float(ord))


def _extreme(x: Array, sign: float, axis: Axis, keepdims: bool = False) -> Array:
    return (np.max if sign > 0 else np.min)(x, axis, keepdims=keepdims)


def _of_matrices(x: Array, order: Order, axes: Axes, keepdims: bool) -> Array:
    if order == "fro":
        return vector_norm(x, axis=axes, keepdims=keepdims)
    matrices = np.moveaxis(as_float(x), axes, (-2, -1))
    if order == "nuc":
        norms = np.linalg.svdvals(matrices).sum(-1)
    elif isinstance(order, str | None) or abs(order) not in (1, 2, np.inf):
        raise ValueError(f"ord={order!r} is not a norm of matrices")
    elif abs(order) == 2:
        norms = _extreme(np.linalg.svdvals(matrices), order, -1)
    else:  # the largest or smallest sum of a column, or of a row
        norms = _extreme(abs(matrices).sum(-2 if abs(order) == 1 else -1), order, -1)
    return norms.reshape(reduced_shape(x.shape, axes, keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    return _of_matrices(x, ord, axes_of(x, (-2, -1)), keepdims)


@implements(np.linalg.norm)
def norm(x: Array, ord: Order = None, axis: Axis = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None:
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 2:
        return _of_matrices(x, ord, axes, keepdims)
    if len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is not a norm over {len(axes)} axes")
    return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
