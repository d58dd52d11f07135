"""NumPy's elementwise functions on vectors, under NumPy's names.

They have no branches, are accurate to a few units in the last place, and treat NaN and infinity as NumPy does.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from numpy.polynomial import Chebyshev, Polynomial

from minigrad.compiler.source.builder import F32, I32, I64, Vector, select

LN2_HIGH, LN2_LOW = 0.693359375, -2.1219444005469058277e-4  # the first is short, so its multiples are exact
INF = math.inf


def _format(x: Vector) -> tuple[int, int]:
    """The bits in the fraction, and the bias of the exponent."""
    return (23, 127) if (x.dtype == F32) else (52, 1023)


def _bits(x: Vector) -> Vector:
    return x.view(I32 if x.dtype == F32 else I64)


def _clamp(x: Vector, low: float, high: float) -> Vector:
    """NaN fails both tests, and passes through. Written this way, each line is one instruction on x86."""
    x = select(x.like(high) < x, high, x)
    return select(x.like(low) > x, low, x)


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """Horner's scheme. The coefficients begin with the constant term."""
    total = x.like(coefficients[-1])
    for c in reversed(coefficients[:-1]):
        total = total * x + c
    return total


@cache
def _exp_series(single: bool) -> Any:
    """(exp(r) - 1 - r) / r**2 for |r| up to log(2) / 2: the Taylor series, less its smallest Chebyshev terms."""
    reach = [-math.log(2) / 2, math.log(2) / 2]
    taylor = Polynomial([1 / math.factorial(k) for k in range(2, 20)])
    return taylor.convert(reach, Chebyshev).truncate(5 if single else 11).convert(kind=Polynomial).coef.tolist()


def _reduced(x: Vector) -> tuple[Vector, Vector]:
    """n and a small r with exp(x) = 2**n * exp(r). n comes in the low bits of an integer, with the bias added."""
    fraction, bias = _format(x)
    rounder = x.like(1.5 * 2**fraction + bias)  # adding it leaves the nearest integer in the low bits
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), rounder)
    n = shifted - rounder
    return _bits(shifted), x - n * LN2_HIGH - n * LN2_LOW


def _two_to(n: Vector, like: Vector) -> Vector:
    return (n << _format(like)[0]).view(like.dtype)


def _small_exp(r: Vector) -> Vector:
    return _polynomial(r, [1, 1, *_exp_series(r.dtype == F32)])


def _small_expm1(x: Vector) -> Vector:
    """For x at most 80."""
    n, r = _reduced(x)
    scale = _two_to(n, x)
    return scale * (r + r * r * _polynomial(r, _exp_series(r.dtype == F32))) + (scale - 1)


def exp(x: Vector) -> Vector:
    n, r = _reduced(_clamp(x, -105, 90) if (x.dtype == F32) else _clamp(x, -750, 711))
    n = n + _format(x)[1]
    half = n >> 1  # in two steps, to reach infinity and the denormals
    return _small_exp(r) * _two_to(half, x) * _two_to(n - half, x)


def expm1(x: Vector) -> Vector:
    return select(x > 40, exp(x), _small_expm1(_clamp(x, -40, 40)))


def tanh(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    e = _small_expm1(select(x.like(20) < size, 20, size) * 2)
    return (e / (e + 2)).intrinsic("copysign", x)


def sigmoid(x: Vector) -> Vector:
    n, r = _reduced(_clamp(x, -88 if (x.dtype == F32) else -709, 40))  # at the bottom, 2**n comes out as 0
    scale, rest = _two_to(n, x), _small_exp(r)
    return scale * rest / scale.intrinsic("fmuladd", rest, 1)


def log(x: Vector) -> Vector:
    fraction, bias = _format(x)
    tiny = x < 2.0 ** (1 - bias)
    bits = _bits(select(tiny, x * 2.0**fraction, x))
    e = (bits - _bits(x.like(math.sqrt(0.5)))) >> fraction
    m = (bits - (e << fraction)).view(x.dtype)  # x = 2**e * m, with m within a factor sqrt(2) of 1
    rounder = x.like(1.5 * 2**fraction)
    n = (e + _bits(rounder)).view(x.dtype) - rounder - select(tiny, fraction, 0, x)
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, [2 / k for k in range(3, 11 if (x.dtype == F32) else 23, 2)])
    result = n * LN2_HIGH + (s * 2 + (s * s * s * series + n * LN2_LOW))
    return select((x > 0) & (x < INF), result, select(x == 0, -INF, select(x < 0, math.nan, x)))


def log1p(x: Vector) -> Vector:
    u = x + 1
    return select((u == 1) | (u == INF), x, log(u) * (x / (u - 1)))  # the ratio corrects the rounding of u
