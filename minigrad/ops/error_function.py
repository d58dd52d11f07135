"""The error function, which NumPy lacks. It comes from its Taylor series around the nearest point of a table."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from minigrad.engine.arraylike import Array
from minigrad.ops.define import as_float, elementwise

SLOPE_AT_0 = 2 / math.sqrt(math.pi)
PER_UNIT = 512  # points of the table
LOWEST, HIGHEST = -6, 28  # beyond these, erf and erfc are constant in float64


@cache
def _taylor_table(f: Callable[[float], float], slope_at_0: float) -> list[np.ndarray]:
    """For each power from 0 to 7, its coefficient at each point. Both erf and erfc satisfy f'' = -2 x f'."""
    x = np.arange(LOWEST * PER_UNIT, HIGHEST * PER_UNIT + 1) / PER_UNIT
    c = [np.array([*map(f, x.tolist())]), slope_at_0 * np.exp(-x * x) * (x > LOWEST)]
    for n in range(6):
        c.append(-2 * (x * c[n + 1] + n * c[n] / (n + 1)) / (n + 2))
    return c


@np.errstate(under="ignore", invalid="ignore")  # a NaN picks any point of the table, and stays NaN
def _from_table(f: Callable[[float], float], slope_at_0: float, x: Array) -> Array:
    dtype = np.exp.resolve_dtypes((np.asarray(x).dtype, None))[-1]
    x = np.clip(np.asarray(x, np.float64), LOWEST, HIGHEST)
    nearest = np.rint(x * PER_UNIT)
    offset, points = x - nearest / PER_UNIT, nearest.astype(np.intp) - LOWEST * PER_UNIT
    highest, *others = _taylor_table(f, slope_at_0)[7 if dtype.itemsize > 4 else 3 :: -1]
    total = highest.take(points, mode="clip")
    for coefficients in others:
        total *= offset
        total += coefficients.take(points, mode="clip")
    return total.astype(dtype, copy=False)


def _erf_rule(g: Array, x: Array) -> Array:
    x = np.minimum(np.maximum(x, -HIGHEST), HIGHEST)  # or the next derivative would multiply an infinite x by 0
    return g * SLOPE_AT_0 * np.exp(-x * x)


_erf = elementwise(lambda x: _from_table(math.erf, SLOPE_AT_0, x), _erf_rule, name="erf")
# 1 - erf(x), which keeps its digits where erf(x) rounds to 1.
erfc = elementwise(lambda x: _from_table(math.erfc, -SLOPE_AT_0, x), lambda g, x: _erf_rule(-g, x), name="erfc")


def erf(x: Array) -> Array:
    """The error function, for each element of an array x of any shape. It rises from -1 to 1.

    >>> mg.erf(np.array([0.0, 1.0])).round(4)
    array([0.    , 0.8427])
    """
    return _erf(as_float(x))
