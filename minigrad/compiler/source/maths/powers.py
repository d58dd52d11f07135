"""Powers and distances."""

import math

from minigrad.compiler.source.builder import F32, F64, Vector, select
from minigrad.compiler.source.maths.exponentials import exp_of_sum, rough_exp2
from minigrad.compiler.source.maths.floats import at_least, by_width, clamp, fabs, leading, signbit, sqrt
from minigrad.compiler.source.maths.logarithms import precise_log, rough_log2


def _positive_power(x: Vector, y: Vector) -> Vector:
    """exp(y log(x)), for positive finite x. exp magnifies the error of the product, so that needs extra digits."""
    y = clamp(y, -(2.0**70), 2.0**70)  # beyond this, every x but 1 overflows or underflows
    if x.dtype == F32:
        return rough_exp2(y.convert("fpext", F64) * rough_log2(x.convert("fpext", F64))).convert("fptrunc", F32)
    (high, low), y_high = precise_log(x), leading(y, 26)
    return exp_of_sum(y_high * high, clamp((y - y_high) * high + y * low, -0.25, 0.25))


def power(x: Vector, y: Vector) -> Vector:
    size = fabs(x)
    is_ordinary = (size > 0) & (size < math.inf)
    limit = select((size == 0) ^ (y < 0), 0, math.inf, like=x)
    result = select(is_ordinary, _positive_power(size, y), limit)
    is_whole, half = y.intrinsic("trunc") == y, y * 0.5
    result = select(signbit(x) & is_whole & (half.intrinsic("trunc") != half), -result, result)
    result = select((x != x) | (y != y) | ((x < 0) & is_ordinary & ~is_whole), math.nan, result)
    return select((x == 1) | (y == 0), 1, result)


def hypot(x: Vector, y: Vector) -> Vector:
    x, y = fabs(x), fabs(y)
    larger, limit, step = at_least(x, y), by_width(x, 2.0**50, 2.0**500), by_width(x, 2.0**90, 2.0**600)
    scale = select(larger > limit, 1 / step, select(larger < 1 / limit, step, 1, like=x))  # keeps the squares in range
    a, b = x * scale, y * scale
    return select((x == math.inf) | (y == math.inf), math.inf, sqrt(a * a + b * b) / scale)
