"""Lengths and angles of gradients that may be spread over several arrays."""

from collections.abc import Sequence

import numpy as np


def joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """All the elements, as one float64 vector."""
    return np.concatenate([np.empty(0), *map(np.ravel, arrays)])


def norm(*arrays: np.ndarray) -> float:
    """The length of all the elements together, summed in float64, where float32's vanishing squares still count."""
    return float(np.sqrt(sum(np.einsum("i,i", a.ravel(), a.ravel(), dtype=float, casting="unsafe") for a in arrays)))


def angle(a: np.ndarray, b: np.ndarray) -> float:
    """Degrees between a and b, or NaN if either is zero. Unlike arccos, this form is accurate near 0."""
    u, v = joined([a]) / norm(a), joined([b]) / norm(b)
    return float(np.degrees(2 * np.arctan2(norm(u - v), norm(u + v))))
