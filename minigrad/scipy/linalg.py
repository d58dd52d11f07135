"""Some of `scipy.linalg`, on matrices or stacks of them. Nothing is overwritten, and `check_finite` has no effect."""

import math

import numpy as np

from minigrad.engine.arraylike import Array, as_array
from minigrad.ops.define import cast
from minigrad.ops.elementwise import held_constant
from minigrad.ops.linear_systems import as_square
from minigrad.ops.shapes import with_ndim
from minigrad.transforms.cond import is_known
from minigrad.transforms.while_loop import while_loop

__all__ = ["block_diag", "cho_factor", "cho_solve", "expm", "solve_triangular"]


def solve_triangular(
    a: Array,
    b: Array,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The x of `a @ x = b`, where only the upper or the `lower` triangle of a (n, n) is read. b is (n,) or (n, k).

    `trans` 1 or "T" solves with the transpose of a, and `unit_diagonal` takes its diagonal to be all ones.

    >>> solve_triangular([[1.0, 2.0], [9.0, 4.0]], [5.0, 8.0])
    array([1., 2.])
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0 or 'N', or 1 or 'T' for the transpose, got {trans!r}")
    a, b = as_square(a, "solve_triangular"), as_array(b)
    a, lower = (a, lower) if trans in (0, "N") else (a.mT, not lower)
    if lower:  # turned round, it is an upper triangle, in which `solve` swaps no rows and so loses no digits
        rows = -1 if b.ndim == 1 else -2
        x = solve_triangular(a[..., ::-1, ::-1], np.flip(b, rows), unit_diagonal=unit_diagonal)
        return np.flip(x, rows)
    return np.linalg.solve(np.triu(a, 1) + np.eye(a.shape[-1], dtype=a.dtype) if unit_diagonal else np.triu(a), b)


def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """`(c, lower)` for `cho_solve`: c is the Cholesky factor, from and in the upper or the `lower` triangle of a.

    >>> cho_factor([[4.0, 2.0], [2.0, 2.0]])[0]
    array([[2., 1.],
           [0., 1.]])
    """
    return np.linalg.cholesky(as_square(a, "cho_factor"), upper=not lower), lower


def cho_solve(c_and_lower: tuple[Array, bool], b: Array, overwrite_b: bool = False, check_finite: bool = True) -> Array:
    """The x of `a @ x = b`, given `cho_factor(a)`.

    >>> cho_solve(cho_factor([[4.0, 2.0], [2.0, 2.0]]), [8.0, 6.0])
    array([1., 2.])
    """
    (c, lower), b = c_and_lower, as_array(b)
    if b.ndim == 1:
        return cho_solve(c_and_lower, b[:, None])[..., 0]
    return solve_triangular(c, solve_triangular(c, b, "N" if lower else "T", lower), "T" if lower else "N", lower)


def block_diag(*arrs: Array) -> Array:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector counts as one row.

    >>> block_diag([1, 2], 3)
    array([[1, 2, 0],
           [0, 0, 3]])
    """
    blocks = [with_ndim(as_array(x), 2) for x in arrs or [np.zeros(0)]]
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in blocks])
    rows, before, width = [], 0, sum(x.shape[-1] for x in blocks)
    for x in blocks:
        padding = [(0, 0)] * (len(stack) + 1) + [(before, width - before - x.shape[-1])]
        rows.append(np.pad(np.broadcast_to(x, stack + x.shape[-2:]), padding))
        before += x.shape[-1]
    return np.concatenate(rows, -2)


# exp(A) is close to p(A) / p(-A), where p has these coefficients: the Padé approximant of degree 13.
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_PADE_REACH = 4.0  # up to this norm, it and its derivative are right to the last digit


def expm(A: Array) -> Array:
    """The matrix exponential, I + A + A²/2 + ..., of A (..., n, n).

    A is halved until it is small, and the exponential of that is squared as many times.

    >>> expm([[0.0, 2.0], [0.0, 0.0]])
    array([[1., 2.],
           [0., 1.]])
    """
    A = as_array(A)
    A = as_square(A if A.size != 1 else with_ndim(A, 2), "expm")
    wide = cast(A, np.float64)
    norm = abs(held_constant(wide)).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0)
    halvings = np.ceil(np.log2(np.maximum(norm / _PADE_REACH, 1)))
    rounds = np.max(np.where(np.isfinite(halvings), halvings, 0), initial=0)

    def squared(state: tuple[Array, Array]) -> tuple[Array, Array]:
        done, result = state
        return done + 1, np.where(done < halvings, result @ result, result)

    state = 0, _pade(wide * np.exp2(-halvings))
    if not is_known(rounds):
        return cast(while_loop(lambda state: state[0] < rounds, squared, state)[1], A.dtype)
    while state[0] < rounds:  # outside `jit`, `scan` and `vmap`, nothing is worth compiling
        state = squared(state)
    return cast(state[1], A.dtype)


def _pade(A: Array) -> Array:
    powers = [np.eye(A.shape[-1]), A @ A]  # the even ones
    while len(powers) < 7:
        powers.append(powers[-1] @ powers[1])
    even, odd = (sum(c * power for c, power in zip(_PADE[first::2], powers)) for first in (0, 1))
    odd = A @ odd
    return np.linalg.solve(even - odd, even + odd)
