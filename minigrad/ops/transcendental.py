"""The less common exponentials and logarithms, and the trigonometric and hyperbolic functions."""

import math

import numpy as np

from minigrad.engine.arraylike import NUMPY, Array
from minigrad.ops.define import as_float, cast, elementwise, implements

LN2, LN10 = math.log(2), math.log(10)

elementwise(np.exp2, lambda g, out: g * LN2 * out)
elementwise(np.log2, lambda g, x: g / (LN2 * x))
elementwise(np.log10, lambda g, x: g / (LN10 * x))
elementwise(np.cbrt, lambda g, out: g / (3 * out * out))
elementwise(np.tan, lambda g, out: g * (1 + out * out))
elementwise(np.arcsin, lambda g, x: g / np.sqrt((1 - x) * (1 + x)))
elementwise(np.arccos, lambda g, x: -g / np.sqrt((1 - x) * (1 + x)))
elementwise(np.arctan, lambda g, x: g / (1 + x * x))
elementwise(np.sinh, lambda g, x: g * np.cosh(x))
elementwise(np.cosh, lambda g, x: g * np.sinh(x))
elementwise(np.arcsinh, lambda g, x: g / np.hypot(x, 1))
elementwise(np.arccosh, lambda g, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
elementwise(np.arctanh, lambda g, x: g / ((1 - x) * (1 + x)))


def _over_squared_distance(g: Array, x: Array, y: Array) -> Array:
    """g * y / (x² + y²), without overflow."""
    distance = np.hypot(x, y)
    return g * (y / distance) / distance


def _by_one_side(g: Array, side: Array, distance: Array) -> Array:
    return g * side / np.where(distance == 0, 1, distance)  # the slope at the origin is 0, as for a norm


elementwise(np.arctan2, _over_squared_distance, lambda g, x, y: -_over_squared_distance(g, y, x))
elementwise(np.hypot, lambda g, x, out: _by_one_side(g, x, out), lambda g, y, out: _by_one_side(g, y, out))

NUMPY[np.deg2rad] = NUMPY[np.radians] = lambda x: cast(x, np.result_type(x.dtype, np.float16)) * (math.pi / 180)
NUMPY[np.rad2deg] = NUMPY[np.degrees] = lambda x: cast(x, np.result_type(x.dtype, np.float16)) * (180 / math.pi)
NUMPY[np.logaddexp2] = lambda x, y: np.logaddexp(x * LN2, y * LN2) / LN2


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """sin(πx) / πx. Near 0 the quotient's derivatives lose their digits, so its Taylor series stands in."""
    angle = math.pi * as_float(x)
    is_small = abs(angle) < 0.5
    square, divisor = np.square(np.where(is_small, angle, 0)), np.where(is_small, 1, angle)
    series: Array = 1.0
    for n in range(14, 0, -2):
        series = 1 - series * square / (n * (n + 1))
    return np.where(is_small, series, np.sin(divisor) / divisor)
