"""`solve`, `det`, `slogdet` and `cholesky` of small matrices, written out row by row with ops that compile.

Every array here is a stack of matrices, of shape (..., rows, columns). As in NumPy, the work is done in float64
whatever the dtype. Tracing merges equal ops, so `solve` and `slogdet` of one matrix share their elimination.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from minigrad.compiler.graphs.graph import Value
from minigrad.compiler.graphs.record import record
from minigrad.compiler.graphs.symbols import Symbol
from minigrad.compiler.records.by_numpy import ByNumpy
from minigrad.engine.arraylike import Array, Function
from minigrad.ops.define import elementwise

MOST_ROWS = 32  # LAPACK does larger matrices better
FEW_ROWS = 8  # up to here, rows are compared one by one: that runs sooner, but takes ops for every row


def _alarm_if(x: Array, condition: Array, message: str) -> Array:
    if np.any(condition):
        raise np.linalg.LinAlgError(message)
    return x


# Gives x, which has the condition's shape. Compiled code cannot raise an error, so it sets off an alarm instead.
alarm_if = elementwise(_alarm_if, dtypes=lambda x, condition, message: (x, condition, x))

Exchange = Callable[[Array], tuple[Array, Array]]  # from a matrix to its row at the pivot's place, and its other rows


class Elimination(NamedTuple):
    """One step of Gaussian elimination. It finishes one row and one column, and later steps see neither."""

    exchange: Exchange
    is_odd: Array  # (..., 1, 1): whether the exchange changes the sign of the determinant
    pivot: Array  # (..., 1, 1)
    right: Array  # (..., 1, m): the rest of the pivot's row
    multipliers: Array  # (..., m, 1): how much of that row is taken from each of the others


def _exchange_by_comparing(column: Array) -> tuple[Exchange, Array]:
    """Each row in turn changes places with the top row, if it begins with a larger number."""
    largest, *sizes = _rows(abs(column))
    swaps = []
    for size in sizes:
        swaps.append(size > largest)
        largest = np.where(swaps[-1], size, largest)

    def exchange(matrix: Array) -> tuple[Array, Array]:
        top, *rows = _rows(matrix)
        for i, swap in enumerate(swaps):
            top, rows[i] = np.where(swap, rows[i], top), np.where(swap, top, rows[i])
        return top, _joined(rows, -2)

    return exchange, reduce(operator.xor, swaps)


def _exchange_by_searching(column: Array) -> tuple[Exchange, Array]:
    """The row that begins with the largest number changes places with the top row."""
    place = np.argmax(abs(column), -2, keepdims=True)
    chosen = place == np.arange(column.shape[-2])[:, None]

    def exchange(matrix: Array) -> tuple[Array, Array]:
        top = np.sum(np.where(chosen, matrix, 0), -2, keepdims=True)
        return top, np.where(chosen[..., 1:, :], matrix[..., :1, :], matrix[..., 1:, :])

    return exchange, place != 0


def _eliminate(a: Array) -> tuple[list[Elimination], list[Array]]:
    """The n - 1 steps that make a triangular, and the n pivots that are then on its diagonal."""
    a, steps = _widened(a), []
    while a.shape[-1] > 1:
        exchange, is_odd = (_exchange_by_comparing if a.shape[-1] <= FEW_ROWS else _exchange_by_searching)(a[..., :1])
        top, others = exchange(a)
        pivot, right = top[..., :1], top[..., 1:]
        multipliers = others[..., :1] / np.where(pivot == 0, 1, pivot)  # under a pivot of 0 there are only zeros
        steps.append(Elimination(exchange, is_odd, pivot, right, multipliers))
        a = others[..., 1:] - multipliers * right
    return steps, [*[step.pivot for step in steps], a]


def _is_singular(pivots: list[Array]) -> Array:
    return reduce(operator.or_, [pivot == 0 for pivot in pivots])


def _follow(steps: list[Elimination], rest: Array) -> tuple[list[Array], Array]:
    """Do to the rows of another matrix what the steps did. Gives the row that each step finished, and the last row."""
    tops = []
    for step in steps:
        top, others = step.exchange(rest)
        tops.append(top)
        rest = others - step.multipliers * top
    return tops, rest


def _signed(steps: list[Elimination], x: Array) -> Array:
    """x, with the sign that the exchanges of rows give to a determinant."""
    return np.where(reduce(operator.xor, [step.is_odd for step in steps]), -x, x) if steps else x


def solve(a: Array, b: Array) -> Array:
    """x with a @ x = b, for a of shape (..., n, n) and b of shape (..., n, k)."""
    if not b.size:
        return b
    steps, pivots = _eliminate(a)
    tops, rest = _follow(steps, _widened(b))
    x = rest / alarm_if(pivots[-1], _is_singular(pivots), message="Singular matrix")  # every row of x depends on this
    for step, top in zip(reversed(steps), reversed(tops)):
        known = np.sum(step.right.mT * x, -2, keepdims=True)
        x = _joined([(top - known) / step.pivot, x], -2)
    return _as_dtype(x, b.dtype)


def _safe_to_multiply(pivots: list[Array]) -> list[Array]:
    """The pivots. If a product of some of them might leave the range of float64, the alarm leaves the call to NumPy."""
    sizes = [np.where(pivot == 0, 1, abs(pivot)) for pivot in pivots]
    most = reduce(operator.mul, [np.maximum(size, 1) for size in sizes])
    least = reduce(operator.mul, [np.minimum(size, 1) for size in sizes])
    is_safe = (most < 1e300) & (least > 1e-300)
    return [*pivots[:-1], alarm_if(pivots[-1], ~is_safe, message="A determinant is out of range")]


def det(a: Array) -> Array:
    """The product of the pivots, with its sign."""
    if not a.size:
        return np.ones(a.shape[:-2], a.dtype)
    steps, pivots = _eliminate(a)
    return _as_dtype(_signed(steps, reduce(operator.mul, _safe_to_multiply(pivots)))[..., 0, 0], a.dtype)


def cofactors(a: Array) -> Array:
    """`det(a) * inv(a).mT`. It is `solve` with every division multiplied out, so a may be singular."""
    if a.size == 0 or a.shape[-1] == 1:
        return np.ones(a.shape, a.dtype)
    steps, pivots = _eliminate(a)
    tops, x = _follow(steps, np.broadcast_to(np.eye(a.shape[-1]), a.shape))
    later_pivots = _safe_to_multiply(pivots)[-1]
    for step, top in zip(reversed(steps), reversed(tops)):
        known = np.sum(step.right.mT * x, -2, keepdims=True)
        x = _joined([later_pivots * top - known, step.pivot * x], -2)
        later_pivots = later_pivots * step.pivot
    return _as_dtype(_signed(steps, x).mT, a.dtype)


def slogdet_sign(a: Array) -> Array:
    """The sign of the determinant: -1, 0 or 1."""
    if not a.size:
        return np.ones(a.shape[:-2], a.dtype)
    steps, pivots = _eliminate(a)
    is_negative = reduce(operator.xor, [step.is_odd for step in steps] + [pivot < 0 for pivot in pivots])
    one = a.dtype.type(1)
    return np.where(_is_singular(pivots), 0, np.where(is_negative, -one, one))[..., 0, 0]


def slogdet_log(a: Array) -> Array:
    """The logarithm of the determinant's absolute value."""
    if not a.size:
        return np.zeros(a.shape[:-2], a.dtype)
    _, pivots = _eliminate(a)
    total = np.sum(np.log(abs(_joined(pivots, -1))), -1, keepdims=True)
    return _as_dtype(np.where(_is_singular(pivots), -np.inf, total)[..., 0, 0], a.dtype)


def cholesky(a: Array) -> Array:
    """The lower triangular L with L @ L.mT = a. Only the lower triangle of a is read."""
    if not a.size:
        return a
    wide, columns = _widened(a), []
    left = None  # at column j, this is L[j:, :j]
    for j in range(a.shape[-1]):
        column = wide[..., j:, j : j + 1]
        if left is not None:
            column = column - np.sum(left * left[..., :1, :], -1, keepdims=True)
        square = column[..., :1, :]
        diagonal = np.sqrt(alarm_if(square, ~(square > 0), message="Matrix is not positive definite"))
        below = column[..., 1:, :] / diagonal
        columns.append(_joined([np.zeros((*a.shape[:-2], j, 1)), diagonal, below], -2))
        left = below if left is None else _joined([left[..., 1:, :], below], -1)
    return _as_dtype(_joined(columns, -1), a.dtype)


def _rows(matrix: Array) -> list[Array]:
    return [matrix[..., i : i + 1, :] for i in range(matrix.shape[-2])]


def _joined(parts: list[Array], axis: int) -> Array:
    parts = [part for part in parts if part.shape[axis]]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def _as_dtype(x: Array, dtype: np.dtype) -> Array:
    return x if x.dtype == dtype else x.astype(dtype)


def _widened(x: Array) -> Array:
    return _as_dtype(x, np.dtype(np.float64))


WRITTEN_OUT: dict[str, Function] = {f.__name__: f for f in (solve, det, cofactors, slogdet_sign, slogdet_log, cholesky)}


@record(*WRITTEN_OUT)
class Factorisation(ByNumpy):
    def expand(self, value: Value, *args: Symbol) -> Array | None:
        return WRITTEN_OUT[value.op.name](*args, **value.options) if args[0].shape[-1] <= MOST_ROWS else None
