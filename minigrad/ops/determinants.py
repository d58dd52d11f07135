"""The determinant, of one matrix or a stack of them, with derivatives that hold at singular matrices too.

The slope of a determinant along one element is that element's *cofactor*: the determinant of the matrix without the
element's row and column, with a sign. The usual formula for the cofactors, `det(a) * inv(a).T`, needs an inverse.
"""

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.engine.op import Op
from minigrad.ops.define import implements
from minigrad.ops.linear_systems import as_square, matrix_op, one_per_matrix, same_type

# A determinant is a sum of elements times their cofactors. If those terms are this many times as large as the sum,
# half of its digits are lost to rounding.
NEARLY_SINGULAR = 1e8


@np.errstate(all="ignore")
def _cofactors_of_arrays(matrices: np.ndarray) -> np.ndarray:
    """By the usual formula, except for matrices that are singular or nearly so. Like NumPy, it works in float64."""
    a = matrices.astype(np.float64)
    is_finite = np.isfinite(a).all((-2, -1))
    det = np.where(is_finite, np.linalg.det(a), np.nan)[..., None, None]  # NumPy may give 0 for a matrix with a NaN
    found = det * np.linalg.inv(np.where(abs(det) > 0, a, np.eye(a.shape[-1]))).mT
    is_reliable = abs(a * found).sum((-2, -1)) < NEARLY_SINGULAR * abs(det[..., 0, 0])
    again = is_finite & ~is_reliable
    if again.any():
        found[again] = _without_an_inverse(a[again])
    return found.astype(matrices.dtype)


def _without_an_inverse(a: np.ndarray) -> np.ndarray:
    """The cofactors of a product are the product of the cofactors, so split a into diagonal and orthogonal matrices."""
    row_sizes = abs(a).max(-1, keepdims=True)  # divided out, or the rounding of large rows would swamp small ones
    a = a / np.where(row_sizes == 0, 1, row_sizes)
    column_sizes = abs(a).max(-2, keepdims=True)
    u, s, vh = np.linalg.svd(a / np.where(column_sizes == 0, 1, column_sizes))
    sign = np.sign(np.linalg.det(u @ vh))[..., None, None]
    inner = sign * u * _product_of_others(s[..., None, :]) @ vh
    return _product_of_others(row_sizes.mT).mT * inner * _product_of_others(column_sizes)


def _product_of_others(diagonal: np.ndarray) -> np.ndarray:
    """The cofactors on the diagonal of a diagonal matrix. Both are rows, of shape (..., 1, n)."""
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), 1, diagonal).prod(-1)[..., None, :]


def _cofactors_rule(g: Array, x: Array) -> Array:
    """`sum(g * cofactors(x))` is a sum of n determinants, each of x with one row taken from g."""
    is_taken = np.eye(x.shape[-1], dtype=bool)[..., None]  # (which determinant, row, 1)
    mixed = np.where(is_taken, g[..., None, :, :], x[..., None, :, :])
    return np.where(is_taken, 0, _cofactors(mixed)).sum(-3)


_cofactors: Op = matrix_op("cofactors", _cofactors_of_arrays, _cofactors_rule, infer=same_type)
_det = matrix_op("det", np.linalg.det, lambda g, x: g[..., None, None] * _cofactors(x), infer=one_per_matrix)


@implements(np.linalg.det)
def det(a: Array) -> Array:
    return _det(as_square(a, "det"))
