"""Lengths and angles of gradients, which may be spread over several arrays and be very small or very large."""

from collections.abc import Iterable

import numpy as np


def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """All the elements, as one float64 vector."""
    return np.concatenate([np.empty(0), *map(np.ravel, arrays)])


def norm(*arrays: np.ndarray) -> float:
    """The length of all the elements together, even where their squares would vanish or overflow."""
    flat = [np.ravel(a) for a in arrays]
    squares = sum(np.einsum("i,i", a, a, dtype=float, casting="unsafe") for a in flat)
    if 1e-280 < squares < np.inf or not any(a.any() for a in flat):
        return float(np.sqrt(squares))
    return float(np.hypot.reduce(joined(flat), initial=0))  # slower, but it squares nothing


def angle(a: np.ndarray, b: np.ndarray) -> float:
    """Degrees between a and b, or NaN if either is zero or not finite. Unlike arccos, this form is accurate near 0."""
    u, v = joined([a]) / norm(a), joined([b]) / norm(b)
    return float(np.degrees(2 * np.arctan2(norm(u - v), norm(u + v))))
