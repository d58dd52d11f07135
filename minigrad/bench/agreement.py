"""Whether two ways to compute the same arrays agree. A time means nothing unless they do."""

from collections.abc import Mapping

import numpy as np

from minigrad.testing.verdicts import GradientMismatch


def error(found: np.ndarray, expected: np.ndarray, least: float = 0.0) -> float:
    """The length of the arrays' difference, over that of `expected` or `least` if that is more. NaN if any number is.

    Infinite elements that are equal, as in a mask, count for nothing.
    """
    with np.errstate(all="ignore"):
        gap = np.where(found == expected, 0, np.subtract(found, expected, dtype=float))
        return np.inf if np.isinf(gap).any() else _length(gap) / max(_length(expected), least, 1e-300)


def _length(x: np.ndarray) -> float:
    x = np.abs(x[~np.isinf(x)], dtype=float)
    top = x.max(initial=1e-300)
    return float(top * np.sqrt(np.sum((x / top) ** 2)))  # np.linalg.norm would wake the BLAS threads


def require_agreement(
    found: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float, rounding: float = 0.0
) -> None:
    """Raise `GradientMismatch` if any array's `error` is above the tolerance. Its `argument` is that array's name.

    A gradient that is truly 0 comes out as noise. So a gap below `rounding` times the longest array is allowed too.
    """
    if list(found) != list(expected):
        raise GradientMismatch(f"One gives {', '.join(found)}, and the other {', '.join(expected)}.")
    least = rounding / tolerance * max(map(_length, expected.values()), default=0)
    for name, x in found.items():
        if x.shape != (other := expected[name]).shape:
            raise GradientMismatch(f"The shapes for {name} are {x.shape} and {other.shape}.", name)
        if not (share := error(x, other, least)) <= tolerance:
            with np.errstate(all="ignore"):
                worst = np.where(x == other, 0, np.abs(x - other)).argmax()  # the first NaN, if there is one
            index = tuple(map(int, np.unravel_index(worst, x.shape)))
            how = "are not finite" if not np.isfinite(share) else f"are off by {share:.1e} of their size"
            values = f"At {name}{list(index) or ''} they are {x[index]:.9g} and {other[index]:.9g}."
            raise GradientMismatch(f"The results for {name} {how}. {values}", name, index)
