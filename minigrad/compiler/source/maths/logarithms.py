"""The logarithm and its relatives. All begin by writing x as 2**n m, with m within a factor of sqrt(2) of 1."""

import math

from minigrad.compiler.source.builder import F32, F64, Vector, select
from minigrad.compiler.source.maths.coefficients import LOG, PRECISE_LOG, WIDE_LOG
from minigrad.compiler.source.maths.exponentials import LN2, exp, ln2_parts
from minigrad.compiler.source.maths.floats import (
    Coefficients,
    at_least,
    bias,
    bits,
    bits_of,
    copysign,
    fabs,
    fraction_bits,
    leading,
    odd_series,
    polynomial,
)
from minigrad.compiler.source.maths.library import call_library


def _split_normal(x: Vector, doublings: Vector | float = 0) -> tuple[Vector, Vector]:
    """n and m for x / 2**doublings, where x is positive and not denormal."""
    fraction, lowest = fraction_bits(x), bits_of(math.sqrt(0.5), x)
    moved = bits(x) + (bits_of(1, x) - lowest)  # the exponent now steps up at sqrt(2), not at 2
    m = ((moved & (1 << fraction) - 1) + lowest).view(x.dtype)
    whole = 2.0**fraction  # an integer that is put in the low bits of this float is added to it
    return ((moved >> fraction) | bits_of(whole, x)).view(x.dtype) - (doublings + (whole + bias(x))), m


def _split(x: Vector) -> tuple[Vector, Vector]:
    is_denormal, doublings = x < 2.0 ** (1 - bias(x)), fraction_bits(x)
    return _split_normal(select(is_denormal, x * 2.0**doublings, x), select(is_denormal, doublings, 0, like=x))


def _small_log1p(f: Vector, table: Coefficients = LOG) -> Vector:
    return odd_series(f / (f * 0.5 + 1), table)


def _with_limits(x: Vector, logarithm: Vector) -> Vector:
    """The logarithm of x, given one that holds for positive finite x."""
    limit = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select(bits(x) - 1 < bits_of(math.inf, x) - 1, logarithm, limit)


def log(x: Vector) -> Vector:
    n, m = _split(x)
    return _with_limits(x, n * LN2 + _small_log1p(m - 1))


def log2(x: Vector) -> Vector:
    n, m = _split(x)
    return _with_limits(x, _small_log1p(m - 1) * (1 / LN2) + n)


def rough_log2(x: Vector) -> Vector:
    """For a positive finite float32 that was widened to float64. The result is good to 30 bits."""
    n, m = _split_normal(x)
    return _small_log1p(m - 1, {8: LOG[4]}) * (1 / LN2) + n


def log10(x: Vector) -> Vector:
    """Powers of ten must give whole numbers, which takes more digits than x has."""
    if x.dtype == F64:
        return call_library("log10", x)
    return (log(x.convert("fpext", F64)) * (1 / math.log(10))).convert("fptrunc", F32)


def log1p(x: Vector) -> Vector:
    u = x + 1
    n, m = _split_normal(u)
    scale = at_least((bits(m) - bits(u) + bits_of(1, x)).view(x.dtype), 0)  # 2**-n, or 0 where that underflows
    lost = x - (u - 1)  # in rounding u
    return _with_limits(u, copysign(n * LN2 + _small_log1p(lost * scale + (m - 1)), x))


def arctanh(x: Vector) -> Vector:
    size = fabs(x)
    return copysign(log1p((size + size) / (1 - size)) * 0.5, x)


def softplus(x: Vector) -> Vector:
    return at_least(x, 0) + _small_log1p(exp(-fabs(x)), WIDE_LOG)


def logaddexp(x: Vector, y: Vector) -> Vector:
    gap = select(x == y, 0, x - y)  # equal infinities have no gap
    return at_least(x, y) + _small_log1p(exp(-fabs(gap)), WIDE_LOG)


def precise_log(x: Vector) -> tuple[Vector, Vector]:
    """For a positive finite float64, two numbers whose sum is log(x) to about 64 bits. The first has 26 bits."""
    n, m = _split(x)
    f = m - 1
    # With L(s) = log((2 + s) / (2 - s)), log(m) = L(s) + L(d). s is so short that L's first two terms are exact.
    third = leading(f / (f * 1.5 + 3), 16)
    s, f_high = third * 3, leading(f, 26)
    half = s * 0.5
    d = ((f - s) - half * f_high - half * (f - f_high)) / ((f * 0.5 + 1) - half * f * 0.5)
    square = s * s
    ln2_high, ln2_low = ln2_parts(x)
    high, low = n * ln2_high, (square * square * s * polynomial(square, PRECISE_LOG) + d * d * d * (1 / 12)) + d
    low = low + n * ln2_low
    for term in s, third * third * third * 2.25:
        total = high + term
        high, low = total, low + ((high - total) + term)  # what the sum lost in rounding
    short = leading(high + low, 26)
    return short, (high - short) + low
