"""Solving, log-determinants and Cholesky factors, of one matrix or a stack of them. These ops also compile."""

import operator
from typing import NamedTuple

import numpy as np

from minigrad.engine.arraylike import Array, Function
from minigrad.engine.levels import Option
from minigrad.engine.op import ArrayType, Op
from minigrad.ops.define import Batched, all_batched, as_float, implements, in_common_dtype, rules


def matrix_op(name: str, forward: Function, *gradients: Function | None, infer: Function | None = None) -> Op:
    """An op on stacks of matrices. A batch is just one more axis of the stack."""

    def batch(batched: Batched, *operands: Array, **options: Option) -> Array:
        return op(*all_batched(batched, operands), **options)

    op = Op(name, forward, rules(*gradients), infer=infer, batch=batch)
    return op


def as_square(a: Array, caller: str) -> Array:
    a = as_float(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"{caller} needs a square matrix, or a stack of them, got shape {a.shape}")
    return a


def lower_half(a: Array) -> Array:
    """The lower triangle, with the diagonal halved. For a symmetric matrix, this plus its transpose is the whole."""
    n = a.shape[-1]
    return a * (np.tri(n) - np.eye(n) / 2).astype(a.dtype)


def _cholesky_rule(g: Array, out: Array) -> Array:
    """NumPy reads only the lower triangle of the matrix, so the whole gradient goes there."""
    s = _solve(out.mT, _solve(out.mT, lower_half(out.mT @ g)).mT)
    return lower_half(s + s.mT)


def one_per_matrix(a: ArrayType) -> ArrayType:
    return ArrayType(a.shape[:-2], a.dtype)


def same_type(a: ArrayType) -> ArrayType:
    return ArrayType(a.shape, a.dtype)


_solve: Op = matrix_op(  # x is (..., n, n) and y is (..., n, k), with equal stack shapes and dtypes
    "solve",
    np.linalg.solve,
    lambda g, x, out: -_solve(x.mT, g) @ out.mT,
    lambda g, x: _solve(x.mT, g),
    infer=lambda a, b: ArrayType(b.shape, b.dtype),
)
_slogdet_sign = matrix_op("slogdet_sign", lambda a: np.linalg.slogdet(a).sign, infer=one_per_matrix)
_slogdet_log = matrix_op(
    "slogdet_log",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, x: g[..., None, None] * np.linalg.inv(x.mT),
    infer=one_per_matrix,
)
_cholesky = matrix_op("cholesky", np.linalg.cholesky, _cholesky_rule, infer=same_type)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = as_square(a, "solve"), as_float(b)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise ValueError(f"solve needs a right-hand side with {a.shape[-1]} rows, got shape {b.shape}")
    a, b = in_common_dtype(a, b)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return _solve(*[x if x.shape[:-2] == stack else np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)])


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    a = as_square(a, "inv")
    return solve(a, np.eye(a.shape[-1], dtype=a.dtype))


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    a = as_square(a, "slogdet")
    return SlogdetResult(_slogdet_sign(a), _slogdet_log(a))


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    a = as_square(a, "cholesky")
    return _cholesky(a.mT).mT if upper else _cholesky(a)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    as_square(a, "matrix_power")
    if operator.index(n) < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else np.zeros_like(a) + np.eye(a.shape[-1], dtype=a.dtype)
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half
