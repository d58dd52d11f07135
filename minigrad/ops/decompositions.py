"""Eigenvalues of symmetric matrices, singular values, QR and the pseudo-inverse, of one matrix or a stack of them.

The values and the vectors are separate ops. Where two values are equal their vectors have no derivative. So the vectors
pass through `_fragile`, which makes the gradient NaN if one of those is used, and leaves it finite if none is.
"""

from typing import NamedTuple, NoReturn

import numpy as np

from minigrad.engine.arraylike import Array, Shape
from minigrad.engine.op import ArrayType, Kind, Op
from minigrad.engine.refusals import Unsupported
from minigrad.ops.define import as_float, elementwise, implements
from minigrad.ops.linear_systems import as_square, lower_half, matrix_op, same_type

# `_fragile(x, y)` is x, and has no derivative where y is true. A gradient of 0 does not show that a vector is unused:
# the logarithm of the identity matrix gives each vector 0, and yet depends on them all. Only a mask shows it.
_fragile = elementwise(
    lambda x, y: np.array(x),
    lambda g, y: g * np.where(y, np.nan, 1).astype(g.dtype),
    None,
    name="fragile",
    dtypes=lambda x, y: (x, y, x),
    kind=Kind.FRAGILE,
)


def _is_repeated(values: Array) -> Array:
    """For each of the values (..., n), whether another equals it, as a row (..., 1, n)."""
    return np.sum(values[..., None, :] == values[..., None], -2, keepdims=True) > 1


def _over(m: Array, divisor: Array) -> Array:
    """m / divisor. Where the divisor is 0, m is of no account, unless `_fragile` has made it NaN."""
    return m / np.where(divisor == 0, np.inf, divisor)


def _over_gaps(m: Array, values: Array) -> Array:
    """m[i, j] / (values[j] - values[i])."""
    return _over(m, values[..., None, :] - values[..., None])


def _to_lower_triangle(gradient: Array) -> Array:
    """NumPy reads only the lower triangle of a symmetric matrix, so the whole gradient goes there."""
    return lower_half(gradient + gradient.mT)


def _values_type(a: ArrayType, vectors: ArrayType) -> ArrayType:
    return _stack_of(a, min(a.shape[-2:]))


def _stack_of(a: ArrayType, *sizes: int) -> ArrayType:
    """The type with these sizes for each of a's matrices."""
    if len(a.shape) < 2:
        raise np.linalg.LinAlgError(f"expected a matrix, or a stack of them, got shape {a.shape}")
    return ArrayType((*a.shape[:-2], *sizes), a.dtype)


def _values_and_eigenvectors(a: Array, vectors: Array) -> tuple[Array, Array]:
    vectors = _fragile(vectors, _is_repeated(_eigenvalues(a, vectors)))
    return _eigenvalues(a, vectors), vectors


def _eigenvectors_rule(g: Array, x: Array, out: Array) -> Array:
    values, vectors = _values_and_eigenvectors(x, out)
    return _to_lower_triangle(vectors @ _over_gaps(vectors.mT @ g, values) @ vectors.mT)


_eigenvectors = matrix_op(
    "eigh",
    lambda a, upper: (np.linalg.eigh(a.mT, "U") if upper else np.linalg.eigh(a)).eigenvectors,  # with NumPy's signs
    _eigenvectors_rule,
    infer=lambda a, upper: a,
)
_eigenvalues: Op = matrix_op(  # the second operand, y, holds the eigenvectors, which only the rule needs
    "eigvalsh",
    lambda a, vectors: np.linalg.eigvalsh(a),
    lambda g, y: _to_lower_triangle(y * g[..., None, :] @ y.mT),
    None,
    infer=_values_type,
)


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', got {UPLO!r}")
    a = as_square(a, "eigh")
    upper = UPLO.upper() == "U"
    a = a.mT if upper else a
    return EighResult(*_values_and_eigenvectors(a, _eigenvectors(a, upper=upper)))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigh(a, UPLO).eigenvalues


def _u_above_v(a: np.ndarray) -> np.ndarray:
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return np.concatenate([u, vh.mT], -2)


def _u_and_v(stacked: Array, rows: int) -> tuple[Array, Array]:
    return stacked[..., :rows, :], stacked[..., rows:, :]


def _values_and_singular_vectors(a: Array, stacked: Array) -> tuple[Array, Array]:
    """Of a singular value of 0, the vector on the matrix's longer side is as arbitrary as one of a repeated value."""
    (rows, columns), s = a.shape[-2:], _singular_values(a, stacked)
    is_longer_side = np.repeat([rows > columns, rows < columns], [rows, columns])[:, None]
    stacked = _fragile(stacked, _is_repeated(s * s) | (is_longer_side & (s[..., None, :] == 0)))
    return _singular_values(a, stacked), stacked


def _singular_vectors_rule(g: Array, x: Array, out: Array) -> Array:
    rows, columns = x.shape[-2:]
    s, stacked = _values_and_singular_vectors(x, out)
    (u, v), (gu, gv) = _u_and_v(stacked, rows), _u_and_v(g, rows)
    j, k = _over_gaps(u.mT @ gu, s * s), _over_gaps(v.mT @ gv, s * s)
    gradient = u @ ((j + j.mT) * s[..., None, :] + s[..., None] * (k + k.mT)) @ v.mT
    if rows > columns:  # the columns of u can also turn out of the space that they span
        gradient = gradient + _over(gu - u @ (u.mT @ gu), s[..., None, :]) @ v.mT
    if rows < columns:
        gradient = gradient + u @ _over(gv - v @ (v.mT @ gv), s[..., None, :]).mT
    return gradient


def _singular_values_rule(g: Array, x_shape: Shape, y: Array) -> Array:
    u, v = _u_and_v(y, x_shape[-2])
    return u * g[..., None, :] @ v.mT


def _no_rule(g: Array) -> NoReturn:
    raise Unsupported("the gradient of U or Vh with full_matrices=True", "Use numpy.linalg.svd(a, full_matrices=False)")


_singular_vectors = matrix_op(
    "svd",
    _u_above_v,
    _singular_vectors_rule,
    infer=lambda a: _stack_of(a, sum(a.shape[-2:]), min(a.shape[-2:], default=0)),
)
_singular_values = matrix_op(
    "svdvals", lambda a, vectors: np.linalg.svdvals(a), _singular_values_rule, None, infer=_values_type
)
_full_vectors = matrix_op(  # U for part 0, and Vh for part 2. The extra vectors are arbitrary.
    "svd",
    lambda a, part: np.linalg.svd(a)[part],
    _no_rule,
    infer=lambda a, part: _stack_of(a, *[a.shape[-1 if part else -2]] * 2),
)


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Array:
    a = as_float(a)
    values, vectors = _values_and_singular_vectors(a, _singular_vectors(a))
    if not compute_uv:
        return values
    if full_matrices and a.shape[-2] != a.shape[-1]:
        return SVDResult(_full_vectors(a, part=0), values, _full_vectors(a, part=2))
    u, v = _u_and_v(vectors, a.shape[-2])
    return SVDResult(u, values, v.mT)


@implements(np.linalg.svdvals)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)


def _orthonormal_rule(g: Array, x: Array, out: Array) -> Array:
    """Q turns within its own span only as far as keeps R triangular. It moves out of that span freely."""
    inside = out.mT @ g
    turn = out @ np.tril(inside - inside.mT) + (g - out @ inside)
    return np.linalg.solve(np.triu(out.mT @ x), turn.mT).mT


_orthonormal = matrix_op(  # a has no more columns than rows
    "qr", lambda a: np.linalg.qr(a).Q, _orthonormal_rule, infer=same_type
)


class QRResult(NamedTuple):
    Q: Array
    R: Array


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> QRResult | Array:
    if mode not in ("reduced", "r"):
        raise Unsupported(f"numpy.linalg.qr with mode={mode!r}", "Use 'reduced' or 'r'")
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"qr needs a matrix, or a stack of them, got shape {a.shape}")
    a = as_float(a)
    q = _orthonormal(a[..., : a.shape[-2]])  # further columns have no effect on Q
    r = np.triu(q.mT @ a)
    return r if mode == "r" else QRResult(q, r)


def _pinv_rule(g: Array, x: Array, out: Array) -> Array:
    """This holds for changes that keep the matrix's rank. Across a change of rank the pseudo-inverse jumps."""
    left, right = g.mT @ out @ out.mT, out.mT @ out @ g.mT
    return (left - x @ (out @ left)) + (right - (right @ out) @ x) - out.mT @ g @ out.mT


_pinv = matrix_op("pinv", np.linalg.pinv, _pinv_rule, infer=lambda a, rcond: _stack_of(a, *a.shape[:-3:-1]))


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None) -> Array:
    return _pinv(as_float(a), rcond=rcond)
